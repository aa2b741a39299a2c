//! One case's store, with shorthand for the usual subscription.

use std::ops::Deref;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ackline::{ConnectOptions, Durability, LeaseOptions, Stats};
use tempfile::TempDir;

use super::*;

pub struct World {
    pub kind: Kind,
    pub url: String,
    backend: Backend,
    client: Client,
    filled: AtomicU64,
    _folder: TempDir,
}

impl World {
    pub fn new(backend: &Backend) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let url = backend.fresh_url(folder.path());
        let client = Client::connect(quick(&url)).unwrap();
        backend.topic(&client, "orders");
        let (kind, backend, filled) = (backend.kind, backend.clone(), AtomicU64::new(0));
        Self { kind, url, backend, client, filled, _folder: folder }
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

    pub fn other_client(&self) -> Client {
        let client = Client::connect(quick(&self.url)).unwrap();
        self.introduce(&client).unwrap();
        client
    }

    /// Gives a new client this one's usual subscription, where the back end does not.
    pub fn introduce(&self, client: &Client) -> ackline::Result<()> {
        if self.can(Capability::SharedState) {
            return Ok(());
        }
        let max_attempts = self.list_subscriptions(T)?[0].max_attempts;
        client.subscribe(T, S, SubscribeOptions::new().max_attempts(max_attempts))
    }

    /// Publishes the next `count` numbers, from 0 on.
    pub fn fill(&self, count: u64) {
        self.subscribe(T, S, SubscribeOptions::new()).unwrap();
        let first = self.filled.fetch_add(count, Relaxed);
        self.publish_batch(T, (first..first + count).map(|number| number.to_string())).unwrap();
    }

    pub fn fill_with_attempts(&self, count: u64, max_attempts: u32) {
        self.subscribe(T, S, SubscribeOptions::new().max_attempts(max_attempts)).unwrap();
        self.fill(count);
    }

    /// Leases all that is available.
    pub fn take(&self) -> Vec<Message> {
        self.lease_topic(T, S, LeaseOptions::new().limit(10_000)).unwrap()
    }

    pub fn state(&self) -> Stats {
        self.stats(T, S).unwrap()
    }

    /// Leases all that a pipeline has published to `topic`.
    pub fn published(&self, topic: &str) -> Vec<Message> {
        let reader = names::subscription("reader");
        self.subscribe(topic, &reader, SubscribeOptions::new()).unwrap();
        let (mut all, options) = (Vec::new(), LeaseOptions::new().limit(10_000).visibility(HOUR));
        eventually("all are leased", || {
            all.extend(self.lease_topic(topic, &reader, options.clone()).unwrap());
            self.stats(topic, &reader).unwrap().ready == 0
        });
        all
    }

    /// Whether the only message left waits out a nack, which is a lease unless leases are exact.
    pub fn has_only_one_nacked(&self) -> bool {
        let Stats { lag, leased, delayed, .. } = self.state();
        (lag, if self.can(Capability::ExactLeases) { delayed } else { leased }) == (1, 1)
    }

    /// Each dead letter's number and reason.
    pub fn dead(&self) -> Vec<(u64, String)> {
        let letters = self.dead_letters(T, S, 100, None).unwrap().into_iter();
        let mut dead: Vec<_> =
            letters.map(|letter| (letter.number(), letter.reason.unwrap_or_default())).collect();
        dead.sort();
        dead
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
            backend::delete_topics(&self.url, "");
        }
    }
}
