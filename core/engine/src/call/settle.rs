//! Acks, nacks, rejects, extends and releases. Those on one subscription share commits.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use ackline_backend::sync::lock;
use ackline_backend::{Backend, Deadline, Settled, Settlement};
use ackline_rules::delivery::settle::Action;
use ackline_rules::receipt::Address;
use ackline_rules::time::{duration, micros};
use ackline_rules::{NackOptions, Receipt, Result, ToReceipt, limits};

use super::combiner::{Combinable, Combiner};
use super::gate::Permit;

/// One process's queues of settling calls for one client. They tell its consumers nothing.
#[derive(Default)]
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

/// The answers to a call's parts so far. The last owner passes them on.
struct Gathering<F> {
    outcomes: Result<Settled>,
    done: F,
}

impl Settlements {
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
        let mut outcomes = vec![None; receipts.len()];
        for Part { lane, settlement, places } in parts(receipts, action) {
            scatter(&mut outcomes, places, self.0.call(permit, &lane, settlement)?);
        }
        Ok(outcomes)
    }

    pub async fn settle_in_task(
        &self,
        permit: &Permit,
        address: &Arc<Address>,
        settlement: Settlement,
    ) -> Result<Settled> {
        self.0.call_in_task(permit, &Lane::new(address, &settlement.action), settlement).await
    }

    pub fn settle_later(
        &self,
        permit: Permit,
        receipts: &[Receipt],
        action: &Action,
        done: impl FnOnce(Result<Settled>) + Send + 'static,
    ) {
        if let Err(error) = check(action) {
            return done(Err(error));
        }
        if let Some(address) = only_address(receipts) {
            let (lane, settlement) = (Lane::new(address, action), settlement(receipts, action));
            return self.0.call_later(permit, lane, settlement, Box::new(done));
        }
        let outcomes = Ok(vec![None; receipts.len()]);
        let gathering = Arc::new(Mutex::new(Gathering { outcomes, done }));
        for Part { lane, settlement, places } in parts(receipts, action) {
            let gathering = gathering.clone();
            let done = move |settled| {
                lock(&gathering).add(places, settled);
                Gathering::finish_if_last(gathering);
            };
            self.0.call_later(permit.clone(), lane, settlement, Box::new(done));
        }
        Gathering::finish_if_last(gathering);
    }
}

impl<F: FnOnce(Result<Settled>)> Gathering<F> {
    fn add(&mut self, places: Vec<usize>, settled: Result<Settled>) {
        match (&mut self.outcomes, settled) {
            (Ok(outcomes), Ok(settled)) => scatter(outcomes, places, settled),
            (Err(first), _) if first.maybe_applied() => {}
            (outcomes, Err(error)) => *outcomes = Err(error),
            (Err(_), Ok(_)) => {}
        }
    }

    fn finish_if_last(shared: Arc<Mutex<Self>>) {
        if let Some(last) = Arc::into_inner(shared) {
            let Self { outcomes, done } = last.into_inner().unwrap_or_else(PoisonError::into_inner);
            done(outcomes);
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
        if calls.len() == 1 {
            return backend.settle(&lane.address, &calls, deadline);
        }
        // Neighbours that ask for the same become one settlement.
        let groups = || calls.chunk_by(|a, b| a.action == b.action);
        let merge = |group: &[Self]| Self {
            action: group[0].action.clone(),
            deliveries: group.iter().flat_map(|call| &call.deliveries).copied().collect(),
        };
        let merged: Vec<_> = groups().map(merge).collect();
        let mut answers = Vec::with_capacity(calls.len());
        for (group, settled) in groups().zip(backend.settle(&lane.address, &merged, deadline)) {
            let mut settled = settled.map(Vec::into_iter);
            answers.extend(group.iter().map(|call| match &mut settled {
                Ok(all) => Ok(all.take(call.messages()).collect()),
                Err(error) => Err(error.clone()),
            }));
        }
        answers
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
    Settlement { action: action.clone(), deliveries }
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

fn scatter(outcomes: &mut Settled, places: Vec<usize>, settled: Settled) {
    places.into_iter().zip(settled).for_each(|(place, outcome)| outcomes[place] = outcome);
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
