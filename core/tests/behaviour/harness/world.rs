//! One case's store, with a client on virtual time and shorthand for the usual subscription.

use std::ops::Deref;
use std::sync::Mutex;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use ackline::{DeadLetter, MessageId, Stats};
use ackline_engine::hooks::{ConnectHooks, ManualClock};
use tempfile::TempDir;

use super::*;

pub struct World {
    pub kind: Kind,
    pub url: String,
    backend: Backend,
    client: Client,
    clock: ManualClock,
    filled: Mutex<Vec<MessageId>>,
    pub folder: TempDir,
}

impl World {
    pub fn new(backend: &Backend) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let url = backend.fresh_url(folder.path());
        // All sixteen digits matter, so a store that rounds times is caught.
        let start = UNIX_EPOCH + Duration::from_micros(1_700_000_000_123_457);
        let clock = ManualClock::starting_at(start);
        let client = Client::connect(on_clock(backend, &url, &clock)).unwrap();
        backend.topic(&client, "orders");
        let (kind, backend, filled) = (backend.kind, backend.clone(), Mutex::default());
        Self { kind, url, backend, client, clock, filled, folder }
    }

    /// Options for another client of this store, on the same virtual time.
    pub fn options(&self) -> ConnectOptions {
        on_clock(&self.backend, &self.url, &self.clock)
    }

    /// A second client, where two share receipts and subscriptions. Elsewhere it is the same one.
    pub fn other_client(&self) -> Client {
        if self.can(Capability::SharedState) { self.rival() } else { self.client.clone() }
    }

    /// A second client that can lease. Memory is private, so there it is the same one.
    pub fn rival(&self) -> Client {
        if self.kind == Kind::Memory {
            return self.client.clone();
        }
        let client = Client::connect(self.options()).unwrap();
        if !self.can(Capability::SharedState) {
            client.subscribe(T, S, SubscribeOptions::new()).unwrap();
        }
        client
    }

    /// A client on the store's own clock. A case that uses one makes no calls on virtual time.
    pub fn in_real_time(&self) -> Client {
        Client::connect(quick(&self.url)).unwrap()
    }

    pub fn can(&self, capability: Capability) -> bool {
        self.backend.can(capability)
    }

    /// This case's name for another topic, which can then be published to.
    pub fn topic(&self, stem: &str) -> String {
        self.backend.topic(&self.client, stem)
    }

    /// A size for bulk work. Each step is a round trip on a broker, so it gets a tenth.
    pub fn many(&self, count: u64) -> u64 {
        if self.kind == Kind::Broker { count / 10 } else { count }
    }

    pub fn now(&self) -> SystemTime {
        self.clock.now()
    }

    pub fn pass(&self, time: Duration) {
        assert!(self.can(Capability::ExactLeases), "this back end has no virtual time");
        self.clock.advance(time);
    }

    /// Lets time pass where it is virtual, for a case that means something without that too.
    pub fn idle(&self, time: Duration) {
        if self.can(Capability::ExactLeases) {
            self.pass(time);
        }
    }

    /// Subscribes if need be, and publishes as one batch.
    pub fn fill(&self, items: impl IntoIterator<Item = impl Into<Outgoing>>) {
        self.fill_with(SubscribeOptions::new(), items);
    }

    pub fn fill_with(
        &self,
        options: SubscribeOptions,
        items: impl IntoIterator<Item = impl Into<Outgoing>>,
    ) {
        self.subscribe(T, S, options).unwrap();
        let ids = self.publish_batch(T, items).unwrap();
        self.filled.lock().unwrap().extend(ids);
    }

    /// With no offsets a back end promises no order, so this restores that of publishing.
    fn put_in_order<V>(&self, mut found: Vec<V>, message: impl Fn(&V) -> &Message) -> Vec<V> {
        if !self.can(Capability::Offsets) {
            let filled = self.filled.lock().unwrap();
            found.sort_by_cached_key(|one| {
                let message = message(one);
                let place = filled.iter().position(|&id| id == message.id());
                (place, message.published_at(), message.payload().to_vec())
            });
        }
        found
    }

    #[track_caller]
    pub fn take(&self, limit: u32) -> Vec<Message> {
        self.take_from(S, limit)
    }

    #[track_caller]
    pub fn take_from(&self, subscription: &str, limit: u32) -> Vec<Message> {
        let leased = self.lease_topic(T, subscription, LeaseOptions::new().limit(limit)).unwrap();
        self.put_in_order(leased, |message| message)
    }

    /// Leases all that is available, which must be `N` messages.
    #[track_caller]
    pub fn take_exactly<const N: usize>(&self) -> [Message; N] {
        self.take(10_000).try_into().unwrap_or_else(|got| panic!("expected {N}, got {got:?}"))
    }

    /// Leases and acks until nothing is available.
    #[track_caller]
    pub fn drain(&self, subscription: &str) -> Vec<Message> {
        let mut all = Vec::new();
        loop {
            let batch = self.take_from(subscription, 1000);
            if batch.is_empty() {
                return all;
            }
            assert_eq!(self.ack_messages(&batch).unwrap(), vec![true; batch.len()]);
            all.extend(batch);
        }
    }

    #[track_caller]
    pub fn state(&self) -> Stats {
        self.stats(T, S).unwrap()
    }

    /// Ready, leased, delayed and dead.
    #[track_caller]
    pub fn counts(&self) -> [u64; 4] {
        let stats = self.state();
        assert_eq!(stats.lag, stats.ready + stats.leased + stats.delayed);
        [stats.ready, stats.leased, stats.delayed, stats.dead]
    }

    /// Compares with [`counts`](Self::counts). Without exact leases, a delayed nack is a lease.
    #[track_caller]
    pub fn assert_counts(&self, [ready, leased, nacked, dead]: [u64; 4]) {
        let delayed = if self.can(Capability::ExactLeases) { nacked } else { 0 };
        assert_eq!(self.counts(), [ready, leased + nacked - delayed, delayed, dead]);
    }

    #[track_caller]
    pub fn dead(&self) -> Vec<DeadLetter> {
        self.put_in_order(self.dead_letters(T, S, 100, None).unwrap(), |letter| &letter.message)
    }

    /// Each dead letter as `text#attempt`.
    #[track_caller]
    pub fn dead_attempts(&self) -> Vec<String> {
        attempts(&self.dead().into_iter().map(|letter| letter.message).collect::<Vec<_>>())
    }

    /// The texts still in the topic, as a newcomer would find them.
    #[track_caller]
    pub fn stored(&self) -> Vec<String> {
        if !self.can(Capability::FanOut) {
            self.subscribe(T, S, SubscribeOptions::new()).unwrap();
            return texts(&self.take(10_000));
        }
        self.subscribe(T, "newcomer", SubscribeOptions::new()).unwrap();
        let found = self.take_from("newcomer", 10_000);
        assert!(self.unsubscribe(T, "newcomer").unwrap());
        texts(&found)
    }
}

fn on_clock(backend: &Backend, url: &str, clock: &ManualClock) -> ConnectOptions {
    if backend.can(Capability::ExactLeases) { quick(url).clock(clock.clone()) } else { quick(url) }
}

/// No case cuts the power, so none needs to wait for the disk.
pub fn quick(url: &str) -> ConnectOptions {
    ConnectOptions::new().url(url).durability(Durability::Relaxed).timeout(PATIENCE)
}

impl Deref for World {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Drop for World {
    /// Leaves no messages on a server. The case itself may have closed its client.
    fn drop(&mut self) {
        self.client.close();
        if self.kind == Kind::Server && !std::thread::panicking() {
            backend::delete_topics(&self.url, "");
        }
    }
}
