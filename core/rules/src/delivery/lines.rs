//! Key order. The unsettled messages of one key stand in a line, and exactly one has the turn.
//!
//! Lines are named by a 64-bit hash. Two keys that collide share a line, which only slows them.

use std::collections::{BTreeMap, BTreeSet};

use super::keys::{Space, field};
use super::ledger::Ledger;
use super::record::Stored;
use super::rows::{Keyspace, Offset};
use super::view::Scan;
use crate::Result;

/// The lowest offset of each line that has any.
pub type Fronts = BTreeMap<u64, Offset>;

impl Ledger<'_> {
    pub(super) fn line_of(&self, message: &Stored) -> Option<u64> {
        let key = message.record.key().filter(|_| self.state.ordered)?;
        Some(xxhash_rust::xxh3::xxh3_64(key.as_bytes()))
    }

    /// The fronts of the lines that `messages` would join.
    pub(super) fn fronts_for(&mut self, messages: &[Stored]) -> Result<Fronts> {
        self.pass_turns()?;
        let lines = messages.iter().filter_map(|message| self.line_of(message)).collect();
        self.fronts(&lines)
    }

    /// Gives the turn to the next message of each line whose holder was settled.
    pub(super) fn pass_turns(&mut self) -> Result<()> {
        let freed = std::mem::take(&mut self.freed_lines);
        let fronts = self.fronts(&freed)?;
        self.load_entries(fronts.values().copied())?;
        for offset in fronts.into_values() {
            if let Some(entry) = self.entry_mut(offset) {
                entry.blocked = false;
                self.wake = true;
            }
        }
        Ok(())
    }

    fn fronts(&mut self, lines: &BTreeSet<u64>) -> Result<Fronts> {
        let edits = |line: u64| self.lines.range((line, 0)..=(line, Offset::MAX));
        let mut stored = vec![Vec::new(); lines.len()];
        if !lines.is_empty() && self.state.parked.total() > 0 {
            let scan = |&line: &u64| Scan {
                from: Space::Lines.key(&[line, 0]),
                until: Space::Lines.key(&[line, Offset::MAX]),
                limit: 1 + edits(line).filter(|(_, added)| !**added).count(),
            };
            let scans: Vec<_> = lines.iter().map(scan).collect();
            stored = self.view.scan(self.topic.name, Keyspace::Open(self.name), &scans)?;
        }
        let mut fronts = Fronts::new();
        for (&line, pairs) in lines.iter().zip(stored) {
            let stored = pairs.iter().map(|(key, _)| field(key, 1)).collect::<Result<Vec<_>>>()?;
            let staying =
                stored.into_iter().find(|&offset| self.lines.get(&(line, offset)) != Some(&false));
            let added = edits(line).find(|(_, added)| **added).map(|((_, offset), _)| *offset);
            fronts.extend(staying.into_iter().chain(added).min().map(|front| (line, front)));
        }
        Ok(fronts)
    }
}
