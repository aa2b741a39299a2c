//! Leasing from a log store: its own `claim` where that is enough, and the rules otherwise.

use std::sync::Arc;
use std::time::Instant;

use ackline_rules::delivery::lease::{Granted, LeaseResult, Request};
use ackline_rules::delivery::rows::Token;
use ackline_rules::limits::READ_BYTES;
use ackline_rules::receipt::Address;
use ackline_rules::time::{CENTURY, duration};
use ackline_rules::{Error, Result};

use super::listening::Listening;
use super::upkeep::Upkeep;
use crate::backend::{LeaseCall, LeaseRequest, Look};
use crate::deadline::Deadline;
use crate::notifier::Wait;
use crate::process;
use crate::received::{Lease, Leased, Received};
use crate::store::{Claim, Claimed, Store, Write};

pub struct LogLease {
    store: Arc<dyn Store>,
    listening: Arc<Listening>,
    upkeep: Arc<Upkeep>,
    address: Arc<Address>,
    request: LeaseRequest,
    give_up_at: Instant,
    has_looked: bool,
}

impl LogLease {
    pub fn new(
        store: Arc<dyn Store>,
        listening: Arc<Listening>,
        upkeep: Arc<Upkeep>,
        address: Arc<Address>,
        request: LeaseRequest,
    ) -> Self {
        let give_up_at = Instant::now() + request.wait.min(CENTURY);
        Self { store, listening, upkeep, address, request, give_up_at, has_looked: false }
    }

    fn take(&self, deadline: &Deadline) -> Result<LeaseResult> {
        let LeaseRequest { limit, visibility, is_busy, .. } = self.request;
        let (token, holder) = (Token::for_run(process::random()), process::holder());
        let claim = Claim {
            topic: &self.address.topic,
            subscription: &self.address.subscription,
            limit: limit as u32,
            max_bytes: READ_BYTES,
            visibility,
            token,
            holder,
        };
        match self.store.claim(&claim, deadline)? {
            Claimed::NeedsRules => {
                let request = Request { limit, visibility, token, holder, is_busy };
                self.store.with_ledger(&self.address, Write::Repeatable, deadline, |ledger| {
                    ledger.lease(&request)
                })
            }
            Claimed::Nothing { now, next_due } => {
                Ok(LeaseResult { now, next_due, ..LeaseResult::default() })
            }
            Claimed::Run { now, first, count, chunks } => {
                let offsets = first..first + u64::from(count);
                let mut messages = Vec::with_capacity(count as usize);
                for chunk in chunks {
                    chunk.unpack(|offset| offsets.contains(&offset), &mut messages)?;
                }
                if messages.len() != count as usize {
                    return Err(Error::damaged("log"));
                }
                let grant = |message| Granted { message, attempt: 1, token };
                let granted = messages.into_iter().map(grant).collect();
                Ok(LeaseResult { now, granted, ..LeaseResult::default() })
            }
        }
    }

    fn hand_out(&self, result: LeaseResult) -> Leased {
        let LeaseResult { now, granted, isolated, isolated_waiting, .. } = result;
        let deadline = now + self.request.visibility;
        let received = |Granted { message, attempt, token }| Received {
            lease: Some(Lease { token, deadline }),
            ..Received::unleased(message, attempt)
        };
        Leased { messages: granted.into_iter().map(received).collect(), isolated, isolated_waiting }
    }
}

impl LeaseCall for LogLease {
    fn look(&mut self, deadline: &Deadline) -> Result<Look> {
        let topic = &self.address.topic;
        // A busy topic never needs a notifier, so the first look only uses one that exists.
        let notifier = match (self.request.wait.is_zero(), self.has_looked) {
            (true, _) => None,
            (false, false) => self.listening.existing(topic),
            (false, true) => Some(self.listening.start(&*self.store, topic, deadline)?),
        };
        let listening = notifier.map(|notifier| (notifier.count(), notifier));
        self.upkeep.expire(&self.address, deadline)?;
        let result = self.take(deadline)?;
        self.upkeep.note_call(topic, 0);
        if !result.granted.is_empty() || result.isolated_waiting {
            return Ok(Look::Done(self.hand_out(result)));
        }
        self.has_looked = true;
        let due_in = duration(result.next_due - result.now);
        let left = self.give_up_at.saturating_duration_since(Instant::now());
        Ok(match listening {
            _ if due_in.is_zero() => Look::Again,
            _ if left.is_zero() => Look::Done(Leased::default()),
            None => Look::Again,
            Some((seen, notifier)) => Look::Wait(Wait::new(notifier, seen, due_in.min(left))),
        })
    }
}
