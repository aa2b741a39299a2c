//! One client's dealings with the queue that it subscribed to.

mod inbox;
mod lease;
mod settle;
mod tend;

use std::collections::HashSet;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use aws_sdk_sqs::types::QueueAttributeName as Attribute;

use self::inbox::Inbox;
use super::api::LONGEST_POLL;
use super::letters::Letters;
use super::queue::Queue;
use crate::delivery::rows::Token;
use crate::store::{Bell, LocalBell};
use crate::sync::{lock, wait_while};
use crate::{Error, Result, Stats};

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
    /// The deliveries that some call is settling or extending.
    busy: HashSet<Token>,
    is_tending: bool,
    is_closing: bool,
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
