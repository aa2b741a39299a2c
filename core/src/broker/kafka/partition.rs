//! One assigned partition: its fetched records, their deliveries, and what a commit must say.
//!
//! It does no I/O. A new assignment makes a new one, whose tokens no old receipt matches.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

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
use crate::time::Micros;
use crate::{Result, Stats};

/// A token is the partition's number above this many random bits.
const RANDOM_BITS: u32 = 44;

/// Fetched records that may wait outside the window before fetching should stop.
const MOST_WAITING: usize = 4096;

pub fn number_in(token: Token) -> i32 {
    (token >> RANDOM_BITS) as i32
}

/// A dead letter that has yet to reach its topic. Until it has, its offset stays open.
pub struct Dying {
    pub letter: Letter,
    pub native: Option<Arc<Native>>,
}

pub struct Partition {
    number: i32,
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
    pub dying: Vec<Arc<Dying>>,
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
            dying: Vec::new(),
            version: 0,
        }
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
            self.waiting_bytes += record.body.len();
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
            self.waiting_bytes -= record.body.len();
            self.window_bytes += record.body.len();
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

    pub fn lease(&mut self, now: Micros, request: &Request) -> Result<Handout> {
        let token =
            (self.number as Token) << RANDOM_BITS | request.token & ((1 << RANDOM_BITS) - 1);
        let outcome = self.decide(now, |ledger| ledger.lease(&Request { token, ..*request }))?;
        self.version += u64::from(!outcome.granted.is_empty());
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
        Ok(Handout { messages, alone: outcome.alone, alone_waiting: outcome.alone_waiting })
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

    /// The first `count` of `dying` have reached their topic.
    pub fn buried(&mut self, now: Micros, count: usize) -> Result<()> {
        for dying in self.dying.drain(..count).collect::<Vec<_>>() {
            self.forget(dying.letter.message.offset);
        }
        self.admit(now)
    }

    /// Deals with leases that have run out.
    pub fn catch_up(&mut self, now: Micros) -> Result<()> {
        while !self.decide(now, |ledger| ledger.is_caught_up())? {}
        Ok(())
    }

    /// For a partition whose committed records end at `end`. Dead letters are not counted.
    pub fn stats(&mut self, now: Micros, end: Offset) -> Result<Stats> {
        let window = self.decide(now, |ledger| ledger.stats())?;
        let unfetched = self.inherited.open.range(self.fetched_to..).count() as u64
            + end.saturating_sub(self.fetched_to.max(self.inherited.untouched_from));
        let beyond = self.waiting.len() as u64 + unfetched + self.dying.len() as u64;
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
        let held = self
            .table
            .log
            .open
            .range(..self.untouched_from)
            .map(|(&offset, held)| (offset, held.attempts));
        let open = held.chain(self.inherited.open.clone()).collect();
        Progress { committed, untouched_from: self.untouched_from.max(committed), open }
    }

    fn commit_point(&self) -> Offset {
        self.table.log.commit_point()
    }

    fn forget(&mut self, offset: Offset) {
        if let Some(held) = self.table.log.open.remove(&offset) {
            self.window_bytes -= held.record.body.len();
            self.version += 1;
        }
    }

    fn decide<T>(&mut self, now: Micros, rule: impl FnOnce(&mut Ledger) -> Result<T>) -> Result<T> {
        let (answer, letters) = self.table.decide(now, rule)?;
        for letter in letters {
            let held = self.table.log.open.get(&letter.message.offset);
            let native = held.and_then(|held| held.record.native.clone());
            self.dying.push(Arc::new(Dying { letter, native }));
            self.version += 1;
        }
        Ok(answer)
    }
}
