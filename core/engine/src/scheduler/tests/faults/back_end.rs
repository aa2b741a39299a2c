//! The two threads that call the back end, as in `chores`, over a connection that misbehaves.

use std::collections::VecDeque;

use super::scenario::span;
use super::world::World;
use crate::scheduler::Scheduler;
use crate::scheduler::outbox::{Job, Verdict};
use crate::scheduler::protocol::{Fetch, Fetched};
use crate::scheduler::tests::subscription::Leased;
use crate::{Error, ErrorCode};
use ackline_rules::delivery::rows::Delivery;
use ackline_rules::delivery::settle::Action;
use ackline_rules::time::{Micros, NEVER};

/// A call on its way there, or with an answer on its way back. `None` is an error.
pub enum Trip<T> {
    Out(Micros),
    Back(Micros, Option<T>),
}

impl<T> Trip<T> {
    pub fn due(&self) -> Micros {
        let (Self::Out(due) | Self::Back(due, _)) = self;
        *due
    }
}

pub struct Leasing {
    fetch: Fetch,
    waits_until: Micros,
    trip: Trip<Fetched<Leased>>,
}

#[derive(Default)]
pub struct Settling {
    jobs: VecDeque<Job>,
    /// Of the first job.
    trip: Option<Trip<Vec<bool>>>,
}

fn outage() -> Error {
    Error::new(ErrorCode::Unavailable, "no reply")
}

impl World {
    /// When a request or a reply that leaves now arrives.
    pub fn arrival(&mut self) -> Micros {
        if !self.misbehaves(self.scenario.call_trouble / 3.0) {
            return self.now + self.rng.i64(1..=self.scenario.latency / 2);
        }
        let arrival = self.now + span(&mut self.rng, 3 * self.scenario.settings.visibility);
        self.auditor.is_troubled_until(arrival);
        arrival
    }

    /// Whether a request or a reply that arrives now is lost.
    fn is_lost(&mut self) -> bool {
        let is_lost =
            self.now < self.down_until || self.misbehaves(self.scenario.call_trouble / 3.0);
        if is_lost {
            self.auditor.is_troubled_until(self.now);
        }
        is_lost
    }

    fn reply<T>(&mut self, answer: Option<T>) -> Trip<T> {
        Trip::Back(self.arrival(), answer.filter(|_| !self.is_lost()))
    }

    /// What the back end does with a settling call that reaches it now.
    pub fn serve(&mut self, deliveries: &[Delivery], action: &Action) -> Trip<Vec<bool>> {
        let ours =
            (!self.is_lost()).then(|| self.subscription.settle(self.now, deliveries, action));
        self.trace(format_args!("the back end takes {action:?} of {deliveries:?}: {ours:?}"));
        self.reply(ours)
    }

    pub fn fetcher_due(&self) -> Micros {
        match &self.leasing {
            None if self.scheduler.has_ended() => NEVER,
            None => self.scheduler.fetch_due(),
            Some(Leasing { trip: Trip::Out(arrival), waits_until, .. }) => {
                let is_over =
                    self.scheduler.regrets_fetch() || self.subscription.can_lease(self.now);
                let next_due = self.subscription.next_due(self.now).min(*waits_until);
                if is_over { *arrival } else { next_due.max(*arrival) }
            }
            Some(leasing) => leasing.trip.due(),
        }
    }

    pub fn fetch(&mut self) {
        let Some(Leasing { fetch, waits_until, trip }) = self.leasing.take() else {
            let fetch = self.update(Scheduler::fetch);
            self.trace(format_args!("{fetch:?}"));
            self.auditor.leases(fetch.limit);
            let trip = Trip::Out(self.arrival());
            self.leasing = Some(Leasing { fetch, waits_until: self.now + fetch.wait, trip });
            return;
        };
        match trip {
            Trip::Out(_) => {
                let goes_on = self.now < waits_until
                    && !self.scheduler.regrets_fetch()
                    && !self.subscription.can_lease(self.now);
                let trip = if goes_on {
                    trip
                } else {
                    let fetched = (!self.is_lost()).then(|| self.lease(fetch));
                    self.reply(fetched)
                };
                self.leasing = Some(Leasing { fetch, waits_until, trip });
            }
            Trip::Back(..) if self.scheduler.has_ended() => {}
            Trip::Back(_, None) => self.update(|scheduler| scheduler.fetch_failed(outage())),
            Trip::Back(_, Some(fetched)) => {
                let deliveries: Vec<_> = fetched.messages.iter().map(|m| m.delivery).collect();
                self.trace(format_args!("leased {deliveries:?}"));
                self.auditor.receives(self.now, &deliveries, fetched.isolated);
                self.update(|scheduler| scheduler.fetched(fetched));
            }
        }
    }

    fn lease(&mut self, fetch: Fetch) -> Fetched<Leased> {
        let is_isolated = self.is_isolated_next && self.subscription.can_lease(self.now);
        let (isolated, isolated_waiting) =
            (is_isolated && !fetch.is_busy, is_isolated && fetch.is_busy);
        self.is_isolated_next &= !isolated;
        let limit = if is_isolated { u32::from(isolated) } else { fetch.limit };
        let messages = self.subscription.lease(self.now, limit, self.scenario.settings.visibility);
        let backlog =
            (fetch.probe && messages.is_empty()).then(|| self.subscription.backlog(self.now));
        Fetched { messages, isolated, isolated_waiting, backlog }
    }

    pub fn settler_due(&self) -> Micros {
        match &self.settling.trip {
            Some(trip) => trip.due(),
            None if self.scheduler.has_ended() => NEVER,
            None => self.scheduler.settle_due(),
        }
    }

    pub fn settle(&mut self) {
        let mut jobs = std::mem::take(&mut self.settling.jobs);
        match self.settling.trip.take() {
            None => jobs = self.update(Scheduler::jobs).into(),
            Some(Trip::Out(_)) => {
                let action = jobs[0].verdict.action(&self.scenario.settings, self.rng.f64());
                let trip = Some(self.serve(&jobs[0].deliveries, &action));
                self.settling = Settling { jobs, trip };
                return;
            }
            Some(Trip::Back(_, None)) => {
                self.trace(format_args!("the settling call fails"));
                jobs.rotate_left(1);
                self.update(|scheduler| scheduler.settle_failed(jobs.drain(..), outage()));
            }
            Some(Trip::Back(_, Some(ours))) => {
                let job = jobs.pop_front().unwrap();
                self.trace(format_args!("the settling call is answered"));
                self.auditor.hears(self.now, &job, &ours);
                let renewal = self.update(|scheduler| {
                    scheduler.settled(&job, ours);
                    (job.verdict != Verdict::Renew).then(|| scheduler.due_renewal()).flatten()
                });
                renewal.into_iter().for_each(|renewal| jobs.push_front(renewal));
            }
        }
        if let Some(job) = jobs.front() {
            self.trace(format_args!("sends {job:?}"));
            self.auditor.sends(self.now, job);
            self.settling = Settling { jobs, trip: Some(Trip::Out(self.arrival())) };
        }
    }
}
