//! Looking at a subscription's unsettled messages without leasing them.

use std::collections::BTreeMap;

use super::STEP;
use super::keys::Space;
use super::ledger::Ledger;
use super::lines::Fronts;
use super::page::{Entry, Phase};
use super::record::{Damage, Stored};
use super::rows::{Delivery, Offset};
use crate::limits::{HALF_READ_BYTES, READ_BYTES};
use crate::time::{duration, system_time};
use crate::{Pending, PendingState, Result, Stats};

impl Ledger<'_> {
    /// Parks a bounded share of the log, until every message that is still delayed is counted.
    /// Says whether they all are. Each message is parked once, however often `stats` is called.
    pub fn has_counted_delays(&mut self) -> Result<bool> {
        if self.counts_all_delays() {
            return Ok(true);
        }
        self.park_toward(self.topic.delays.end.min(self.topic.head))?;
        Ok(self.counts_all_delays() && self.has_buried_all()?)
    }

    /// Whether no delayed message lies beyond the cursor.
    pub fn counts_all_delays(&self) -> bool {
        self.cursor >= self.topic.head || !self.topic.delays.reach(self.cursor, self.now)
    }

    /// Parks a bounded share of the log from the cursor up to `until`.
    fn park_toward(&mut self, until: Offset) -> Result<()> {
        let limit = STEP.min((until - self.cursor) as usize);
        let (messages, next) = self.topic.read_on(self.view, self.cursor, limit, READ_BYTES)?;
        let mut fronts = self.prepare_to_admit(&messages)?;
        for message in &messages {
            self.park(message.offset, self.admit(message, &mut fronts));
        }
        self.cursor = next;
        Ok(())
    }

    /// Exact once nothing is due and delays are counted.
    pub fn stats(&mut self) -> Result<Stats> {
        let parked = self.tally();
        let unread = self.topic.count(self.view, self.cursor..self.topic.head)?;
        let open = self.oldest_open(1)?.into_keys().next();
        let mut oldest = self.fetch(open.as_slice(), 1)?;
        if unread > 0 && open.is_none_or(|offset| offset > self.cursor) {
            oldest.extend(self.topic.read_on(self.view, self.cursor, 1, 1)?.0);
        }
        let oldest = oldest.into_iter().min_by_key(|message| message.offset);
        let ready = parked.retries + parked.fresh + parked.blocked + unread;
        let leased = parked.leased + self.runs.values().map(|run| run.members.count()).sum::<u64>();
        Ok(Stats {
            ready,
            leased,
            delayed: parked.delayed,
            lag: ready + leased + parked.delayed,
            dead: self.state.dead,
            expired: self.state.expired,
            oldest_age: oldest.as_ref().map(|message| duration(self.now - message.published_at)),
            committed_offset: oldest.map_or(self.topic.head, |message| message.offset),
        })
    }

    pub fn pending(&mut self, limit: usize) -> Result<Vec<Pending>> {
        let mut entries = self.oldest_open(limit)?;
        let mut from = self.cursor;
        let mut fronts = Fronts::default();
        while from < self.topic.head && entries.range(..from).count() < limit {
            let wanted = limit - entries.range(..from).count();
            let (messages, next) = self.topic.read_on(self.view, from, wanted, READ_BYTES)?;
            fronts.extend(self.fronts_for(&messages)?);
            entries.extend(
                messages.iter().map(|message| (message.offset, self.admit(message, &mut fronts))),
            );
            from = next;
        }
        Ok(entries.into_iter().take(limit).map(|(offset, entry)| describe(offset, entry)).collect())
    }

    /// [`pending`](Self::pending), and the first of those messages, as many as one read holds.
    pub fn peek(&mut self, limit: usize) -> Result<(Vec<Pending>, Vec<Stored>)> {
        let pending = self.pending(limit)?;
        let offsets: Vec<_> = pending.iter().map(|pending| pending.offset).collect();
        Ok((pending, self.fetch(&offsets, READ_BYTES)?))
    }

    pub fn next_offset(&self) -> Offset {
        self.topic.head
    }

    /// The oldest unsettled messages before the first delayed one, each with its attempt. `None`
    /// if it met a damaged one, and must be called again once that is a dead letter.
    pub fn read(&mut self, limit: usize) -> Result<Option<Vec<(u32, Stored)>>> {
        let open = self.oldest_open(limit)?;
        let is_delayed =
            |entry: &Entry| matches!(entry.phase, Phase::Delayed { until } if until > self.now);
        let offsets: Vec<_> = open
            .iter()
            .take_while(|(_, entry)| !is_delayed(entry))
            .map(|(&offset, _)| offset)
            .collect();
        let mut messages = self.fetch(&offsets, HALF_READ_BYTES)?;
        // Nothing may be skipped: the reader will settle everything up to the last offset it saw.
        let mut end = open.keys().nth(messages.len()).copied().unwrap_or(Offset::MAX);
        let mut wanted = limit - messages.partition_point(|message| message.offset < self.cursor);
        let mut bytes_left = if messages.is_empty() { READ_BYTES } else { HALF_READ_BYTES };
        let mut from = self.cursor;
        while from < end.min(self.topic.head) && wanted > 0 && bytes_left > 0 {
            let (unread, next) = self.topic.read_on(self.view, from, wanted, bytes_left)?;
            let delayed = unread.iter().find(|message| message.delayed_until(self.now).is_some());
            end = delayed.map_or(end, |message| end.min(message.offset));
            wanted -= unread.len();
            bytes_left =
                bytes_left.saturating_sub(unread.iter().map(|message| message.record.size()).sum());
            messages.extend(unread);
            from = next;
        }
        messages.retain(|message| message.offset < end.min(from));
        messages.sort_by_key(|message| message.offset);
        messages.truncate(limit);
        let damaged = messages.iter().filter_map(|it| Some((it.offset, it.record.damage()?)));
        if let damaged @ [_, ..] = &damaged.collect::<Vec<_>>()[..] {
            return self.doom_damaged(damaged).map(|()| None);
        }
        let attempt = |offset| {
            open.get(&offset)
                .map_or(1, |entry| entry.attempt.saturating_add((!entry.is_leased()).into()))
        };
        Ok(Some(messages.into_iter().map(|message| (attempt(message.offset), message)).collect()))
    }

    /// Every run must be loaded. Offsets ascend.
    fn doom_damaged(&mut self, damaged: &[(Offset, Damage)]) -> Result<()> {
        self.load_entries(damaged.iter().map(|&(offset, _)| offset))?;
        let now = self.now;
        for &(offset, damage) in damaged {
            let run = self.runs.iter().find(|(_, run)| run.members.holds(offset));
            if let Some((&token, _)) = run {
                self.split_off(Delivery { token, offset });
            }
            match self.entry_mut(offset) {
                Some(entry) => entry.doom(now, Some(damage.reason())),
                // Parking a damaged message dooms it.
                None => return self.park_toward(damaged[damaged.len() - 1].0 + 1),
            }
        }
        Ok(())
    }

    /// The lowest `limit` offsets in runs and pages. It loads every run.
    fn oldest_open(&mut self, limit: usize) -> Result<BTreeMap<Offset, Entry>> {
        self.load_earliest_runs(usize::MAX)?;
        let parked = self.parked(Space::Pages, 0..self.topic.head, limit)?;
        let mut oldest: BTreeMap<_, _> = parked.into_iter().map(|offset| (offset, None)).collect();
        for (&token, run) in &self.runs {
            oldest.extend(run.members.iter().take(limit).map(|offset| (offset, Some(token))));
        }
        let entry = |(offset, run): (Offset, Option<_>)| {
            let in_run = run.map(|token| self.member_entry(Delivery { token, offset }));
            Some((offset, in_run.or_else(|| self.entry(offset).cloned())?))
        };
        Ok(oldest.into_iter().take(limit).filter_map(entry).collect())
    }
}

fn describe(offset: Offset, entry: Entry) -> Pending {
    let state = match entry.phase {
        Phase::InRun | Phase::Leased { .. } => PendingState::Leased,
        Phase::Delayed { .. } | Phase::Dying { .. } => PendingState::Delayed,
        Phase::Ready if entry.blocked => PendingState::Blocked,
        Phase::Ready => PendingState::Ready,
    };
    let due_at = entry.due().map(system_time);
    let holder = entry.holder.filter(|_| state == PendingState::Leased);
    Pending { offset, state, attempt: entry.attempt, holder, due_at, reason: entry.reason }
}
