//! Redriving and discarding dead letters, a step at a time.

use ackline_rules::delivery::ledger::Ledger;
use ackline_rules::delivery::letters::Letter;
use ackline_rules::receipt::Address;
use ackline_rules::{MessageId, Result};

use super::transaction::{in_steps, partly_applied};
use crate::backend::Fate;
use crate::deadline::Deadline;
use crate::store::{Store, Write};

/// Letters read in one transaction. Each may be as large as a message.
const STEP: usize = 128;

pub fn take(
    store: &dyn Store,
    address: &Address,
    ids: Option<&[MessageId]>,
    fate: Fate,
    deadline: &Deadline,
) -> Result<u64> {
    let step = |deadline: &Deadline, find: &dyn Fn(&mut Ledger) -> Result<Vec<Letter>>| {
        store.with_ledger(address, Write::Durable, deadline, |ledger| {
            let letters = find(ledger)?;
            let found = (letters.len(), letters.last().map(|letter| letter.message.record.id()));
            match fate {
                Fate::Redrive => ledger.redrive(letters)?,
                Fate::Discard => ledger.discard(&letters),
            }
            Ok(found)
        })
    };
    let mut total = 0;
    if let Some(ids) = ids {
        let mut parts = ids.chunks(STEP);
        let taken = in_steps(deadline, |deadline| {
            let Some(ids) = parts.next() else { return Ok(Some(total)) };
            total += step(deadline, &|ledger| ledger.letters_by_id(ids))?.0 as u64;
            Ok(None)
        });
        return taken.map_err(|error| partly_applied(error, total > 0));
    }
    // Going on by id ends even if the messages die again as fast as they return.
    let mut after = None;
    in_steps(deadline, |deadline| {
        let (count, last) = step(deadline, &|ledger| ledger.letters(after, STEP))?;
        (total, after) = (total + count as u64, last);
        Ok((count < STEP).then_some(total))
    })
    .map_err(|error| partly_applied(error, total > 0))
}
