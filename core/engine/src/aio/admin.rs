//! The calls that run the blocking client's method on one of the client's threads.

use ackline_backend::Driver;
use ackline_rules::{
    MessageId, Pending, Position, Result, Stats, SubscribeOptions, SubscriptionInfo, TenantInfo,
    TenantOptions, TopicInfo, TopicOptions,
};

use super::client::Client;
use super::message::Message;
use crate::message::DeadLetter;

impl<D: Driver> Client<D> {
    /// Creates the topic, or updates the options that are set.
    pub async fn create_topic(&self, topic: &str, options: TopicOptions) -> Result<()> {
        let topic = topic.to_owned();
        self.run(move |client| client.create_topic(&topic, options)).await
    }

    /// Removes the topic with its messages and subscriptions. Returns whether it existed.
    pub async fn delete_topic(&self, topic: &str) -> Result<bool> {
        let topic = topic.to_owned();
        self.run(move |client| client.delete_topic(&topic)).await
    }

    /// Creates the subscription, or updates the options that are set.
    pub async fn subscribe(
        &self,
        topic: &str,
        subscription: &str,
        options: SubscribeOptions,
    ) -> Result<()> {
        let (topic, subscription) = (topic.to_owned(), subscription.to_owned());
        self.run(move |client| client.subscribe(&topic, &subscription, options)).await
    }

    /// Changes the settings that are set, for one tenant of the subscription.
    pub async fn set_tenant(
        &self,
        topic: &str,
        subscription: &str,
        tenant: &str,
        options: TenantOptions,
    ) -> Result<()> {
        let [topic, subscription, tenant] = [topic, subscription, tenant].map(str::to_owned);
        self.run(move |client| client.set_tenant(&topic, &subscription, &tenant, options)).await
    }

    /// The tenants that have unsettled messages or settings, largest backlog first.
    pub async fn tenants(
        &self,
        topic: &str,
        subscription: &str,
        limit: u32,
    ) -> Result<Vec<TenantInfo>> {
        let (topic, subscription) = (topic.to_owned(), subscription.to_owned());
        self.run(move |client| client.tenants(&topic, &subscription, limit)).await
    }

    /// Removes all of the subscription's state. Returns whether it existed.
    pub async fn unsubscribe(&self, topic: &str, subscription: &str) -> Result<bool> {
        let (topic, subscription) = (topic.to_owned(), subscription.to_owned());
        self.run(move |client| client.unsubscribe(&topic, &subscription)).await
    }

    /// Makes leases empty until [`resume`](Self::resume). Open leases go on.
    pub async fn pause(&self, topic: &str, subscription: &str) -> Result<()> {
        let (topic, subscription) = (topic.to_owned(), subscription.to_owned());
        self.run(move |client| client.pause(&topic, &subscription)).await
    }

    /// Undoes [`pause`](Self::pause).
    pub async fn resume(&self, topic: &str, subscription: &str) -> Result<()> {
        let (topic, subscription) = (topic.to_owned(), subscription.to_owned());
        self.run(move |client| client.resume(&topic, &subscription)).await
    }

    /// Makes exactly the messages from `to` on unsettled, and voids every open lease.
    pub async fn seek(&self, topic: &str, subscription: &str, to: Position) -> Result<()> {
        let (topic, subscription) = (topic.to_owned(), subscription.to_owned());
        self.run(move |client| client.seek(&topic, &subscription, to)).await
    }

    /// Every topic, by name.
    pub async fn list_topics(&self) -> Result<Vec<TopicInfo>> {
        self.run(move |client| client.list_topics()).await
    }

    /// The topic's subscriptions, by name.
    pub async fn list_subscriptions(&self, topic: &str) -> Result<Vec<SubscriptionInfo>> {
        let topic = topic.to_owned();
        self.run(move |client| client.list_subscriptions(&topic)).await
    }

    /// Deletes now what clients would soon delete by themselves. Returns how many messages that was.
    pub async fn clean_up(&self, topic: &str) -> Result<u64> {
        let topic = topic.to_owned();
        self.run(move |client| client.clean_up(&topic)).await
    }

    /// The oldest unsettled messages, without leases. Settle them with [`ack_topic`](Self::ack_topic).
    pub async fn read_topic(
        &self,
        topic: &str,
        subscription: &str,
        limit: u32,
    ) -> Result<Vec<Message>> {
        let (topic, subscription) = (topic.to_owned(), subscription.to_owned());
        let read = self.run(move |client| client.read_topic(&topic, &subscription, limit)).await?;
        Ok(read.into_iter().map(Message).collect())
    }

    /// Settles everything up to and including `offset`. Returns whether any of it was unsettled.
    pub async fn ack_topic(&self, topic: &str, subscription: &str, offset: u64) -> Result<bool> {
        let (topic, subscription) = (topic.to_owned(), subscription.to_owned());
        self.run(move |client| client.ack_topic(&topic, &subscription, offset)).await
    }

    /// Counts the subscription's messages by state.
    pub async fn stats(&self, topic: &str, subscription: &str) -> Result<Stats> {
        let (topic, subscription) = (topic.to_owned(), subscription.to_owned());
        self.run(move |client| client.stats(&topic, &subscription)).await
    }

    /// The oldest unsettled messages, and what each waits for.
    pub async fn pending(
        &self,
        topic: &str,
        subscription: &str,
        limit: u32,
    ) -> Result<Vec<Pending>> {
        let (topic, subscription) = (topic.to_owned(), subscription.to_owned());
        self.run(move |client| client.pending(&topic, &subscription, limit)).await
    }

    /// The subscription's dead letters. Pass the last id as `after` for the next page.
    pub async fn dead_letters(
        &self,
        topic: &str,
        subscription: &str,
        limit: u32,
        after: Option<MessageId>,
    ) -> Result<Vec<DeadLetter>> {
        let (topic, subscription) = (topic.to_owned(), subscription.to_owned());
        self.run(move |client| client.dead_letters(&topic, &subscription, limit, after)).await
    }

    /// Delivers those dead letters again, or all for `None`. Returns how many there were.
    pub async fn redrive(
        &self,
        topic: &str,
        subscription: &str,
        ids: Option<&[MessageId]>,
    ) -> Result<u64> {
        let (topic, subscription) = (topic.to_owned(), subscription.to_owned());
        let ids = ids.map(<[_]>::to_vec);
        self.run(move |client| client.redrive(&topic, &subscription, ids.as_deref())).await
    }

    /// Deletes those dead letters, or all for `None`. Returns how many there were.
    pub async fn discard_dead_letters(
        &self,
        topic: &str,
        subscription: &str,
        ids: Option<&[MessageId]>,
    ) -> Result<u64> {
        let (topic, subscription) = (topic.to_owned(), subscription.to_owned());
        let ids = ids.map(<[_]>::to_vec);
        self.run(move |client| client.discard_dead_letters(&topic, &subscription, ids.as_deref()))
            .await
    }
}
