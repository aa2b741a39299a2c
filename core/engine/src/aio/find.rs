//! Finding and mending single messages, as futures.

use ackline_backend::Driver;
use ackline_rules::{BrowseOptions, MessageId, Result, Search, WorkerInfo};

use super::client::Client;
use crate::found::{FoundMessage, Page, PendingMessage};
use crate::message::DeadLetter;

impl<D: Driver> Client<D> {
    /// Reads the log without a subscription or a lease. A search's page may be short.
    pub async fn browse(&self, topic: &str, options: BrowseOptions) -> Result<Page> {
        let topic = topic.to_owned();
        self.run(move |client| client.browse(&topic, options)).await
    }

    /// The message with its state on each subscription.
    pub async fn get_message(&self, topic: &str, id: MessageId) -> Result<Option<FoundMessage>> {
        let topic = topic.to_owned();
        self.run(move |client| client.get_message(&topic, id)).await
    }

    /// The oldest unsettled messages with their states, from after an offset.
    pub async fn peek(
        &self,
        topic: &str,
        subscription: &str,
        limit: u32,
        after: Option<u64>,
    ) -> Result<Vec<PendingMessage>> {
        let [topic, subscription] = [topic, subscription].map(str::to_owned);
        self.run(move |client| client.peek(&topic, &subscription, limit, after)).await
    }

    /// No subscription is given the message again. Returns whether it was unsettled on any.
    pub async fn cancel(&self, topic: &str, id: MessageId) -> Result<bool> {
        let topic = topic.to_owned();
        self.run(move |client| client.cancel(&topic, id)).await
    }

    /// Ends the message's delay or backoff on this subscription. Returns whether it was in one.
    pub async fn retry_now(&self, topic: &str, subscription: &str, id: MessageId) -> Result<bool> {
        let [topic, subscription] = [topic, subscription].map(str::to_owned);
        self.run(move |client| client.retry_now(&topic, &subscription, id)).await
    }

    /// Settles the message unhandled, on this subscription only. Returns whether it was unsettled.
    pub async fn skip(&self, topic: &str, subscription: &str, id: MessageId) -> Result<bool> {
        let [topic, subscription] = [topic, subscription].map(str::to_owned);
        self.run(move |client| client.skip(&topic, &subscription, id)).await
    }

    /// The subscription's live consumers, oldest first.
    pub async fn workers(&self, topic: &str, subscription: &str) -> Result<Vec<WorkerInfo>> {
        let [topic, subscription] = [topic, subscription].map(str::to_owned);
        self.run(move |client| client.workers(&topic, &subscription)).await
    }

    /// [`dead_letters`](Self::dead_letters), of those that match.
    pub async fn dead_letters_matching(
        &self,
        topic: &str,
        subscription: &str,
        search: Search,
        limit: u32,
        after: Option<MessageId>,
    ) -> Result<Vec<DeadLetter>> {
        let [topic, subscription] = [topic, subscription].map(str::to_owned);
        self.run(move |client| {
            client.dead_letters_matching(&topic, &subscription, search, limit, after)
        })
        .await
    }

    /// Delivers the dead letters that match again. Returns how many there were.
    pub async fn redrive_matching(
        &self,
        topic: &str,
        subscription: &str,
        search: Search,
    ) -> Result<u64> {
        let [topic, subscription] = [topic, subscription].map(str::to_owned);
        self.run(move |client| client.redrive_matching(&topic, &subscription, search)).await
    }

    /// Deletes the dead letters that match. Returns how many there were.
    pub async fn discard_dead_letters_matching(
        &self,
        topic: &str,
        subscription: &str,
        search: Search,
    ) -> Result<u64> {
        let [topic, subscription] = [topic, subscription].map(str::to_owned);
        self.run(move |client| client.discard_dead_letters_matching(&topic, &subscription, search))
            .await
    }
}
