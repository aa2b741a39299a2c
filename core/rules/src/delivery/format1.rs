//! Reading what format 1 stored, in postcard's encoding and without checksums.
//!
//! A migration rewrites only topics' rows and `dedup_id`s. Subscriptions, pages and dead letters
//! are read as they are, and take format 2 when they are next written.

use bytes::Bytes;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::are_possible;
use super::keys::Space;
use super::letters::Header;
use super::page::{Entry, Phase, Tally};
use super::record::MessageId;
use super::rows::{Delays, Offset, Token, TopicRow};
use super::subscription::SubscriptionState;
use super::topic::TopicState;
use super::view::Scan;
use crate::time::Micros;
use crate::{Error, Result};

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    postcard::take_from_bytes(bytes).ok().filter(|(_, rest)| rest.is_empty()).map(|(it, _)| it)
}

/// Format 2's row for a topic, whose `delays` the store must keep too. A damaged state stays as
/// it is, so that it fails the calls on its own topic and not the migration.
pub fn topic_row(head: Offset, plain_from: Offset, state: &[u8]) -> TopicRow {
    type Stored = (Micros, Option<Micros>, Micros, Offset, Offset, Micros, Offset, Offset);
    let converted = decode::<Stored>(state).and_then(|stored| {
        let (retention, max_age, dedup_window, dense_from, end, until, swept_to, revisit_from) =
            stored;
        let state = TopicState {
            retention,
            max_age,
            dedup_window,
            dense_from,
            swept_to,
            revisit_from,
            ..TopicState::default()
        };
        let is_sound = state.is_sound() && dense_from.max(end) <= head && are_possible([until]);
        is_sound.then(|| state.row(head, Delays { end, until }))
    });
    let state = Bytes::copy_from_slice(state);
    converted.unwrap_or(TopicRow { head, plain_from, state, ..TopicRow::initial() })
}

/// Finds the `dedup_id`s in a topic's keyspace. All its other pairs are an index of these.
pub fn dedup_id_pairs(limit: usize) -> Scan {
    Space::OldDedupIds.onward(Space::OldDedupIds.key(&[]), limit)
}

/// The `dedup_id` in such a pair, with the message that used it and the time of that.
pub fn dedup_id<'a>(key: &'a [u8], value: &[u8]) -> Option<(&'a str, MessageId, Micros)> {
    let text = std::str::from_utf8(key.strip_prefix(&[Space::OldDedupIds as u8])?).ok()?;
    let (id, at) = decode(value)?;
    are_possible([at]).then_some((text, MessageId(id), at))
}

pub(super) fn subscription(bytes: &[u8]) -> Result<SubscriptionState> {
    type Stored = (u32, bool, bool, [u64; 5], Micros, u64, u64, Offset, Option<Offset>);
    let state = decode::<Stored>(bytes).map(|stored| {
        let (max_attempts, ordered, paused, counts, next_timer, dead, expired, retry_from, owed) =
            stored;
        let [retries, fresh, blocked, delayed, leased] = counts;
        SubscriptionState {
            max_attempts,
            ordered,
            paused,
            parked: Tally { retries, fresh, blocked, delayed, leased, ..Tally::default() },
            next_timer,
            dead,
            expired,
            retry_from,
            fresh_owed_at: owed,
            ..SubscriptionState::default()
        }
    });
    state.filter(SubscriptionState::is_sound).ok_or_else(|| Error::damaged("subscription"))
}

#[derive(Deserialize)]
enum OldPhase {
    Ready,
    Delayed(Micros),
    Leased(Micros),
}

#[derive(Deserialize)]
struct OldEntry {
    phase: OldPhase,
    attempt: u32,
    returned: bool,
    token: Option<u64>,
    holder: Option<String>,
    was_isolated: bool,
    isolate: bool,
    reason: Option<String>,
    line: Option<u64>,
    blocked: bool,
    copy_size: Option<u32>,
}

/// A page's entries, each with its place in the page.
pub(super) fn page(bytes: &[u8]) -> Option<Vec<(u8, Entry)>> {
    let convert = |old: OldEntry| Entry {
        phase: match old.phase {
            OldPhase::Ready => Phase::Ready,
            OldPhase::Delayed(until) => Phase::Delayed { until },
            OldPhase::Leased(until) => Phase::Leased { until },
        },
        attempt: old.attempt,
        returned: old.returned,
        token: old.token.map(Token::from_bits),
        holder: old.holder,
        was_isolated: old.was_isolated,
        isolate: old.isolate,
        reason: old.reason,
        line: old.line,
        blocked: old.blocked,
        copy_size: old.copy_size,
        ..Entry::default()
    };
    let slots: Vec<(u8, OldEntry)> = decode(bytes)?;
    Some(slots.into_iter().map(|(slot, old)| (slot, convert(old))).collect())
}

/// Decodes the header at the start of a dead letter, and moves past it.
pub(super) fn take_letter_header(bytes: &mut &[u8]) -> Result<Header> {
    let ((offset, published_at, attempt, reason, dead_at), rest) =
        postcard::take_from_bytes(bytes).map_err(|_| Error::damaged("dead letter"))?;
    *bytes = rest;
    Ok(Header { offset, published_at, attempt, reason, dead_at, detail: None })
}
