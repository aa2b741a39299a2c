//! Kafka, on ordinary consumer groups.
//!
//! Each assigned partition runs the delivery rules in memory. What must outlive the process, which
//! is the acks beyond a gap and the attempts, goes into the metadata of the offset commit.

mod advance;
mod cluster;
mod committer;
mod config;
mod fault;
mod fetcher;
mod group;
mod joining;
mod letters;
mod member;
mod membership;
mod owned;
mod partition;
mod producer;
mod progress;
mod raw;
mod record;
mod state;
mod story;
mod table;
mod takeover;
#[cfg(test)]
mod tests;
mod undertaker;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use self::cluster::Cluster;
use self::config::Config;
use self::group::Group;
use self::member::Member;
use super::terms::Terms;
use super::{Broker, Dead, Handout, unsupported};
use crate::client::Interrupt;
use crate::delivery::lease::Request;
use crate::delivery::rows::Delivery;
use crate::delivery::settle::Action;
use crate::delivery::subscription::{self, SubscriptionState};
use crate::process::PerProcess;
use crate::receipt::Address;
use crate::store::Settings;
use crate::sync::lock;
use crate::time::Micros;
use crate::{
    Capabilities, Capability, Durability, Error, MessageId, Outgoing, Position, Result, Stats,
    SubscribeOptions, SubscriptionInfo, TopicInfo,
};

/// How long closing waits for commits under way, and then to leave the groups.
const FAREWELL: Duration = Duration::from_secs(3);

pub fn open(location: &str, settings: &Settings) -> Result<Arc<dyn Broker>> {
    if settings.durability == Durability::Strict {
        return Err(unsupported(
            "Kafka confirms a write once it is replicated, not once it is on disk; use the \
             standard durability, with enough replicas",
        ));
    }
    // Started this way, OpenSSL does not free its state at exit, when librdkafka's threads may
    // still be using it.
    openssl_sys::init();
    let config = Arc::new(Config::parse(location, settings)?);
    let kafka = Kafka {
        config,
        creates_groups: settings.create,
        terms: Terms::default(),
        live: PerProcess::new(),
        closed: AtomicBool::new(false),
    };
    kafka.cluster()?.greet()?;
    Ok(Arc::new(kafka))
}

struct Kafka {
    config: Arc<Config>,
    creates_groups: bool,
    terms: Terms,
    live: PerProcess<Mutex<Live>>,
    closed: AtomicBool,
}

/// librdkafka's threads do not survive a fork, so each process has its own handles.
#[derive(Default)]
struct Live {
    cluster: Option<Arc<Cluster>>,
    members: HashMap<Address, Arc<Member>>,
}

impl Kafka {
    fn live(&self) -> &Mutex<Live> {
        self.live.get_or_init(Mutex::default)
    }

    fn cluster(&self) -> Result<Arc<Cluster>> {
        self.cluster_in(&mut lock(self.live()))
    }

    fn cluster_in(&self, live: &mut Live) -> Result<Arc<Cluster>> {
        if self.closed.load(Ordering::Acquire) {
            return Err(Error::closed());
        }
        match &live.cluster {
            Some(cluster) => Ok(cluster.clone()),
            None => Ok(live.cluster.insert(Arc::new(Cluster::new(&self.config)?)).clone()),
        }
    }

    fn member(&self, address: &Address) -> Result<Arc<Member>> {
        let mut live = lock(self.live());
        if let Some(member) = live.members.get(address) {
            return Ok(member.clone());
        }
        let member = Member::new(self.cluster_in(&mut live)?, address, self.terms.of(address)?)?;
        Ok(live.members.entry(address.clone()).or_insert(Arc::new(member)).clone())
    }

    /// Asks from outside the group, which therefore does not rebalance.
    fn require_group(&self, address: &Address, partitions: &[i32]) -> Result<()> {
        let terms = SubscriptionState::new(&SubscribeOptions::new());
        let group = Group::new(self.cluster()?, address, terms)?;
        let committed = group.committed(partitions);
        crate::pool::spawn(move || drop(group));
        match committed?.is_empty() {
            true => Err(subscription::not_found(&address.topic, &address.subscription)),
            false => Ok(()),
        }
    }

    fn dismiss(&self, is_leaving: impl Fn(&Address) -> bool) {
        let leaving: Vec<_> =
            lock(self.live()).members.extract_if(|address, _| is_leaving(address)).collect();
        let deadline = Instant::now() + FAREWELL.min(self.config.timeout);
        leaving.iter().for_each(|(_, member)| member.close());
        leaving.iter().for_each(|(_, member)| member.wait_until_gone(deadline));
        // Destroying a handle can block while the broker is down.
        crate::pool::spawn(move || drop(leaving));
    }
}

impl Broker for Kafka {
    fn name(&self) -> &'static str {
        "Kafka"
    }

    fn capabilities(&self) -> Capabilities {
        use Capability::{AttemptAlone, ExactLeases, FanOut, FreeRelease, Offsets, Ordered};
        [AttemptAlone, ExactLeases, FanOut, FreeRelease, Offsets, Ordered].into()
    }

    fn create_topic(&self, topic: &str) -> Result<()> {
        self.cluster()?.create_topic(topic, None, &[])
    }

    fn delete_topic(&self, topic: &str) -> Result<bool> {
        let cluster = self.cluster()?;
        let subscriptions = self.terms.list(topic);
        let existed = cluster.delete_topic(topic)?;
        self.terms.forget(topic);
        self.dismiss(|address| address.topic == topic);
        for subscription in subscriptions {
            cluster
                .delete_topic(&letters::topic_for(&Address::new(topic, &subscription.name)?)?)?;
        }
        Ok(existed)
    }

    fn topics(&self) -> Result<Vec<TopicInfo>> {
        self.cluster()?.topics()
    }

    fn next_offset(&self, topic: &str) -> Result<Option<u64>> {
        let cluster = self.cluster()?;
        let ends = cluster.offsets_of(topic, &cluster.partitions(topic)?, Position::Latest)?;
        Ok(Some(ends.values().sum()))
    }

    fn subscribe(&self, address: &Address, options: SubscribeOptions) -> Result<()> {
        letters::topic_for(address)?;
        let cluster = self.cluster()?;
        let has_start =
            lock(self.live()).members.get(address).is_some_and(|member| member.has_start());
        let partitions = cluster.partitions(&address.topic)?;
        if !self.creates_groups {
            self.require_group(address, &partitions)?;
        }
        let starts = if has_start || !self.creates_groups {
            None
        } else {
            Some(cluster.offsets_of(&address.topic, &partitions, options.start)?)
        };
        let terms = self.terms.agree(address, options)?;
        let member = self.member(address)?;
        member.set_max_attempts(terms.max_attempts)?;
        starts.map_or(Ok(()), |starts| member.start_at(starts))
    }

    fn subscriptions(&self, topic: &str) -> Result<Vec<SubscriptionInfo>> {
        self.cluster()?.partitions(topic)?;
        Ok(self.terms.list(topic))
    }

    fn check(&self, topic: &str, items: &[Outgoing]) -> Result<()> {
        config::check_topic(topic)?;
        if items.iter().any(|item| !item.delay.is_zero() || item.dedup_id.is_some()) {
            return Err(unsupported(
                "Kafka can neither delay nor deduplicate a message; leave out delay and dedup_id",
            ));
        }
        match items.iter().flat_map(|item| item.headers.keys()).find(|name| name.contains('\0')) {
            Some(name) => Err(Error::invalid(format!(
                "the header name {name:?} holds a NUL, which Kafka's C client cuts off"
            ))),
            None => Ok(()),
        }
    }

    fn publish(&self, topic: &str, items: &[Outgoing]) -> Result<Vec<Result<MessageId>>> {
        let places = self.cluster()?.publish(topic, items.iter().map(record::outgoing))?;
        let id = |(partition, offset)| record::id(topic, partition, offset);
        Ok(places.into_iter().map(|place| place.map(id)).collect())
    }

    fn lease(
        &self,
        address: &Address,
        request: &Request,
        wait: Duration,
        interrupt: &Interrupt,
    ) -> Result<Handout> {
        self.member(address)?.lease(request, wait, interrupt)
    }

    fn settle(
        &self,
        address: &Address,
        deliveries: &[Delivery],
        action: &Action,
    ) -> Result<Vec<Option<Micros>>> {
        let member = lock(self.live()).members.get(address).cloned();
        member.map_or_else(
            || Ok(vec![None; deliveries.len()]),
            |member| member.settle(deliveries, action),
        )
    }

    fn stats(&self, address: &Address) -> Result<Stats> {
        self.member(address)?.stats()
    }

    fn dead_letters(
        &self,
        address: &Address,
        limit: usize,
        after: Option<MessageId>,
    ) -> Result<Vec<Dead>> {
        self.member(address)?.catch_up()?;
        letters::list(&*self.cluster()?, address, limit, after)
    }

    fn hurry(&self) {
        let deadline = Instant::now() + FAREWELL.min(self.config.timeout);
        lock(self.live()).members.values().for_each(|member| member.hurry(deadline));
    }

    fn close(&self) {
        self.closed.store(true, Ordering::Release);
        let cluster = lock(self.live()).cluster.take();
        self.dismiss(|_| true);
        crate::pool::spawn(move || drop(cluster));
    }
}
