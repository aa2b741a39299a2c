//! The model of a topic: a map of messages, and the subscriptions.

use std::collections::{BTreeMap, BTreeSet};

use ackline::MessageId;

use super::flow::Label;
use super::operation::{Item, Name, Seconds};
use super::subscription::Subscription;

pub const DEDUP_WINDOW: Seconds = 10;

#[derive(Debug, Clone, Copy)]
pub struct Record {
    pub offset: u64,
    pub key: Option<u8>,
    pub label: Label,
    pub published_at: Seconds,
    pub available_at: Seconds,
}

#[derive(Default)]
pub struct Topic {
    pub retention: Seconds,
    pub max_age: Option<Seconds>,
    pub log: BTreeMap<u64, Record>,
    /// The id and payload at every offset ever used. `ack_and_publish` reports no ids.
    pub published: Vec<(Option<MessageId>, String)>,
    pub subscriptions: BTreeMap<Name, Subscription>,
    /// Messages that a client's own clean-up was at some moment free to delete.
    pub maybe_gone: BTreeSet<u64>,
    dedup: BTreeMap<u8, Record>,
}

impl Topic {
    pub fn head(&self) -> u64 {
        self.published.len() as u64
    }

    /// Returns the offset of the message that stands for `item`.
    pub fn publish(&mut self, item: &Item, payload: String, now: Seconds) -> u64 {
        let first = item.dedup_id.and_then(|id| self.dedup.get(&id));
        if let Some(first) = first.filter(|first| now < first.published_at + DEDUP_WINDOW) {
            return first.offset;
        }
        let (offset, available_at) = (self.head(), now + item.delay);
        let record =
            Record { offset, key: item.key, label: item.label, published_at: now, available_at };
        self.published.push((None, payload));
        self.log.insert(offset, record);
        self.dedup.extend(item.dedup_id.map(|id| (id, record)));
        self.subscriptions.values_mut().for_each(|subscription| subscription.add(record));
        offset
    }

    fn is_too_old(&self, record: &Record, now: Seconds) -> bool {
        self.max_age.is_some_and(|age| now >= record.published_at + age)
    }

    pub fn has_too_old(&self, now: Seconds) -> bool {
        self.log.values().any(|record| self.is_too_old(record, now))
    }

    fn deletable(&self, now: Seconds) -> Vec<u64> {
        let is_done = |record: &Record| {
            !self.subscriptions.is_empty()
                && now >= record.published_at + self.retention
                && !self.subscriptions.values().any(|one| one.needs_log_at(record.offset))
        };
        let records = self.log.values();
        records.filter(|r| is_done(r) || self.is_too_old(r, now)).map(|r| r.offset).collect()
    }

    pub fn allow_routine_clean_up(&mut self, now: Seconds) {
        self.maybe_gone.extend(self.deletable(now));
    }

    /// Returns how many messages must now be gone, and how many of those cannot have gone before.
    pub fn clean_up(&mut self, now: Seconds) -> (u64, u64) {
        let offsets = self.deletable(now);
        let certain = offsets.iter().filter(|offset| !self.maybe_gone.contains(offset)).count();
        for &offset in &offsets {
            self.log.remove(&offset);
            for subscription in self.subscriptions.values_mut() {
                subscription.expired += u64::from(subscription.lose(offset));
            }
        }
        (offsets.len() as u64, certain as u64)
    }

    /// Checks what the log really holds, and adopts it.
    pub fn observe_log(&mut self, found: &BTreeSet<u64>) {
        assert!(found.iter().all(|offset| self.log.contains_key(offset)), "kept too long");
        let missing = self.log.keys().copied().filter(|offset| !found.contains(offset));
        for offset in missing.collect::<Vec<_>>() {
            assert!(self.maybe_gone.contains(&offset), "offset {offset} was deleted too soon");
            self.log.remove(&offset);
            for subscription in self.subscriptions.values_mut() {
                subscription.lose(offset);
            }
        }
        self.maybe_gone.clear();
    }
}
