//! The back end that SQLite, PostgreSQL and Redis share: the delivery rules, run over a [`Store`].

mod hold_off;
mod lease;
mod letters;
mod listening;
mod publish;
mod settle;
mod transaction;
mod upkeep;

use std::sync::Arc;

use ackline_rules::delivery::clean_up::Sweep;
use ackline_rules::delivery::ledger::Ledger;
use ackline_rules::delivery::subscription::{self, SubscriptionState};
use ackline_rules::delivery::tenants::{Census, Counted};
use ackline_rules::delivery::topic::Topic;
use ackline_rules::delivery::view::{Changes, SubscriptionChanges, TopicChanges, View};
use ackline_rules::receipt::Address;
use ackline_rules::{
    Capabilities, Capability, MessageId, Outgoing, Pending, Position, Receipt, Result, Stats,
    SubscribeOptions, SubscriptionInfo, TenantInfo, TenantOptions, TopicInfo, TopicOptions,
};

use self::lease::LogLease;
use self::listening::Listening;
use self::transaction::{in_steps, partly_applied};
use self::upkeep::Upkeep;
use crate::backend::{
    Backend, Fate, LeaseCall, LeaseRequest, Peeked, Settings, Settled, Settlement,
    cannot_ack_and_publish,
};
use crate::deadline::Deadline;
use crate::received::{Dead, Received};
use crate::store::{Scope, Store, Write};

pub struct LogBackend {
    store: Arc<dyn Store>,
    capabilities: Capabilities,
    listening: Arc<Listening>,
    upkeep: Arc<Upkeep>,
}

impl LogBackend {
    pub fn over(store: impl Store, settings: &Settings) -> Arc<dyn Backend> {
        let (store, listening) = (Arc::new(store), Arc::new(Listening::default()));
        let upkeep = Arc::new(Upkeep::new(store.clone(), listening.clone(), settings.clone()));
        Arc::new(Self { capabilities: store.capabilities(), store, listening, upkeep })
    }

    fn with_whole_topic<T>(
        &self,
        topic: &str,
        deadline: &Deadline,
        decide: impl FnMut(&mut dyn View) -> Result<(Changes, T)>,
    ) -> Result<T> {
        self.store.decide(Scope::Whole { topic }, Write::Durable, deadline, decide)
    }

    /// Deals with all that is due, then calls `look` until it answers. Each step is a transaction.
    fn inspect<T>(
        &self,
        address: &Address,
        deadline: &Deadline,
        mut look: impl FnMut(&mut Ledger) -> Result<Option<T>>,
    ) -> Result<T> {
        let topic = &address.topic;
        let mut checked_max_age = self.upkeep.check_max_age(topic, deadline)?;
        let answer = in_steps(deadline, |deadline| {
            let mut needs_check = false;
            let answer =
                self.store.with_ledger(address, Write::Repeatable, deadline, |ledger| {
                    needs_check = ledger.has_max_age() && !checked_max_age;
                    if !needs_check && ledger.is_caught_up()? { look(ledger) } else { Ok(None) }
                })?;
            if needs_check {
                self.upkeep.enforce_max_age(topic, deadline)?;
                checked_max_age = true;
            }
            Ok(answer)
        });
        // What these steps write was due anyway, and is no effect of the caller's.
        let answer = answer.map_err(|error| error.with_maybe_applied(false))?;
        self.upkeep.note_call(topic, 0);
        Ok(answer)
    }

    /// The same for a `look` at the oldest `limit` unsettled messages.
    fn inspect_oldest<T>(
        &self,
        address: &Address,
        limit: usize,
        deadline: &Deadline,
        mut look: impl FnMut(&mut Ledger) -> Result<Option<T>>,
    ) -> Result<T> {
        self.inspect(address, deadline, |it| if it.has_found(limit)? { look(it) } else { Ok(None) })
    }

    /// The counts, if reading is all that they take.
    fn read_stats(&self, address: &Address, deadline: &Deadline) -> Result<Option<(Stats, u64)>> {
        let Address { topic, subscription } = address;
        let (checked_max_age, mut answer) = (self.upkeep.check_max_age(topic, deadline)?, None);
        self.store.inspect(topic, subscription, deadline, &mut |view| {
            let mut ledger = Ledger::open(view, topic, subscription)?;
            let is_exact = (checked_max_age || !ledger.has_max_age())
                && ledger.is_countable()
                && ledger.has_nothing_due()?;
            answer =
                is_exact.then(|| ledger.stats()).transpose()?.map(|it| (it, ledger.next_offset()));
            Ok(())
        })?;
        Ok(answer)
    }

    /// Stores the dead letters that expired leases have made, so that a listing includes them.
    fn catch_up(&self, address: &Address, deadline: &Deadline) -> Result<()> {
        self.inspect(address, deadline, |_| Ok(Some(())))
    }
}

impl Backend for LogBackend {
    fn name(&self) -> &'static str {
        self.store.name()
    }

    fn capabilities(&self) -> Capabilities {
        self.capabilities.clone()
    }

    fn migrated_from(&self) -> Option<u32> {
        self.store.migrated_from()
    }

    fn create_topic(&self, topic: &str, options: &TopicOptions, deadline: &Deadline) -> Result<()> {
        self.with_whole_topic(topic, deadline, |view| {
            let mut topic = Topic::find_or_new(view, topic)?;
            topic.configure(options);
            Ok((topic.changes().into_changes(), ()))
        })?;
        self.upkeep.forget(topic);
        Ok(())
    }

    fn delete_topic(&self, topic: &str, deadline: &Deadline) -> Result<bool> {
        self.with_whole_topic(topic, deadline, |view| {
            let delete = view.topic(topic)?.is_some();
            let changes =
                TopicChanges { topic: topic.to_owned(), delete, wake: true, ..Default::default() };
            Ok((changes.into_changes(), delete))
        })
    }

    fn topics(&self, deadline: &Deadline) -> Result<Vec<TopicInfo>> {
        let (mut names, mut topics) = (self.store.topic_names(deadline)?, Vec::new());
        in_steps(deadline, |deadline| {
            let Some(topic) = &names.pop() else { return Ok(Some(())) };
            let info =
                self.store.decide(Scope::Topic { topic }, Write::Repeatable, deadline, |view| {
                    Ok((Changes::new(), Topic::find(view, topic)?.map(|topic| topic.info())))
                })?;
            topics.extend(info);
            Ok(None)
        })?;
        Ok(topics)
    }

    fn next_offset(&self, topic: &str, deadline: &Deadline) -> Result<Option<u64>> {
        self.store.decide(Scope::Topic { topic }, Write::Repeatable, deadline, |view| {
            Ok((Changes::new(), Some(Topic::require(view, topic)?.info().next_offset)))
        })
    }

    fn clean_up(&self, topic: &str, deadline: &Deadline) -> Result<u64> {
        let (mut deleted, mut from) = (0, 0);
        in_steps(deadline, |deadline| {
            let progress = self.upkeep.step(topic, &Sweep::From(from), deadline)?;
            deleted += progress.deleted;
            from = progress.resume_at.unwrap_or(from);
            Ok(progress.resume_at.is_none().then_some(deleted))
        })
        .and_then(|deleted| {
            in_steps(deadline, |deadline| {
                Ok((!self.store.tidy(topic, deadline)?).then_some(deleted))
            })
        })
        .map_err(|error| partly_applied(error, deleted > 0))
    }

    fn subscribe(
        &self,
        Address { topic, subscription }: &Address,
        options: &SubscribeOptions,
        deadline: &Deadline,
    ) -> Result<()> {
        self.with_whole_topic(topic, deadline, |view| {
            Ok((subscription::subscribe(view, topic, subscription, options)?.into_changes(), ()))
        })
    }

    fn unsubscribe(&self, address: &Address, deadline: &Deadline) -> Result<bool> {
        let Address { topic, subscription } = address;
        self.with_whole_topic(topic, deadline, |view| {
            if view.topic(topic)?.is_none() || view.subscription(topic, subscription)?.is_none() {
                return Ok((Changes::new(), false));
            }
            let name = subscription.clone();
            let changes = TopicChanges {
                topic: topic.clone(),
                subscriptions: vec![SubscriptionChanges {
                    name,
                    delete: true,
                    ..Default::default()
                }],
                wake: true,
                ..Default::default()
            };
            Ok((vec![changes], true))
        })
    }

    fn subscriptions(&self, topic: &str, deadline: &Deadline) -> Result<Vec<SubscriptionInfo>> {
        self.with_whole_topic(topic, deadline, |view| {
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

    fn subscription(&self, address: &Address, deadline: &Deadline) -> Result<SubscriptionInfo> {
        let (Address { topic, subscription }, mut info) = (address, None);
        self.store.inspect(topic, subscription, deadline, &mut |view| {
            info = Some(Ledger::open(view, topic, subscription)?.info());
            Ok(())
        })?;
        Ok(info.expect("an inspection that succeeds has looked"))
    }

    fn set_paused(&self, address: &Address, paused: bool, deadline: &Deadline) -> Result<()> {
        self.store.with_ledger(address, Write::Durable, deadline, |ledger| {
            ledger.set_paused(paused);
            Ok(())
        })
    }

    fn set_tenant(
        &self,
        address: &Address,
        name: &str,
        options: &TenantOptions,
        deadline: &Deadline,
    ) -> Result<()> {
        self.store.with_ledger(address, Write::Durable, deadline, |it| it.set_tenant(name, options))
    }

    fn tenants(
        &self,
        address: &Address,
        limit: usize,
        deadline: &Deadline,
    ) -> Result<Vec<TenantInfo>> {
        let mut census = Census::default();
        in_steps(deadline, |deadline| {
            let step = |ledger: &mut Ledger| ledger.count_tenants(&census, limit).map(Some);
            match self.inspect(address, deadline, step)? {
                Counted::Part(part) => census.add(part),
                Counted::All(tenants) => return Ok(Some(tenants)),
            }
            Ok(None)
        })
    }

    fn seek(&self, address: &Address, to: Position, deadline: &Deadline) -> Result<()> {
        in_steps(deadline, |deadline| {
            let seek = |ledger: &mut Ledger| Ok(ledger.seek(to)?.then_some(()));
            self.store.with_ledger(address, Write::Durable, deadline, seek)
        })
    }

    fn publish(
        &self,
        topic: &str,
        items: &[Outgoing],
        deadline: &Deadline,
    ) -> Result<Vec<Result<MessageId>>> {
        if items.is_empty() {
            return Ok(Vec::new());
        }
        let ids = publish::append(&*self.store, topic, items, deadline)?;
        self.upkeep.note_call(topic, items.len());
        Ok(ids.into_iter().map(Ok).collect())
    }

    fn ack_and_publish(
        &self,
        receipts: &[Receipt],
        topic: &str,
        items: &[Outgoing],
        deadline: &Deadline,
    ) -> Result<bool> {
        if !self.capabilities.contains(&Capability::AckAndPublish) {
            return Err(cannot_ack_and_publish());
        }
        let is_done = publish::ack_and_publish(&*self.store, receipts, topic, items, deadline)?;
        self.upkeep.note_call(topic, items.len());
        Ok(is_done)
    }

    fn lease(
        self: Arc<Self>,
        address: &Arc<Address>,
        request: LeaseRequest,
    ) -> Result<Box<dyn LeaseCall>> {
        let Self { store, listening, upkeep, .. } = &*self;
        let (store, listening, upkeep) = (store.clone(), listening.clone(), upkeep.clone());
        Ok(Box::new(LogLease::new(store, listening, upkeep, address.clone(), request)))
    }

    fn settle(
        &self,
        address: &Address,
        settlements: &[Settlement],
        deadline: &Deadline,
    ) -> Vec<Result<Settled>> {
        settle::settle(&*self.store, address, settlements, deadline)
    }

    fn read(&self, address: &Address, limit: usize, deadline: &Deadline) -> Result<Vec<Received>> {
        let read = self.inspect_oldest(address, limit, deadline, |ledger| ledger.read(limit))?;
        Ok(read.into_iter().map(|(attempt, stored)| Received::unleased(stored, attempt)).collect())
    }

    fn ack_through(&self, address: &Address, offset: u64, deadline: &Deadline) -> Result<bool> {
        let mut total = 0;
        in_steps(deadline, |deadline| {
            let (settled, is_done) =
                self.store.with_ledger(address, Write::Repeatable, deadline, |ledger| {
                    ledger.ack_through(offset)
                })?;
            total += settled;
            Ok(is_done.then_some(total > 0))
        })
        .map_err(|error| partly_applied(error, total > 0))
    }

    fn stats(&self, address: &Address, deadline: &Deadline) -> Result<Stats> {
        Ok(self.stats_and_next_offset(address, deadline)?.0)
    }

    fn stats_and_next_offset(
        &self,
        address: &Address,
        deadline: &Deadline,
    ) -> Result<(Stats, Option<u64>)> {
        if let Some((stats, next_offset)) = self.read_stats(address, deadline)? {
            self.upkeep.note_call(&address.topic, 0);
            return Ok((stats, Some(next_offset)));
        }
        self.inspect(address, deadline, |ledger| {
            let stats = ledger.has_become_countable()?.then(|| ledger.stats()).transpose()?;
            Ok(stats.map(|stats| (stats, Some(ledger.next_offset()))))
        })
    }

    fn pending(
        &self,
        address: &Address,
        limit: usize,
        deadline: &Deadline,
    ) -> Result<Vec<Pending>> {
        self.inspect_oldest(address, limit, deadline, |ledger| ledger.pending(limit).map(Some))
    }

    fn peek(&self, address: &Address, limit: usize, deadline: &Deadline) -> Result<Peeked> {
        let (pending, stored) =
            self.inspect_oldest(address, limit, deadline, |ledger| ledger.peek(limit).map(Some))?;
        let is_cut_short = stored.len() < pending.len();
        let pair = |(pending, stored): (Pending, _)| {
            let message = Received::unleased(stored, pending.attempt);
            (pending, message)
        };
        Ok(Peeked { messages: pending.into_iter().zip(stored).map(pair).collect(), is_cut_short })
    }

    fn dead_letters(
        &self,
        address: &Address,
        limit: usize,
        after: Option<MessageId>,
        deadline: &Deadline,
    ) -> Result<Vec<Dead>> {
        self.catch_up(address, deadline)?;
        letters::list(&*self.store, address, limit, after, &deadline.renewed())
    }

    fn take_dead_letters(
        &self,
        address: &Address,
        ids: Option<&[MessageId]>,
        fate: Fate,
        deadline: &Deadline,
    ) -> Result<u64> {
        self.catch_up(address, deadline)?;
        letters::take(&*self.store, address, ids, fate, &deadline.renewed())
    }

    fn close(&self) {
        self.listening.stop_all();
        self.upkeep.close();
        self.store.close();
    }
}
