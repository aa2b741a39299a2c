//! Append, claim and clear: one script and one round trip each.

use bytes::Bytes;
use redis::{Value, cmd};

use crate::RedisStore;
use crate::chunks::Placement;
use crate::layout::{TopicKeys, decode_newest, decode_run, field};
use crate::net::{Attempt, Connection, RedisFailure};
use crate::reply::Reply;
use crate::script::{self, Inputs, Script};
use ackline_backend::{Claim, Claimed, Deadline};
use ackline_rules::delivery::rows::{Delivery, NewChunk, Offset};
use ackline_rules::{Error, Result};

/// Bounds one script. The rules see to any others.
const MOST_ACKS: usize = 10_000;

pub fn append(
    store: &RedisStore,
    topic: &str,
    chunks: &[NewChunk],
    deadline: &Deadline,
) -> Result<bool> {
    let keys = store.keys.topic(topic);
    let log = keys.log();
    let mut inputs = Inputs::default();
    inputs.key(&keys.hash).key(&log.index).key(&log.values);
    inputs.optional(store.manual_time());
    let stamp = store.stamp();
    for NewChunk { count, body } in chunks {
        let Placement { ending, body } = Placement::new(u64::from(*count), *count, body, &stamp);
        inputs.arg(count).arg(&ending[..]).arg(&body.unwrap_or_default()[..]);
    }
    Ok(run(store, &keys, &script::APPEND, &inputs, deadline)?.0 == "done")
}

pub fn claim(store: &RedisStore, claim: &Claim, deadline: &Deadline) -> Result<Claimed> {
    let keys = store.keys.topic(claim.topic);
    let (log, runs) = (keys.log(), keys.runs(claim.subscription));
    let reading = store.local().cache.start(&runs.values);
    let mut inputs = Inputs::default();
    inputs.key(&keys.hash).key(&log.index).key(&log.values).key(&runs.values).key(&runs.index);
    inputs.arg(claim.subscription).arg(store.stamp());
    inputs.arg(claim.limit).arg(claim.max_bytes.max(1)).arg(claim.visibility);
    inputs.arg(claim.token.bits()).arg(claim.holder).arg(reading.cached_entry());
    inputs.optional(store.manual_time());

    // A server that dies wakes its waiting leases, whose claims may then meet its last moments.
    let mut lost = None;
    let reply = store.local().servers.run(&keys.hash, deadline, |connection| {
        if let Some(reason) = lost.clone() {
            let took_some = has_run(connection, &keys, claim).map_err(RedisFailure::harmless)?;
            return if took_some { Err(RedisFailure::Lost(reason)) } else { Ok(None) };
        }
        let outcome = run_once(connection, &script::CLAIM, &inputs);
        if let Err(RedisFailure::Lost(reason)) = &outcome {
            lost = Some(reason.clone());
        }
        outcome.map(Some).map_err(RedisFailure::harmless)
    });
    // However the later attempts ended, the lost one may have leased messages.
    let reply = reply.map_err(|error| error.with_maybe_applied(lost.is_some()))?;
    // It took nothing, so the lease looks again at once. That brings a new token, which matters if
    // the lost claim is still on its way.
    let Some((outcome, mut reply)) = reply else {
        return Ok(Claimed::Nothing { now: 0, next_due: 0 });
    };
    match &outcome[..] {
        b"rules" => Ok(Claimed::NeedsRules),
        b"nothing" => Ok(Claimed::Nothing { now: reply.integer()?, next_due: reply.integer()? }),
        b"run" => {
            let (now, first, count): (_, Offset, u32) =
                (reply.integer()?, reply.integer()?, reply.integer()?);
            let chunks = reading.finish(reply, first + u64::from(count))?;
            Ok(Claimed::Run { now, first, count, chunks })
        }
        _ => Err(Error::damaged("log")),
    }
}

/// A run only ever stops being the newest, so looking there first cannot miss it.
fn has_run(connection: &mut Connection, keys: &TopicKeys, claim: &Claim) -> Attempt<bool> {
    let newest = field::of(field::NEWEST_OF, claim.subscription);
    if let Value::BulkString(run) = connection.call(cmd("HGET").arg(&keys.hash).arg(newest))?
        && decode_newest(&run)?.is_some_and(|run| run.token == claim.token)
    {
        return Ok(true);
    }
    let runs = keys.runs(claim.subscription).values;
    Ok(connection.call(cmd("HGET").arg(runs).arg(claim.token.bits()))? != Value::Nil)
}

pub fn clear(
    store: &RedisStore,
    topic: &str,
    subscription: &str,
    acks: &[Delivery],
    deadline: &Deadline,
) -> Result<Vec<bool>> {
    // Sorted, most acks make a few spans. Of two that are the same, the first stays first.
    let mut sorted: Vec<(Delivery, usize)> = acks.iter().copied().zip(0..MOST_ACKS).collect();
    sorted.sort_unstable();
    let by_token = || sorted.chunk_by(|(a, _), (b, _)| a.token == b.token);

    let keys = store.keys.topic(topic);
    let runs = keys.runs(subscription);
    let mut inputs = Inputs::default();
    inputs.key(&keys.hash).key(&runs.values).key(&runs.index);
    inputs.arg(subscription).arg(store.stamp());
    for members in by_token() {
        let spans = || members.chunk_by(|(a, _), (b, _)| b.offset - a.offset <= 1);
        inputs.arg(members[0].0.token.bits()).arg(spans().count());
        for span in spans() {
            inputs.arg(span[0].0.offset).arg(span[span.len() - 1].0.offset);
        }
    }

    let mut cleared = vec![false; acks.len()];
    let (outcome, mut reply) = run(store, &keys, &script::CLEAR, &inputs, deadline)?;
    if outcome == "done" {
        for members in by_token() {
            let Some(stored) = reply.optional()? else { continue };
            let mut run = decode_run(members[0].0.token, &stored)?;
            for &(ack, place) in members {
                cleared[place] = run.clear(ack.offset);
            }
        }
    }
    Ok(cleared)
}

fn run(
    store: &RedisStore,
    keys: &TopicKeys,
    script: &Script,
    inputs: &Inputs,
    deadline: &Deadline,
) -> Result<(Bytes, Reply)> {
    store
        .local()
        .servers
        .run(&keys.hash, deadline, |connection| run_once(connection, script, inputs))
}

/// The script's first word and the rest of its reply.
fn run_once(
    connection: &mut Connection,
    script: &Script,
    inputs: &Inputs,
) -> Attempt<(Bytes, Reply)> {
    let mut reply = script.run(connection, inputs)?;
    let outcome = reply.bytes()?;
    if outcome == "locked" { Err(RedisFailure::Locked) } else { Ok((outcome, reply)) }
}
