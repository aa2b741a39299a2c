//! One case's store, with a client on virtual time and shorthand for the usual subscription.

use std::ops::Deref;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use ackline::{DeadLetter, ManualClock, Stats};
use tempfile::TempDir;

use super::*;

pub struct World {
    pub kind: Kind,
    pub url: String,
    client: Client,
    clock: ManualClock,
    pub folder: TempDir,
}

impl World {
    pub fn new(backend: &Backend) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let url = backend.fresh_url(folder.path());
        // All sixteen digits matter, so a store that rounds times is caught.
        let start = UNIX_EPOCH + Duration::from_micros(1_700_000_000_123_457);
        let clock = ManualClock::starting_at(start);
        let client = Client::connect(quick(&url).clock(clock.clone())).unwrap();
        Self { kind: backend.kind, url, client, clock, folder }
    }

    /// Options for another client of this store, on the same virtual time.
    pub fn options(&self) -> ConnectOptions {
        quick(&self.url).clock(self.clock.clone())
    }

    /// A second client. Memory is private, so there it is the same one.
    pub fn other_client(&self) -> Client {
        match self.kind {
            Kind::Memory => self.client.clone(),
            _ => Client::connect(self.options()).unwrap(),
        }
    }

    /// A client on the store's own clock. A case that uses one makes no calls on virtual time.
    pub fn in_real_time(&self) -> Client {
        Client::connect(quick(&self.url)).unwrap()
    }

    pub fn can(&self, capability: Capability) -> bool {
        self.capabilities().unwrap().contains(&capability)
    }

    pub fn now(&self) -> SystemTime {
        self.clock.now()
    }

    pub fn pass(&self, time: Duration) {
        self.clock.advance(time);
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
        self.publish_batch(T, items).unwrap();
    }

    #[track_caller]
    pub fn take(&self, limit: u32) -> Vec<Message> {
        self.take_from(S, limit)
    }

    #[track_caller]
    pub fn take_from(&self, subscription: &str, limit: u32) -> Vec<Message> {
        self.lease_topic(T, subscription, LeaseOptions::new().limit(limit)).unwrap()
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

    #[track_caller]
    pub fn dead(&self) -> Vec<DeadLetter> {
        self.dead_letters(T, S, 100, None).unwrap()
    }

    /// Each dead letter as `text#attempt`.
    #[track_caller]
    pub fn dead_attempts(&self) -> Vec<String> {
        attempts(&self.dead().into_iter().map(|letter| letter.message).collect::<Vec<_>>())
    }

    /// The texts still in the topic, as a newcomer would find them.
    #[track_caller]
    pub fn stored(&self) -> Vec<String> {
        self.subscribe(T, "newcomer", SubscribeOptions::new()).unwrap();
        let found = self.take_from("newcomer", 10_000);
        assert!(self.unsubscribe(T, "newcomer").unwrap());
        texts(&found)
    }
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
            let client = self.other_client();
            for topic in client.list_topics().unwrap() {
                client.delete_topic(&topic.name).unwrap();
            }
        }
    }
}
