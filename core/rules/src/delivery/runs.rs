//! Runs as the rules work with them, with the time at which each member's lease ends.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;

use super::ledger::Ledger;
use super::page::{Entry, Phase};
use super::rows::{Delivery, Members, Offset, Run, Token};
use super::view::SubscriptionChanges;
use super::{are_possible, format};
use crate::Result;
use crate::time::{Micros, NEVER};

/// What a [`Run`] holds as its state. No bytes at all mean that every lease ends when it is due.
#[derive(Clone, prost::Message)]
struct RunState {
    /// When the leases end that are not in `extended`.
    #[prost(int64, tag = "1")]
    until: Micros,
    #[prost(btree_map = "uint64, int64", tag = "2")]
    extended: BTreeMap<Offset, Micros>,
    /// How many messages of one key its consumer may start before their acks are stored.
    #[prost(uint32, tag = "3")]
    key_batch: u32,
}

pub(super) struct OpenRun {
    pub members: Members,
    holder: String,
    state: RunState,
    stored: Option<Run>,
}

impl OpenRun {
    pub fn new(first: Offset, until: Micros, holder: &str, key_batch: u32) -> Self {
        let state = RunState { until, extended: BTreeMap::new(), key_batch };
        let members = Members { first, open: Vec::new() };
        Self { members, holder: holder.to_owned(), state, stored: None }
    }

    fn parse(run: Run) -> Result<Self> {
        let is_sound =
            |it: &RunState| are_possible(it.extended.values().copied().chain([it.until]));
        let state = match run.state.is_empty() {
            true => RunState { until: run.due, ..RunState::default() },
            false => format::decode("lease", &run.state, is_sound)?,
        };
        let (members, holder) = (run.members.clone(), run.holder.clone());
        Ok(Self { members, holder, state, stored: Some(run) })
    }

    pub fn key_batch(&self) -> u32 {
        self.state.key_batch
    }

    pub fn until(&self, offset: Offset) -> Micros {
        self.state.extended.get(&offset).copied().unwrap_or(self.state.until)
    }

    /// When the first of its leases ends.
    pub fn due(&self) -> Micros {
        match self.state.extended.is_empty() && !self.members.is_empty() {
            true => self.state.until,
            false => self.members.iter().map(|offset| self.until(offset)).min().unwrap_or(NEVER),
        }
    }

    /// Moves the end of those leases at `offsets` that it still holds.
    pub fn extend(&mut self, offsets: impl Iterator<Item = Offset>, until: Micros) {
        let own: BTreeSet<_> = offsets.filter(|&offset| self.members.holds(offset)).collect();
        if own.len() as u64 == self.members.count() {
            (self.state.until, self.state.extended) = (until, BTreeMap::new());
        } else {
            self.state.extended.extend(own.into_iter().map(|offset| (offset, until)));
        }
    }

    /// Adds what must be written of it to `changes`.
    pub fn finish(mut self, token: Token, changes: &mut SubscriptionChanges) {
        self.state.extended.retain(|&offset, _| self.members.holds(offset));
        let needs_state = !self.state.extended.is_empty() || self.state.key_batch > 1;
        let state = if needs_state { format::encode(&self.state) } else { Bytes::new() };
        let run = Run { token, due: self.due(), members: self.members, holder: self.holder, state };
        let lost_members = self.stored.as_ref().is_some_and(|it| it.members != run.members);
        changes.takes_from_runs |= lost_members;
        match self.stored {
            None if run.members.is_empty() => {}
            Some(_) if run.members.is_empty() => changes.delete_runs.push(token),
            Some(stored) if stored == run => {}
            Some(_) if !lost_members => changes.renew_runs.push(run),
            _ => changes.put_runs.push(run),
        }
    }
}

impl Ledger<'_> {
    pub(super) fn load_runs(&mut self, tokens: impl Iterator<Item = Token>) -> Result<()> {
        let missing: BTreeSet<_> = tokens.filter(|token| !self.runs.contains_key(token)).collect();
        if missing.is_empty() {
            return Ok(());
        }
        let runs = self.view.runs(self.topic.name, self.name, &Vec::from_iter(missing))?;
        self.adopt_runs(runs)
    }

    /// Returns a time before which every run that falls due is loaded.
    pub(super) fn load_earliest_runs(&mut self, limit: usize) -> Result<Micros> {
        let runs = self.view.earliest_runs(self.topic.name, self.name, limit)?;
        let horizon = runs.last().filter(|_| runs.len() == limit).map_or(NEVER, |run| run.due);
        self.adopt_runs(runs)?;
        Ok(horizon)
    }

    fn adopt_runs(&mut self, runs: Vec<Run>) -> Result<()> {
        for run in runs {
            if let std::collections::btree_map::Entry::Vacant(slot) = self.runs.entry(run.token) {
                slot.insert(OpenRun::parse(run)?);
            }
        }
        Ok(())
    }

    pub(super) fn run_holds(&self, delivery: Delivery) -> bool {
        self.runs.get(&delivery.token).is_some_and(|run| run.members.holds(delivery.offset))
    }

    pub(super) fn clear_member(&mut self, delivery: Delivery) -> bool {
        self.runs.get_mut(&delivery.token).is_some_and(|run| run.members.clear(delivery.offset))
    }

    /// Takes a member out of its run, and keeps its lease in its entry.
    pub(super) fn split_off(&mut self, delivery: Delivery) {
        if self.clear_member(delivery) {
            self.put_entry(delivery.offset, self.member_entry(delivery));
        }
    }

    /// A run's member as an entry that says all about its lease.
    pub(super) fn member_entry(&self, Delivery { token, offset }: Delivery) -> Entry {
        let run = &self.runs[&token];
        Entry {
            phase: Phase::Leased { until: run.until(offset) },
            holder: Some(run.holder.clone()),
            ..self.entry(offset).cloned().unwrap_or_else(|| Entry::first_attempt(token))
        }
    }
}

impl Entry {
    /// What there is to say of a plain run's member.
    pub(super) fn first_attempt(token: Token) -> Self {
        let token = Some(token);
        Self { phase: Phase::InRun, attempt: 1, returned: true, token, ..Self::default() }
    }
}
