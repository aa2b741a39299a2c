//! Pages: the unsettled messages that need more said about them than a run can say.
//!
//! A page covers 128 offsets. It starts with its live deliveries, in a form that SQL can read:
//! `n:u8`, then `n` times a big-endian token and a 16-byte mask of the page's offsets, lowest bit
//! first. The entries follow in postcard's encoding.

use std::collections::BTreeMap;

use bytes::{BufMut, Bytes};
use serde::{Deserialize, Serialize};

use super::rows::{Offset, Token};
use super::{are_possible, decode, encode};
use crate::time::{Micros, NEVER};
use crate::{Error, Result};

pub const PAGE_SIZE: u64 = 128;
const LIVE_ITEM_BYTES: usize = 24;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    #[default]
    Ready,
    Delayed {
        until: Micros,
    },
    Leased {
        until: Micros,
    },
}

/// One unsettled message.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub phase: Phase,
    /// Attempts so far, a running one included.
    pub attempt: u32,
    /// It has been out before, so it counts as a redelivery.
    pub returned: bool,
    /// The last lease. It outlives its deadline, so that a late call succeeds until the next one.
    pub token: Option<Token>,
    pub holder: Option<String>,
    /// The last lease had no other message beside it.
    pub was_isolated: bool,
    /// The next lease must have none, though attempts remain.
    pub isolate: bool,
    pub reason: Option<String>,
    /// The hash of its key, on an ordered subscription.
    pub line: Option<u64>,
    /// Another message has the turn in that line.
    pub blocked: bool,
    /// The size of the subscription's own copy, if the log no longer has the message.
    pub copy_size: Option<u32>,
}

impl Entry {
    pub fn due(&self) -> Option<Micros> {
        match self.phase {
            Phase::Ready => None,
            Phase::Delayed { until } | Phase::Leased { until } => Some(until),
        }
    }

    pub fn is_leased(&self) -> bool {
        matches!(self.phase, Phase::Leased { .. })
    }

    pub fn is_retry(&self) -> bool {
        self.phase == Phase::Ready && !self.blocked && self.returned
    }

    pub fn is_fresh(&self) -> bool {
        self.phase == Phase::Ready && !self.blocked && !self.returned
    }
}

/// Entries counted by what they wait for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub retries: u64,
    pub fresh: u64,
    pub blocked: u64,
    pub delayed: u64,
    pub leased: u64,
}

impl Tally {
    pub fn total(&self) -> u64 {
        self.retries + self.fresh + self.blocked + self.delayed + self.leased
    }

    /// Accounts for a page that counted as `before` and now counts as `after`.
    pub fn replace(&mut self, before: Self, after: Self) {
        let shift = |count: &mut u64, before: u64, after: u64| {
            *count = (*count + after).saturating_sub(before)
        };
        shift(&mut self.retries, before.retries, after.retries);
        shift(&mut self.fresh, before.fresh, after.fresh);
        shift(&mut self.blocked, before.blocked, after.blocked);
        shift(&mut self.delayed, before.delayed, after.delayed);
        shift(&mut self.leased, before.leased, after.leased);
    }
}

/// What the indexes and counters know about a page.
#[derive(Debug, Clone, Copy)]
pub struct Summary {
    pub tally: Tally,
    pub next_timer: Micros,
}

/// A page as it was read, and as it is now.
pub struct Page {
    pub entries: BTreeMap<Offset, Entry>,
    pub stored: Option<Bytes>,
    pub stored_summary: Summary,
    pub touched: bool,
}

impl Page {
    pub fn parse(number: u64, stored: Option<Bytes>) -> Result<Self> {
        let mut entries = BTreeMap::new();
        if let Some(bytes) = &stored {
            let rest = bytes
                .first()
                .and_then(|&live| bytes.get(1 + usize::from(live) * LIVE_ITEM_BYTES..));
            let is_sound = |slots: &Vec<(u8, Entry)>| {
                slots
                    .iter()
                    .all(|(slot, entry)| u64::from(*slot) < PAGE_SIZE && are_possible(entry.due()))
            };
            let slots = decode("page", rest.ok_or_else(|| Error::damaged("page"))?, is_sound)?;
            entries = slots
                .into_iter()
                .map(|(slot, entry)| (number * PAGE_SIZE + u64::from(slot), entry))
                .collect();
        }
        Ok(Self { stored_summary: summarize(&entries), entries, stored, touched: false })
    }

    pub fn summary(&self) -> Summary {
        if self.touched { summarize(&self.entries) } else { self.stored_summary }
    }

    /// `None` for an empty page, which is not stored.
    pub fn encode(&self) -> Option<Bytes> {
        if self.entries.is_empty() {
            return None;
        }
        let slots: Vec<_> = self
            .entries
            .iter()
            .map(|(offset, entry)| ((offset % PAGE_SIZE) as u8, entry))
            .collect();
        let mut live = BTreeMap::<Token, u128>::new();
        for (slot, entry) in &slots {
            if let Some(token) = entry.token {
                *live.entry(token).or_default() |= 1 << slot;
            }
        }
        let mut out = vec![live.len() as u8];
        for (token, mask) in live {
            out.put_u64(token.bits());
            out.put_u128_le(mask);
        }
        out.put(encode(&slots));
        Some(out.into())
    }
}

fn summarize(entries: &BTreeMap<Offset, Entry>) -> Summary {
    let mut tally = Tally::default();
    for entry in entries.values() {
        *match entry.phase {
            Phase::Leased { .. } => &mut tally.leased,
            Phase::Delayed { .. } => &mut tally.delayed,
            Phase::Ready if entry.blocked => &mut tally.blocked,
            Phase::Ready if entry.returned => &mut tally.retries,
            Phase::Ready => &mut tally.fresh,
        } += 1;
    }
    Summary { tally, next_timer: entries.values().filter_map(Entry::due).min().unwrap_or(NEVER) }
}
