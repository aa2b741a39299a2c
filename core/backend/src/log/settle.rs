//! Settling: the store's own `clear` where that is enough, and the rules for the rest.

use ackline_rules::delivery::rows::Delivery;
use ackline_rules::delivery::settle::Action;
use ackline_rules::limits::CALL_MESSAGES;
use ackline_rules::receipt::Address;
use ackline_rules::{ErrorCode, Result};

use super::transaction::partly_applied;
use crate::backend::{Settled, Settlement};
use crate::deadline::Deadline;
use crate::store::{Store, Write};

/// Neighbours that ask for the same become one settlement, so that acks reach `clear` together and
/// a run whose members are all extended stays one row.
pub fn settle(
    store: &dyn Store,
    address: &Address,
    calls: &[Settlement],
    deadline: &Deadline,
) -> Result<Vec<Settled>> {
    if calls.len() == 1 {
        return settle_merged(store, address, calls, deadline);
    }
    let merge = |same: &[Settlement]| Settlement {
        action: same[0].action.clone(),
        deliveries: same.iter().flat_map(|call| &call.deliveries).copied().collect(),
    };
    let merged: Vec<_> = calls.chunk_by(|a, b| a.action == b.action).map(merge).collect();
    let mut all = settle_merged(store, address, &merged, deadline)?.into_iter().flatten();
    Ok(calls.iter().map(|call| all.by_ref().take(call.deliveries.len()).collect()).collect())
}

fn settle_merged(
    store: &dyn Store,
    address: &Address,
    settlements: &[Settlement],
    deadline: &Deadline,
) -> Result<Vec<Settled>> {
    let [Settlement { action, deliveries }] = settlements else {
        // The client joins calls only up to the size of one, so these fit one transaction.
        let all = settlements.iter().map(|each| (&each.action, &each.deliveries[..]));
        return by_the_rules(store, address, &Vec::from_iter(all), deadline);
    };
    let mut settled = Vec::with_capacity(deliveries.len());
    for batch in deliveries.chunks(CALL_MESSAGES) {
        let deadline = if settled.is_empty() { deadline } else { &deadline.renewed() };
        let answers = match action {
            Action::Ack => ack(store, address, batch, deadline),
            _ => by_the_rules(store, address, &[(action, batch)], deadline).map(|one| one.concat()),
        };
        settled.extend(answers.map_err(|error| partly_applied(error, !settled.is_empty()))?);
    }
    Ok(vec![settled])
}

fn ack(
    store: &dyn Store,
    address: &Address,
    acks: &[Delivery],
    deadline: &Deadline,
) -> Result<Settled> {
    let cleared = match acks.iter().any(|ack| ack.began_in_run()) {
        true => store.clear(&address.topic, &address.subscription, acks, deadline)?,
        false => vec![false; acks.len()],
    };
    let left = acks.iter().zip(&cleared).filter(|(_, cleared)| !**cleared);
    let left: Vec<_> = left.map(|(ack, _)| *ack).collect();
    let mut decided = Vec::new().into_iter();
    if !left.is_empty() {
        // An error reaches every caller in the batch, and some of their acks may be stored by now.
        let some_are_stored = left.len() < acks.len();
        let by_rules = by_the_rules(store, address, &[(&Action::Ack, &left)], deadline);
        let mut by_rules = by_rules.map_err(|error| partly_applied(error, some_are_stored))?;
        decided = by_rules.remove(0).into_iter();
    }
    let outcome = |cleared| if cleared { Some(0) } else { decided.next().flatten() };
    Ok(cleared.into_iter().map(outcome).collect())
}

fn by_the_rules(
    store: &dyn Store,
    address: &Address,
    settlements: &[(&Action, &[Delivery])],
    deadline: &Deadline,
) -> Result<Vec<Settled>> {
    let settled = store.with_ledger(address, Write::Repeatable, deadline, |ledger| {
        ledger.settle_together(settlements)
    });
    match settled {
        // No delivery of a subscription that is gone is live.
        Err(error) if error.code() == ErrorCode::NotFound => {
            Ok(settlements.iter().map(|(_, deliveries)| vec![None; deliveries.len()]).collect())
        }
        settled => settled,
    }
}
