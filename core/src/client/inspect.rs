//! Reading by cursor, and looking inside a subscription.

use super::Client;
use crate::delivery::ledger::Ledger;
use crate::receipt::Address;
use crate::store::Write;
use crate::{Message, Pending, Result, Stats, limits};

impl Client {
    /// The oldest unsettled messages, up to the first delayed one. They are not leased and have no
    /// receipt: settle them with [`ack_topic`](Self::ack_topic).
    pub fn read_topic(&self, topic: &str, subscription: &str, limit: u32) -> Result<Vec<Message>> {
        let limit = limits::check_limit(limit)?;
        let read = self.inspect(topic, subscription, |ledger| ledger.read(limit).map(Some))?;
        let origin = self.origin(topic, subscription);
        let message = |(attempt, stored)| Message::new(&origin, stored, attempt);
        Ok(read.into_iter().map(message).collect())
    }

    /// Settles everything up to and including `offset`. Returns whether any of it was unsettled.
    pub fn ack_topic(&self, topic: &str, subscription: &str, offset: u64) -> Result<bool> {
        let session = self.shared.enter()?;
        let mut total = 0;
        loop {
            let (settled, is_done) =
                session.with_ledger(topic, subscription, Write::Repeatable, |ledger| {
                    ledger.ack_through(offset)
                })?;
            total += settled;
            if is_done {
                return Ok(total > 0);
            }
        }
    }

    /// Counts the subscription's messages by state.
    pub fn stats(&self, topic: &str, subscription: &str) -> Result<Stats> {
        if let Some(broker) = self.shared.enter()?.broker() {
            return broker.stats(&Address::new(topic, subscription)?);
        }
        self.inspect(topic, subscription, |ledger| {
            ledger.has_counted_delays()?.then(|| ledger.stats()).transpose()
        })
    }

    /// The oldest unsettled messages, and what each waits for.
    pub fn pending(&self, topic: &str, subscription: &str, limit: u32) -> Result<Vec<Pending>> {
        let limit = limits::check_limit(limit)?;
        self.inspect(topic, subscription, |ledger| ledger.pending(limit).map(Some))
    }

    /// Deals with all that is due, then calls `look` until it answers. Each step is a transaction.
    pub(super) fn inspect<T>(
        &self,
        topic: &str,
        subscription: &str,
        mut look: impl FnMut(&mut Ledger) -> Result<Option<T>>,
    ) -> Result<T> {
        limits::check_names(topic, subscription)?;
        self.shared.enter()?.keep_up(topic, 0)?;
        loop {
            let step =
                |ledger: &mut Ledger| if ledger.is_caught_up()? { look(ledger) } else { Ok(None) };
            if let Some(answer) =
                self.shared.enter()?.with_ledger(topic, subscription, Write::Repeatable, step)?
            {
                return Ok(answer);
            }
        }
    }
}
