//! The chunk in which each subscription's last claim ended, so that small leases fetch it once.
//!
//! The server decides whether it is still the right one. Clean-up only ever takes messages out of a
//! chunk, so its count tells its versions apart.

use std::collections::VecDeque;
use std::sync::Mutex;

use crate::statement::bigint;
use ackline_backend::Claim;
use ackline_backend::sync::lock;
use ackline_rules::delivery::rows::Chunk;

const CACHED_CHUNKS: usize = 64;

#[derive(Default)]
pub struct ChunkCache(Mutex<VecDeque<Entry>>);

struct Entry {
    topic: String,
    subscription: String,
    cached: Cached,
}

#[derive(Clone)]
pub struct Cached {
    pub topic_id: i64,
    pub chunk: Chunk,
}

impl ChunkCache {
    pub fn get(&self, claim: &Claim) -> Option<Cached> {
        Some(lock(&self.0).iter().find(|entry| entry.is_for(claim))?.cached.clone())
    }

    pub fn set(&self, claim: &Claim, cached: Option<Cached>) {
        let mut entries = lock(&self.0);
        entries.retain(|entry| !entry.is_for(claim));
        if let Some(cached) = cached {
            let (topic, subscription) = (claim.topic.to_owned(), claim.subscription.to_owned());
            entries.push_front(Entry { topic, subscription, cached });
            entries.truncate(CACHED_CHUNKS);
        }
    }
}

impl Entry {
    fn is_for(&self, claim: &Claim) -> bool {
        self.topic == claim.topic && self.subscription == claim.subscription
    }
}

impl Cached {
    /// As `unless_cached` in `sql/claim.sql` takes it.
    pub fn identity(&self) -> Vec<i64> {
        let outline = self.chunk.outline;
        vec![self.topic_id, bigint(outline.last), outline.published_at, outline.count.into()]
    }
}
