//! Key order. The unsettled messages of one key stand in a line, and exactly one has the turn.
//!
//! Lines are named by a 64-bit hash. Two keys that collide share a line, which only slows them.

use super::blocks::Item;
use super::ledger::Ledger;
use super::page::Phase;
use super::record::Stored;
use super::rows::{Keyspace, Offset};
use super::view::Scan;
use crate::Result;

/// A map by line. Its hasher's seed is fixed, so that the rules decide the same every time.
pub type ByLine<T> = std::collections::HashMap<u64, T, foldhash::fast::FixedState>;

/// The lowest offset of each line that has any.
pub type Fronts = ByLine<Offset>;

impl Ledger<'_> {
    pub(super) fn line_of(&self, message: &Stored) -> Option<u64> {
        let is_in_line = self.state.ordered && message.record.damage().is_none();
        let key = is_in_line.then(|| message.record.key())??;
        Some(xxhash_rust::xxh3::xxh3_64(key.as_bytes()))
    }

    /// The fronts of the lines that `messages` would join.
    pub(super) fn fronts_for(&mut self, messages: &[Stored]) -> Result<Fronts> {
        self.pass_turns()?;
        self.fronts(messages.iter().filter_map(|message| self.line_of(message)).collect())
    }

    /// Gives the turn to the next message of each line whose holder was settled.
    pub(super) fn pass_turns(&mut self) -> Result<()> {
        let freed = std::mem::take(&mut self.freed_lines);
        if freed.is_empty() {
            return Ok(());
        }
        let mut next = self.fronts(freed.keys().copied().collect())?;
        self.load_entries(next.values().copied())?;
        // A redriven message may now be the front, but a follower that is out goes before it.
        let is_out =
            |ledger: &Self, at| ledger.entry(at).is_some_and(|it| it.phase == Phase::InRun);
        let mut links = std::mem::take(&mut self.settled_links);
        links.sort_unstable();
        let unsettled_follower = |(line, mut follower): (u64, Option<Offset>)| {
            follower.filter(|_| next.get(&line).is_some_and(|&front| !is_out(self, front)))?;
            while let Ok(place) = links.binary_search_by_key(&follower?, |&(from, _)| from) {
                follower = Some(links[place].1);
            }
            Some((line, follower?))
        };
        let followers: Vec<_> = freed.into_iter().filter_map(unsettled_follower).collect();
        self.load_entries(followers.iter().map(|&(_, follower)| follower))?;
        next.extend(followers.into_iter().filter(|&(_, follower)| is_out(self, follower)));
        for offset in next.into_values() {
            if let Some(entry) = self.entry_mut(offset) {
                entry.blocked = false;
            }
        }
        Ok(())
    }

    pub(super) fn fronts(&mut self, mut lines: Vec<u64>) -> Result<Fronts> {
        lines.sort_unstable();
        lines.dedup();
        let firsts =
            self.in_lines(&lines.iter().map(|&line| ((line, 0), 1)).collect::<Vec<_>>())?;
        let front = |(line, first): (u64, Vec<_>)| Some((line, *first.first()?));
        Ok(lines.into_iter().zip(firsts).filter_map(front).collect())
    }

    /// For each line, offset and count: that many offsets of the line, from that one on.
    pub(super) fn in_lines(&mut self, asked: &[(Item, usize)]) -> Result<Vec<Vec<Offset>>> {
        if asked.is_empty() {
            return Ok(Vec::new());
        }
        let (topic, keyspace) = (self.topic.name, Keyspace::Open(self.name));
        let mut read = |scans: &[Scan]| self.view.scan(topic, keyspace, scans, usize::MAX);
        self.lines.onward(asked, &mut read)
    }
}
