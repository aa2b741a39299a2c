//! The state of one stage.

use std::collections::VecDeque;

use super::ack_tree::Branch;
use super::plan::Kind;
use super::record::{Lineage, Record, Value};
use ackline_rules::time::{Micros, NEVER};

/// The most records, counting those inside batches, that a stage asks for ahead of its workers.
const BUFFER: usize = 1024;
/// A stage that waits for messages is taken to be at most this many times as fast as it has been.
const MOST_SPEED_UP: f32 = 4.0;

pub struct Stage<M> {
    pub queue: VecDeque<Record<M>>,
    pub next: Vec<usize>,
    pub role: Role<M>,
}

pub enum Role<M> {
    Work(Crew),
    Batch(Batch<M>),
    Relay,
}

impl<M> Role<M> {
    /// `fed_by_work`: whether some earlier stage has workers.
    pub fn new(kind: Kind, fed_by_work: bool) -> Self {
        match kind {
            Kind::Work { concurrency } => {
                Self::Work(Crew { concurrency, fed_by_work, ..Crew::default() })
            }
            Kind::Batch { size, wait } => {
                let gathered = Vec::new();
                Self::Batch(Batch { size, wait, gathered, asked: 0, flush_at: NEVER, due: false })
            }
            Kind::Relay => Self::Relay,
        }
    }
}

/// The workers of one stage.
#[derive(Default)]
pub struct Crew {
    concurrency: usize,
    fed_by_work: bool,
    /// Waiting for a record. The last to park is woken first, as its thread is the warmest.
    pub idle: Vec<usize>,
    /// Told of a record, and yet to come for it.
    pub woken: usize,
    /// Waiting, in the middle of a task, for room in the next stage.
    pub stalled: Vec<usize>,
    pub busy: usize,
    /// The weight of the record taken last.
    pub weight: usize,
    window_end: Micros,
    finished: usize,
    finished_before: usize,
    /// Its workers' recent time: what they spent waiting for the store, and the rest.
    starved: f32,
    occupied: f32,
}

impl Crew {
    pub fn free(&self) -> usize {
        self.idle.len() + self.woken
    }

    /// Accounts for time that has passed, in which its queue was or was not empty.
    pub fn spend(&mut self, time: Micros, had_no_input: bool) {
        let starved = if had_no_input && !self.fed_by_work { self.free() } else { 0 };
        self.starved += time as f32 * starved as f32;
        self.occupied += time as f32 * (self.concurrency - starved) as f32;
    }

    pub fn count_finished(&mut self, now: Micros, window: Micros) {
        if now >= self.window_end {
            let goes_on = now < self.window_end + window;
            self.finished_before = if goes_on { self.finished } else { 0 };
            let kept = if goes_on { 0.5 } else { 0.0 };
            (self.starved, self.occupied) = (self.starved * kept, self.occupied * kept);
            (self.finished, self.window_end) = (0, now + window);
        }
        self.finished += 1;
    }

    /// The tasks finished in a recent window, less the one that even a slow worker may finish, and
    /// scaled up for the time that the workers waited for the store.
    ///
    /// Counting that time as work would shrink the leases, and so make a busy store busier.
    pub fn speed(&self, now: Micros, window: Micros) -> usize {
        let recent = match now - self.window_end {
            ..0 => self.finished.max(self.finished_before),
            late if late < window => self.finished,
            _ => 0,
        };
        let speed_up = (1.0 + self.starved / self.occupied.max(1.0)).min(MOST_SPEED_UP);
        (recent.saturating_sub(self.concurrency) as f32 * speed_up) as usize
    }

    /// How many records to keep waiting beyond those that free workers can start.
    ///
    /// It is twice the stage's speed, so it grows up to eightfold with each lease while supply is
    /// the limit, follows the slowest later stage, and is nothing for slow or stuck work.
    pub fn lookahead(&self, now: Micros, window: Micros) -> usize {
        let wanted = 2 * self.speed(now, window);
        match self.weight {
            ..=1 if !self.fed_by_work => wanted,
            weight => wanted.clamp(self.fed_by_work.into(), (BUFFER / weight.max(1)).max(1)),
        }
    }
}

pub struct Batch<M> {
    pub size: usize,
    wait: Micros,
    pub gathered: Vec<Record<M>>,
    /// How many of those have been asked for a companion.
    pub asked: usize,
    pub flush_at: Micros,
    /// Full or not, it goes as soon as the next stage can start on it.
    pub due: bool,
}

impl<M> Batch<M> {
    pub fn is_full(&self) -> bool {
        self.gathered.len() >= self.size
    }

    /// Waits for at most half the time that is left before `deadline`, or the record's expiry.
    pub fn gather(&mut self, record: Record<M>, now: Micros, deadline: Micros) {
        if !self.due {
            let left = record.lineage.expires.min(deadline) - now;
            self.flush_at = self.flush_at.min(now + self.wait.min(left / 2));
        }
        self.gathered.push(record);
    }

    pub fn make_due(&mut self) {
        (self.due, self.flush_at) = (!self.gathered.is_empty(), NEVER);
    }

    pub fn seal(&mut self) -> Record<M> {
        (self.due, self.flush_at, self.asked) = (false, NEVER, 0);
        let gathered = std::mem::take(&mut self.gathered);
        let expires = gathered.iter().map(|record| record.lineage.expires).min().unwrap_or(NEVER);
        let parts = gathered.into_iter().map(|record| (record.value, record.lineage.branch));
        let (values, branches) = parts.unzip();
        let lineage = Lineage { branch: Branch::line_up(branches), expires };
        Record { value: Value::List(values), lineage }
    }
}
