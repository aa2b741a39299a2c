//! The calls that name one message by its id.

use ackline_rules::delivery::locate::{self, Located};
use ackline_rules::delivery::rows::Offset;
use ackline_rules::delivery::single::{self, Found, Mend};
use ackline_rules::delivery::view::{Changes, View};
use ackline_rules::receipt::Address;
use ackline_rules::{MessageId, Result};

use super::transaction::in_steps;
use crate::deadline::Deadline;
use crate::store::{Scope, Store, Write};

pub fn get(store: &dyn Store, topic: &str, id: MessageId, by: &Deadline) -> Result<Option<Found>> {
    let offset = offset_of(store, topic, id, by)?;
    let found = store.decide(Scope::Whole { topic }, Write::Repeatable, &by.renewed(), |view| {
        single::get(view, topic, id, offset).map(|(changes, found)| (changes.into_changes(), found))
    });
    // What it writes was due anyway, and is no effect of the caller's.
    found.map_err(|error| error.with_maybe_applied(false))
}

pub fn cancel(store: &dyn Store, topic: &str, id: MessageId, by: &Deadline) -> Result<bool> {
    let offset = offset_of(store, topic, id, by)?;
    store.decide(Scope::Whole { topic }, Write::Durable, &by.renewed(), |view| {
        single::cancel(view, topic, id, offset).map(|(changes, was)| (changes.into_changes(), was))
    })
}

pub fn mend(
    store: &dyn Store,
    address: &Address,
    id: MessageId,
    how: Mend,
    by: &Deadline,
) -> Result<bool> {
    let offset = offset_of(store, &address.topic, id, by)?;
    in_steps(&by.renewed(), |by| {
        store.with_ledger(address, Write::Durable, by, |it| it.mend(how, id, offset))
    })
}

/// Looking holds no lock. Only the steps that extend the index do, each for a short while.
fn offset_of(
    store: &dyn Store,
    topic: &str,
    id: MessageId,
    by: &Deadline,
) -> Result<Option<Offset>> {
    let mut until = None;
    let step = |by: &Deadline| {
        let look =
            |view: &mut dyn View| Ok((Changes::new(), locate::locate(view, topic, id, until)?));
        match store.decide(Scope::Topic { topic }, Write::Repeatable, by, look)? {
            Located::At(offset) => return Ok(Some(Some(offset))),
            Located::Nowhere => return Ok(Some(None)),
            Located::Unknown { until: end } => until = Some(end),
        }
        store.decide(Scope::Whole { topic }, Write::Repeatable, by, |view| {
            Ok((locate::extend_index(view, topic)?.into_changes(), None))
        })
    };
    in_steps(by, step).map_err(|error| error.with_maybe_applied(false))
}
