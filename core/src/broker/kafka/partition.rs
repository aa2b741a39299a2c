//! One assigned partition: its fetched records, their deliveries, and what a commit must say.
//!
//! It does no I/O. A new assignment makes a new one, whose tokens no old receipt matches.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use super::advance::Advance;
use super::progress::{self, Progress};
use super::record::Fetched;
use super::table::{Held, Table};
use crate::broker::{Handout, Received};
use crate::delivery::lease::{Granted, Request};
use crate::delivery::ledger::Ledger;
use crate::delivery::letters::Letter;
use crate::delivery::rows::{Delivery, Offset, Token};
use crate::delivery::settle::Action;
use crate::delivery::subscription::SubscriptionState;
use crate::message::{Lease, Native, Provenance};
use crate::sync::lock;
use crate::time::Micros;
use crate::{Error, Result, Stats};

/// A token is the partition's number above this many random bits.
const RANDOM_BITS: u32 = 44;

/// Fetched records that may wait outside the window before fetching should stop. More than
/// librdkafka queues, so that a pause never throws away more than was kept.
const MOST_WAITING: usize = 32_768;

pub fn number_in(token: Token) -> i32 {
    (token >> RANDOM_BITS) as i32
}

/// A dead letter that has yet to reach its topic. Until it has, its offset stays open, it
/// counts as delayed, and it holds its key: a new owner would deliver it again.
pub struct Dying {
    pub letter: Letter,
    pub native: Option<Arc<Native>>,
    /// Why the last try to send it failed.
    pub failure: Mutex<Option<Error>>,
}

pub struct Partition {
    pub number: i32,
    /// The window: the records that the rules see, few enough for any commit to describe.
    table: Table,
    window_bytes: usize,
    waiting: VecDeque<Fetched>,
    waiting_bytes: usize,
    /// Its share of the member's memory, for the window and again for what waits.
    pub byte_budget: usize,
    /// The next offset that the fetcher can bring.
    pub fetched_to: Offset,
    /// What the former owner recorded. Offsets leave `open` as they enter the window.
    inherited: Progress,
    untouched_from: Offset,
    advance: Advance,
    pub dying: BTreeMap<Offset, Arc<Dying>>,
    /// Grows whenever the progress changes.
    pub version: u64,
}

impl Partition {
    pub fn new(number: i32, terms: &SubscriptionState, inherited: Progress) -> Self {
        Self {
            number,
            table: Table::new(terms, inherited.committed),
            window_bytes: 0,
            waiting: VecDeque::new(),
            waiting_bytes: 0,
            byte_budget: 1 << 20,
            fetched_to: inherited.committed,
            untouched_from: inherited.untouched_from,
            inherited,
            advance: Advance::default(),
            dying: BTreeMap::new(),
            // Committed at once, since a subscription's start may be known only to this client.
            version: 1,
        }
    }

    /// What remains when the log has been cut back to `end`. The unsettled records below it stay.
    pub fn truncated(&mut self, terms: &SubscriptionState, end: Offset) -> Self {
        self.drop_advance();
        let mut progress = self.progress();
        progress.open.split_off(&end);
        progress.committed = progress.committed.min(end);
        progress.untouched_from = progress.untouched_from.min(end);
        let mut rest =
            Self { byte_budget: self.byte_budget, ..Self::new(self.number, terms, progress) };
        let window = std::mem::take(&mut self.table.log.open).into_values().map(|held| held.record);
        let records = window.chain(self.waiting.drain(..));
        records.take_while(|record| record.offset < end).for_each(|record| rest.receive(record));
        rest.fetched_to = end;
        rest
    }

    pub fn set_max_attempts(&mut self, max_attempts: u32) -> Result<()> {
        let row = &mut self.table.subscription;
        *row = SubscriptionState { max_attempts, ..SubscriptionState::of(row)? }.row(row.cursor);
        Ok(())
    }

    /// Takes the next fetched record. [`admit`](Self::admit) must follow.
    pub fn receive(&mut self, record: Fetched) {
        self.fetched_to = record.offset + 1;
        if record.offset >= self.inherited.untouched_from
            || self.inherited.open.contains_key(&record.offset)
        {
            self.waiting_bytes += record.size();
            self.waiting.push_back(record);
        }
    }

    /// Moves waiting records into the window as far as it has room.
    pub fn admit(&mut self, now: Micros) -> Result<()> {
        let mut attempted = BTreeMap::new();
        let settled_to = self.commit_point();
        while let Some(offset) = self
            .waiting
            .front()
            .map(|record| record.offset)
            .filter(|&offset| self.has_room_for(offset))
        {
            let Some(record) = self.waiting.pop_front() else { break };
            let attempts = self.inherited.open.remove(&offset).unwrap_or(0);
            attempted.extend((attempts > 0).then_some((offset, attempts)));
            self.waiting_bytes -= record.size();
            self.window_bytes += record.size();
            self.table.log.track(offset, Held { record, attempts });
        }
        // Nothing can come from the offsets that compaction, aborts and markers took.
        self.table.log.end = self.waiting.front().map_or(self.fetched_to, |record| record.offset);
        self.inherited.open = self.inherited.open.split_off(&self.table.log.end);
        self.version += u64::from(self.commit_point() != settled_to);
        if !attempted.is_empty() {
            self.decide(now, |ledger| ledger.inherit(&attempted))?;
        }
        Ok(())
    }

    fn has_room_for(&self, offset: Offset) -> bool {
        let log = &self.table.log;
        let was_described = offset < self.inherited.untouched_from;
        let can_be_described =
            || progress::fits(log.open.len() + 1, offset + 1 - log.commit_point());
        log.open.is_empty()
            || (self.window_bytes < self.byte_budget && (was_described || can_be_described()))
    }

    pub fn is_full(&self) -> bool {
        self.waiting.len() >= MOST_WAITING || self.waiting_bytes >= self.byte_budget
    }

    pub fn has_backlog(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// About how many records no lease has looked at.
    pub fn unread(&self, limit: usize) -> usize {
        self.table.log.open.range(self.table.subscription.cursor..).take(limit).count()
    }

    pub fn next_work(&self) -> Result<Micros> {
        self.table.next_work()
    }

    /// Has the next commit count an attempt for the next `count` untouched records.
    pub fn advance_by(&mut self, now: Micros, count: usize) {
        let untouched = self.table.log.open.range(self.untouched_from..);
        if let Some((&last, _)) = untouched.take(count).last() {
            self.version += 1;
            self.advance.extend(now, last + 1, self.version);
        }
    }

    pub fn has_lapsed_advance(&self, now: Micros) -> bool {
        self.advance.has_lapsed(now)
    }

    /// Gives back the attempts that no lease has used.
    pub fn drop_advance(&mut self) {
        self.version += u64::from(std::mem::take(&mut self.advance).until() > self.untouched_from);
    }

    /// Also returns the version that must be stored before the messages are handed out.
    pub fn lease(&mut self, now: Micros, request: &Request) -> Result<(Handout, u64)> {
        let token =
            (self.number as Token) << RANDOM_BITS | request.token & ((1 << RANDOM_BITS) - 1);
        let outcome = self.decide(now, |ledger| ledger.lease(&Request { token, ..*request }))?;
        let offsets = outcome.granted.iter().map(|granted| granted.message.offset);
        let are_untouched = offsets.clone().all(|offset| offset >= self.untouched_from);
        let last = offsets.max().filter(|_| are_untouched);
        let version =
            last.and_then(|last| self.advance.version_for(now, last)).unwrap_or_else(|| {
                self.version += u64::from(!outcome.granted.is_empty());
                self.version
            });
        let hand_out = |Granted { message, attempt, token }| {
            self.untouched_from = self.untouched_from.max(message.offset + 1);
            let held = self.table.log.open.get_mut(&message.offset);
            let native = held.and_then(|held| {
                held.attempts = attempt;
                held.record.native.clone()
            });
            let provenance = Provenance { partition: self.number as u32, native };
            (
                Received { stored: message, provenance, attempt },
                Lease { token, deadline: now + request.visibility },
            )
        };
        let messages = outcome.granted.into_iter().map(hand_out).collect();
        Ok((
            Handout { messages, alone: outcome.alone, alone_waiting: outcome.alone_waiting },
            version,
        ))
    }

    pub fn settle(
        &mut self,
        now: Micros,
        deliveries: &[Delivery],
        action: &Action,
    ) -> Result<Vec<Option<Micros>>> {
        let outcomes = self.decide(now, |ledger| ledger.settle(deliveries, action))?;
        for (delivery, _) in
            deliveries.iter().zip(&outcomes).filter(|(_, outcome)| outcome.is_some())
        {
            match action {
                Action::Ack => self.forget(delivery.offset),
                Action::Release => {
                    self.table
                        .log
                        .open
                        .entry(delivery.offset)
                        .and_modify(|held| held.attempts -= 1);
                    self.version += 1;
                }
                _ => {}
            }
        }
        self.admit(now)?;
        Ok(outcomes)
    }

    pub fn has_unsent_letter(&self) -> bool {
        self.dying.values().any(|dying| lock(&dying.failure).is_none())
    }

    /// These of `dying` have reached their topic.
    pub fn buried(&mut self, now: Micros, offsets: &[Offset]) -> Result<()> {
        let mut offsets = offsets.to_vec();
        offsets.retain(|offset| self.dying.remove(offset).is_some());
        self.decide(now, |ledger| ledger.letters_stored(&offsets))?;
        offsets.into_iter().for_each(|offset| self.forget(offset));
        self.admit(now)
    }

    /// Whether any message is leased or waits out a delay.
    pub fn is_in_use(&mut self, now: Micros) -> Result<bool> {
        self.catch_up(now)?;
        let stats = self.decide(now, |ledger| ledger.stats())?;
        Ok(stats.leased + stats.delayed > self.dying.len() as u64)
    }

    /// Deals with leases that have run out.
    pub fn catch_up(&mut self, now: Micros) -> Result<()> {
        while !self.decide(now, |ledger| ledger.is_caught_up())? {}
        Ok(())
    }

    /// For a partition whose unsettled records lie in `log`. Dead letters are not counted.
    pub fn stats(&mut self, now: Micros, log: Range<Offset>) -> Result<Stats> {
        let window = self.decide(now, |ledger| ledger.stats())?;
        let from = self.fetched_to.max(log.start);
        let unfetched = self.inherited.open.range(from..).count() as u64
            + log.end.saturating_sub(from.max(self.inherited.untouched_from));
        let beyond = self.waiting.len() as u64 + unfetched;
        Ok(Stats {
            ready: window.ready + beyond,
            lag: window.lag + beyond,
            dead: 0,
            committed_offset: self.commit_point(),
            ..window
        })
    }

    pub fn progress(&self) -> Progress {
        let committed = self.commit_point();
        let untouched_from = self.untouched_from.max(self.advance.until());
        let held = self.table.log.open.range(..untouched_from).map(|(&offset, held)| {
            (offset, if offset < self.untouched_from { held.attempts } else { 1 })
        });
        let open = held.chain(self.inherited.open.clone()).collect();
        Progress { committed, untouched_from: untouched_from.max(committed), open }
    }

    fn commit_point(&self) -> Offset {
        self.table.log.commit_point()
    }

    fn forget(&mut self, offset: Offset) {
        if let Some(held) = self.table.log.open.remove(&offset) {
            self.window_bytes -= held.record.size();
            self.version += 1;
        }
    }

    fn decide<T>(&mut self, now: Micros, rule: impl FnOnce(&mut Ledger) -> Result<T>) -> Result<T> {
        let (answer, letters) = self.table.decide(now, rule)?;
        for letter in letters {
            let held = self.table.log.open.get(&letter.message.offset);
            let native = held.and_then(|held| held.record.native.clone());
            let offset = letter.message.offset;
            self.dying
                .insert(offset, Arc::new(Dying { letter, native, failure: Mutex::default() }));
        }
        Ok(answer)
    }
}

#[cfg(test)]
mod tests {
    use super::super::record::{self, Wire};
    use super::*;
    use crate::SubscribeOptions;

    fn fill(partition: &mut Partition, offsets: Range<Offset>) {
        for offset in offsets {
            let wire = Wire { key: None, value: Some(b"x"), headers: Vec::new() };
            let (body, native) = wire.convert(record::id("t", 0, offset));
            partition.receive(Fetched { offset, published_at: 0, body, native });
        }
        partition.admit(0).unwrap();
    }

    fn lease(partition: &mut Partition, token: Token) -> Vec<(Delivery, u32)> {
        let request = Request { limit: 100, visibility: 1000, token, holder: "", company: false };
        let messages = partition.lease(1, &request).unwrap().0.messages.into_iter();
        let delivery = |(message, lease): (Received, Lease)| {
            (Delivery { token: lease.token, offset: message.stored.offset }, message.attempt)
        };
        messages.map(delivery).collect()
    }

    #[test]
    fn truncation_keeps_what_is_unsettled_below_the_cut_and_forgets_acks_above_it() {
        let terms = SubscriptionState::new(&SubscribeOptions::default());
        let mut partition = Partition::new(0, &terms, Progress::at(0));
        fill(&mut partition, 0..10);
        let leased = lease(&mut partition, 7).into_iter().map(|(delivery, _)| delivery);
        let acked: Vec<_> = leased.filter(|delivery| delivery.offset != 2).collect();
        partition.settle(1, &acked, &Action::Ack).unwrap();

        let mut partition = partition.truncated(&terms, 8);
        fill(&mut partition, 8..10);

        assert_eq!(partition.progress().committed, 2);
        let again = lease(&mut partition, 11).into_iter();
        let again: Vec<_> = again.map(|(delivery, attempt)| (delivery.offset, attempt)).collect();
        assert_eq!(again, [(2, 2), (8, 1), (9, 1)]);
    }
}
