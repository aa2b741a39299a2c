//! The `dedup_id`s that a topic has seen.
//!
//! A hash maps the digest of each to its message's id, followed by the time as text. A sorted set
//! has the digests of one publish as one member, scored by that time, which is how they lapse.

use redis::cmd;

use crate::RedisStore;
use crate::layout::Indexed;
use crate::net::RedisFailure;
use crate::reply::{Reply, decimal};
use crate::script::{self, Inputs};
use ackline_backend::{Deadline, DedupPage};
use ackline_rules::delivery::copying::{DedupKey, DedupUse};
use ackline_rules::delivery::publish::dedup_digest;
use ackline_rules::time::Micros;
use ackline_rules::{Error, MessageId, Result};

/// The most digests in one member.
pub const GROUP: usize = 512;

/// The digests, and the messages' ids, as `dedup.lua` takes them.
pub fn packed(uses: &[(String, MessageId)]) -> (Vec<u8>, Vec<u8>) {
    let digests = uses.iter().flat_map(|(dedup_id, _)| dedup_digest(dedup_id));
    (digests.collect(), uses.iter().flat_map(|(_, message)| message.0).collect())
}

/// Adds the commands for `commit.lua` that record uses at one time.
pub fn remember(inputs: &mut Inputs, map: &Indexed, uses: &[(String, MessageId)], at: Micros) {
    let digested = |(dedup_id, message): &(String, MessageId)| (dedup_digest(dedup_id), *message);
    remember_digests(inputs, map, &Vec::from_iter(uses.iter().map(digested)), at);
}

/// The same for uses that another store has recorded, each at its own time.
pub fn remember_copied(inputs: &mut Inputs, map: &Indexed, uses: &[DedupUse]) {
    for same in uses.chunk_by(|a, b| a.at == b.at) {
        let digested = same.iter().filter_map(|it| Some((it.key.digest()?, it.message)));
        remember_digests(inputs, map, &Vec::from_iter(digested), same[0].at);
    }
}

fn remember_digests(
    inputs: &mut Inputs,
    map: &Indexed,
    uses: &[([u8; 16], MessageId)],
    at: Micros,
) {
    let at = at.to_string().into_bytes();
    for group in uses.chunks(GROUP) {
        let pair = |(digest, message): &([u8; 16], MessageId)| {
            [digest.to_vec(), [&message.0[..], &at].concat()]
        };
        let digests: Vec<_> = group.iter().flat_map(|(digest, _)| *digest).collect();
        inputs.arg("HSET").key(&map.values).list(&group.iter().flat_map(pair).collect::<Vec<_>>());
        inputs.arg("ZADD").key(&map.index).list(&[&at, &digests]);
    }
}

/// `from` is the cursor of a scan.
pub fn page(store: &RedisStore, topic: &str, from: &[u8], by: &Deadline) -> Result<DedupPage> {
    let mut scan = cmd("HSCAN");
    scan.arg(store.keys.topic(topic).dedup_ids().values);
    scan.arg(if from.is_empty() { &b"0"[..] } else { from }).arg("COUNT").arg(DedupPage::SIZE);
    let reply = store.run_on(topic, by, |it| it.call(&scan).map_err(RedisFailure::harmless))?;
    let mut reply = Reply::new(reply)?;
    let next = Some(reply.bytes()?.to_vec()).filter(|cursor| cursor != b"0");
    let uses = reply.list()?.each(|fields| {
        let digest = fields.bytes()?[..].try_into().map_err(|_| Error::damaged("dedup_id"))?;
        let (message, at) = decode_use(&fields.bytes()?)?;
        Ok(DedupUse { key: DedupKey::Digest(digest), message, at })
    })?;
    Ok(DedupPage { uses, next })
}

pub fn decode_use(stored: &[u8]) -> Result<(MessageId, Micros)> {
    let (id, at) = stored.split_first_chunk().ok_or_else(|| Error::damaged("dedup_id"))?;
    Ok((MessageId(*id), decimal(at)?))
}

/// Returns whether there may be more.
pub fn forget_lapsed(store: &RedisStore, topic: &str, deadline: &Deadline) -> Result<bool> {
    let keys = store.keys.topic(topic);
    let (map, mut inputs) = (keys.dedup_ids(), Inputs::default());
    inputs.key(&keys.hash).key(&map.values).key(&map.index).optional(store.manual_time());
    let mut reply = store.run_on(topic, deadline, |connection| {
        script::TIDY.run_checked(connection, &inputs).map_err(RedisFailure::harmless)
    })?;
    Ok(reply.1.integer::<u8>()? == 1)
}
