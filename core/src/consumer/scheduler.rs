//! Every decision of a consumer: what to lease, start, settle and renew, and when to end.
//!
//! It does no I/O and reads no clock. Its driver passes the time to [`Scheduler::at`], asks what
//! is due, makes the calls and brings back their answers.

use std::collections::BTreeMap;

use super::ledger::Ledger;
use super::options::{AckMode, Settings};
use super::outbox::{Job, Verdict};
use super::protocol::{Backlog, Fetch, Fetched, Leasable, Report, Retry, Step};
use super::{ConsumerStats, StopReport};
use crate::Error;
use crate::ack::tree::Branch;
use crate::pipeline::flow::{Change, Flow};
use crate::pipeline::plan::Node;
use crate::pipeline::record::{Lineage, Record, Value};
use crate::time::{Micros, NEVER, SECOND};

pub const STOP_TIMEOUT: Micros = 30 * SECOND;
/// How long after giving up the last releases and acks may take.
const GRACE: Micros = SECOND;
/// No more is leased while the held messages are this large.
const MAX_BYTES: usize = 128 << 20;
const MAX_LEASE: usize = 10_000;
/// Prefetch covers about twice this much work, and more where the back end is far away.
const WINDOW: Micros = 50_000;
/// How long a verdict waits for company while more messages are lined up.
const LINGER: Micros = 2_000;
/// Replaces both of those where calls are billed.
const BILLED_PACE: Micros = 250_000;
const LONG_WAIT: Micros = 20 * SECOND;
/// How often to look at the backlog while a flush or the exit depends on it.
const PROBE_WAIT: Micros = 100_000;
/// How often to check that an attempt alone still waits, as another consumer may take it.
const ALONE_RECHECK: Micros = SECOND;

pub struct Scheduler<M> {
    settings: Settings,
    pub ordered: bool,
    /// Each call to the back end costs money.
    pub billed: bool,
    pub flow: Flow<M>,
    pub ledger: Ledger,
    /// The inputs of eager workers, until their acks are answered.
    confirming: BTreeMap<usize, Value<M>>,
    fetching: Option<Fetch>,
    fetch_retry: Retry,
    settle_retry: Retry,
    round_trip: Micros,
    /// The last fetch was a probe that found nothing to do.
    dry: bool,
    /// Until then, lease nothing while anything is held, for the sake of an attempt alone.
    solitary_until: Micros,
    deadline: Option<Micros>,
    gave_up: bool,
    ended: bool,
    error: Option<Error>,
}

impl<M: Leasable> Scheduler<M> {
    pub fn new(settings: Settings, nodes: Vec<Node>) -> Self {
        Self {
            settings,
            ordered: false,
            billed: false,
            flow: Flow::new(nodes, WINDOW),
            ledger: Ledger::new(settings),
            confirming: BTreeMap::new(),
            fetching: None,
            fetch_retry: Retry::default(),
            settle_retry: Retry::default(),
            round_trip: 0,
            dry: false,
            solitary_until: 0,
            deadline: None,
            gave_up: false,
            ended: false,
            error: None,
        }
    }

    /// Makes a change at the time `now`, with all that follows from both.
    pub fn at<T>(&mut self, now: Micros, change: impl FnOnce(&mut Self) -> T) -> T {
        (self.flow.now, self.ledger.now) = (now, now);
        // Before the change, so that a process that was suspended starts nothing it has lost.
        if now >= self.ledger.sweep_at {
            self.ledger.sweep(&self.flow.surplus().collect());
            self.reconcile();
        }
        let result = change(self);
        self.advance();
        result
    }

    pub fn next(&mut self, worker: usize, report: Report<M>) -> Step<Value<M>> {
        match report {
            Report::Nothing => {}
            Report::Yield(value) => self.flow.emit(worker, value),
            Report::Done(value) => {
                value.into_iter().for_each(|value| self.flow.emit(worker, value));
                self.flow.finish(worker, None);
            }
            Report::Failed(failure) => self.flow.finish(worker, Some(failure)),
        }
        if self.confirming.contains_key(&worker) {
            match self.take_confirmed(worker) {
                Some(step) => return step,
                None => self.flow.finish(worker, None),
            }
        }
        if self.flow.has_task(worker) {
            return match self.flow.resume(worker) {
                true if self.flow.is_cancelled(worker) => Step::Cancel,
                true => Step::Continue,
                false => Step::Idle,
            };
        }
        if self.ended {
            return Step::End;
        }
        let Some(value) = self.flow.take(worker) else { return Step::Idle };
        if self.settings.ack_mode == AckMode::Eager {
            value.for_each_message(|message| self.ledger.confirm(message.delivery()));
            self.confirming.insert(worker, value);
            return Step::Idle;
        }
        if self.settings.iterator {
            self.flow.finish(worker, None);
        }
        Step::Run(value)
    }

    /// Whether a worker that was told to idle has no reason to ask again.
    pub fn is_parked(&self, worker: usize) -> bool {
        let unanswered = |value| !self.is_answered(value);
        !self.ended && self.confirming.get(&worker).map_or(self.flow.is_parked(worker), unanswered)
    }

    /// When to [`fetch`](Self::fetch).
    pub fn fetch_due(&self) -> Micros {
        let limit = self.fetch_limit();
        // Topping up only once the queue can double keeps leases large.
        if self.fetching.is_some() || self.deadline.is_some() || limit < self.flow.waiting().max(1)
        {
            return NEVER;
        }
        // Until its verdict is stored, a crash would still be blamed on a message that ran alone.
        self.fetch_retry.at.max(if self.in_flight() > 0 { self.solitary_until } else { 0 })
    }

    pub fn fetch(&mut self) -> Fetch {
        let probe = self.hangs_on_backlog();
        let wait = match probe {
            true if self.dry => PROBE_WAIT,
            true => 0,
            // The limit reflects a speed that says nothing of what arrives much later.
            false if self.flow.is_looking_ahead() => 2 * self.flow.window,
            false => LONG_WAIT,
        };
        let (limit, company) = (self.fetch_limit().max(1) as u32, self.ledger.count() > 0);
        let expects_alone = self.solitary_until > 0;
        *self.fetching.insert(Fetch { limit, wait, company, expects_alone, probe })
    }

    /// Whether the lease call that is under way should stop waiting.
    pub fn regrets_fetch(&self) -> bool {
        let outdated = |fetch: Fetch| !fetch.probe && self.hangs_on_backlog();
        self.fetching.is_some_and(|fetch| self.deadline.is_some() || outdated(fetch))
    }

    pub fn fetched(&mut self, fetched: Fetched<M>) {
        let now = self.flow.now;
        (self.fetching, self.fetch_retry) = (None, Retry::default());
        self.solitary_until = match fetched {
            Fetched { alone: true, .. } => NEVER,
            Fetched { alone_waiting: true, .. } => now + ALONE_RECHECK,
            _ => 0,
        };
        for message in fetched.messages {
            self.ledger.admit(message.delivery(), message.attempt(), message.size());
            let branch = Branch::new(message.delivery());
            let lineage = Lineage { branch, expires: now + self.settings.max_processing };
            self.flow.admit(Record { value: Value::Message(message), lineage });
        }
        if self.deadline.is_some() {
            self.ledger.release_unstarted();
        }
        let backlog = fetched.backlog.filter(|_| self.is_quiet());
        self.dry = backlog.is_some();
        match backlog {
            Some(Backlog { lag: 0, .. }) if self.settings.exit_on_empty => self.stop(STOP_TIMEOUT),
            // What is ready and yet was not leased waits for its key.
            Some(Backlog { ready, .. }) if self.settings.exit_on_empty || ready > 0 => {
                self.dry = !self.flow.is_gathering();
                self.flow.flush();
            }
            _ => {}
        }
    }

    pub fn fetch_failed(&mut self, error: Error) {
        self.fetching = None;
        self.ledger.counts.errors += 1;
        match Retry::can_cure(&error) {
            true => self.fetch_retry.postpone(self.flow.now),
            false => self.fail(error),
        }
    }

    /// When to ask for [`jobs`](Self::jobs).
    pub fn settle_due(&self) -> Micros {
        let outbox = &self.ledger.outbox;
        let lingers = self.flow.waiting() > 0
            && self.confirming.is_empty()
            && outbox.unconfirmed() < self.settings.max_in_flight / 4;
        let due = outbox.since() + if lingers { self.billed_pace().unwrap_or(LINGER) } else { 0 };
        due.min(self.ledger.renew_at).max(self.settle_retry.at)
    }

    /// The settling calls to make now. Each must come back as [`settled`](Self::settled) or
    /// [`settle_failed`](Self::settle_failed).
    pub fn jobs(&mut self) -> Vec<Job> {
        let mut jobs = self.ledger.outbox.take(self.flow.now);
        jobs.splice(..0, self.due_renewal());
        jobs
    }

    /// For between the jobs of a long list, which must not hold up a renewal.
    pub fn due_renewal(&mut self) -> Option<Job> {
        (self.flow.now >= self.ledger.renew_at).then(|| self.ledger.renewal()).flatten()
    }

    pub fn settled(&mut self, job: &Job, ours: impl IntoIterator<Item = bool>) {
        self.settle_retry = Retry::default();
        let took = (self.flow.now - job.sent_at).min(5 * WINDOW);
        self.round_trip += (took - self.round_trip) / 8;
        self.flow.window = self.billed_pace().unwrap_or(WINDOW) + 2 * self.round_trip;
        self.answer(job, ours);
    }

    /// Takes back the job that failed and those that were to follow it.
    pub fn settle_failed(&mut self, jobs: impl IntoIterator<Item = Job>, error: Error) {
        let retries = Retry::can_cure(&error) && !self.gave_up;
        self.settle_retry.postpone(self.flow.now);
        self.ledger.counts.errors += 1;
        for job in jobs {
            match job.verdict {
                Verdict::Renew => self.ledger.renew_within(0),
                _ if retries => self.ledger.outbox.retry(job),
                _ => self.answer(&job, std::iter::repeat(false)),
            }
        }
        if !Retry::can_cure(&error) {
            self.fail(error);
        }
    }

    /// When time alone next changes something.
    pub fn timer_due(&self) -> Micros {
        let grace = if self.gave_up { GRACE } else { 0 };
        let deadline = self.deadline.map_or(NEVER, |deadline| deadline + grace);
        deadline.min(self.ledger.sweep_at).min(self.flow.next_flush())
    }

    /// Begins the drain, or brings its deadline forward.
    pub fn stop(&mut self, timeout: Micros) {
        let deadline = (self.flow.now + timeout).min(self.deadline.unwrap_or(NEVER));
        self.deadline = Some(deadline);
        self.ledger.release_unstarted();
        self.flow.hurry(deadline);
    }

    pub fn fail(&mut self, error: Error) {
        if !self.ended {
            self.error.get_or_insert(error);
            self.stop(STOP_TIMEOUT);
        }
    }

    /// Ends at once, as the calls that a drain needs may never be made.
    pub fn abort(&mut self, error: Error) {
        self.fail(error);
        self.stop(-GRACE);
    }

    pub fn is_stopping(&self) -> bool {
        self.deadline.is_some()
    }

    pub fn has_ended(&self) -> bool {
        self.ended
    }

    /// Whether no call to the back end is under way or waiting to be made.
    pub fn is_flushed(&self) -> bool {
        self.fetching.is_none() && self.ledger.outbox.unconfirmed() == 0
    }

    pub fn stats(&self) -> ConsumerStats {
        let mut stats = ConsumerStats { running: self.flow.running() as u64, ..self.ledger.counts };
        match self.ended {
            true => stats.unconfirmed += self.ledger.outbox.unconfirmed() as u64,
            false => stats.in_flight = self.in_flight() as u64,
        }
        stats
    }

    /// How it ended, if it has.
    pub fn outcome(&self) -> Option<Result<StopReport, Error>> {
        self.ended.then(|| self.error.clone().map_or(Ok(self.stats().report()), Err))
    }

    fn advance(&mut self) {
        self.reconcile();
        self.flow.advance();
        self.reconcile();
        // Until a batch is through, nothing more can be leased for it to wait for.
        while self.flow.is_gathering() && self.is_source_stalled() {
            let was_still = self.flow.is_still();
            self.flow.flush();
            self.flow.advance();
            self.reconcile();
            // A batch that only fed another batch leaves no worker to bring the next change.
            if !(was_still && self.flow.is_still()) {
                break;
            }
        }
        if let Some(deadline) = self.deadline.filter(|_| !self.ended) {
            self.wind_down(deadline);
        }
    }

    fn wind_down(&mut self, deadline: Micros) {
        let now = self.flow.now;
        let is_drained = self.flow.is_still() && !self.flow.is_gathering();
        if now >= deadline && !self.gave_up {
            self.gave_up = true;
            self.settle_retry = Retry::default();
            self.ledger.abandon();
            self.flow.discard(|_| true);
            self.reconcile();
        }
        let is_done =
            self.is_flushed() && (self.gave_up || (is_drained && !self.ledger.has_claims()));
        if is_done || now >= deadline + GRACE {
            self.ended = true;
            self.ledger.abandon();
            self.flow.wake_all();
            self.flow.wakes.extend(self.confirming.keys());
        }
    }

    /// Tells the ledger and the flow of each other's changes.
    fn reconcile(&mut self) {
        if !self.ledger.withdrawn.is_empty() {
            let withdrawn = std::mem::take(&mut self.ledger.withdrawn);
            self.flow.discard(|source| source.is_some_and(|source| withdrawn.contains(&source)));
        }
        for change in self.flow.changes.drain(..) {
            match change {
                Change::Started(delivery) => self.ledger.start(delivery),
                Change::Finished(delivery, failure) => self.ledger.finish(delivery, failure),
            }
        }
    }

    fn answer(&mut self, job: &Job, ours: impl IntoIterator<Item = bool>) {
        let parked = self.confirming.keys().copied().filter(|&worker| self.is_parked(worker));
        let mut parked: Vec<_> = parked.collect();
        self.ledger.answered(job, ours);
        parked.retain(|&worker| !self.is_parked(worker));
        self.flow.wakes.extend(parked);
    }

    fn is_answered(&self, value: &Value<M>) -> bool {
        let mut answered = true;
        value.for_each_message(|m| answered &= self.ledger.is_confirmed(m.delivery()).is_some());
        answered
    }

    /// The next step of an eager worker. `None` if none of its acks was stored.
    fn take_confirmed(&mut self, worker: usize) -> Option<Step<Value<M>>> {
        if self.is_parked(worker) {
            return Some(Step::Idle);
        }
        let is_acked = |value: &Value<M>| matches!(value, Value::Message(m) if self.ledger.is_confirmed(m.delivery()) == Some(true));
        match self.confirming.remove(&worker)? {
            Value::List(mut values) => {
                values.retain(is_acked);
                (!values.is_empty()).then_some(Step::Run(Value::List(values)))
            }
            value => is_acked(&value).then_some(Step::Run(value)),
        }
    }

    /// An eager message counts twice, but only while its ack is on its way.
    fn in_flight(&self) -> usize {
        self.ledger.count() + self.ledger.outbox.unconfirmed()
    }

    fn room(&self) -> usize {
        let room = self.settings.max_in_flight.saturating_sub(self.in_flight());
        if self.ledger.bytes() < MAX_BYTES { room } else { 0 }
    }

    fn fetch_limit(&self) -> usize {
        self.flow.appetite().min(self.room()).min(MAX_LEASE)
    }

    /// With key order, a verdict that waits holds up its key's next message.
    fn billed_pace(&self) -> Option<Micros> {
        (self.billed && !self.ordered).then_some(BILLED_PACE)
    }

    fn is_quiet(&self) -> bool {
        self.flow.is_still() && self.ledger.outbox.unconfirmed() == 0
    }

    fn is_source_stalled(&self) -> bool {
        self.deadline.is_some() || self.solitary_until > 0 || (self.room() == 0 && self.is_quiet())
    }

    fn hangs_on_backlog(&self) -> bool {
        let matters = self.settings.exit_on_empty || (self.ordered && self.flow.is_gathering());
        matters && self.is_quiet()
    }
}
