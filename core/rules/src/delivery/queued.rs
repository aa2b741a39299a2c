//! The unsettled messages that the cursor has passed, and that need no entry: they only wait for
//! their turn. They are one bit each.
//!
//! These bits are the truth, and the lanes only an index of them. So whatever settles such a
//! message clears its bit, and leaves its lane to drop it later.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use bytes::Bytes;

use super::format;
use super::keys::{Space, field};
use super::ledger::{Edits, Ledger};
use super::rows::{Members, Offset};
use crate::{Error, Result};

/// How many offsets one row covers.
const SPAN: u64 = 1 << 14;

/// The rows that have been read, by their first offsets.
#[derive(Default)]
pub(super) struct Queued {
    /// How many bits were stored when the transaction began.
    stored: u64,
    rows: BTreeMap<Offset, Row>,
}

struct Row {
    members: Members,
    stored: Vec<u8>,
}

#[derive(prost::Message)]
struct StoredRow {
    #[prost(bytes = "vec", tag = "1")]
    bits: Vec<u8>,
}

impl Queued {
    pub fn new(stored: u64) -> Self {
        Self { stored, rows: BTreeMap::new() }
    }

    pub fn has_row_of(&self, offset: Offset) -> bool {
        self.rows.contains_key(&row_of(offset))
    }

    /// Adds the rows to write and delete to `edits`.
    pub fn finish(self, edits: &mut Edits) {
        for (first, Row { members, stored }) in self.rows {
            let bits = if members.is_empty() { Vec::new() } else { members.open };
            if bits != stored {
                let value = (!bits.is_empty()).then(|| format::encode(&StoredRow { bits }));
                edits.insert(Space::Queued.key(&[first]), value);
            }
        }
    }

    fn adopt(&mut self, first: Offset, bytes: Option<Bytes>) -> Result<()> {
        if let std::collections::btree_map::Entry::Vacant(slot) = self.rows.entry(first) {
            let is_sound = |row: &StoredRow| row.bits.len() as u64 * 8 <= SPAN;
            let row = bytes.map(|bytes| format::decode("index", &bytes, is_sound)).transpose()?;
            let stored = row.unwrap_or_default().bits;
            slot.insert(Row { members: Members { first, open: stored.clone() }, stored });
        }
        Ok(())
    }

    fn members(&mut self, offset: Offset) -> &mut Members {
        &mut self.rows.get_mut(&row_of(offset)).expect("rows are loaded before use").members
    }
}

fn row_of(offset: Offset) -> Offset {
    offset - offset % SPAN
}

impl Ledger<'_> {
    /// Must come before any use of the bits at `offsets`.
    pub(super) fn load_queued(&mut self, offsets: impl IntoIterator<Item = Offset>) -> Result<()> {
        let mut firsts: Vec<_> = offsets.into_iter().map(row_of).collect();
        firsts.dedup();
        let missing: BTreeSet<_> =
            firsts.into_iter().filter(|first| !self.queued.rows.contains_key(first)).collect();
        let keys = missing.iter().map(|&first| Space::Queued.key(&[first]));
        let stored = self.get_open(keys, self.queued.stored > 0)?;
        missing.into_iter().zip(stored).try_for_each(|(first, row)| self.queued.adopt(first, row))
    }

    pub(super) fn is_queued(&mut self, offset: Offset) -> bool {
        self.queued.members(offset).holds(offset)
    }

    /// Sets the bits of stretches that ascend, and that the cursor is passing.
    pub(super) fn mark_queued(&mut self, stretches: &[Range<Offset>]) -> Result<()> {
        let rows = |it: &Range<Offset>| (row_of(it.start)..it.end).step_by(SPAN as usize);
        self.load_queued(stretches.iter().flat_map(rows))?;
        for stretch in stretches {
            for first in rows(stretch) {
                let members = self.queued.members(first);
                (stretch.start.max(first)..stretch.end.min(first + SPAN))
                    .for_each(|offset| members.add(offset));
            }
            self.state.lanes.queued += stretch.end - stretch.start;
        }
        Ok(())
    }

    /// Returns whether it was queued.
    pub(super) fn unqueue(&mut self, offset: Offset) -> bool {
        let was_queued = self.queued.members(offset).clear(offset);
        self.state.lanes.queued = self.state.lanes.queued.saturating_sub(was_queued.into());
        was_queued
    }

    /// The first `limit` queued offsets in `range`. It loads them.
    pub(super) fn queued_in(&mut self, range: Range<Offset>, limit: usize) -> Result<Vec<Offset>> {
        let (mut found, mut from, mut batch) = (Vec::new(), row_of(range.start), 2);
        while self.state.lanes.queued > 0 && from < range.end && found.len() < limit {
            let mut horizon = range.end;
            if self.queued.stored > 0 {
                let pairs = self.scan_open(Space::Queued.between(from, range.end, batch))?;
                for (place, (key, bytes)) in pairs.into_iter().enumerate() {
                    let first = Some(field(&key, 0)?).filter(|&first| first == row_of(first));
                    let first = first.ok_or_else(|| Error::damaged("index"))?;
                    self.queued.adopt(first, Some(bytes))?;
                    horizon = if place + 1 == batch { first + SPAN } else { horizon };
                }
            }
            let rows = self.queued.rows.range(from..horizon);
            let offsets = rows.flat_map(|(_, row)| row.members.iter());
            found.extend(offsets.filter(|it| range.contains(it)).take(limit - found.len()));
            (from, batch) = (horizon, (batch * 4).min(128));
        }
        Ok(found)
    }
}
