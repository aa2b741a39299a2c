//! Listing, redriving and discarding dead letters.

use super::Client;
use crate::broker::{Dead, Fate};
use crate::delivery::ledger::Ledger;
use crate::delivery::letters::Letter;
use crate::receipt::Address;
use crate::store::Write;
use crate::time::system_time;
use crate::{DeadLetter, Message, MessageId, Result, limits};

/// Letters read in one transaction. Each may be as large as a message.
const STEP: usize = 128;

impl Client {
    /// The subscription's dead letters in the order of their ids, which is publish order for any
    /// one publisher. Pass the last id as `after` for the next page.
    pub fn dead_letters(
        &self,
        topic: &str,
        subscription: &str,
        limit: u32,
        after: Option<MessageId>,
    ) -> Result<Vec<DeadLetter>> {
        let limit = limits::check_limit(limit)?;
        let origin = self.origin(topic, subscription);
        if let Some(broker) = self.shared.enter()?.broker() {
            let letters = broker.dead_letters(&Address::new(topic, subscription)?, limit, after)?;
            let dead_letter = |Dead { message, reason, dead_at }| DeadLetter {
                message: Message::received(&origin, message),
                reason,
                dead_at: system_time(dead_at),
            };
            return Ok(letters.into_iter().map(dead_letter).collect());
        }
        self.inspect(topic, subscription, |_| Ok(Some(())))?;
        let letters =
            self.shared.enter()?.with_ledger(topic, subscription, Write::Repeatable, |ledger| {
                ledger.letters(after, limit)
            })?;
        let dead_letter = |Letter { message, attempt, reason, dead_at }| DeadLetter {
            message: Message::new(&origin, message, attempt),
            reason,
            dead_at: system_time(dead_at),
        };
        Ok(letters.into_iter().map(dead_letter).collect())
    }

    /// Delivers those dead letters again, or all for `None`, on this subscription only and with
    /// no attempt spent. Returns how many there were.
    pub fn redrive(
        &self,
        topic: &str,
        subscription: &str,
        ids: Option<&[MessageId]>,
    ) -> Result<u64> {
        self.take_letters(topic, subscription, ids, Fate::Redrive)
    }

    /// Deletes those dead letters, or all for `None`. Returns how many there were.
    pub fn discard_dead_letters(
        &self,
        topic: &str,
        subscription: &str,
        ids: Option<&[MessageId]>,
    ) -> Result<u64> {
        self.take_letters(topic, subscription, ids, Fate::Discard)
    }

    fn take_letters(
        &self,
        topic: &str,
        subscription: &str,
        ids: Option<&[MessageId]>,
        fate: Fate,
    ) -> Result<u64> {
        if let Some(broker) = self.shared.enter()?.broker() {
            return broker.take_dead_letters(&Address::new(topic, subscription)?, ids, fate);
        }
        self.inspect(topic, subscription, |_| Ok(Some(())))?;
        let step = |find: &dyn Fn(&mut Ledger) -> Result<Vec<Letter>>| {
            self.shared.enter()?.with_ledger(topic, subscription, Write::Precious, |ledger| {
                let letters = find(ledger)?;
                let found =
                    (letters.len(), letters.last().map(|letter| letter.message.record.id()));
                match fate {
                    Fate::Redrive => ledger.redrive(letters)?,
                    Fate::Discard => ledger.discard(&letters),
                }
                Ok(found)
            })
        };
        if let Some(ids) = ids {
            return ids
                .chunks(STEP)
                .map(|ids| Ok(step(&|ledger| ledger.letters_by_id(ids))?.0 as u64))
                .sum();
        }
        // Going on by id ends even if the messages die again as fast as they return.
        let (mut total, mut after) = (0, None);
        loop {
            let (count, last) = step(&|ledger| ledger.letters(after, STEP))?;
            (total, after) = (total + count as u64, last);
            if count < STEP {
                return Ok(total);
            }
        }
    }
}
