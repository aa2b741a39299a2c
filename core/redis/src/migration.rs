//! Bringing format 1 to format 2, one topic at a time, because a Cluster can do no more at once.
//!
//! A topic's first step converts its row, which shuts out clients of format 1. The later ones move
//! its `dedup_id`s. Any client that meets an unfinished topic finishes it.

use redis::cmd;

use crate::layout::field::{self, *};
use crate::layout::{self, TopicKeys};
use crate::net::{Attempt, Connection, RedisFailure};
use crate::reply::{Reply, decimal};
use crate::script::{self, Inputs};
use crate::{RedisStore, dedup};
use ackline_backend::{Deadline, Store};
use ackline_rules::delivery::format1;
use ackline_rules::delivery::rows::Keyspace;
use ackline_rules::{ErrorCode, Result};

/// How many `dedup_id`s one step moves.
const STEP: usize = 1000;

/// The prefix's own number comes last, so that a client that is killed leaves the rest to the next.
pub fn migrate_all(store: &RedisStore, deadline: &Deadline) -> Result<()> {
    for topic in store.topic_names(deadline)? {
        match migrate_topic(store, &topic, &deadline.renewed()) {
            // Damage is to fail the calls on its own topic, and no others.
            Err(error) if error.code() == ErrorCode::Storage => {
                tracing::warn!("cannot migrate topic {topic:?}: {error}");
            }
            outcome => outcome?,
        }
    }
    let key = store.keys.format();
    store.local().servers.run(&key, &deadline.renewed(), |connection| {
        let mut set = cmd("SET");
        connection.call(set.arg(&key).arg(layout::FORMAT)).map(drop).map_err(RedisFailure::harmless)
    })
}

pub fn migrate_topic(store: &RedisStore, topic: &str, deadline: &Deadline) -> Result<()> {
    let keys = store.keys.topic(topic);
    let step = |it: &mut Connection| step(store, &keys, it).map_err(RedisFailure::harmless);
    while store.local().servers.run(&keys.hash, &deadline.renewed(), step)? {}
    Ok(())
}

/// Returns whether there may be more to do. What loses a race changes nothing.
fn step(store: &RedisStore, keys: &TopicKeys, connection: &mut Connection) -> Attempt<bool> {
    let names = [FORMAT, MIGRATING, HEAD, PLAIN_FROM, STATE];
    let mut row = Reply::new(connection.call(cmd("HMGET").arg(&keys.hash).arg(&names))?)?;
    let (format, migrating) = (row.optional()?, row.optional()?);
    let stamp = store.stamp();
    let mut inputs = Inputs::default();
    let check = |inputs: &mut Inputs, fields: &[(&str, &[u8])]| {
        inputs.arg(&stamp).arg(fields.len());
        fields.iter().for_each(|(name, value)| _ = inputs.key(&keys.hash).arg(name).arg(value));
        // It neither waits for a lock nor gives one back.
        inputs.arg(0).arg(0);
    };
    if format.is_some_and(|format| format == "1") {
        let (head, plain_from, state) = (row.bytes()?, row.bytes()?, row.bytes()?);
        check(&mut inputs, &[(FORMAT, b"1"), (STATE, &state)]);
        let row = format1::topic_row(decimal(&head)?, decimal(&plain_from)?, &state);
        let mut fields = field::of_row(&row);
        fields.extend(field::of_delays(row.delays));
        fields.push((FORMAT, layout::FORMAT.to_string().into()));
        fields.extend([MIGRATING, WHOLE_VERSION].map(|name| (name, stamp.clone().into())));
        let fields: Vec<_> = fields.iter().flat_map(|(name, it)| [name.as_bytes(), it]).collect();
        inputs.arg("HSET").key(&keys.hash).list(&fields);
    } else if let Some(migrating) = migrating {
        check(&mut inputs, &[(MIGRATING, &migrating)]);
        inputs.arg("HSET").key(&keys.hash).list(&[MIGRATING, &stamp]);
        move_dedup_ids(keys, connection, &mut inputs)?;
    } else {
        return Ok(false);
    }
    script::COMMIT.run(connection, &inputs).map(|_| true)
}

/// Adds the commands that move some, or that end the migration once there are none.
fn move_dedup_ids(
    keys: &TopicKeys,
    connection: &mut Connection,
    inputs: &mut Inputs,
) -> Attempt<()> {
    let (old, scan) = (keys.keyspace(Keyspace::Topic), format1::dedup_id_pairs(STEP));
    let mut range = cmd("ZRANGE");
    range
        .arg(&old.index)
        .arg([b"[", &scan.from[..]].concat())
        .arg([b"(", &scan.until[..]].concat());
    range.arg("BYLEX").arg("LIMIT").arg(0).arg(scan.limit);
    let names = Reply::new(connection.call(&range)?)?.each(Reply::bytes)?;
    if names.is_empty() {
        inputs.arg("UNLINK").key(&old.index).arg(0).arg("UNLINK").key(&old.values).arg(0);
        inputs.arg("HDEL").key(&keys.hash).list(&[MIGRATING]);
        return Ok(());
    }
    let mut get = cmd("HMGET");
    get.arg(&old.values).arg(names.iter().map(|name| &name[..]).collect::<Vec<_>>());
    let values = Reply::new(connection.call(&get)?)?.each(Reply::optional)?;
    for (name, value) in names.iter().zip(values) {
        if let Some((dedup_id, message, at)) = value.and_then(|it| format1::dedup_id(name, &it)) {
            dedup::remember(inputs, &keys.dedup_ids(), &[(dedup_id.to_owned(), message)], at);
        }
    }
    inputs.arg("ZREM").key(&old.index).list(&names).arg("HDEL").key(&old.values).list(&names);
    Ok(())
}
