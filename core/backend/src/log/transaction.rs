//! Running a rule inside a store's transaction.

use ackline_rules::delivery::ledger::Ledger;
use ackline_rules::delivery::view::{Changes, View};
use ackline_rules::receipt::Address;
use ackline_rules::{Error, Result};

use crate::deadline::Deadline;
use crate::store::{Scope, Store, Write};

impl dyn Store {
    /// Runs a transaction whose `decide` also has an answer for the caller.
    pub(super) fn decide<T>(
        &self,
        scope: Scope,
        write: Write,
        deadline: &Deadline,
        mut decide: impl FnMut(&mut dyn View) -> Result<(Changes, T)>,
    ) -> Result<T> {
        let mut answer = None;
        self.transact(&[scope], write, deadline, &mut |view| {
            let (changes, value) = decide(view)?;
            answer = Some(value);
            Ok(changes)
        })?;
        Ok(answer.expect("a transaction that succeeds has decided"))
    }

    /// Runs a rule on one subscription.
    pub(super) fn with_ledger<T>(
        &self,
        Address { topic, subscription }: &Address,
        write: Write,
        deadline: &Deadline,
        mut rule: impl FnMut(&mut Ledger) -> Result<T>,
    ) -> Result<T> {
        self.decide(Scope::Subscription { topic, subscription }, write, deadline, |view| {
            let mut ledger = Ledger::open(view, topic, subscription)?;
            let answer = rule(&mut ledger)?;
            Ok((ledger.finish()?.into_changes(), answer))
        })
    }
}

/// For a call of several commits: once one has changed something, an error cannot mean that
/// nothing changed.
pub fn partly_applied(error: Error, has_changed: bool) -> Error {
    let maybe_applied = has_changed || error.maybe_applied();
    error.with_maybe_applied(maybe_applied)
}

/// Calls `step` until it has an answer. Each step gets the whole timeout, because the number of
/// steps depends on a backlog and each one is progress.
pub fn in_steps<T>(
    deadline: &Deadline,
    mut step: impl FnMut(&Deadline) -> Result<Option<T>>,
) -> Result<T> {
    let mut answer = step(deadline)?;
    loop {
        match answer {
            Some(answer) => return Ok(answer),
            None => answer = step(&deadline.renewed())?,
        }
    }
}
