//! Polling the queue, and handing out what that brings.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Receiver;
use super::inbox::{Item, whole_seconds};
use super::settle::Step;
use crate::bridge::guard;
use crate::broker::Handout;
use crate::broker::sqs::api::LONGEST_POLL;
use crate::broker::sqs::{harvest, now};
use crate::client::Interrupt;
use crate::delivery::expiry::EXPIRED;
use crate::delivery::lease::Request;
use crate::message::Lease;
use crate::sync::lock;
use crate::time::{Micros, SECOND, duration};
use crate::{Error, Result, pool, process};

/// SQS waits only for whole seconds, so a shorter wait asks again this often.
const SHORT_POLL_PAUSE: Duration = Duration::from_millis(250);

/// A poll may outlast the wait by this much, so that a wait of one second is one call.
const OVERRUN: Duration = Duration::from_millis(100);

/// Time for a poll that is under way to bring what was published just now.
const POLL_GRACE: Duration = Duration::from_millis(50);

impl Receiver {
    /// Polls run in the background, so a caller can leave at any moment and strand nothing.
    pub fn lease(
        self: &Arc<Self>,
        request: &Request,
        wait: Duration,
        interrupt: &Interrupt,
    ) -> Result<Handout> {
        // A lease stays until its last poll has ended, or what that brings would spend a receive.
        // But no poll brings more of a group that is here, so an earlier one would stall its line.
        let (mut awaited, wait) = match &*lock(&self.state) {
            state if state.is_polling && state.inbox.has_lines() => {
                (state.polls_ended, wait.max(POLL_GRACE))
            }
            // A poll that is under way began too early, and may ask for too few, to be this one's.
            state => (state.polls_ended + 1 + u64::from(state.is_polling), wait),
        };
        let (give_up_at, mut next_poll_at) = (Instant::now() + wait, Instant::now());
        while !interrupt.has_fired() {
            let seen = self.bell.rings();
            let mut state = lock(&self.state);
            if state.is_closing {
                return Err(Error::closed());
            }
            let has_polled = state.polls_ended >= awaited;
            let leasable = state.inbox.leasable(now());
            if leasable >= request.limit || (leasable > 0 && (has_polled || !wait.is_zero())) {
                drop(state);
                match self.hand_out(request)? {
                    handout if handout.messages.is_empty() => continue,
                    handout => return Ok(handout),
                }
            }
            let left = give_up_at.saturating_duration_since(Instant::now());
            match state.error.clone().filter(|_| has_polled) {
                Some(error) => return Err(error),
                None if has_polled && left.is_zero() => break,
                None => {}
            }
            let pause = next_poll_at.saturating_duration_since(Instant::now());
            if !state.is_polling && pause.is_zero() {
                (state.is_polling, awaited) = (true, state.polls_ended + 1);
                next_poll_at = Instant::now() + SHORT_POLL_PAUSE;
                let (limit, seconds) =
                    (request.limit - leasable, whole_seconds(request.visibility));
                let (receiver, wait) = (self.clone(), (left + OVERRUN).min(LONGEST_POLL));
                pool::spawn(move || receiver.poll(limit, seconds, wait));
            }
            let mut sleep = duration(state.inbox.next_leasable(now()) - now());
            if state.polls_ended >= awaited {
                sleep = sleep.min(if state.is_polling { left } else { left.min(pause) });
            }
            drop(state);
            interrupt.wait(&self.bell, seen, sleep);
        }
        Ok(Handout::default())
    }

    fn poll(self: &Arc<Self>, limit: usize, seconds: i32, wait: Duration) {
        let outcome = guard(|| {
            let parcels = harvest::receive(&self.queue, limit, seconds, wait)?;
            let doomed = lock(&self.state).inbox.receive(parcels, seconds, now());
            self.bury_expired(doomed);
            Ok(())
        });
        let mut state = lock(&self.state);
        (state.is_polling, state.error) = (false, outcome.err());
        state.polls_ended += 1;
        self.keep_tending(&mut state);
        self.changed.notify_all();
        self.bell.ring();
    }

    fn bury_expired(&self, doomed: Vec<Item>) {
        let steps: Vec<_> = doomed.into_iter().map(|item| (item, Step::Bury)).collect();
        for ((item, _), answer) in steps.iter().zip(self.perform(&steps, Some(EXPIRED))) {
            if let Err(error) = answer {
                tracing::warn!("a message that is out of attempts stays in its queue: {error}");
                let followers = lock(&self.state).inbox.give_up(item);
                self.send_back(followers.into_iter().map(|item| (item, 0)));
            }
        }
    }

    fn hand_out(self: &Arc<Self>, request: &Request) -> Result<Handout> {
        let items = {
            let _renewing = lock(&self.renewing);
            lock(&self.state).inbox.take(request.limit, now())
        };
        // One that was received just now for this very lease needs no call.
        let wanted = now() + Micros::from(whole_seconds(request.visibility)) * SECOND;
        let is_right =
            |item: &Item| (0..=request.visibility / 10).contains(&(wanted - item.hidden_until));
        let others = items.iter().filter(|item| !is_right(item));
        let steps: Vec<_> =
            others.map(|item| (item.clone(), Step::Hide(request.visibility))).collect();
        let mut deadlines = self.perform(&steps, None).into_iter();

        let (mut handout, mut error) = (Handout::default(), None);
        let mut state = lock(&self.state);
        if state.is_closing {
            drop(state);
            self.send_back(items.into_iter().map(|item| (item, 0)));
            return Err(Error::closed());
        }
        for item in items {
            let deadline = match is_right(&item) {
                true => Ok(Some(item.hidden_until)),
                false => deadlines.next().unwrap_or(Ok(None)),
            };
            match (deadline, item.parcel.to_received(item.attempt)) {
                (Ok(Some(deadline)), Ok(received)) => {
                    let token = process::random() >> 1 | 2;
                    handout.messages.push((received, Lease { token, deadline }));
                    state.inbox.hand_out(token, Item { hidden_until: deadline, ..item });
                }
                (Ok(None), _) => {}
                (Err(failure), _) | (_, Err(failure)) => {
                    error = Some(failure);
                    state.inbox.keep(item, now());
                }
            }
        }
        self.keep_tending(&mut state);
        error.filter(|_| handout.messages.is_empty()).map_or(Ok(handout), Err)
    }
}
