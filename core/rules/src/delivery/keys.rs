//! The keys of pairs: a byte that names a space, then big-endian fields, so that they sort by value.

use super::page::PAGE_SIZE;
use super::view::Scan;
use crate::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Space {
    /// Page number → the page. In the open keyspace, as are all that name no other.
    Pages = 1,
    /// A page's soonest due time, and its number.
    Timers = 2,
    /// The number of a page with a redelivery to lease.
    Retries = 3,
    /// The number of a page with a new message to lease.
    Fresh = 4,
    /// A key's hash and an offset → a block of such pairs, one for each unsettled message.
    Lines = 5,
    /// Message id → dead letter. In the kept keyspace.
    Letters = 6,
    /// Offset → a redriven message that the log no longer has. In the kept keyspace.
    Copies = 7,
    /// Only format 1 has these, in the topic's keyspace: `dedup_id`s, and in space 9 their ages.
    OldDedupIds = 8,
    /// A chunk's last offset → its [label](super::labels). In the topic's keyspace.
    Labels = 10,
    /// The number of a page with a lease that is in no run.
    Leases = 11,
    /// An offset → the bits of the [queued](super::queued) messages from there on.
    Queued = 12,
    /// A tenant's id → the tenants from there on.
    Tenants = 13,
    /// A tenant's id, a list and a number → a segment of a [queue](super::queue).
    Segments = 14,
    /// Blocks of the [lanes](super::lanes) that are ready: a list with a rank, and a tenant.
    ReadyLanes = 15,
    /// Blocks of the tenants that wait: a time, and a tenant.
    TenantTimers = 16,
    /// A time and the number of a page with an entry that has been due since then. The time is 0
    /// for the entries that became due as they were published.
    DueSince = 17,
    /// A schedule's name → the schedule. In the topic's keyspace, as are the next two.
    Schedules = 18,
    /// A schedule's next due time, and its name.
    ScheduleTimers = 19,
    /// Blocks of the [index of ids](super::locate).
    Ids = 20,
    /// A consumer's number → its [report](super::workers). In the kept keyspace.
    Workers = 21,
}

impl Space {
    pub fn key(self, fields: &[u64]) -> Vec<u8> {
        self.key_with(fields, &[])
    }

    pub fn key_with(self, fields: &[u64], tail: &[u8]) -> Vec<u8> {
        let mut key = Vec::with_capacity(1 + 8 * fields.len() + tail.len());
        key.push(self as u8);
        key.extend(fields.iter().flat_map(|field| field.to_be_bytes()));
        key.extend(tail);
        key
    }

    /// The keys whose first field is in `from..until`.
    pub fn between(self, from: u64, until: u64, limit: usize) -> Scan {
        Scan { from: self.key(&[from]), until: self.key(&[until]), limit }
    }

    /// The keys from `from` to the end of the space.
    pub fn onward(self, from: Vec<u8>, limit: usize) -> Scan {
        Scan { from, until: vec![self as u8 + 1], limit }
    }
}

pub fn field(key: &[u8], index: usize) -> Result<u64> {
    let bytes = key.get(1 + 8 * index..).and_then(<[u8]>::first_chunk);
    bytes.map(|bytes| u64::from_be_bytes(*bytes)).ok_or_else(|| Error::damaged("index"))
}

/// A [`field`] that numbers a page. The stores hold offsets as signed numbers.
pub fn page_number(key: &[u8], index: usize) -> Result<u64> {
    let is_possible = |&number: &u64| number <= i64::MAX as u64 / PAGE_SIZE;
    Some(field(key, index)?).filter(is_possible).ok_or_else(|| Error::damaged("index"))
}
