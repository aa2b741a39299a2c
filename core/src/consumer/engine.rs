//! A running consumer: the scheduler behind a lock, and the waking of those who wait on it.
//!
//! Workers are the user's threads or coroutines, which call [`Engine::next`]. Its own threads,
//! in `chores`, only talk to the back end, so leases are renewed whatever the workers do.

use std::cell::Cell;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::options::Settings;
use super::protocol::{Leasable, Report, Step};
use super::scheduler::{STOP_TIMEOUT, Scheduler};
use super::{ConsumerStats, StopReport, chores};
use crate::ack::tree::Failure;
use crate::bridge::guard;
use crate::client::Interrupt;
use crate::delivery::rows::Delivery;
use crate::pipeline::plan::{Duty, Plan, Spec};
use crate::pipeline::record::Value;
use crate::receipt::Address;
use crate::sync::{lock, wait_while};
use crate::time::{CENTURY, Micros, duration, micros};
use crate::{Client, Error, ErrorCode, Message, Receipt, Result, limits, process};

thread_local! {
    /// The engine whose handlers this thread runs.
    static SERVING: Cell<u64> = const { Cell::new(0) };
}

/// Hears from an engine whose workers do not block. It is called under the engine's lock.
pub trait Listener: Send + Sync {
    fn ready(&self, worker: usize);
    fn ended(&self, outcome: Result<StopReport>);
}

/// What the engine's own threads wait for.
#[derive(Clone, Copy)]
pub(super) enum Chore {
    Fetch,
    Settle,
    Timer,
}

impl Chore {
    const ALL: [Self; 3] = [Self::Fetch, Self::Settle, Self::Timer];

    fn due(self, scheduler: &Scheduler<Message>) -> Micros {
        match self {
            Self::Fetch => scheduler.fetch_due(),
            Self::Settle => scheduler.settle_due(),
            Self::Timer => scheduler.timer_due(),
        }
    }
}

pub struct Engine {
    pub client: Client,
    pub address: Arc<Address>,
    pub settings: Settings,
    id: u64,
    generation: u64,
    born: Instant,
    listener: Option<Box<dyn Listener>>,
    state: Mutex<State>,
    workers: Vec<Condvar>,
    chores: [Condvar; 3],
    /// Signalled at each change from the stop on.
    draining: Condvar,
}

pub(super) struct State {
    pub scheduler: Scheduler<Message>,
    /// Ends the wait of the lease call that is under way.
    pub interrupt: Option<Interrupt>,
    /// When each chore's thread will wake by itself. `None` while it is awake.
    asleep_until: [Option<Micros>; 3],
    has_announced_end: bool,
}

/// The workers that the caller must run, each with its function.
pub type Roster<F> = Vec<(usize, F)>;

impl Engine {
    /// With a `listener` it does no I/O, so a wrong name ends the consumer instead of failing here.
    pub fn start<F: Clone>(
        client: &Client,
        address: Address,
        (settings, stages): (Settings, Vec<Spec<F>>),
        listener: Option<Box<dyn Listener>>,
    ) -> Result<(Arc<Self>, Roster<F>)> {
        limits::check_names(&address.topic, &address.subscription)?;
        let Plan { nodes, duties } = Plan::new(stages)?;
        let terms = match listener {
            Some(_) => client.capabilities().map(|_| None)?,
            None => Some(client.subscription_info(&address.topic, &address.subscription)?),
        };
        let engine = Arc::new(Self {
            client: client.clone(),
            address: Arc::new(address),
            settings,
            id: process::random() | 1,
            generation: process::generation(),
            born: Instant::now(),
            listener,
            state: Mutex::new(State {
                scheduler: Scheduler::new(settings, nodes),
                interrupt: None,
                asleep_until: [None; 3],
                has_announced_end: false,
            }),
            workers: duties.iter().map(|_| Condvar::new()).collect(),
            chores: Default::default(),
            draining: Condvar::new(),
        });
        client.holders().add(engine.clone());
        engine.spawn("ackline-timer", chores::keep_time)?;
        engine.spawn("ackline-settle", chores::settle)?;
        engine.spawn("ackline-lease", move |engine| chores::fetch(engine, terms))?;
        let mut roster = Vec::new();
        for (worker, duty) in duties.into_iter().enumerate() {
            match duty {
                Duty::Call(function) => roster.push((worker, function)),
                Duty::Publish(topic) => engine.spawn("ackline-publish", move |engine| {
                    chores::publish(engine, worker, &topic)
                })?,
            }
        }
        Ok((engine, roster))
    }

    /// Runs `work` on a new thread. If that cannot start, or panics, the consumer ends.
    pub fn spawn(
        self: &Arc<Self>,
        name: &str,
        work: impl FnOnce(&Self) + Send + 'static,
    ) -> Result<()> {
        let engine = self.clone();
        let run = move || {
            let worked = guard(|| {
                work(&engine);
                Ok(())
            });
            worked.unwrap_or_else(|error| engine.abort(error));
        };
        std::thread::Builder::new().name(name.into()).spawn(run).map(drop).map_err(|error| {
            let text = format!("cannot start a thread ({error}); lower the concurrency");
            let error = Error::new(ErrorCode::Unavailable, text);
            self.abort(error.clone());
            error
        })
    }

    /// Takes a worker's report, and waits up to `wait` for its next step.
    pub fn next(
        &self,
        worker: usize,
        report: Report<Message>,
        wait: Duration,
    ) -> Step<Value<Message>> {
        if self.is_inherited() {
            return Step::End;
        }
        let mut step = self.update(|scheduler| scheduler.next(worker, report));
        if matches!(step, Step::Idle) && !wait.is_zero() {
            let give_up_at = Instant::now() + wait.min(CENTURY);
            while let (Step::Idle, Some(left)) =
                (&step, give_up_at.checked_duration_since(Instant::now()))
            {
                let is_parked = |state: &mut State| state.scheduler.is_parked(worker);
                let state = wait_while(&self.workers[worker], lock(&self.state), left, is_parked);
                step = self.apply(state, |scheduler| scheduler.next(worker, Report::Nothing));
            }
        }
        if self.listener.is_none() && !self.settings.iterator {
            SERVING.set(if matches!(step, Step::End) { 0 } else { self.id });
        }
        step
    }

    /// Begins the drain, or brings its deadline forward.
    pub fn stop(&self, timeout: Option<Duration>) {
        if !self.is_inherited() {
            self.update(|scheduler| scheduler.stop(timeout.map_or(STOP_TIMEOUT, micros)));
        }
    }

    /// How it ended, if it does within `wait`.
    pub fn join(&self, wait: Duration) -> Option<Result<StopReport>> {
        if self.is_inherited() {
            return Some(Ok(StopReport::default()));
        }
        self.wait_until(wait, Scheduler::has_ended).scheduler.outcome()
    }

    /// Like [`join`](Self::join), but a handler, which the end waits for, only waits for the
    /// verdicts so far to be stored.
    pub fn wait_for_drain(&self, wait: Duration) -> Option<Result<StopReport>> {
        match self.in_handler() && !self.is_inherited() {
            true => self.wait_until(wait, |s| s.has_ended() || s.is_flushed()).scheduler.outcome(),
            false => self.join(wait),
        }
    }

    pub fn in_handler(&self) -> bool {
        SERVING.get() == self.id
    }

    pub fn stats(&self) -> ConsumerStats {
        match self.is_inherited() {
            true => ConsumerStats::default(),
            false => lock(&self.state).scheduler.stats(),
        }
    }

    pub fn serves(&self, receipt: &Receipt) -> bool {
        receipt.address == self.address
    }

    pub fn has_lapsed(&self, delivery: Delivery) -> bool {
        lock(&self.state).scheduler.ledger.has_lapsed(delivery, self.now())
    }

    /// Takes the outcome of an `Ack`. Returns false if the message is no longer held.
    pub fn conclude(&self, delivery: Delivery, failure: Option<Failure>) -> bool {
        self.update(|scheduler| scheduler.ledger.conclude(delivery, failure))
    }

    /// Changes the scheduler, and wakes whoever that gives something to do.
    pub fn update<T>(&self, change: impl FnOnce(&mut Scheduler<Message>) -> T) -> T {
        self.apply(lock(&self.state), change)
    }

    /// Sleeps until a chore is due. `None` once the consumer has ended.
    pub(super) fn await_chore(&self, chore: Chore) -> Option<MutexGuard<'_, State>> {
        let mut state = lock(&self.state);
        while !state.scheduler.has_ended() {
            let (due, now) = (chore.due(&state.scheduler), self.now());
            if due <= now {
                return Some(state);
            }
            state.asleep_until[chore as usize] = Some(due);
            let woken =
                self.chores[chore as usize].wait_timeout(state, duration(due - now).min(CENTURY));
            state = woken.unwrap_or_else(PoisonError::into_inner).0;
            state.asleep_until[chore as usize] = None;
        }
        None
    }

    /// [`update`](Self::update), for a caller that has the lock.
    pub(super) fn apply<T>(
        &self,
        mut state: MutexGuard<'_, State>,
        change: impl FnOnce(&mut Scheduler<Message>) -> T,
    ) -> T {
        let result = state.scheduler.at(self.now(), change);
        let lost = std::mem::take(&mut state.scheduler.ledger.lost);
        if !lost.is_empty() {
            self.client.holders().record_lost(&lost);
        }
        self.wake(&mut state);
        let garbage = std::mem::take(&mut state.scheduler.flow.garbage);
        drop(state);
        drop(garbage);
        if !lost.is_empty() {
            tracing::warn!(
                "{self} lost the lease of {} unsettled message(s), which may be handled again: \
                 max_processing or the stop timeout passed, or the lease was taken away",
                lost.len()
            );
        }
        result
    }

    fn wake(&self, state: &mut State) {
        let State { scheduler, interrupt, asleep_until, has_announced_end } = state;
        for worker in scheduler.flow.wakes.drain(..) {
            self.workers[worker].notify_all();
            self.listener.iter().for_each(|listener| listener.ready(worker));
        }
        for chore in Chore::ALL {
            let is_late =
                |until: &mut Micros| scheduler.has_ended() || chore.due(scheduler) < *until;
            if asleep_until[chore as usize].take_if(is_late).is_some() {
                self.chores[chore as usize].notify_one();
            }
        }
        if let Some(interrupt) = interrupt.take_if(|_| scheduler.regrets_fetch()) {
            interrupt.fire();
        }
        if scheduler.is_stopping() {
            self.draining.notify_all();
        }
        if !*has_announced_end && let Some(outcome) = scheduler.outcome() {
            *has_announced_end = true;
            self.client.holders().remove(self);
            self.listener.iter().for_each(|listener| listener.ended(outcome.clone()));
        }
    }

    fn abort(&self, error: Error) {
        tracing::error!("{self} ends: {error}");
        self.update(|scheduler| scheduler.abort(error));
    }

    fn wait_until(
        &self,
        wait: Duration,
        is_over: impl Fn(&Scheduler<Message>) -> bool,
    ) -> MutexGuard<'_, State> {
        let goes_on = |state: &mut State| !is_over(&state.scheduler);
        wait_while(&self.draining, lock(&self.state), wait.min(CENTURY), goes_on)
    }

    /// Whether this is a forked child's copy, whose threads are gone and whose lock may be held.
    pub fn is_inherited(&self) -> bool {
        self.generation != process::generation()
    }

    fn now(&self) -> Micros {
        self.born.elapsed().as_micros() as Micros
    }
}

impl std::fmt::Display for Engine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Address { topic, subscription } = &*self.address;
        write!(f, "the consumer of subscription {subscription:?} on topic {topic:?}")
    }
}

impl Leasable for Message {
    fn delivery(&self) -> Delivery {
        Message::delivery(self).expect("a consumer's messages are leased")
    }

    fn attempt(&self) -> u32 {
        self.attempt
    }

    fn size(&self) -> usize {
        self.stored.record.len()
    }
}
