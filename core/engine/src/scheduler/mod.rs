//! Every decision of a consumer: what to lease, start, settle and renew, and when to end.
//!
//! It does no I/O and reads no clock. Its runner passes the time to [`Scheduler::at`], asks what
//! is due, makes the calls and brings back their answers.

pub mod ack_tree;
mod flow;
pub mod held;
pub mod outbox;
pub mod plan;
pub mod protocol;
pub mod record;
pub mod settings;
mod stage;
pub mod stats;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use self::ack_tree::Branch;
use self::flow::{Change, Flow};
use self::held::HeldMessages;
use self::outbox::{Job, Verdict};
use self::plan::Node;
use self::protocol::{Backlog, Fetch, Fetched, Leasable, Report, Retry, Step};
use self::record::{Lineage, Record, Value};
use self::settings::{AckMode, ConsumerSettings};
use self::stats::{ConsumerStats, StopReport};
use ackline_rules::Error;
use ackline_rules::time::{Micros, NEVER, SECOND};

pub const STOP_TIMEOUT: Micros = 30 * SECOND;
/// How long after giving up the last releases and acks may take.
const GRACE: Micros = SECOND;
/// No more is leased while the held messages are this large.
const MAX_BYTES: usize = 128 << 20;
const MAX_LEASE: usize = 10_000;
/// Prefetch covers about twice this much work, and more where the back end is far away.
const WINDOW: Micros = 50_000;
/// How long a verdict waits to share a call while more messages are lined up.
const LINGER: Micros = 2_000;
/// Replaces both of those where calls are billed.
const BILLED_PACE: Micros = 250_000;
const LONG_WAIT: Micros = 20 * SECOND;
/// How often to look at the backlog while a flush or the exit depends on it.
const PROBE_WAIT: Micros = 100_000;
/// How often to check that an isolated retry still waits, as another consumer may take it.
const ISOLATED_RECHECK: Micros = SECOND;

pub struct Scheduler<M> {
    pub settings: ConsumerSettings,
    pub ordered: bool,
    /// Each call to the back end costs money.
    pub billed: bool,
    pub flow: Flow<M>,
    pub held: HeldMessages,
    /// The inputs of eager workers, until their acks are answered.
    confirming: BTreeMap<usize, Value<M>>,
    /// The lease call that is under way.
    fetching: Option<Fetch>,
    fetch_retry: Retry,
    settle_retry: Retry,
    round_trip: Micros,
    /// The last fetch was a probe that found nothing to do, so the next one may wait.
    probe_found_nothing: bool,
    isolation: Isolation,
    lifecycle: Lifecycle,
    /// What made it stop, if it was not asked to.
    error: Option<Error>,
}

/// A consumer goes through these in order. It skips `GivingUp` if it drains in time.
#[derive(Clone, Copy, PartialEq)]
enum Lifecycle {
    Running,
    /// It leases no more, and lets the work that has started finish.
    Draining {
        deadline: Micros,
    },
    /// The deadline has passed. Only the last verdicts may still be stored, for [`GRACE`].
    GivingUp {
        deadline: Micros,
    },
    Ended,
}

/// What the last lease said about isolated retries, which run with nothing beside them.
#[derive(Clone, Copy, PartialEq)]
enum Isolation {
    None,
    /// One is next, so the consumer finishes what it holds in order to take it.
    Awaited {
        recheck_at: Micros,
    },
    /// The consumer has taken one.
    Taken,
}

impl<M: Leasable> Scheduler<M> {
    pub fn new(settings: ConsumerSettings, nodes: Vec<Node>) -> Self {
        Self {
            settings,
            ordered: false,
            billed: false,
            flow: Flow::new(nodes, WINDOW),
            held: HeldMessages::new(settings),
            confirming: BTreeMap::new(),
            fetching: None,
            fetch_retry: Retry::default(),
            settle_retry: Retry::default(),
            round_trip: 0,
            probe_found_nothing: false,
            isolation: Isolation::None,
            lifecycle: Lifecycle::Running,
            error: None,
        }
    }

    /// Makes a change at the time `now`, with all that follows from both.
    pub fn at<T>(&mut self, now: Micros, change: impl FnOnce(&mut Self) -> T) -> T {
        (self.flow.now, self.held.now) = (now, now);
        // Before the change, so that a process that was suspended starts nothing it has lost.
        if now >= self.held.sweep_at {
            self.held.sweep(&self.flow.surplus().collect());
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
        if self.has_ended() {
            return Step::End;
        }
        let Some(value) = self.flow.take(worker) else { return Step::Idle };
        if self.settings.ack_mode == AckMode::Eager {
            value.for_each_message(|message| self.held.confirm(message.delivery()));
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
        !self.has_ended()
            && self.confirming.get(&worker).map_or(self.flow.is_parked(worker), unanswered)
    }

    /// When to [`fetch`](Self::fetch).
    pub fn fetch_due(&self) -> Micros {
        let limit = self.fetch_limit();
        // Topping up only once the queue can double keeps leases large.
        if self.fetching.is_some() || self.is_stopping() || limit < self.flow.waiting().max(1) {
            return NEVER;
        }
        // A crash is blamed on an isolated retry until its verdict is stored, so nothing else may
        // be leased before then.
        let held_back_until = match self.isolation {
            Isolation::Awaited { recheck_at } if self.in_flight() > 0 => recheck_at,
            Isolation::Taken if self.in_flight() > 0 => NEVER,
            _ => 0,
        };
        self.fetch_retry.at.max(held_back_until)
    }

    pub fn fetch(&mut self) -> Fetch {
        let probe = self.hangs_on_backlog();
        let wait = match probe {
            true if self.probe_found_nothing => PROBE_WAIT,
            true => 0,
            // The limit reflects a speed that says nothing of what arrives much later.
            false if self.flow.is_looking_ahead() => 2 * self.flow.window,
            false => LONG_WAIT,
        };
        let (limit, is_busy) = (self.fetch_limit().max(1) as u32, self.held.count() > 0);
        let expects_isolated = self.isolation != Isolation::None;
        *self.fetching.insert(Fetch { limit, wait, is_busy, expects_isolated, probe })
    }

    /// Whether the lease call that is under way should stop waiting.
    pub fn regrets_fetch(&self) -> bool {
        let outdated = |fetch: Fetch| !fetch.probe && self.hangs_on_backlog();
        self.fetching.is_some_and(|fetch| self.is_stopping() || outdated(fetch))
    }

    pub fn fetched(&mut self, fetched: Fetched<M>) {
        let now = self.flow.now;
        (self.fetching, self.fetch_retry) = (None, Retry::default());
        self.isolation = match fetched {
            Fetched { isolated: true, .. } => Isolation::Taken,
            Fetched { isolated_waiting: true, .. } => {
                Isolation::Awaited { recheck_at: now + ISOLATED_RECHECK }
            }
            _ => Isolation::None,
        };
        for message in fetched.messages {
            self.held.admit(message.delivery(), message.attempt(), message.size());
            let branch = Branch::new(message.delivery());
            let lineage = Lineage { branch, expires: now + self.settings.max_processing };
            self.flow.admit(Record { value: Value::Message(message), lineage });
        }
        if self.is_stopping() {
            self.held.release_unstarted();
        }
        let backlog = fetched.backlog.filter(|_| self.is_quiet());
        self.probe_found_nothing = backlog.is_some();
        match backlog {
            Some(Backlog { lag: 0, .. }) if self.settings.exit_on_empty => self.stop(STOP_TIMEOUT),
            // What is ready and yet was not leased waits for its key.
            Some(Backlog { ready, .. }) if self.settings.exit_on_empty || ready > 0 => {
                self.probe_found_nothing = !self.flow.is_gathering();
                self.flow.flush();
            }
            _ => {}
        }
    }

    pub fn fetch_failed(&mut self, error: Error) {
        self.fetching = None;
        self.held.counts.errors += 1;
        match Retry::can_cure(&error) {
            true => self.fetch_retry.postpone(self.flow.now),
            false => self.fail(error),
        }
    }

    /// When to ask for [`jobs`](Self::jobs).
    pub fn settle_due(&self) -> Micros {
        let outbox = &self.held.outbox;
        let lingers = self.flow.waiting() > 0
            && self.confirming.is_empty()
            && outbox.unconfirmed() < self.settings.max_in_flight / 4;
        let due = outbox.since() + if lingers { self.billed_pace().unwrap_or(LINGER) } else { 0 };
        due.min(self.held.renew_at).max(self.settle_retry.at)
    }

    /// The settling calls to make now. Each must come back as [`settled`](Self::settled) or
    /// [`settle_failed`](Self::settle_failed).
    pub fn jobs(&mut self) -> Vec<Job> {
        let mut jobs = self.held.outbox.take(self.flow.now);
        jobs.splice(..0, self.due_renewal());
        jobs
    }

    /// For between the jobs of a long list, which must not hold up a renewal.
    pub fn due_renewal(&mut self) -> Option<Job> {
        (self.flow.now >= self.held.renew_at).then(|| self.held.renewal()).flatten()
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
        let retries = Retry::can_cure(&error)
            && !matches!(self.lifecycle, Lifecycle::GivingUp { .. } | Lifecycle::Ended);
        self.settle_retry.postpone(self.flow.now);
        self.held.counts.errors += 1;
        for job in jobs {
            match job.verdict {
                Verdict::Renew => self.held.renew_within(0),
                _ if retries => self.held.outbox.retry(job),
                _ => self.answer(&job, std::iter::repeat(false)),
            }
        }
        if !Retry::can_cure(&error) {
            self.fail(error);
        }
    }

    /// When the passing of time next changes something.
    pub fn timer_due(&self) -> Micros {
        let deadline = match self.lifecycle {
            Lifecycle::Draining { deadline } => deadline,
            Lifecycle::GivingUp { deadline } => deadline + GRACE,
            Lifecycle::Running | Lifecycle::Ended => NEVER,
        };
        deadline.min(self.held.sweep_at).min(self.flow.next_flush())
    }

    /// Begins the drain, or brings its deadline forward.
    pub fn stop(&mut self, timeout: Micros) {
        let wanted = self.flow.now + timeout;
        if self.lifecycle == Lifecycle::Running {
            self.lifecycle = Lifecycle::Draining { deadline: wanted };
        }
        if let Lifecycle::Draining { deadline } | Lifecycle::GivingUp { deadline } =
            &mut self.lifecycle
        {
            *deadline = wanted.min(*deadline);
            self.held.release_unstarted();
            self.flow.hurry(*deadline);
        }
    }

    pub fn fail(&mut self, error: Error) {
        if !self.has_ended() {
            self.error.get_or_insert(error);
            self.stop(STOP_TIMEOUT);
        }
    }

    /// Gives up at once on the work that is under way, which may never finish.
    pub fn abort(&mut self, error: Error) {
        self.fail(error);
        self.stop(0);
    }

    pub fn is_stopping(&self) -> bool {
        self.lifecycle != Lifecycle::Running
    }

    pub fn has_ended(&self) -> bool {
        self.lifecycle == Lifecycle::Ended
    }

    /// Whether no call to the back end is under way or waiting to be made.
    pub fn is_flushed(&self) -> bool {
        self.fetching.is_none() && self.held.outbox.unconfirmed() == 0
    }

    pub fn stats(&self) -> ConsumerStats {
        let mut stats = ConsumerStats { running: self.flow.running() as u64, ..self.held.counts };
        match self.has_ended() {
            true => stats.unconfirmed += self.held.outbox.unconfirmed() as u64,
            false => stats.in_flight = self.in_flight() as u64,
        }
        stats
    }

    /// How it ended, if it has.
    pub fn outcome(&self) -> Option<Result<StopReport, Error>> {
        self.has_ended().then(|| self.error.clone().map_or(Ok(self.stats().report()), Err))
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
        if let Lifecycle::Draining { deadline } | Lifecycle::GivingUp { deadline } = self.lifecycle
        {
            self.wind_down(deadline);
        }
    }

    fn wind_down(&mut self, deadline: Micros) {
        let now = self.flow.now;
        let is_drained = self.flow.is_still() && !self.flow.is_gathering();
        let has_given_up = now >= deadline;
        if has_given_up && matches!(self.lifecycle, Lifecycle::Draining { .. }) {
            self.lifecycle = Lifecycle::GivingUp { deadline };
            self.settle_retry = Retry::default();
            self.held.abandon();
            self.flow.discard(|_| true);
            self.reconcile();
        }
        let is_done =
            self.is_flushed() && (has_given_up || (is_drained && !self.held.has_handovers()));
        if is_done || now >= deadline + GRACE {
            self.lifecycle = Lifecycle::Ended;
            self.held.abandon();
            self.flow.wake_all();
            self.flow.wakes.extend(self.confirming.keys());
        }
    }

    /// Tells the held messages and the flow of each other's changes.
    fn reconcile(&mut self) {
        if !self.held.withdrawn.is_empty() {
            let withdrawn = std::mem::take(&mut self.held.withdrawn);
            self.flow.discard(|source| source.is_some_and(|source| withdrawn.contains(&source)));
        }
        for change in self.flow.changes.drain(..) {
            match change {
                Change::Started(delivery) => self.held.start(delivery),
                Change::Finished(delivery, failure) => self.held.finish(delivery, failure),
            }
        }
    }

    fn answer(&mut self, job: &Job, ours: impl IntoIterator<Item = bool>) {
        let parked = self.confirming.keys().copied().filter(|&worker| self.is_parked(worker));
        let mut parked: Vec<_> = parked.collect();
        self.held.answered(job, ours);
        parked.retain(|&worker| !self.is_parked(worker));
        self.flow.wakes.extend(parked);
    }

    fn is_answered(&self, value: &Value<M>) -> bool {
        let mut answered = true;
        value.for_each_message(|m| answered &= self.held.is_confirmed(m.delivery()).is_some());
        answered
    }

    /// The next step of an eager worker. `None` if none of its acks was stored.
    fn take_confirmed(&mut self, worker: usize) -> Option<Step<Value<M>>> {
        if self.is_parked(worker) {
            return Some(Step::Idle);
        }
        let is_acked = |value: &Value<M>| matches!(value, Value::Message(m) if self.held.is_confirmed(m.delivery()) == Some(true));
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
        self.held.count() + self.held.outbox.unconfirmed()
    }

    fn room(&self) -> usize {
        let room = self.settings.max_in_flight.saturating_sub(self.in_flight());
        if self.held.bytes() < MAX_BYTES { room } else { 0 }
    }

    fn fetch_limit(&self) -> usize {
        self.flow.appetite().min(self.room()).min(MAX_LEASE)
    }

    /// With key order, a verdict that waits holds up its key's next message.
    fn billed_pace(&self) -> Option<Micros> {
        (self.billed && !self.ordered).then_some(BILLED_PACE)
    }

    fn is_quiet(&self) -> bool {
        self.flow.is_still() && self.held.outbox.unconfirmed() == 0
    }

    fn is_source_stalled(&self) -> bool {
        self.is_stopping()
            || self.isolation != Isolation::None
            || (self.room() == 0 && self.is_quiet())
    }

    fn hangs_on_backlog(&self) -> bool {
        let matters = self.settings.exit_on_empty || (self.ordered && self.flow.is_gathering());
        matters && self.is_quiet()
    }
}
