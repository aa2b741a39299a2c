//! Pages: the unsettled messages that need more said about them than a run can say.
//!
//! A page covers 128 offsets. It starts with the live deliveries that are in no run, in a form that
//! SQL can read: `n:u8`, then `n` times a big-endian token and a 16-byte mask of the page's offsets,
//! lowest bit first. The entries follow.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::{BufMut, Bytes};

use super::detail::{Detail, LineTable};
use super::rows::{Offset, Token};
use super::{are_possible, format, format1};
use crate::time::{Micros, NEVER};
use crate::{Error, Result};

pub const PAGE_SIZE: u64 = 128;
const LIVE_ITEM_BYTES: usize = 24;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Phase {
    #[default]
    Ready,
    Delayed {
        until: Micros,
    },
    /// Leased, and a member of the run that its token names. The run knows until when.
    InRun,
    /// Leased without a run: it was extended after its run had ended, or format 1 stored it.
    Leased {
        until: Micros,
    },
    /// It failed for good at this time, and its dead letter has yet to be made.
    Dying {
        at: Micros,
    },
}

/// One unsettled message.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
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
    pub detail: Option<Detail>,
    /// When its last wait ended, if it has had one since it was parked.
    pub due_since: Option<Micros>,
    /// The hash of its key, on an ordered subscription.
    pub line: Option<u64>,
    /// Another message has the turn in that line.
    pub blocked: bool,
    /// The next message of its line, if that was leased to follow this lease.
    pub follower: Option<Offset>,
    /// The size of the subscription's own copy, if the log no longer has the message.
    pub copy_size: Option<u32>,
    /// Its offset is in its tenant's lane. The lane drops it if it is not ready by its turn.
    pub in_lane: bool,
}

impl Entry {
    pub fn due(&self) -> Option<Micros> {
        match self.phase {
            Phase::Ready | Phase::InRun => None,
            Phase::Dying { .. } => Some(0),
            Phase::Delayed { until } | Phase::Leased { until } => Some(until),
        }
    }

    /// Whether it is not waiting for a time, though it may be for its key or for a worker.
    pub fn is_due(&self) -> bool {
        !matches!(self.phase, Phase::Delayed { .. } | Phase::Dying { .. })
    }

    pub fn become_due(&mut self, at: Micros) {
        (self.phase, self.due_since) = (Phase::Ready, Some(at.max(1)));
    }

    pub fn is_leased(&self) -> bool {
        matches!(self.phase, Phase::InRun | Phase::Leased { .. })
    }

    pub fn is_retry(&self) -> bool {
        self.phase == Phase::Ready && !self.blocked && !self.in_lane && self.returned
    }

    pub fn is_fresh(&self) -> bool {
        self.phase == Phase::Ready && !self.blocked && !self.in_lane && !self.returned
    }
}

/// Entries counted by what they wait for.
#[derive(Clone, Copy, PartialEq, Eq, prost::Message)]
pub struct Tally {
    #[prost(uint64, tag = "1")]
    pub retries: u64,
    #[prost(uint64, tag = "2")]
    pub fresh: u64,
    #[prost(uint64, tag = "3")]
    pub blocked: u64,
    #[prost(uint64, tag = "4")]
    pub delayed: u64,
    #[prost(uint64, tag = "5")]
    pub leased: u64,
    #[prost(uint64, tag = "6")]
    pub in_runs: u64,
    #[prost(uint64, tag = "7")]
    pub dying: u64,
    /// Retries and new messages that a lane has. They are not counted as such above.
    #[prost(uint64, tag = "8")]
    pub in_lanes: u64,
}

impl Tally {
    pub fn counts(&self) -> [u64; 8] {
        let Self { retries, fresh, blocked, delayed, leased, in_runs, dying, in_lanes } = *self;
        [retries, fresh, blocked, delayed, leased, in_runs, dying, in_lanes]
    }

    pub fn total(&self) -> u64 {
        self.counts().iter().sum()
    }

    /// Those that have a due time.
    pub fn timed(&self) -> u64 {
        self.delayed + self.leased + self.dying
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
        shift(&mut self.in_runs, before.in_runs, after.in_runs);
        shift(&mut self.dying, before.dying, after.dying);
        shift(&mut self.in_lanes, before.in_lanes, after.in_lanes);
    }
}

/// What the indexes and counters know about a page.
#[derive(Debug, Clone, Copy)]
pub struct Summary {
    pub tally: Tally,
    pub next_timer: Micros,
    /// Its times in [`Space::DueSince`](super::keys::Space::DueSince).
    pub due_since: [Option<Micros>; 2],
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
        let first = number * PAGE_SIZE;
        let slots = stored.as_deref().map_or(Ok(Vec::new()), |bytes| decode_slots(first, bytes))?;
        let placed = |(slot, entry): (u8, Entry)| (first + u64::from(slot), entry);
        let entries = slots.into_iter().map(placed).collect();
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
        let mut live = BTreeMap::<Token, u128>::new();
        for (offset, entry) in &self.entries {
            if let Some(token) = entry.token.filter(|_| entry.phase != Phase::InRun) {
                *live.entry(token).or_default() |= 1 << (offset % PAGE_SIZE);
            }
        }
        let mut out = vec![live.len() as u8];
        for (token, mask) in live {
            out.put_u64(token.bits());
            out.put_u128_le(mask);
        }
        let mut table = LineTable::default();
        let entries = self.entries.iter().map(|(&at, it)| StoredEntry::new(at, it, &mut table));
        format::encode_into(
            &mut out,
            &StoredPage { entries: entries.collect(), lines: table.lines },
        );
        Some(out.into())
    }
}

fn summarize(entries: &BTreeMap<Offset, Entry>) -> Summary {
    let mut tally = Tally::default();
    for entry in entries.values() {
        *match entry.phase {
            Phase::InRun => &mut tally.in_runs,
            Phase::Dying { .. } => &mut tally.dying,
            Phase::Leased { .. } => &mut tally.leased,
            Phase::Delayed { .. } => &mut tally.delayed,
            Phase::Ready if entry.blocked => &mut tally.blocked,
            Phase::Ready if entry.in_lane => &mut tally.in_lanes,
            Phase::Ready if entry.returned => &mut tally.retries,
            Phase::Ready => &mut tally.fresh,
        } += 1;
    }
    let due = || entries.values().filter(|entry| entry.is_due()).map(|entry| entry.due_since);
    Summary {
        tally,
        next_timer: entries.values().filter_map(Entry::due).min().unwrap_or(NEVER),
        due_since: [due().any(|since| since.is_none()).then_some(0), due().flatten().min()],
    }
}

fn decode_slots(first: Offset, bytes: &[u8]) -> Result<Vec<(u8, Entry)>> {
    let rest = bytes.first().and_then(|&live| bytes.get(1 + usize::from(live) * LIVE_ITEM_BYTES..));
    let rest = rest.ok_or_else(|| Error::damaged("page"))?;
    let slots = match format::is_tagged(rest) {
        true => {
            let page: StoredPage = format::decode("page", rest, |_| true)?;
            let lines: Vec<_> = page.lines.into_iter().map(Arc::from).collect();
            page.entries.into_iter().map(|entry| entry.into_slot(first, &lines)).collect()
        }
        false => format1::page(rest),
    };
    let is_sound = |(slot, entry): &(u8, Entry)| {
        u64::from(*slot) < PAGE_SIZE && are_possible(entry.due().into_iter().chain(entry.due_since))
    };
    slots.filter(|slots| slots.iter().all(is_sound)).ok_or_else(|| Error::damaged("page"))
}

#[derive(prost::Message)]
struct StoredPage {
    #[prost(message, repeated, tag = "1")]
    entries: Vec<StoredEntry>,
    /// Of their details.
    #[prost(string, repeated, tag = "2")]
    lines: Vec<String>,
}

/// An [`Entry`] with its place in the page.
#[derive(prost::Message)]
struct StoredEntry {
    #[prost(uint32, tag = "1")]
    slot: u32,
    #[prost(uint32, tag = "2")]
    phase: u32,
    #[prost(int64, tag = "3")]
    phase_time: Micros,
    #[prost(uint32, tag = "4")]
    attempt: u32,
    #[prost(bool, tag = "5")]
    returned: bool,
    #[prost(fixed64, optional, tag = "6")]
    token: Option<u64>,
    #[prost(string, optional, tag = "7")]
    holder: Option<String>,
    #[prost(bool, tag = "8")]
    was_isolated: bool,
    #[prost(bool, tag = "9")]
    isolate: bool,
    #[prost(string, optional, tag = "10")]
    reason: Option<String>,
    #[prost(fixed64, optional, tag = "11")]
    line: Option<u64>,
    #[prost(bool, tag = "12")]
    blocked: bool,
    #[prost(uint32, optional, tag = "13")]
    copy_size: Option<u32>,
    /// How many offsets later the follower is, or 0.
    #[prost(uint64, tag = "14")]
    follower_gap: u64,
    #[prost(bool, tag = "15")]
    in_lane: bool,
    /// Places in the page's lines.
    #[prost(uint32, repeated, tag = "16")]
    detail: Vec<u32>,
    #[prost(int64, optional, tag = "17")]
    due_since: Option<Micros>,
}

impl StoredEntry {
    fn new<'a>(offset: Offset, entry: &'a Entry, table: &mut LineTable<'a>) -> Self {
        let (phase, phase_time) = match entry.phase {
            Phase::Ready => (0, 0),
            Phase::Delayed { until } => (1, until),
            Phase::Leased { until } => (2, until),
            Phase::InRun => (3, 0),
            Phase::Dying { at } => (4, at),
        };
        Self {
            slot: (offset % PAGE_SIZE) as u32,
            phase,
            phase_time,
            attempt: entry.attempt,
            returned: entry.returned,
            token: entry.token.map(Token::bits),
            holder: entry.holder.clone(),
            was_isolated: entry.was_isolated,
            isolate: entry.isolate,
            reason: entry.reason.clone(),
            line: entry.line,
            blocked: entry.blocked,
            copy_size: entry.copy_size,
            in_lane: entry.in_lane,
            detail: entry.detail.as_ref().map(|it| table.number(it)).unwrap_or_default(),
            due_since: entry.due_since,
            follower_gap: entry.follower.map_or(0, |follower| follower - offset),
        }
    }

    /// `first` is the page's first offset.
    fn into_slot(self, first: Offset, lines: &[Arc<str>]) -> Option<(u8, Entry)> {
        let follower = (first + u64::from(self.slot)).checked_add(self.follower_gap)?;
        let phase = match (self.phase, self.phase_time) {
            (0, _) => Phase::Ready,
            (1, until) => Phase::Delayed { until },
            (2, until) => Phase::Leased { until },
            (3, _) => Phase::InRun,
            (4, at) => Phase::Dying { at },
            _ => return None,
        };
        let entry = Entry {
            phase,
            attempt: self.attempt,
            returned: self.returned,
            token: self.token.map(Token::from_bits),
            holder: self.holder,
            was_isolated: self.was_isolated,
            isolate: self.isolate,
            reason: self.reason,
            line: self.line,
            blocked: self.blocked,
            follower: (self.follower_gap > 0).then_some(follower),
            copy_size: self.copy_size,
            in_lane: self.in_lane,
            detail: match self.detail.is_empty() {
                true => None,
                false => Some(Detail::from_lines(lines, &self.detail)?),
            },
            due_since: self.due_since,
        };
        Some((self.slot.try_into().ok()?, entry))
    }
}
