//! One case's store, with shorthand for the usual subscription.

use std::ops::Deref;

use ackline::{ConnectOptions, Durability, LeaseOptions, Stats};
use tempfile::TempDir;

use super::*;

pub struct World {
    pub kind: Kind,
    pub url: String,
    client: Client,
    _folder: TempDir,
}

impl World {
    pub fn new(backend: &Backend) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let url = backend.fresh_url(folder.path());
        let client = Client::connect(quick(&url)).unwrap();
        Self { kind: backend.kind, url, client, _folder: folder }
    }

    pub fn other_client(&self) -> Client {
        Client::connect(quick(&self.url)).unwrap()
    }

    /// Publishes the numbers below `count`, so that on a new topic each is its own offset.
    pub fn fill(&self, count: u64) {
        self.subscribe(T, S, SubscribeOptions::new()).unwrap();
        self.publish_batch(T, (0..count).map(|number| number.to_string())).unwrap();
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

    /// Each dead letter's offset and reason.
    pub fn dead(&self) -> Vec<(u64, String)> {
        let letters = self.dead_letters(T, S, 100, None).unwrap().into_iter();
        letters.map(|letter| (letter.offset(), letter.reason.unwrap_or_default())).collect()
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
