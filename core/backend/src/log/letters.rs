//! Listing, redriving and discarding dead letters, in steps that are bounded in count and bytes.

use ackline_rules::delivery::ledger::Ledger;
use ackline_rules::delivery::letters::Letter;
use ackline_rules::receipt::Address;
use ackline_rules::search::Matcher;
use ackline_rules::{MessageId, Result};

use super::transaction::{in_steps, partly_applied};
use crate::backend::Fate;
use crate::deadline::Deadline;
use crate::received::{Dead, Received};
use crate::store::{Store, Write};

/// The most letters that one transaction takes.
const STEP: usize = 512;

pub fn list(
    store: &dyn Store,
    address: &Address,
    matcher: &Matcher,
    limit: usize,
    mut after: Option<MessageId>,
    deadline: &Deadline,
) -> Result<Vec<Dead>> {
    let mut listed = Vec::new();
    in_steps(deadline, |deadline| {
        let wanted = if matcher.matches_all() { limit - listed.len() } else { STEP };
        let read = |ledger: &mut Ledger| ledger.letters(after, wanted);
        let mut batch = store.with_ledger(address, Write::Repeatable, deadline, read)?;
        let is_all = !batch.is_cut_short && batch.ids.len() < wanted;
        after = batch.ids.last().copied();
        batch.retain(matcher);
        let dead = |Letter { message, attempt, reason, detail, dead_at }| Dead {
            message: Received::unleased(message, attempt),
            reason,
            detail,
            dead_at,
        };
        listed.extend(batch.letters.into_iter().take(limit - listed.len()).map(dead));
        Ok((is_all || listed.len() == limit).then_some(()))
    })?;
    Ok(listed)
}

pub fn take(
    store: &dyn Store,
    address: &Address,
    ids: Option<&[MessageId]>,
    matcher: &Matcher,
    fate: Fate,
    deadline: &Deadline,
) -> Result<u64> {
    let mut ids = ids.map(<[_]>::to_vec);
    if let Some(ids) = &mut ids {
        ids.sort_unstable();
        ids.dedup();
    }
    // Going on by id ends even if the messages die again as fast as they return.
    let (mut total, mut after) = (0, None);
    in_steps(deadline, |deadline| {
        let wanted = ids.as_deref().map(|ids| {
            let rest = &ids[ids.partition_point(|&id| Some(id) <= after)..];
            &rest[..rest.len().min(STEP)]
        });
        let (read, taken, is_cut_short) =
            store.with_ledger(address, Write::Durable, deadline, |ledger| {
                let mut batch = match wanted {
                    Some(ids) => ledger.letters_by_id(ids)?,
                    None => ledger.letters(after, STEP)?,
                };
                let read = batch.ids.clone();
                batch.retain(matcher);
                let found = (read, batch.ids.len(), batch.is_cut_short);
                match fate {
                    Fate::Redrive => ledger.redrive(batch)?,
                    Fate::Discard => ledger.discard(&batch.ids),
                }
                Ok(found)
            })?;
        total += taken as u64;
        let looked_at = wanted.filter(|_| !is_cut_short).unwrap_or(&read);
        after = looked_at.last().copied();
        Ok((!is_cut_short && looked_at.len() < STEP).then_some(total))
    })
    .map_err(|error| partly_applied(error, total > 0))
}
