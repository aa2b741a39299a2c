//! The five settling calls.

use std::sync::Arc;
use std::time::Duration;

use super::Client;
use super::combiner::{Combinable, Combiner};
use super::shared::{Local, Session};
use crate::delivery::rows::Delivery;
use crate::delivery::settle::Action;
use crate::limits::{self, CALL_MESSAGES};
use crate::receipt::Address;
use crate::store::Write;
use crate::time::{Micros, duration, micros};
use crate::{ErrorCode, Message, NackOptions, Receipt, Result, ToReceipt, bridge, pool};

/// Each of these returns `true` once the back end has confirmed the effect, and `false`, having
/// changed nothing, when the delivery is no longer the caller's.
impl Client {
    /// The message is done, and is not delivered again.
    pub fn ack_message(&self, message: impl ToReceipt) -> Result<bool> {
        self.settle_one(message, &Action::Ack)
    }

    /// The message is available again, and its attempt is spent.
    pub fn nack_message(&self, message: impl ToReceipt, options: NackOptions) -> Result<bool> {
        self.settle_one(message, &nack(options))
    }

    /// The message becomes a dead letter now.
    pub fn reject_message(&self, message: impl ToReceipt, reason: Option<&str>) -> Result<bool> {
        self.settle_one(
            message,
            &Action::Reject { reason: reason.map(str::to_owned), together: false },
        )
    }

    /// The lease ends `visibility` from now.
    pub fn extend_message(&self, message: impl ToReceipt, visibility: Duration) -> Result<bool> {
        self.settle_one(message, &Action::Extend { visibility: micros(visibility) })
    }

    /// The message is available at once, and its attempt is given back.
    pub fn release_message(&self, message: impl ToReceipt) -> Result<bool> {
        self.settle_one(message, &Action::Release)
    }

    /// Acks any number of messages, with one result each.
    pub fn ack_messages(
        &self,
        messages: impl IntoIterator<Item = impl ToReceipt>,
    ) -> Result<Vec<bool>> {
        self.settle(&receipts(messages)?, &Action::Ack).map(confirmed)
    }

    /// Nacks any number of messages, with one result each.
    pub fn nack_messages(
        &self,
        messages: impl IntoIterator<Item = impl ToReceipt>,
        options: NackOptions,
    ) -> Result<Vec<bool>> {
        self.settle(&receipts(messages)?, &nack(options)).map(confirmed)
    }

    fn settle_one(&self, message: impl ToReceipt, action: &Action) -> Result<bool> {
        Ok(self.settle(&[message.to_receipt()?], action)?[0].is_some())
    }

    /// `None` for each delivery that is no longer the caller's. After an extend, the others hold
    /// their new deadline.
    pub(crate) fn settle(
        &self,
        receipts: &[Receipt],
        action: &Action,
    ) -> Result<Vec<Option<Micros>>> {
        if let Action::Extend { visibility } = action {
            let outcomes = self.settle_unseen(receipts, action)?;
            self.holders().extended(receipts, *visibility);
            return Ok(outcomes);
        }
        let claim = self.holders().claim(receipts);
        let outcomes = self.settle_unseen(receipts, action)?;
        claim.settle(action, |index| outcomes[index].is_some());
        Ok(outcomes)
    }

    /// Settles without telling this client's consumers, as they themselves do.
    pub(crate) fn settle_unseen(
        &self,
        receipts: &[Receipt],
        action: &Action,
    ) -> Result<Vec<Option<Micros>>> {
        let session = self.shared.enter()?;
        if let Action::Extend { visibility } = action {
            limits::check_visibility(duration(*visibility))?;
        }
        if *action == Action::Ack
            && let Some(address) = only_address(receipts)
        {
            return Combiner::<Acks>::call(session, address, deliveries(receipts), 0);
        }
        let mut order: Vec<_> = (0..receipts.len()).collect();
        order.sort_by_key(|&index| &receipts[index].address);
        let mut outcomes = vec![None; receipts.len()];
        for group in order.chunk_by(|&a, &b| receipts[a].address == receipts[b].address) {
            let deliveries: Vec<_> = group.iter().map(|&index| receipts[index].delivery).collect();
            let settled = settle_all(&session, &receipts[group[0]].address, &deliveries, action)?;
            group.iter().zip(settled).for_each(|(&index, outcome)| outcomes[index] = outcome);
        }
        Ok(outcomes)
    }

    /// Acks without blocking the caller.
    pub(crate) fn ack_later(
        &self,
        receipts: Vec<Receipt>,
        done: impl FnOnce(Result<Vec<bool>>) + Send + 'static,
    ) {
        let claim = self.holders().claim(&receipts);
        let done = |outcomes: Result<_>| {
            let acked = outcomes.map(confirmed);
            done(acked.inspect(|acked| claim.settle(&Action::Ack, |index| acked[index])));
        };
        match (self.shared.enter(), only_address(&receipts)) {
            (Err(error), _) => done(Err(error)),
            (Ok(session), Some(address)) => {
                Combiner::<Acks>::submit(
                    session,
                    address.clone(),
                    deliveries(&receipts),
                    0,
                    Box::new(done),
                );
            }
            (Ok(_), None) => {
                let client = self.clone();
                pool::spawn(move || done(bridge::guard(|| client.settle(&receipts, &Action::Ack))));
            }
        }
    }

    /// Nacks without blocking the caller. `close` waits for it.
    pub(crate) fn nack_later(
        &self,
        receipt: Receipt,
        nack: Action,
        done: impl FnOnce(Result<()>) + Send + 'static,
    ) {
        let claim = self.holders().claim(std::slice::from_ref(&receipt));
        let session = self.shared.enter();
        pool::spawn(move || {
            done(bridge::guard(|| {
                let outcomes = settle_all(&session?, &receipt.address, &[receipt.delivery], &nack)?;
                claim.settle(&nack, |index| outcomes[index].is_some());
                Ok(())
            }));
        });
    }

    /// Gives back one lease's messages without blocking the caller. `close` waits for it.
    pub(crate) fn release_unwanted(messages: Vec<Message>) {
        let Some(origin) = messages.first().map(|message| message.origin.clone()) else { return };
        let deliveries: Vec<_> = messages.iter().filter_map(Message::delivery).collect();
        let session = origin.client.shared.enter();
        pool::spawn(move || {
            let released = bridge::guard(|| {
                settle_all(&session?, &origin.address, &deliveries, &Action::Release)
            });
            if let Err(error) = released {
                tracing::warn!(
                    "a cancelled lease keeps its messages until their deadline: {error}"
                );
            }
        });
    }
}

pub struct Acks;

impl Combinable for Acks {
    type Lane = Arc<Address>;
    type Item = Delivery;
    type Answer = Option<Micros>;

    fn combiner(local: &Local) -> &Combiner<Self> {
        &local.acks
    }

    fn run(
        session: &Session,
        address: &Arc<Address>,
        acks: &[Delivery],
    ) -> Result<Vec<Option<Micros>>> {
        settle_all(session, address, acks, &Action::Ack)
    }
}

fn settle_all(
    session: &Session,
    address: &Address,
    deliveries: &[Delivery],
    action: &Action,
) -> Result<Vec<Option<Micros>>> {
    if let Some(broker) = session.broker() {
        return broker.settle(address, deliveries, action);
    }
    let Address { topic, subscription } = address;
    let mut outcomes = Vec::with_capacity(deliveries.len());
    for batch in deliveries.chunks(CALL_MESSAGES) {
        let cleared = match *action == Action::Ack && batch.iter().any(|ack| ack.began_in_run()) {
            true => session.store()?.clear(topic, subscription, batch)?,
            false => vec![false; batch.len()],
        };
        let left: Vec<_> = batch
            .iter()
            .zip(&cleared)
            .filter(|(_, cleared)| !**cleared)
            .map(|(left, _)| *left)
            .collect();
        let mut decided = Vec::new().into_iter();
        if !left.is_empty() {
            match session.with_ledger(topic, subscription, Write::Repeatable, |ledger| {
                ledger.settle(&left, action)
            }) {
                Err(error) if error.code() == ErrorCode::NotFound => {}
                settled => decided = settled?.into_iter(),
            }
        }
        outcomes.extend(
            cleared.iter().map(|&cleared| if cleared { Some(0) } else { decided.next().flatten() }),
        );
    }
    Ok(outcomes)
}

pub(super) fn receipts(messages: impl IntoIterator<Item = impl ToReceipt>) -> Result<Vec<Receipt>> {
    messages.into_iter().map(|message| message.to_receipt()).collect()
}

fn only_address(receipts: &[Receipt]) -> Option<&Arc<Address>> {
    let first = &receipts.first()?.address;
    receipts.iter().all(|receipt| receipt.address == *first).then_some(first)
}

fn deliveries(receipts: &[Receipt]) -> Vec<Delivery> {
    receipts.iter().map(|receipt| receipt.delivery).collect()
}

fn nack(options: NackOptions) -> Action {
    Action::Nack { delay: micros(options.delay), reason: options.reason, together: false }
}

fn confirmed(outcomes: Vec<Option<Micros>>) -> Vec<bool> {
    outcomes.iter().map(Option::is_some).collect()
}
