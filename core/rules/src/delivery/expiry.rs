//! Leases and delays that have run out. Whichever call comes next deals with them: there is no reaper.

use super::STEP;
use super::keys::{Space, page_number};
use super::ledger::Ledger;
use super::page::{PAGE_SIZE, Phase};
use super::rows::{Delivery, Offset};
use super::settle::FailedAttempt;
use crate::time::{Micros, SECOND};
use crate::{Error, Result};

pub const EXPIRED: &str = "the lease expired";

/// How soon to look again at an expired delivery that an open transaction has acked.
pub const PINNED_RECHECK: Micros = SECOND / 4;

impl Ledger<'_> {
    /// Handles a bounded share of what is due, soonest first. Returns when the next run falls due.
    pub(super) fn catch_up(&mut self) -> Result<Micros> {
        let next_run_due = self.split_due_runs()?;
        if self.state.next_timer <= self.now {
            let scan = Space::Timers.between(0, self.now as u64 + 1, STEP / PAGE_SIZE as usize);
            let numbers = self
                .scan_open(scan)?
                .iter()
                .map(|(key, _)| page_number(key, 1))
                .collect::<Result<Vec<_>>>()?;
            self.load_entries(numbers.iter().map(|number| number * PAGE_SIZE))?;
            // Callers go on until nothing is due, which would be for ever.
            if self.pages.values().all(|page| page.stored_summary.next_timer > self.now) {
                return Err(Error::damaged("subscription"));
            }
        }
        let entries = self.pages.values().flat_map(|page| &page.entries);
        let due = entries.filter(|(_, entry)| entry.due().is_some_and(|due| due <= self.now));
        let mut doomed = Vec::new();
        for offset in due.map(|(&offset, _)| offset).collect::<Vec<_>>() {
            self.expire(offset, &mut doomed);
        }
        self.bury(doomed.into_iter().map(|offset| (offset, Some(EXPIRED))).collect(), usize::MAX)?;
        self.pass_turns()?;
        Ok(next_run_due)
    }

    /// Like [`catch_up`](Self::catch_up), but says whether that left nothing due.
    pub fn is_caught_up(&mut self) -> Result<bool> {
        Ok(self.catch_up()?.min(self.next_timer()?) > self.now)
    }

    fn split_due_runs(&mut self) -> Result<Micros> {
        // Usually nothing is due, which the first run shows.
        let mut horizon = self.load_earliest_runs(1)?;
        if horizon <= self.now {
            horizon = self.load_earliest_runs(256)?;
        }
        let mut due: Vec<_> = self.runs.values().filter(|run| run.due <= self.now).collect();
        due.sort_by_key(|run| (run.due, run.first));
        let mut members = Vec::new();
        for run in due {
            if members.len() < STEP {
                members.extend(run.members().map(|offset| Delivery { token: run.token, offset }));
            }
        }
        self.load_entries(members.iter().map(|member| member.offset))?;
        members.into_iter().for_each(|member| self.split_off(member));
        let open = self.runs.values().filter(|run| !run.is_settled());
        Ok(open.map(|run| run.due).fold(horizon, Micros::min))
    }

    fn expire(&mut self, offset: Offset, doomed: &mut Vec<Offset>) {
        let token = self.entry(offset).and_then(|entry| entry.token);
        let is_pinned =
            token.is_some_and(|token| self.pinned.contains(&Delivery { token, offset }.pin()));
        let until = self.now + PINNED_RECHECK;
        match self.entry_mut(offset) {
            Some(entry) if is_pinned => entry.phase = Phase::Leased { until },
            Some(entry) if !entry.is_leased() => entry.phase = Phase::Ready,
            _ => self.fail(
                offset,
                &FailedAttempt { reason: Some(EXPIRED), delay: 0, rejected: false, shared: true },
                doomed,
            ),
        }
    }
}
