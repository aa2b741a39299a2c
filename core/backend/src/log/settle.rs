//! Settling: the store's own `clear` where that is enough, and the rules for the rest.

use ackline_rules::delivery::rows::Delivery;
use ackline_rules::delivery::settle::Action;
use ackline_rules::limits::{CALL_MESSAGES, READ_BYTES};
use ackline_rules::receipt::Address;
use ackline_rules::{ErrorCode, Result};

use super::transaction::partly_applied;
use crate::backend::{Settled, Settlement};
use crate::deadline::Deadline;
use crate::store::{Store, Write};

/// One answer for each call, in one commit unless their dead letters are too large for that.
pub fn settle(
    store: &dyn Store,
    address: &Address,
    calls: &[Settlement],
    deadline: &Deadline,
) -> Vec<Result<Settled>> {
    if let [only] = calls {
        return vec![settle_one(store, address, only, deadline)];
    }
    match settle_shared(store, address, calls, deadline) {
        Ok(all) => {
            let mut all = all.into_iter();
            calls
                .iter()
                .map(|call| Ok(all.by_ref().take(call.deliveries.len()).collect()))
                .collect()
        }
        Err(error) if error.code() == ErrorCode::TooLarge => {
            let halves = calls.chunks(calls.len().div_ceil(2));
            halves.flat_map(|half| settle(store, address, half, deadline)).collect()
        }
        Err(error) => vec![Err(error); calls.len()],
    }
}

/// The client joins calls only up to the number of messages in one, so these fit one transaction.
///
/// Neighbours that ask for the same become one settlement, so that acks reach `clear` together and
/// a run whose members are all extended stays one row.
fn settle_shared(
    store: &dyn Store,
    address: &Address,
    calls: &[Settlement],
    deadline: &Deadline,
) -> Result<Settled> {
    let groups = calls.chunk_by(|a, b| a.action == b.action);
    let deliveries =
        |same: &[Settlement]| same.iter().flat_map(|call| &call.deliveries).copied().collect();
    let merged: Vec<(_, Vec<_>)> = groups.map(|same| (&same[0].action, deliveries(same))).collect();
    if let [(Action::Ack, acks)] = &merged[..] {
        return ack(store, address, acks, deadline);
    }
    let merged: Vec<_> =
        merged.iter().map(|(action, deliveries)| (*action, &deliveries[..])).collect();
    by_the_rules(store, address, &merged, READ_BYTES, deadline)
}

fn settle_one(
    store: &dyn Store,
    address: &Address,
    Settlement { action, deliveries }: &Settlement,
    deadline: &Deadline,
) -> Result<Settled> {
    let mut settled = Vec::with_capacity(deliveries.len());
    for batch in deliveries.chunks(CALL_MESSAGES) {
        let deadline = if settled.is_empty() { deadline } else { &deadline.renewed() };
        let answers = match action {
            Action::Ack => ack(store, address, batch, deadline),
            _ => by_the_rules(store, address, &[(action, batch)], usize::MAX, deadline),
        };
        settled.extend(answers.map_err(|error| partly_applied(error, !settled.is_empty()))?);
    }
    Ok(settled)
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
        let by_rules = by_the_rules(store, address, &[(&Action::Ack, &left)], usize::MAX, deadline);
        decided = by_rules.map_err(|error| partly_applied(error, some_are_stored))?.into_iter();
    }
    let outcome = |cleared| if cleared { Some(0) } else { decided.next().flatten() };
    Ok(cleared.into_iter().map(outcome).collect())
}

fn by_the_rules(
    store: &dyn Store,
    address: &Address,
    settlements: &[(&Action, &[Delivery])],
    max_letter_bytes: usize,
    deadline: &Deadline,
) -> Result<Settled> {
    let settled = store.with_ledger(address, Write::Repeatable, deadline, |ledger| {
        ledger.settle_together(settlements, max_letter_bytes)
    });
    match settled {
        // No delivery of a subscription that is gone is live.
        Err(error) if error.code() == ErrorCode::NotFound => {
            Ok(vec![None; settlements.iter().map(|(_, deliveries)| deliveries.len()).sum()])
        }
        settled => settled,
    }
}
