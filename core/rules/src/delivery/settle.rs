//! The five settling calls, and what follows a failed attempt.

use std::collections::{BTreeMap, BTreeSet};

use super::ledger::Ledger;
use super::page::{Entry, Phase};
use super::rows::{Delivery, Offset, Token};
use crate::Result;
use crate::time::Micros;

/// A page holds the reasons of up to 128 messages, and is rewritten whole.
const PARKED_REASON_BYTES: usize = 1 << 10;

/// `together` says that a batch of several failed as one, so that no single message is to blame.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Action {
    Ack,
    Nack { delay: Micros, reason: Option<String>, together: bool },
    Reject { reason: Option<String>, together: bool },
    Extend { visibility: Micros },
    Release,
}

/// How an attempt went wrong.
pub(super) struct FailedAttempt<'a> {
    pub reason: Option<&'a str>,
    pub delay: Micros,
    /// No more attempts are wanted.
    pub rejected: bool,
    /// A neighbour may have caused it.
    pub shared: bool,
}

impl Ledger<'_> {
    /// For each delivery that was still live, the time at which it ended or will end.
    pub fn settle(
        &mut self,
        deliveries: &[Delivery],
        action: &Action,
    ) -> Result<Vec<Option<Micros>>> {
        self.settle_together(&[(action, deliveries)], usize::MAX)
    }

    /// Like [`settle`](Self::settle) for each in turn, but with the reads of one. It fails as
    /// `too_large` if the messages that become dead letters come to more than `max_letter_bytes`.
    pub fn settle_together(
        &mut self,
        settlements: &[(&Action, &[Delivery])],
        max_letter_bytes: usize,
    ) -> Result<Vec<Option<Micros>>> {
        let all = || settlements.iter().flat_map(|(_, deliveries)| deliveries.iter());
        self.load_runs(all().filter(|d| d.began_in_run()).map(|d| d.token))?;
        if settlements.len() > 1 {
            self.load_entries(all().map(|delivery| delivery.offset))?;
        }
        let (mut outcomes, mut letters) = (Vec::new(), Vec::new());
        for &(action, deliveries) in settlements {
            let mut doomed = Vec::new();
            outcomes.extend(self.apply(deliveries, action, &mut doomed)?);
            if let Action::Nack { reason, .. } | Action::Reject { reason, .. } = action {
                letters.extend(doomed.into_iter().map(|offset| (offset, reason.as_deref())));
            }
        }
        self.bury(letters, max_letter_bytes)?;
        Ok(outcomes)
    }

    /// Adds the messages that must become dead letters to `doomed`.
    fn apply(
        &mut self,
        deliveries: &[Delivery],
        action: &Action,
        doomed: &mut Vec<Offset>,
    ) -> Result<Vec<Option<Micros>>> {
        let end = match action {
            Action::Extend { visibility } => self.now + visibility,
            _ => self.now,
        };
        let extended_runs = match action {
            Action::Extend { .. } => self.extend_whole_runs(deliveries, end),
            _ => BTreeSet::new(),
        };
        let stays_in_run = |ledger: &Self, delivery: &Delivery| {
            ledger.run_holds(*delivery)
                && (*action == Action::Ack || extended_runs.contains(&delivery.token))
        };
        let parked: Vec<_> =
            deliveries.iter().filter(|d| !stays_in_run(self, d)).map(|d| d.offset).collect();
        self.load_entries(parked)?;

        let mut outcomes = Vec::with_capacity(deliveries.len());
        for &delivery in deliveries {
            let is_live = if self.pinned.contains(&delivery.pin())
                && !matches!(action, Action::Extend { .. })
            {
                false
            } else if stays_in_run(self, &delivery) {
                *action != Action::Ack || self.clear_member(delivery)
            } else {
                self.split_off(delivery);
                self.settle_entry(delivery, action, doomed)
            };
            outcomes.push(is_live.then_some(end));
        }
        Ok(outcomes)
    }

    fn run_holds(&self, delivery: Delivery) -> bool {
        self.runs.get(&delivery.token).is_some_and(|run| run.holds(delivery.offset))
    }

    fn clear_member(&mut self, delivery: Delivery) -> bool {
        self.runs.get_mut(&delivery.token).is_some_and(|run| run.clear(delivery.offset))
    }

    /// Renewing all that is left of a lease keeps it one row. Returns the runs renewed that way.
    fn extend_whole_runs(&mut self, deliveries: &[Delivery], due: Micros) -> BTreeSet<Token> {
        let mut members = BTreeMap::<Token, BTreeSet<Offset>>::new();
        for delivery in deliveries.iter().filter(|&&delivery| self.run_holds(delivery)) {
            members.entry(delivery.token).or_default().insert(delivery.offset);
        }
        let mut extended = BTreeSet::new();
        for (token, run) in &mut self.runs {
            if members.get(token).is_some_and(|members| members.len() as u64 == run.open_count()) {
                self.wake |= due < run.due;
                run.due = due;
                extended.insert(*token);
            }
        }
        extended
    }

    /// Turns a run's member into an entry with the same lease.
    pub(super) fn split_off(&mut self, delivery: Delivery) {
        if self.clear_member(delivery) {
            self.park(delivery.offset, self.member_entry(delivery.token));
        }
    }

    pub(super) fn member_entry(&self, token: Token) -> Entry {
        let run = &self.runs[&token];
        Entry {
            phase: Phase::Leased { until: run.due },
            attempt: 1,
            returned: true,
            token: Some(token),
            holder: Some(run.holder.clone()),
            ..Entry::default()
        }
    }

    fn settle_entry(
        &mut self,
        delivery: Delivery,
        action: &Action,
        doomed: &mut Vec<Offset>,
    ) -> bool {
        let Delivery { token, offset } = delivery;
        if self.entry(offset).is_none_or(|entry| entry.token != Some(token)) {
            return false;
        }
        let now = self.now;
        let Some(entry) = self.entry_mut(offset) else { return false };
        let failure = match action {
            Action::Ack => {
                self.remove(offset);
                return true;
            }
            Action::Extend { visibility } => {
                let until = now + visibility;
                let is_sooner = entry.due().is_none_or(|due| until < due);
                entry.phase = Phase::Leased { until };
                self.wake |= is_sooner;
                return true;
            }
            Action::Release => {
                (entry.phase, entry.attempt) = (Phase::Ready, entry.attempt.saturating_sub(1));
                None
            }
            Action::Nack { delay, reason, together } => Some(FailedAttempt {
                reason: reason.as_deref(),
                delay: *delay,
                rejected: false,
                shared: *together,
            }),
            Action::Reject { reason, together } => Some(FailedAttempt {
                reason: reason.as_deref(),
                delay: 0,
                rejected: true,
                shared: *together,
            }),
        };
        (entry.token, entry.holder) = (None, None);
        self.wake = true;
        if let Some(failure) = failure {
            self.fail(offset, &failure, doomed);
        }
        true
    }

    /// Schedules the next attempt, or adds the offset to `doomed` if there is to be none.
    pub(super) fn fail(
        &mut self,
        offset: Offset,
        failure: &FailedAttempt,
        doomed: &mut Vec<Offset>,
    ) {
        let was_last = self.entry(offset).is_some_and(|entry| self.state.is_last(entry.attempt));
        let until = self.now + failure.delay;
        let Some(entry) = self.entry_mut(offset) else { return };
        let may_be_innocent = failure.shared && !entry.was_isolated;
        if (was_last || failure.rejected) && !may_be_innocent {
            return doomed.push(offset);
        }
        entry.phase = if failure.delay > 0 { Phase::Delayed { until } } else { Phase::Ready };
        entry.isolate = failure.rejected;
        entry.reason = failure.reason.map(|reason| shortened(reason, PARKED_REASON_BYTES));
    }
}

pub fn shortened(reason: &str, max_bytes: usize) -> String {
    reason[..reason.floor_char_boundary(max_bytes)].to_owned()
}
