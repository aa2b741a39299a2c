//! The queries of `read.lua`, and their answers.

use crate::chunks::decode_entry;
use crate::layout::{Indexed, TopicKeys};
use crate::reply::Reply;
use crate::script::Inputs;
use ackline_rules::delivery::rows::{Chunk, Keyspace, Offset, Outline, Pair};
use ackline_rules::delivery::view::Scan;
use ackline_rules::{Error, Result};

/// The most entries that one script returns.
pub const PAGE: usize = 10_000;

pub fn command(inputs: &mut Inputs, name: &str, key: &str, arguments: &[impl AsRef<[u8]>]) {
    inputs.arg("command").arg(name).key(key).list(arguments);
}

pub fn snapshot(inputs: &mut Inputs, keys: &TopicKeys, subscription: &str, most_runs: usize) {
    inputs.arg("snapshot").arg(subscription).arg(most_runs).key(&keys.hash);
    subscription_keys(inputs, keys, subscription);
}

/// The keys that a snapshot reads, after the topic's hash.
pub fn subscription_keys(inputs: &mut Inputs, keys: &TopicKeys, subscription: &str) {
    let (runs, open) = (keys.runs(subscription), keys.keyspace(Keyspace::Open(subscription)));
    inputs.key(&runs.index).key(&runs.values).key(&keys.notes(subscription));
    inputs.key(&open.index).key(&open.values);
}

/// Answered by the tokens of these ranks, and their runs. `count` is at least 1.
pub fn runs(inputs: &mut Inputs, runs: &Indexed, first: usize, count: usize) {
    inputs.arg("runs").key(&runs.index).key(&runs.values).arg(first).arg(first + count - 1);
}

/// The answer ends with the pair that brings it to a [`PAGE`] or to `max_bytes`.
pub fn scans(inputs: &mut Inputs, map: &Indexed, scans: &[Scan], max_bytes: usize) {
    inputs.arg("scans").key(&map.index).key(&map.values).arg(PAGE).arg(max_bytes).arg(scans.len());
    for Scan { from, until, limit } in scans {
        inputs.arg([b"[", &from[..]].concat()).arg([b"(", &until[..]].concat()).arg(limit);
    }
}

/// One answer for each scan that was begun.
pub fn scanned(reply: Reply) -> Result<Vec<Vec<Pair>>> {
    reply.each(|scans| scans.list()?.each(|pairs| Ok((pairs.bytes()?.into(), pairs.bytes()?))))
}

/// Also a command of `commit.lua`.
pub fn pick(inputs: &mut Inputs, log: &Indexed, offsets: &[Offset], max_bytes: usize) {
    inputs.arg("pick").key(&log.index).key(&log.values).arg(max_bytes.max(1)).arg(offsets.len());
    offsets.iter().for_each(|offset| _ = inputs.arg(offset));
}

pub fn picked(reply: Reply) -> Result<Vec<Chunk>> {
    reply.each(|chunks| {
        let mut parts = chunks.list()?;
        let ((outline, inline), count) = (decode_entry(&parts.bytes()?)?, parts.integer()?);
        let body = inline.or(parts.optional()?).ok_or_else(|| Error::damaged("log"))?;
        Ok(Chunk { outline: Outline { count, ..outline }, body })
    })
}
