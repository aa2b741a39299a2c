//! Dead letters: copies in `<topic>.<subscription>.dlq`, each with one more header that holds its
//! failure record.

use std::collections::HashSet;
use std::sync::Arc;

use ackline_backend::{Dead, Deadline};
use ackline_rules::delivery::rows::Offset;
use ackline_rules::receipt::Address;
use ackline_rules::{Error, ErrorCode, MessageId, Position, Result};
use rdkafka::Message as _;
use rdkafka::message::BorrowedMessage;

use crate::cluster::{Cluster, Offsets};
use crate::config::check_topic;
use crate::failure_record::{self, FailureRecord};
use crate::partition::PendingLetter;
use crate::reader::Reader;
use crate::record::{self, KafkaRecord};

pub const LARGEST_RECORD: &str = "67108864";

pub fn topic_for(address: &Address) -> Result<String> {
    check_topic(&address.topic)?;
    let name = format!("{}.{}.dlq", address.topic, address.subscription);
    let explain = |error| {
        Error::invalid(format!(
            "the subscription's name is part of its dead-letter topic's, and {error}"
        ))
    };
    check_topic(&name).map_err(explain).map(|()| name)
}

/// One answer for each letter.
pub fn send(
    cluster: &Cluster,
    address: &Address,
    partition: i32,
    pending: &[Arc<PendingLetter>],
    deadline: &Deadline,
) -> Result<Vec<Result<()>>> {
    let topic = topic_for(address)?;
    // One partition keeps them in order, and nobody asked for them to expire.
    let settings = [
        ("cleanup.policy", "delete"),
        ("retention.ms", "-1"),
        ("max.message.bytes", LARGEST_RECORD),
    ];
    cluster.create_topic(&topic, Some(1), &settings, deadline)?;
    let failures: Vec<_> =
        pending.iter().map(|pending| failure_record::encode(partition, &pending.letter)).collect();
    let records = pending.iter().zip(&failures).map(|(pending, failure)| {
        let mut copy = KafkaRecord::restore(&pending.letter.message, pending.native.as_deref());
        copy.headers.push((failure_record::HEADER, Some(failure)));
        copy
    });
    Ok(cluster
        .publish(&topic, records, deadline)?
        .into_iter()
        .map(|place| place.map(drop))
        .collect())
}

/// Where each partition of the dead-letter topic begins and ends. It need not exist.
fn extent(cluster: &Cluster, topic: &str, deadline: &Deadline) -> Result<(Offsets, Offsets)> {
    let partitions = match cluster.partitions(topic, deadline) {
        Err(error) if error.code() == ErrorCode::NotFound => Vec::new(),
        found => found?,
    };
    let lows = cluster.offsets_of(topic, &partitions, Position::Earliest, deadline)?;
    Ok((lows, cluster.offsets_of(topic, &partitions, Position::Latest, deadline)?))
}

pub fn count(cluster: &Cluster, address: &Address, deadline: &Deadline) -> Result<u64> {
    let (lows, ends) = extent(cluster, &topic_for(address)?, deadline)?;
    Ok(ends.values().zip(lows.values()).map(|(end, low)| end.saturating_sub(*low)).sum())
}

/// In the order in which they died. A crash can store a letter twice, and it is listed once.
pub fn list(
    cluster: &Cluster,
    address: &Address,
    limit: usize,
    mut after: Option<MessageId>,
    deadline: &Deadline,
) -> Result<Vec<Dead>> {
    let topic = topic_for(address)?;
    let (lows, ends) = extent(cluster, &topic, deadline)?;
    let (mut letters, mut seen) = (Vec::new(), HashSet::new());
    for ((partition, low), end) in lows.into_iter().zip(ends.into_values()) {
        if low < end && letters.len() < limit {
            Reader::new(cluster, &topic, &address.subscription)?.read(
                partition,
                low,
                deadline,
                &mut |message| {
                    let letter = parse(&topic, &address.topic, message)?;
                    let id = letter.message.stored.record.id();
                    if seen.insert(id) && after.is_none() {
                        letters.push(letter);
                    }
                    after.take_if(|after| *after == id);
                    Ok(letters.len() < limit && message.offset() as Offset + 1 < end)
                },
            )?;
        }
    }
    Ok(letters)
}

fn parse(own_topic: &str, source_topic: &str, message: &BorrowedMessage) -> Result<Dead> {
    let own = FailureRecord {
        partition: message.partition(),
        offset: message.offset() as Offset,
        published_at_us: record::timestamp(message),
        ..FailureRecord::default()
    };
    failure_record::read(KafkaRecord::of(message), own, own_topic, source_topic)
}
