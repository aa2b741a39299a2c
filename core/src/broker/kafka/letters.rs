//! Dead letters: copies in `<topic>.<subscription>.dlq`, each with one more header that tells its story.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::BorrowedMessage;
use rdkafka::{Message as _, TopicPartitionList};

use super::cluster::{Cluster, Offsets};
use super::config::check_topic;
use super::fault::{self, Quiet};
use super::partition::Dying;
use super::record::{self, Wire};
use super::story::{self, Story};
use crate::broker::Dead;
use crate::delivery::rows::Offset;
use crate::receipt::Address;
use crate::{Error, ErrorCode, MessageId, Position, Result};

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
    dying: &[Arc<Dying>],
) -> Result<Vec<Result<()>>> {
    let topic = topic_for(address)?;
    // One partition keeps them in order, and nobody asked for them to expire.
    let settings = [
        ("cleanup.policy", "delete"),
        ("retention.ms", "-1"),
        ("max.message.bytes", LARGEST_RECORD),
    ];
    cluster.create_topic(&topic, Some(1), &settings)?;
    let stories: Vec<_> = dying.iter().map(|dying| story::of(partition, &dying.letter)).collect();
    let records = dying.iter().zip(&stories).map(|(dying, story)| {
        let mut wire = Wire::restore(&dying.letter.message, dying.native.as_deref());
        wire.headers.push((story::HEADER, Some(story)));
        wire
    });
    Ok(cluster.publish(&topic, records)?.into_iter().map(|place| place.map(drop)).collect())
}

/// Where each partition of the dead-letter topic begins and ends. It need not exist.
fn extent(cluster: &Cluster, topic: &str) -> Result<(Offsets, Offsets)> {
    let partitions = match cluster.partitions(topic) {
        Err(error) if error.code() == ErrorCode::NotFound => Vec::new(),
        found => found?,
    };
    let lows = cluster.offsets_of(topic, &partitions, Position::Earliest)?;
    Ok((lows, cluster.offsets_of(topic, &partitions, Position::Latest)?))
}

pub fn count(cluster: &Cluster, address: &Address) -> Result<u64> {
    let (lows, ends) = extent(cluster, &topic_for(address)?)?;
    Ok(ends.values().zip(lows.values()).map(|(end, low)| end.saturating_sub(*low)).sum())
}

/// In the order in which they died. A crash can store a letter twice, and it is listed once.
pub fn list(
    cluster: &Cluster,
    address: &Address,
    limit: usize,
    mut after: Option<MessageId>,
) -> Result<Vec<Dead>> {
    let topic = topic_for(address)?;
    let (lows, ends) = extent(cluster, &topic)?;
    let (mut letters, mut seen) = (Vec::new(), HashSet::new());
    for ((partition, low), end) in lows.into_iter().zip(ends.into_values()) {
        if low < end && letters.len() < limit {
            read(cluster, address, &topic, partition, low, &mut |message| {
                let letter = parse(&topic, &address.topic, message)?;
                let id = letter.message.stored.record.id();
                if seen.insert(id) && after.is_none() {
                    letters.push(letter);
                }
                after.take_if(|after| *after == id);
                Ok(letters.len() < limit && message.offset() as Offset + 1 < end)
            })?;
        }
    }
    Ok(letters)
}

/// Gives `visit` each record from `from` on, for as long as it returns `true`.
fn read(
    cluster: &Cluster,
    address: &Address,
    topic: &str,
    partition: i32,
    from: Offset,
    visit: &mut dyn FnMut(&BorrowedMessage) -> Result<bool>,
) -> Result<()> {
    let doing = format!("read {topic:?}");
    let failed = |error| cluster.verified(topic, &doing, fault::of(&doing, &error));
    let mut config = cluster.config.outsider(&address.subscription);
    let reader: BaseConsumer<_> =
        config.set("fetch.wait.max.ms", "10").create_with_context(Quiet).map_err(failed)?;
    let mut read_all = || {
        let mut list = TopicPartitionList::new();
        list.add_partition_offset(topic, partition, rdkafka::Offset::Offset(from as i64))
            .map_err(failed)?;
        reader.assign(&list).map_err(failed)?;
        let mut heard_at = Instant::now();
        while heard_at.elapsed() < cluster.config.timeout {
            match reader.poll(Duration::from_millis(100)) {
                Some(Ok(message)) if visit(&message)? => heard_at = Instant::now(),
                Some(Ok(_) | Err(KafkaError::PartitionEOF(_))) => return Ok(()),
                Some(Err(error)) => {
                    Some(failed(error)).filter(|error| !error.retryable()).map_or(Ok(()), Err)?
                }
                None => {}
            }
        }
        Err(fault::of_code(&doing, Code::OperationTimedOut))
    };
    let outcome = read_all();
    crate::pool::spawn(move || drop(reader));
    outcome
}

fn parse(own_topic: &str, source_topic: &str, message: &BorrowedMessage) -> Result<Dead> {
    let own = Story {
        partition: message.partition(),
        offset: message.offset() as Offset,
        published_at_us: record::timestamp(message),
        ..Story::default()
    };
    story::read(Wire::of(message), own, own_topic, source_topic)
}
