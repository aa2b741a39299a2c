//! Leasing from one queue and settling what was leased.

use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant, SystemTime};

use aws_sdk_sqs::types::QueueAttributeName as Attribute;

use super::api::LONGEST_POLL;
use super::batches;
use super::inbox::{Inbox, Item, whole_seconds};
use super::letters::Letters;
use super::queue::Queue;
use crate::bridge::guard;
use crate::broker::Handout;
use crate::client::Interrupt;
use crate::delivery::expiry::EXPIRED;
use crate::delivery::lease::Request;
use crate::delivery::rows::{Delivery, Token};
use crate::delivery::settle::Action;
use crate::message::Lease;
use crate::store::{Bell, LocalBell};
use crate::sync::{lock, wait_while};
use crate::time::{Micros, SECOND, duration, since_epoch};
use crate::{Error, Result, Stats, pool, process};

const TICK: Duration = Duration::from_millis(200);

/// SQS waits only for whole seconds, so a shorter wait asks again this often.
const SHORT_POLL_PAUSE: Duration = Duration::from_millis(250);

/// A held message is renewed for `HOLD` once it has less than `HOLD_MARGIN` left.
const HOLD: Micros = 15 * SECOND;
const HOLD_MARGIN: Micros = 5 * SECOND;

pub struct Receiver {
    queue: Arc<Queue>,
    pub letters: Letters,
    state: Mutex<State>,
    changed: Condvar,
    bell: Arc<dyn Bell>,
    /// Held while renewing held messages, so that no renewal lands on a lease that began meanwhile.
    renewing: Mutex<()>,
}

#[derive(Default)]
struct State {
    inbox: Inbox,
    is_polling: bool,
    polls_ended: u64,
    /// Why the last poll failed.
    error: Option<Error>,
    is_tending: bool,
    is_closing: bool,
}

/// What one delivery needs from SQS.
enum Step {
    Delete,
    Bury,
    Hide(Micros),
    /// Nothing: the next attempt is made here, this long from now.
    Keep(Micros),
}

fn now() -> Micros {
    since_epoch(SystemTime::now())
}

impl Receiver {
    pub fn new(queue: Arc<Queue>, max_attempts: u32) -> Result<Self> {
        Ok(Self {
            letters: Letters::of(queue.clone())?,
            state: Mutex::new(State {
                inbox: Inbox::new(queue.is_fifo, max_attempts),
                ..State::default()
            }),
            queue,
            changed: Condvar::new(),
            bell: Arc::new(LocalBell::default()),
            renewing: Mutex::default(),
        })
    }

    pub fn set_max_attempts(&self, max_attempts: u32) {
        lock(&self.state).inbox.max_attempts = max_attempts;
        self.letters.warn_of_policy(max_attempts);
    }

    /// Polls run in the background, so a caller can leave at any moment and strand nothing.
    pub fn lease(
        self: &Arc<Self>,
        request: &Request,
        wait: Duration,
        interrupt: &Interrupt,
    ) -> Result<Handout> {
        let give_up_at = Instant::now() + wait;
        let (ended_before, mut next_poll_at) = (lock(&self.state).polls_ended, Instant::now());
        while !interrupt.has_fired() {
            let seen = self.bell.rings();
            let mut state = lock(&self.state);
            if state.is_closing {
                return Err(Error::closed());
            }
            let has_polled = state.polls_ended > ended_before;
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
                state.is_polling = true;
                next_poll_at = Instant::now() + SHORT_POLL_PAUSE;
                let (receiver, limit, seconds) =
                    (self.clone(), request.limit - leasable, whole_seconds(request.visibility));
                pool::spawn(move || receiver.poll(limit, seconds, left.min(LONGEST_POLL)));
            }
            let until_leasable = duration(state.inbox.next_leasable(now()) - now());
            let sleep = if state.is_polling { until_leasable } else { until_leasable.min(pause) };
            drop(state);
            interrupt.wait(&self.bell, seen, if has_polled { sleep.min(left) } else { sleep });
        }
        Ok(Handout::default())
    }

    fn poll(self: &Arc<Self>, limit: usize, seconds: i32, wait: Duration) {
        let outcome = guard(|| {
            let parcels = batches::receive(&self.queue, limit, seconds, wait)?;
            let received_at = now();
            let hidden_until = received_at + Micros::from(seconds) * SECOND;
            let item = |parcel: super::Parcel| Item {
                attempt: parcel.receives,
                parcel: Arc::new(parcel),
                received_at,
                hidden_until,
            };
            let doomed = lock(&self.state)
                .inbox
                .receive(parcels.into_iter().map(item).collect(), received_at);
            // Their attempt is the one that ran out, not this receive.
            let doomed: Vec<_> = doomed
                .into_iter()
                .map(|item| (Item { attempt: item.attempt - 1, ..item }, Step::Bury))
                .collect();
            for ((item, _), answer) in doomed.iter().zip(self.perform(&doomed, Some(EXPIRED))) {
                if let Err(error) = answer {
                    tracing::warn!("a message that is out of attempts stays in its queue: {error}");
                    self.send_back(self.without(item));
                }
            }
            Ok(())
        });
        let mut state = lock(&self.state);
        (state.is_polling, state.error) = (false, outcome.err());
        state.polls_ended += 1;
        if !state.inbox.is_empty() && !std::mem::replace(&mut state.is_tending, true) {
            let receiver = self.clone();
            pool::spawn(move || receiver.tend());
        }
        self.changed.notify_all();
        self.bell.ring();
    }

    fn hand_out(&self, request: &Request) -> Result<Handout> {
        let (items, began) = {
            let _renewing = lock(&self.renewing);
            (lock(&self.state).inbox.take(request.limit, now()), now())
        };
        // One that was received just now for this very lease needs no call.
        let wanted = began + Micros::from(whole_seconds(request.visibility)) * SECOND;
        let is_right =
            |item: &Item| (0..=request.visibility / 10).contains(&(wanted - item.hidden_until));
        let stale: Vec<_> = items
            .iter()
            .filter(|item| !is_right(item))
            .map(|item| (item.clone(), Step::Hide(request.visibility)))
            .collect();
        let mut deadlines = self.perform(&stale, None).into_iter();
        let (mut handout, mut error) = (Handout::default(), None);
        for item in items {
            match if is_right(&item) {
                Ok(Some(item.hidden_until))
            } else {
                deadlines.next().unwrap_or(Ok(None))
            } {
                Ok(Some(deadline)) => {
                    let token = process::random() >> 1 | 2;
                    handout
                        .messages
                        .push((item.parcel.to_received(item.attempt)?, Lease { token, deadline }));
                    lock(&self.state)
                        .inbox
                        .hand_out(token, Item { hidden_until: deadline, ..item });
                }
                Ok(None) => {}
                Err(failure) => {
                    error = Some(failure);
                    lock(&self.state).inbox.keep(item, began);
                }
            }
        }
        error.filter(|_| handout.messages.is_empty()).map_or(Ok(handout), Err)
    }

    pub fn settle(&self, deliveries: &[Delivery], action: &Action) -> Result<Vec<Option<Micros>>> {
        let (mut tokens, mut steps) = (Vec::new(), Vec::new());
        let mut state = lock(&self.state);
        for (index, delivery) in deliveries.iter().enumerate() {
            if let Some(step) = plan(&mut state.inbox, delivery.token, action) {
                tokens.push((index, delivery.token));
                steps.push(step);
            }
        }
        drop(state);
        let reason = match action {
            Action::Nack { reason, .. } | Action::Reject { reason, .. } => reason.as_deref(),
            _ => None,
        };
        let answers = self.perform(&steps, reason);
        let (mut outcomes, mut error) = (vec![None; deliveries.len()], None);
        let is_extend = matches!(action, Action::Extend { .. });
        let inbox = &mut lock(&self.state).inbox;
        for (((index, token), (item, step)), answer) in tokens.into_iter().zip(steps).zip(answers) {
            match answer {
                Ok(Some(deadline)) if is_extend => {
                    inbox.delivered(token).into_iter().for_each(|item| item.hidden_until = deadline)
                }
                Ok(Some(_)) if matches!(step, Step::Hide(_)) => drop(inbox.give_up(&item)),
                // The caller may try again.
                Err(_) if !is_extend => inbox.hand_out(token, item),
                _ => {}
            }
            match answer {
                Ok(outcome) => outcomes[index] = outcome,
                Err(failure) if failure.retryable() || deliveries.len() == 1 => {
                    error = Some(failure)
                }
                Err(failure) => tracing::warn!("{failure}"),
            }
        }
        error.map_or(Ok(outcomes), Err)
    }

    /// For each step that SQS accepted, when the message is next visible.
    fn perform(&self, steps: &[(Item, Step)], reason: Option<&str>) -> Vec<Result<Option<Micros>>> {
        let began = now();
        let (mut deletes, mut hides, mut burials) = (Vec::new(), Vec::new(), Vec::new());
        for (item, step) in steps {
            match step {
                Step::Delete => deletes.push(item.parcel.handle.as_str()),
                Step::Hide(time) => {
                    hides.push((item.parcel.handle.as_str(), item.seconds_for(*time, began)))
                }
                Step::Bury => burials.push((&*item.parcel, item.attempt)),
                Step::Keep(_) => {}
            }
        }
        let mut deleted = batches::delete(&self.queue, &deletes).into_iter();
        let mut hidden = batches::hide(&self.queue, &hides).into_iter();
        let mut buried = self
            .letters
            .bury(&burials, reason)
            .unwrap_or_else(|error| vec![Err(error); burials.len()])
            .into_iter();
        let (mut outcomes, mut orphans) = (Vec::new(), Vec::new());
        let mut state = lock(&self.state);
        for (item, step) in steps {
            let (answer, seconds) = match step {
                Step::Delete => (deleted.next(), 0),
                Step::Bury => (buried.next(), 0),
                Step::Hide(time) => (hidden.next(), item.seconds_for(*time, began)),
                Step::Keep(_) => (Some(Ok(true)), 0),
            };
            let answer = answer.unwrap_or(Ok(false));
            match (&answer, step) {
                (Ok(true), Step::Delete | Step::Bury) => state.inbox.finish(item, now()),
                (Ok(true), Step::Keep(delay)) => state.inbox.keep(item.clone(), now() + delay),
                (Ok(false), _) => {
                    orphans.extend(state.inbox.give_up(item).into_iter().map(|item| (item, 0)))
                }
                _ => {}
            }
            outcomes.push(
                answer.map(|is_done| is_done.then_some(began + Micros::from(seconds) * SECOND)),
            );
        }
        drop(state);
        self.send_back(orphans);
        if self.queue.is_fifo && !steps.is_empty() {
            self.bell.ring();
        }
        outcomes
    }

    fn without(&self, head: &Item) -> Vec<(Item, Micros)> {
        lock(&self.state).inbox.give_up(head).into_iter().map(|item| (item, 0)).collect()
    }

    /// Makes each visible after its delay. Where that fails, it becomes so when its time runs out.
    fn send_back(&self, items: Vec<(Item, Micros)>) {
        let changes: Vec<_> = items
            .iter()
            .map(|(item, delay)| (item.parcel.handle.as_str(), item.seconds_for(*delay, now())))
            .collect();
        if let Some(error) = batches::hide(&self.queue, &changes).into_iter().find_map(Result::err)
        {
            tracing::warn!("messages that were not handed out stay hidden for a while: {error}");
        }
    }

    /// Renews held messages and returns unwanted ones, for as long as there are any.
    fn tend(&self) {
        loop {
            let mut state = wait_while(&self.changed, lock(&self.state), TICK, |state| {
                !state.is_closing || state.is_polling
            });
            let is_last = state.is_closing && !state.is_polling;
            let overdue = state.inbox.overdue(now(), is_last);
            drop(state);
            self.send_back(overdue);
            self.renew_held();
            let mut state = lock(&self.state);
            if is_last || state.inbox.is_empty() {
                state.is_tending = false;
                return self.changed.notify_all();
            }
        }
    }

    fn renew_held(&self) {
        let (_renewing, began) = (lock(&self.renewing), now());
        let is_due = |item: &&mut Item| item.hidden_until - began < HOLD_MARGIN;
        let due: Vec<_> =
            lock(&self.state).inbox.held().filter(is_due).map(|item| item.clone()).collect();
        let changes: Vec<_> = due
            .iter()
            .map(|item| (item.parcel.handle.as_str(), item.seconds_for(HOLD, began)))
            .collect();
        let answers = batches::hide(&self.queue, &changes);
        let renewed: std::collections::HashMap<_, _> = changes
            .into_iter()
            .zip(answers)
            .filter(|(_, answer)| *answer == Ok(true))
            .map(|(change, _)| change)
            .collect();
        for item in lock(&self.state).inbox.held() {
            if let Some(&seconds) = renewed.get(item.parcel.handle.as_str()) {
                item.hidden_until = began + Micros::from(seconds) * SECOND;
            }
        }
    }

    /// SQS's figures are approximate, and it counts a nack's delay as a lease.
    pub fn stats(&self) -> Result<Stats> {
        let attributes = self.queue.attributes()?;
        let hidden = attributes.number(&Attribute::ApproximateNumberOfMessagesNotVisible);
        let held = hidden.min(lock(&self.state).inbox.held().count() as u64);
        let ready = attributes.number(&Attribute::ApproximateNumberOfMessages) + held;
        let (leased, delayed) =
            (hidden - held, attributes.number(&Attribute::ApproximateNumberOfMessagesDelayed));
        Ok(Stats {
            ready,
            leased,
            delayed,
            lag: ready + leased + delayed,
            dead: self.letters.count()?,
            ..Stats::default()
        })
    }

    pub fn begin_closing(&self) {
        lock(&self.state).is_closing = true;
        self.changed.notify_all();
        self.bell.ring();
    }

    /// Waits for a poll that is under way, and for what it brings to be returned.
    pub fn wait_until_closed(&self) {
        let patience = LONGEST_POLL + self.queue.api.timeout.min(Duration::from_secs(5));
        drop(wait_while(&self.changed, lock(&self.state), patience, |state| {
            state.is_polling || state.is_tending
        }));
    }
}

/// `None` if the delivery is over. Unless it is only extended, it leaves the inbox.
fn plan(inbox: &mut Inbox, token: Token, action: &Action) -> Option<(Item, Step)> {
    let mut item = inbox.delivered(token)?.clone();
    // SQS would apply an old receipt to whoever has the message now. Only an ack is safe then.
    if item.hidden_until <= now() && *action != Action::Ack {
        return None;
    }
    let delay = match action {
        Action::Extend { visibility } => return Some((item, Step::Hide(*visibility))),
        Action::Ack => return Some((inbox.take_back(token)?, Step::Delete)),
        Action::Nack { delay, .. } if !inbox.is_last(item.attempt) => *delay,
        Action::Nack { .. } | Action::Reject { .. } => {
            return Some((inbox.take_back(token)?, Step::Bury));
        }
        Action::Release => 0,
    };
    inbox.take_back(token);
    if !inbox.has_followers(&item) {
        return Some((item, Step::Hide(delay)));
    }
    item.attempt += u32::from(*action != Action::Release);
    Some((item, Step::Keep(delay)))
}
