//! Reading by cursor, looking inside a subscription, and dealing with its dead letters.

use ackline_backend::Fate;
use ackline_rules::receipt::Address;
use ackline_rules::search::Matcher;
use ackline_rules::{MessageId, Pending, Result, Search, Stats, TenantInfo, limits};

use super::Client;
use crate::message::{DeadLetter, Message};

impl<D> Client<D> {
    /// The oldest unsettled messages, up to the first delayed one. They are not leased and have no
    /// receipt: settle them with [`ack_topic`](Self::ack_topic).
    pub fn read_topic(&self, topic: &str, subscription: &str, limit: u32) -> Result<Vec<Message>> {
        let (limit, address) = (limits::check_limit(limit)?, Address::new(topic, subscription)?);
        let read = self.enter()?.read(|backend, by| backend.read(&address, limit, by))?;
        Ok(self.origin(address).messages(read))
    }

    /// Settles everything up to and including `offset`. Returns whether any of it was unsettled.
    pub fn ack_topic(&self, topic: &str, subscription: &str, offset: u64) -> Result<bool> {
        let address = Address::new(topic, subscription)?;
        self.enter()?.write(|backend, by| backend.ack_through(&address, offset, by))
    }

    /// Counts the subscription's messages by state.
    pub fn stats(&self, topic: &str, subscription: &str) -> Result<Stats> {
        let address = Address::new(topic, subscription)?;
        self.connection.presence.report(Vec::new());
        self.enter()?.read(|backend, by| backend.stats(&address, by))
    }

    /// The oldest unsettled messages, and what each waits for.
    pub fn pending(&self, topic: &str, subscription: &str, limit: u32) -> Result<Vec<Pending>> {
        let (limit, address) = (limits::check_limit(limit)?, Address::new(topic, subscription)?);
        self.enter()?.read(|backend, by| backend.pending(&address, limit, by))
    }

    /// The tenants that have unsettled messages or settings, largest backlog first. It takes time
    /// in proportion to the subscription's backlog.
    pub fn tenants(&self, topic: &str, subscription: &str, limit: u32) -> Result<Vec<TenantInfo>> {
        let (limit, address) = (limits::check_limit(limit)?, Address::new(topic, subscription)?);
        self.enter()?.read(|backend, by| backend.tenants(&address, limit, by))
    }

    /// The subscription's dead letters in the order of their ids, which is publish order for any
    /// one publisher. Pass the last id as `after` for the next page.
    pub fn dead_letters(
        &self,
        topic: &str,
        subscription: &str,
        limit: u32,
        after: Option<MessageId>,
    ) -> Result<Vec<DeadLetter>> {
        self.dead_letters_matching(topic, subscription, Search::new(), limit, after)
    }

    /// [`dead_letters`](Self::dead_letters), of those that match.
    pub fn dead_letters_matching(
        &self,
        topic: &str,
        subscription: &str,
        search: Search,
        limit: u32,
        after: Option<MessageId>,
    ) -> Result<Vec<DeadLetter>> {
        let (limit, address) = (limits::check_limit(limit)?, Address::new(topic, subscription)?);
        let matcher = self.letter_matcher(&search)?;
        let letters = self.enter()?.read(|backend, by| match search.is_empty() {
            true => backend.dead_letters(&address, limit, after, by),
            false => backend.search_dead_letters(&address, &matcher, limit, after, by),
        })?;
        let origin = self.origin(address);
        Ok(letters.into_iter().map(|letter| origin.dead_letter(letter)).collect())
    }

    /// Delivers those dead letters again, or all for `None`, on this subscription only and with
    /// no attempt spent. Returns how many there were.
    pub fn redrive(
        &self,
        topic: &str,
        subscription: &str,
        ids: Option<&[MessageId]>,
    ) -> Result<u64> {
        let address = Address::new(topic, subscription)?;
        self.enter()?
            .write(|backend, by| backend.take_dead_letters(&address, ids, Fate::Redrive, by))
    }

    /// Deletes those dead letters, or all for `None`. Returns how many there were.
    pub fn discard_dead_letters(
        &self,
        topic: &str,
        subscription: &str,
        ids: Option<&[MessageId]>,
    ) -> Result<u64> {
        let address = Address::new(topic, subscription)?;
        self.enter()?
            .write(|backend, by| backend.take_dead_letters(&address, ids, Fate::Discard, by))
    }

    /// [`redrive`](Self::redrive), of the letters that match.
    pub fn redrive_matching(&self, topic: &str, subscription: &str, search: Search) -> Result<u64> {
        self.take_matching(Address::new(topic, subscription)?, &search, Fate::Redrive)
    }

    /// [`discard_dead_letters`](Self::discard_dead_letters), of the letters that match.
    pub fn discard_dead_letters_matching(
        &self,
        topic: &str,
        subscription: &str,
        search: Search,
    ) -> Result<u64> {
        self.take_matching(Address::new(topic, subscription)?, &search, Fate::Discard)
    }

    fn letter_matcher(&self, search: &Search) -> Result<Matcher> {
        if !search.is_empty() {
            let backend = &self.connection.entrance.backend;
            backend.require(ackline_rules::Capability::LetterSearch, "filters on dead letters")?;
        }
        Matcher::new(search)
    }

    fn take_matching(&self, address: Address, search: &Search, fate: Fate) -> Result<u64> {
        let matcher = self.letter_matcher(search)?;
        self.enter()?.write(|backend, by| match search.is_empty() {
            true => backend.take_dead_letters(&address, None, fate, by),
            false => backend.take_matching_letters(&address, &matcher, fate, by),
        })
    }
}
