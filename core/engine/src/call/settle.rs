//! Acks, nacks, rejects, extends and releases. Those on one subscription share commits.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use ackline_backend::sync::lock;
use ackline_backend::threads::Share;
use ackline_backend::{Backend, Deadline, Settled, Settlement};
use ackline_rules::delivery::settle::Action;
use ackline_rules::receipt::Address;
use ackline_rules::time::{duration, micros};
use ackline_rules::{Error, NackOptions, Receipt, Result, ToReceipt, limits};

use super::combiner::{Combinable, Combiner};
use super::entrance::Permit;

/// One process's queues of settling calls for one client. They tell its consumers nothing.
pub struct Settlements(Arc<Combiner<Settlement>>);

/// Acks have a lane of their own, because the other kinds take the store more round trips.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Lane {
    address: Arc<Address>,
    is_ack: bool,
}

/// What one call asks of one subscription.
struct Part {
    lane: Lane,
    settlement: Settlement,
    /// Where its deliveries stand among the call's receipts.
    places: Vec<usize>,
}

/// The answers to a call's parts so far.
struct Gathering {
    outcomes: Settled,
    error: Option<Error>,
}

impl Settlements {
    pub fn new(threads: Share) -> Self {
        Self(Combiner::new(threads))
    }

    pub fn settle(
        &self,
        permit: &Permit,
        receipts: &[Receipt],
        action: &Action,
    ) -> Result<Settled> {
        check(action)?;
        if let Some(address) = only_address(receipts) {
            return self.0.call(permit, &Lane::new(address, action), settlement(receipts, action));
        }
        let mut gathering = Gathering::new(receipts);
        for Part { lane, settlement, places } in parts(receipts, action) {
            if gathering.error.is_none() {
                gathering.add(places, self.0.call(permit, &lane, settlement));
            }
        }
        gathering.finish()
    }

    pub async fn settle_in_task(
        &self,
        permit: &Permit,
        address: &Arc<Address>,
        settlement: Settlement,
    ) -> Result<Settled> {
        self.0.call_in_task(permit, &Lane::new(address, &settlement.action), settlement).await
    }

    pub fn settle_later<F: FnOnce(Result<Settled>) + Send + 'static>(
        &self,
        permit: Permit,
        receipts: &[Receipt],
        action: &Action,
        done: F,
    ) {
        if let Err(error) = check(action) {
            return done(Err(error));
        }
        if let Some(address) = only_address(receipts) {
            let (lane, settlement) = (Lane::new(address, action), settlement(receipts, action));
            return self.0.call_later(permit, lane, settlement, Box::new(done));
        }
        let shared = Arc::new(Mutex::new((Gathering::new(receipts), done)));
        let finish_if_last = |shared: Arc<Mutex<(Gathering, F)>>| {
            if let Some(last) = Arc::into_inner(shared) {
                let (gathering, done) = last.into_inner().unwrap_or_else(PoisonError::into_inner);
                done(gathering.finish());
            }
        };
        for Part { lane, settlement, places } in parts(receipts, action) {
            let shared = shared.clone();
            let done = move |settled| {
                lock(&shared).0.add(places, settled);
                finish_if_last(shared);
            };
            self.0.call_later(permit.clone(), lane, settlement, Box::new(done));
        }
        finish_if_last(shared);
    }
}

impl Gathering {
    fn new(receipts: &[Receipt]) -> Self {
        Self { outcomes: vec![None; receipts.len()], error: None }
    }

    fn add(&mut self, places: Vec<usize>, settled: Result<Settled>) {
        match settled {
            Ok(settled) => {
                places.into_iter().zip(settled).for_each(|(at, end)| self.outcomes[at] = end)
            }
            Err(error) if self.error.is_none() || error.maybe_applied() => self.error = Some(error),
            Err(_) => {}
        }
    }

    /// An error does not say which parts were stored, so it has `maybe_applied` if any was.
    fn finish(self) -> Result<Settled> {
        match self.error {
            Some(error) if self.outcomes.iter().any(Option::is_some) => {
                Err(error.with_maybe_applied(true))
            }
            Some(error) => Err(error),
            None => Ok(self.outcomes),
        }
    }
}

impl Lane {
    fn new(address: &Arc<Address>, action: &Action) -> Self {
        Self { address: address.clone(), is_ack: *action == Action::Ack }
    }
}

impl Combinable for Settlement {
    type Lane = Lane;
    type Answer = Settled;

    fn messages(&self) -> usize {
        self.deliveries.len()
    }

    fn bytes(&self) -> usize {
        match &self.action {
            Action::Nack { reason, .. } | Action::Reject { reason, .. } => {
                reason.as_ref().map_or(0, String::len)
            }
            Action::Ack | Action::Extend { .. } | Action::Release => 0,
        }
    }

    fn run(
        backend: &dyn Backend,
        lane: &Lane,
        calls: Vec<Self>,
        deadline: &Deadline,
    ) -> Vec<Result<Settled>> {
        backend.settle(&lane.address, &calls, deadline)
    }
}

fn check(action: &Action) -> Result<()> {
    match action {
        Action::Extend { visibility } => limits::check_visibility(duration(*visibility)),
        _ => Ok(()),
    }
}

fn only_address(receipts: &[Receipt]) -> Option<&Arc<Address>> {
    let first = &receipts.first()?.address;
    receipts.iter().all(|receipt| receipt.address == *first).then_some(first)
}

fn settlement(receipts: &[Receipt], action: &Action) -> Settlement {
    let deliveries = receipts.iter().map(|receipt| receipt.delivery).collect();
    Settlement { action: action.clone(), deliveries, is_quiet: false }
}

fn parts(receipts: &[Receipt], action: &Action) -> impl Iterator<Item = Part> {
    let mut parts = BTreeMap::new();
    for (place, Receipt { address, delivery, .. }) in receipts.iter().enumerate() {
        let part = parts.entry(address).or_insert_with(|| Part {
            lane: Lane::new(address, action),
            settlement: settlement(&[], action),
            places: Vec::new(),
        });
        part.settlement.deliveries.push(*delivery);
        part.places.push(place);
    }
    parts.into_values()
}

pub fn receipts(messages: impl IntoIterator<Item = impl ToReceipt>) -> Result<Vec<Receipt>> {
    messages.into_iter().map(|message| message.to_receipt()).collect()
}

pub fn nack(options: NackOptions) -> Action {
    Action::Nack { delay: micros(options.delay), reason: options.reason, together: false }
}

pub fn reject(reason: Option<&str>) -> Action {
    Action::Reject { reason: reason.map(str::to_owned), together: false }
}

pub fn extend(visibility: std::time::Duration) -> Action {
    Action::Extend { visibility: micros(visibility) }
}

/// Whether each delivery was still the caller's.
pub fn confirmed(outcomes: Settled) -> Vec<bool> {
    outcomes.iter().map(Option::is_some).collect()
}
