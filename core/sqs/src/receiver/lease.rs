//! Polling the queue, and handing out what that brings.
//!
//! A poll is a task of its own, which puts what it gets into the inbox. So a lease can be dropped
//! at any moment: upkeep returns to SQS whatever nobody claims.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ackline_backend::clock::now;
use ackline_backend::sync::lock;
use ackline_backend::{Deadline, Lease, LeaseRequest, Leased, Look, Notifier, Wait, process};
use ackline_rules::delivery::expiry::EXPIRED;
use ackline_rules::delivery::followers::Turn;
use ackline_rules::delivery::rows::Token;
use ackline_rules::time::{CENTURY, Micros, SECOND, duration};
use ackline_rules::{Error, Result};

use super::inbox::{Item, whole_seconds};
use super::operations::Operation;
use super::{Receiver, State};
use crate::api::{LONGEST_POLL, until};
use crate::runtime::guarded;
use crate::{errors, receive};

/// SQS waits only for whole seconds, so a shorter wait asks again this often.
const SHORT_POLL_PAUSE: Duration = Duration::from_millis(250);

/// A poll may outlast the wait by this much, so that a wait of one second is one call.
const OVERRUN: Duration = Duration::from_millis(100);

/// Time for a poll that is under way to bring what was published just now.
const POLL_GRACE: Duration = Duration::from_millis(50);

/// Handing out gets at least this long. Otherwise a lease that waited for another's poll until its
/// deadline would fail, although it has messages.
const SHORTEST_HAND_OUT: Duration = Duration::from_millis(500);

pub struct SqsLease {
    receiver: Arc<Receiver>,
    request: LeaseRequest,
    /// The lease does not end empty before this many of the receiver's polls have ended. If it
    /// left while its own poll was under way, what that brings would spend an attempt unclaimed.
    awaited_polls: u64,
    give_up_at: Instant,
    next_poll_at: Instant,
}

impl SqsLease {
    pub fn new(receiver: Arc<Receiver>, mut request: LeaseRequest) -> Self {
        let state = lock(&receiver.state);
        let awaited_polls = if state.is_polling && state.inbox.has_lines() {
            // No poll brings more of a FIFO group that is held here. Waiting for another lease's
            // long poll to end would only delay that group's next message.
            request.wait = request.wait.max(POLL_GRACE);
            state.polls_ended
        } else {
            // A poll that is under way began before this lease, and may ask for too few messages.
            // So the lease needs the one after it.
            state.polls_ended + 1 + u64::from(state.is_polling)
        };
        drop(state);
        let now = Instant::now();
        let give_up_at = now + request.wait.min(CENTURY);
        Self { receiver, request, awaited_polls, give_up_at, next_poll_at: now }
    }

    pub fn look(&mut self, deadline: &Deadline) -> Result<Look> {
        let receiver = self.receiver.clone();
        let seen = receiver.notifier.count();
        let mut state = lock(&receiver.state);
        if state.is_closing {
            return Err(Error::closed());
        }
        let has_polled = state.polls_ended >= self.awaited_polls;
        let leasable = state.inbox.leasable(now());
        let takes_fewer = has_polled || !self.request.wait.is_zero();
        if leasable >= self.request.limit || (leasable > 0 && takes_fewer) {
            drop(state);
            let task = receiver.clone().hand_out(
                self.request.clone(),
                deadline.at_least(SHORTEST_HAND_OUT).uninterruptible(),
            );
            let leased = receiver.queue.api.runtime.run(task)?;
            return Ok(if leased.messages.is_empty() { Look::Again } else { Look::Done(leased) });
        }
        // During an outage each poll takes a whole timeout to fail. A lease that has used up its
        // own time reports the error of an earlier poll, rather than wait for another.
        let time_left =
            (self.give_up_at + deadline.timeout()).saturating_duration_since(Instant::now());
        let wait_left = self.give_up_at.saturating_duration_since(Instant::now());
        match &state.poll_error {
            Some(error) if has_polled || time_left.is_zero() => return Err(error.clone()),
            None if has_polled && wait_left.is_zero() => return Ok(Look::Done(Leased::default())),
            _ => {}
        }
        let pause = self.next_poll_at.saturating_duration_since(Instant::now());
        if !state.is_polling && pause.is_zero() {
            self.start_poll(&mut state, self.request.limit - leasable, wait_left);
        }
        let mut sleep = duration(state.inbox.next_leasable(now()) - now());
        if state.polls_ended >= self.awaited_polls {
            sleep = sleep.min(if state.is_polling { wait_left } else { wait_left.min(pause) });
        } else if state.poll_error.is_some() {
            sleep = sleep.min(time_left);
        }
        Ok(Look::Wait(Wait::new(receiver.notifier.clone(), seen, sleep)))
    }

    fn start_poll(&mut self, state: &mut State, limit: usize, wait_left: Duration) {
        state.is_polling = true;
        self.awaited_polls = state.polls_ended + 1;
        self.next_poll_at = Instant::now() + SHORT_POLL_PAUSE;
        let wait = (wait_left + OVERRUN).min(LONGEST_POLL);
        let poll = self.receiver.clone().poll(limit, whole_seconds(self.request.visibility), wait);
        self.receiver.queue.api.runtime.spawn(poll);
    }
}

impl Receiver {
    async fn poll(self: Arc<Self>, limit: usize, seconds: i32, wait: Duration) {
        let result = guarded(async {
            let timeout = self.queue.api.timeout;
            let messages = receive::receive(&self.queue, limit, seconds, wait, timeout).await?;
            let exhausted = lock(&self.state).inbox.receive(messages, seconds, now());
            self.dead_letter_expired(exhausted).await;
            Ok(())
        });
        let error = result.await.err();
        let mut state = lock(&self.state);
        (state.is_polling, state.poll_error) = (false, error);
        state.polls_ended += 1;
        self.ensure_upkeep(&mut state);
        drop(state);
        self.changed.notify_waiters();
        self.notifier.notify();
    }

    async fn dead_letter_expired(&self, exhausted: Vec<Item>) {
        let operation = |item| (item, Operation::DeadLetter { reason: Some(EXPIRED) });
        let operations: Vec<_> = exhausted.into_iter().map(operation).collect();
        let answers = self.perform(&operations, &self.background_deadline()).await;
        let mut followers = Vec::new();
        for ((item, _), answer) in operations.iter().zip(answers) {
            if let Err(error) = answer {
                tracing::warn!("a message that is out of attempts stays in its queue: {error}");
                followers.extend(lock(&self.state).inbox.give_up(item));
            }
        }
        self.return_at_once(followers, &self.background_deadline()).await;
    }

    /// Takes messages from the inbox, and has SQS hide them for the lease's visibility.
    async fn hand_out(
        self: Arc<Self>,
        request: LeaseRequest,
        deadline: Deadline,
    ) -> Result<Leased> {
        let no_renewal = until(&deadline, self.renewing.lock()).await;
        let no_renewal =
            no_renewal.ok_or_else(|| errors::timed_out("change a lease", &deadline))?;
        let items = lock(&self.state).inbox.take(request.limit, now());
        drop(no_renewal);

        // A message that was received just now, for this very lease, needs no request.
        let wanted = now() + Micros::from(whole_seconds(request.visibility)) * SECOND;
        let is_hidden_as_wanted =
            |item: &Item| (0..=request.visibility / 10).contains(&(wanted - item.hidden_until));
        let operations: Vec<_> = (items.iter().filter(|item| !is_hidden_as_wanted(item)))
            .map(|item| (item.clone(), Operation::Hide(request.visibility)))
            .collect();
        let mut answers = self.perform(&operations, &deadline).await.into_iter();
        let ends = items.iter().map(|item| match is_hidden_as_wanted(item) {
            true => Ok(Some(item.hidden_until)),
            false => answers.next().unwrap_or(Ok(None)),
        });
        let ends: Vec<_> = ends.collect();

        {
            let mut state = lock(&self.state);
            if !state.is_closing {
                let leased = record_leases(&mut state, items.into_iter().zip(ends));
                self.ensure_upkeep(&mut state);
                return leased;
            }
        }
        self.return_at_once(items, &deadline).await;
        Err(Error::closed())
    }
}

/// Each item comes with the end of its lease, if SQS granted that. Fails only if none can be leased.
fn record_leases(
    state: &mut State,
    items: impl Iterator<Item = (Item, Result<Option<Micros>>)>,
) -> Result<Leased> {
    let (mut leased, mut last_error) = (Leased::default(), None);
    for (item, end) in items {
        match (end, item.message.to_received(item.attempt)) {
            (Ok(Some(deadline)), Ok(mut received)) => {
                let token = Token::for_run(process::random());
                received.lease =
                    Some(Lease { token, deadline, turn: Turn::Unordered, is_rationed: false });
                leased.messages.push(received);
                state.inbox.hand_out(token, Item { hidden_until: deadline, ..item });
            }
            (Ok(None), _) => {}
            (Err(error), _) | (_, Err(error)) => {
                // The message stays in the inbox for the next lease, so the caller has lost nothing.
                last_error = Some(error.with_maybe_applied(false));
                state.inbox.keep(item, now());
            }
        }
    }
    last_error.filter(|_| leased.messages.is_empty()).map_or(Ok(leased), Err)
}
