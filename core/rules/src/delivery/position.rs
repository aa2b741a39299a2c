//! Moving a subscription as a whole: `seek`, `ack_topic` and `max_age`.

use std::ops::Range;

use super::STEP;
use super::keys::Space;
use super::ledger::Ledger;
use super::letters::Letter;
use super::page::Tally;
use super::rows::{Keyspace, Offset};
use crate::time::NEVER;
use crate::{Position, Result};

impl Ledger<'_> {
    /// Voids every delivery, and makes exactly the messages from `to` on unsettled.
    pub fn seek(&mut self, to: Position) -> Result<()> {
        self.cursor = self.topic.offset_of(self.view, to)?;
        (self.reset, self.wake) = (true, true);
        (self.state.parked, self.state.next_timer) = (Tally::default(), NEVER);
        (self.state.retry_from, self.state.fresh_owed_at) = (0, None);
        self.pages.clear();
        self.runs.clear();
        self.lines.clear();
        self.freed_lines.clear();

        // The log cannot replay a redriven copy, so one that the seek does not pass stays.
        let scan = Space::Copies.onward(Space::Copies.key(&[]), usize::MAX);
        let mut staying = Vec::new();
        for (key, bytes) in self.topic.scan(self.view, Keyspace::Kept(self.name), scan)? {
            let message = Letter::parse(&bytes)?.message;
            let is_passed = match to {
                Position::Time(time) => message.published_at < crate::time::since_epoch(time),
                _ => message.offset < self.cursor,
            };
            if is_passed || self.kept.contains_key(&key) {
                self.kept.insert(key, None);
            } else {
                staying.push(message);
            }
        }
        let mut fronts = self.prepare_to_admit(&staying)?;
        staying.iter().for_each(|message| self.readmit(message, true, &mut fronts));
        Ok(())
    }

    /// Takes over the attempts that a partition's former owner recorded, as leases that ran out.
    pub fn inherit(&mut self, attempts: &std::collections::BTreeMap<Offset, u32>) -> Result<()> {
        let Some((&last, _)) = attempts.last_key_value() else { return Ok(()) };
        let (messages, next) = self.topic.read(self.view, self.cursor..last + 1, usize::MAX)?;
        let mut fronts = self.prepare_to_admit(&messages)?;
        for message in &messages {
            let mut entry = self.admit(message, &mut fronts);
            if let Some(&attempt) = attempts.get(&message.offset) {
                (entry.attempt, entry.returned) = (attempt, true);
                // Only the isolated retry comes after the last attempt.
                entry.was_isolated = self.state.is_last(attempt - 1);
                entry.phase = super::page::Phase::Leased { until: 0 };
            }
            self.park(message.offset, entry);
        }
        self.cursor = next;
        Ok(())
    }

    /// Settles a bounded share of everything up to `offset`. Returns how many messages that was,
    /// and whether it was all of them.
    pub fn ack_through(&mut self, offset: Offset) -> Result<(u64, bool)> {
        if offset >= self.topic.head {
            return Err(self.topic.past_the_end(offset));
        }
        let parked = self.parked(Space::Pages, 0..offset + 1, STEP)?;
        Ok((self.settle_all(0..offset + 1, &parked)?, parked.len() < STEP))
    }

    /// Gives up on the messages in `range`, which are leaving the log. Redriven copies stay.
    pub(super) fn expire_range(&mut self, range: Range<Offset>) -> Result<()> {
        let parked = self.parked_in_log(range.clone())?;
        self.state.expired += self.settle_all(range, &parked)?;
        Ok(())
    }

    /// The offsets in `range` and below the cursor for which this subscription needs the log.
    pub(super) fn open_offsets(&mut self, range: Range<Offset>) -> Result<Vec<Offset>> {
        let mut offsets = self.parked_in_log(range.clone())?;
        self.load_earliest_runs(usize::MAX)?;
        offsets.extend(
            self.runs
                .values()
                .flat_map(|run| run.members())
                .filter(|offset| range.contains(offset)),
        );
        Ok(offsets)
    }

    fn parked_in_log(&mut self, range: Range<Offset>) -> Result<Vec<Offset>> {
        let mut offsets = self.parked(Space::Pages, range, usize::MAX)?;
        offsets.retain(|&offset| self.entry(offset).is_some_and(|entry| entry.copy_size.is_none()));
        Ok(offsets)
    }

    fn settle_all(&mut self, range: Range<Offset>, parked: &[Offset]) -> Result<u64> {
        let mut count =
            parked.len() as u64 + self.topic.count(self.view, self.cursor..range.end)?;
        parked.iter().for_each(|&offset| self.remove(offset));
        self.load_earliest_runs(usize::MAX)?;
        for run in self.runs.values_mut() {
            for offset in run.members().filter(|offset| range.contains(offset)).collect::<Vec<_>>()
            {
                count += u64::from(run.clear(offset));
            }
        }
        self.cursor = self.cursor.max(range.end);
        Ok(count)
    }
}
