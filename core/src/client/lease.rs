//! Leasing, and waiting for something to lease.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::shared::Session;
use super::{Client, Interrupt};
use crate::broker::Handout;
use crate::delivery::lease::{Granted, Outcome, Request};
use crate::limits::{self, READ_BYTES};
use crate::message::{Lease, Origin};
use crate::receipt::Address;
use crate::store::{Claim, Claimed, Write};
use crate::time::{CENTURY, duration, micros};
use crate::{Error, LeaseOptions, Message, Result, process};

/// A waiting lease looks again at least this often, which also keeps clean-up going.
const LONGEST_SLEEP: Duration = Duration::from_secs(5);

/// A lease, with what a consumer must know about attempts alone.
#[derive(Default)]
pub(crate) struct Leased {
    pub messages: Vec<Message>,
    /// The one message must have nothing run beside it.
    pub alone: bool,
    /// Such a message is next, and goes only to a caller that has no company.
    pub alone_waiting: bool,
}

impl Client {
    /// Takes messages that nobody else on the subscription gets while the lease lasts:
    /// due redeliveries, then new messages, each oldest first.
    pub fn lease_topic(
        &self,
        topic: &str,
        subscription: &str,
        options: LeaseOptions,
    ) -> Result<Vec<Message>> {
        Ok(self.lease(topic, subscription, options, false, &Interrupt::default())?.messages)
    }

    /// `company` says that the caller is working on other messages.
    pub(crate) fn lease(
        &self,
        topic: &str,
        subscription: &str,
        options: LeaseOptions,
        company: bool,
        interrupt: &Interrupt,
    ) -> Result<Leased> {
        let wait = || self.wait_for_lease(topic, subscription, options, company, interrupt);
        match interrupt.during(wait) {
            Err(error) if error.retryable() && interrupt.has_fired() => Ok(Leased::default()),
            outcome => outcome,
        }
    }

    fn wait_for_lease(
        &self,
        topic: &str,
        subscription: &str,
        options: LeaseOptions,
        company: bool,
        interrupt: &Interrupt,
    ) -> Result<Leased> {
        limits::check_names(topic, subscription)?;
        limits::check_visibility(options.visibility)?;
        let (limit, visibility) = (limits::check_limit(options.limit)?, micros(options.visibility));
        let give_up_at = Instant::now() + options.wait.min(CENTURY);
        let mut has_looked = false;
        while !interrupt.has_fired() {
            let session = self.shared.enter()?;
            let token = process::random() >> 1 | 3;
            let request = Request { limit, visibility, token, holder: process::holder(), company };
            if let Some(broker) = session.broker().cloned() {
                drop(session);
                let address = Address::new(topic, subscription)?;
                let handout =
                    broker.lease(&address, &request, options.wait.min(CENTURY), interrupt)?;
                return Ok(self.pass_on(topic, subscription, handout));
            }
            // A busy topic never needs a bell, so the first look only uses one that is at hand.
            let bell = match (options.wait.is_zero(), has_looked) {
                (true, _) => None,
                (false, false) => session.bell_at_hand(topic),
                (false, true) => Some(session.listen(topic)?),
            };
            let listening = bell.map(|bell| (bell.rings(), bell));
            session.keep_up(topic, 0)?;
            let outcome = look(&session, topic, subscription, &request)?;
            // `close` must not wait for a sleeper, whose own signal handler may be the caller.
            drop(session);
            if !outcome.granted.is_empty() || outcome.alone_waiting {
                return Ok(self.deliver(topic, subscription, outcome, visibility));
            }
            has_looked = true;
            if outcome.next_due <= outcome.now {
                continue;
            }
            let now = Instant::now();
            if now >= give_up_at {
                break;
            }
            if let Some((seen, bell)) = listening {
                let sleep = duration(outcome.next_due - outcome.now).min(give_up_at - now);
                interrupt.wait(&bell, seen, sleep.min(LONGEST_SLEEP));
            }
        }
        Ok(Leased::default())
    }

    fn deliver(
        &self,
        topic: &str,
        subscription: &str,
        outcome: Outcome,
        visibility: i64,
    ) -> Leased {
        let Outcome { now, granted, alone, alone_waiting, .. } = outcome;
        let origin = self.origin(topic, subscription);
        let message = |Granted { message, attempt, token }| {
            let lease = Some(Lease { token, deadline: now + visibility });
            Message { lease, ..Message::new(&origin, message, attempt) }
        };
        Leased { messages: granted.into_iter().map(message).collect(), alone, alone_waiting }
    }

    fn pass_on(&self, topic: &str, subscription: &str, handout: Handout) -> Leased {
        let Handout { messages, alone, alone_waiting } = handout;
        let origin = self.origin(topic, subscription);
        let message = |(received, lease)| Message {
            lease: Some(lease),
            ..Message::received(&origin, received)
        };
        Leased { messages: messages.into_iter().map(message).collect(), alone, alone_waiting }
    }

    pub(super) fn origin(&self, topic: &str, subscription: &str) -> Arc<Origin> {
        let address = Address { topic: topic.to_owned(), subscription: subscription.to_owned() };
        Arc::new(Origin { client: self.clone(), address: Arc::new(address) })
    }
}

/// One try: the store's own claim where that is enough, and the rules otherwise.
fn look(session: &Session, topic: &str, subscription: &str, request: &Request) -> Result<Outcome> {
    let Request { limit, visibility, token, holder, .. } = *request;
    let claim = Claim {
        topic,
        subscription,
        limit: limit as u32,
        max_bytes: READ_BYTES,
        visibility,
        token,
        holder,
    };
    match session.store()?.claim(&claim)? {
        Claimed::NeedsRules => {
            session
                .with_ledger(topic, subscription, Write::Repeatable, |ledger| ledger.lease(request))
        }
        Claimed::Nothing { now, next_due } => Ok(Outcome { now, next_due, ..Outcome::default() }),
        Claimed::Run { now, first, count, chunks } => {
            let offsets = first..first + u64::from(count);
            let mut messages = Vec::with_capacity(count as usize);
            for chunk in chunks {
                chunk.unpack(|offset| offsets.contains(&offset), &mut messages)?;
            }
            if messages.len() != count as usize {
                return Err(Error::damaged("log"));
            }
            let granted = messages
                .into_iter()
                .map(|message| Granted { message, attempt: 1, token })
                .collect();
            Ok(Outcome { now, granted, ..Outcome::default() })
        }
    }
}
