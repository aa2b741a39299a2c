//! Making, changing and listing topics and subscriptions.

use super::Client;
use super::shared::Session;
use crate::broker::unsupported;
use crate::delivery::clean_up::Sweep;
use crate::delivery::subscription::{self, SubscriptionState};
use crate::delivery::topic::Topic;
use crate::delivery::view::{Changes, SubscriptionChanges, TopicChanges, View};
use crate::receipt::Address;
use crate::store::{Scope, Write};
use crate::{
    Position, Result, SubscribeOptions, SubscriptionInfo, TopicInfo, TopicOptions, limits,
};

impl Client {
    /// Creates the topic, or updates the options that are set. Publishing and subscribing also create it.
    pub fn create_topic(&self, topic: &str, options: TopicOptions) -> Result<()> {
        if let Some(broker) = self.session_for(topic)?.broker() {
            if options.retention.or(options.max_age.flatten()).or(options.dedup_window).is_some() {
                return Err(unsupported(format!(
                    "{} applies its own expiry; leave out retention, max_age and dedup_window, and set it there",
                    broker.name()
                )));
            }
            return broker.create_topic(topic);
        }
        self.with_whole_topic(topic, |view| {
            let mut topic = Topic::find_or_new(view, topic)?;
            topic.configure(&options);
            Ok((topic.changes().into_changes(), ()))
        })?;
        self.shared.enter().inspect(|session| session.hasten_clean_up(topic)).ok();
        Ok(())
    }

    /// Removes the topic with its messages and subscriptions. Returns whether it existed.
    pub fn delete_topic(&self, topic: &str) -> Result<bool> {
        if let Some(broker) = self.session_for(topic)?.broker() {
            return broker.delete_topic(topic);
        }
        self.with_whole_topic(topic, |view| {
            let delete = view.topic(topic)?.is_some();
            let changes =
                TopicChanges { topic: topic.to_owned(), delete, wake: true, ..Default::default() };
            Ok((changes.into_changes(), delete))
        })
    }

    /// Creates the subscription, or updates the options that are set. It never moves one that exists.
    pub fn subscribe(
        &self,
        topic: &str,
        subscription: &str,
        options: SubscribeOptions,
    ) -> Result<()> {
        let address = Address::new(topic, subscription)?;
        if let Some(broker) = self.shared.enter()?.broker() {
            return broker.subscribe(&address, options);
        }
        self.with_whole_topic(topic, |view| {
            Ok((subscription::subscribe(view, topic, subscription, &options)?.into_changes(), ()))
        })
    }

    /// Removes all of the subscription's state, dead letters included. Returns whether it existed.
    pub fn unsubscribe(&self, topic: &str, subscription: &str) -> Result<bool> {
        limits::check_names(topic, subscription)?;
        self.with_whole_topic(topic, |view| {
            if view.topic(topic)?.is_none() || view.subscription(topic, subscription)?.is_none() {
                return Ok((Changes::new(), false));
            }
            let subscriptions = vec![SubscriptionChanges {
                name: subscription.to_owned(),
                delete: true,
                ..Default::default()
            }];
            Ok((
                vec![TopicChanges {
                    topic: topic.to_owned(),
                    subscriptions,
                    wake: true,
                    ..Default::default()
                }],
                true,
            ))
        })
    }

    /// Makes leases empty until [`resume`](Self::resume). Open leases go on.
    pub fn pause(&self, topic: &str, subscription: &str) -> Result<()> {
        self.set_paused(topic, subscription, true)
    }

    /// Undoes [`pause`](Self::pause).
    pub fn resume(&self, topic: &str, subscription: &str) -> Result<()> {
        self.set_paused(topic, subscription, false)
    }

    /// Makes exactly the messages from `to` on unsettled, and voids every open lease.
    pub fn seek(&self, topic: &str, subscription: &str, to: Position) -> Result<()> {
        self.shared
            .enter()?
            .with_ledger(topic, subscription, Write::Precious, |ledger| ledger.seek(to))
    }

    /// Every topic, by name.
    pub fn list_topics(&self) -> Result<Vec<TopicInfo>> {
        let session = self.shared.enter()?;
        if let Some(broker) = session.broker() {
            let mut topics = broker.topics()?;
            topics.sort_unstable_by(|a, b| a.name.cmp(&b.name));
            return Ok(topics);
        }
        let mut names = session.store()?.topic_names()?;
        names.sort_unstable();
        let info = |topic: &String| {
            session.decide(&[Scope::Log { topic }], Write::Repeatable, |view| {
                Ok((Changes::new(), Topic::find(view, topic)?.map(|topic| topic.info())))
            })
        };
        names.iter().filter_map(|topic| info(topic).transpose()).collect()
    }

    /// The topic's subscriptions, by name.
    pub fn list_subscriptions(&self, topic: &str) -> Result<Vec<SubscriptionInfo>> {
        if let Some(broker) = self.session_for(topic)?.broker() {
            return broker.subscriptions(topic);
        }
        self.with_whole_topic(topic, |view| {
            Topic::require(view, topic)?;
            let mut names = view.subscription_names(topic)?;
            names.sort_unstable();
            let mut subscriptions = Vec::new();
            for name in names {
                if let Some(row) = view.subscription(topic, &name)? {
                    subscriptions.push(SubscriptionState::of(&row)?.info(&name));
                }
            }
            Ok((Changes::new(), subscriptions))
        })
    }

    /// Deletes now what clients would soon delete by themselves. Returns how many messages that was.
    pub fn clean_up(&self, topic: &str) -> Result<u64> {
        limits::check_name("topic", topic)?;
        let (mut deleted, mut from) = (0, Some(0));
        while let Some(offset) = from {
            let step = self.shared.enter()?.clean_up_step(topic, &Sweep::From(offset))?;
            (deleted, from) = (deleted + step.deleted, step.resume_at);
        }
        Ok(deleted)
    }

    pub(crate) fn bills_calls(&self) -> bool {
        let session = self.shared.enter();
        session.is_ok_and(|session| session.broker().is_some_and(|broker| broker.bills_calls()))
    }

    pub(crate) fn subscription_info(
        &self,
        topic: &str,
        subscription: &str,
    ) -> Result<SubscriptionInfo> {
        if let Some(broker) = self.session_for(topic)?.broker() {
            let own = broker.subscriptions(topic)?.into_iter().find(|own| own.name == subscription);
            return own.ok_or_else(|| subscription::not_found(topic, subscription));
        }
        self.shared
            .enter()?
            .with_ledger(topic, subscription, Write::Repeatable, |ledger| Ok(ledger.info()))
    }

    fn set_paused(&self, topic: &str, subscription: &str, paused: bool) -> Result<()> {
        self.shared.enter()?.with_ledger(topic, subscription, Write::Precious, |ledger| {
            ledger.set_paused(paused);
            Ok(())
        })
    }

    fn with_whole_topic<T>(
        &self,
        topic: &str,
        decide: impl FnMut(&mut dyn View) -> Result<(Changes, T)>,
    ) -> Result<T> {
        self.session_for(topic)?.decide(&[Scope::Whole { topic }], Write::Precious, decide)
    }

    fn session_for(&self, topic: &str) -> Result<Session> {
        limits::check_name("topic", topic)?;
        self.shared.enter()
    }
}
