//! Consumers that hold several messages of a key, played step by step against a store.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use ackline_engine::hooks;
use ackline_rules::delivery::followers::{Followers, Tail, Turn};
use ackline_rules::receipt::Address;
use proptest::collection::vec;
use proptest::prelude::*;

use crate::harness::*;

const CONSUMERS: usize = 3;
type Key = u8;

#[derive(Debug, Clone)]
pub enum Step {
    /// One message for each key.
    Publish(Vec<Key>),
    Lease {
        consumer: usize,
        limit: u32,
        depth: usize,
        extends: bool,
    },
    /// Whoever holds the key acks a batch of it, and then may fail the next message.
    Work {
        key: Key,
        acks: usize,
        failure: Option<Failure>,
    },
    /// Gives back the followers that an earlier failure left with their consumer.
    ReleaseStranded,
    Redrive,
    /// Every consumer dies, and its leases expire.
    Crash,
}

#[derive(Debug, Clone, Copy)]
pub struct Failure {
    rejects: bool,
    /// Its followers are not given back yet.
    strands: bool,
}

/// Each consumer's `key_batch`, and the steps.
pub fn sequence() -> impl Strategy<Value = (Vec<u32>, Vec<Step>)> {
    let key = || 0..4u8;
    let failure = any::<(bool, bool)>().prop_map(|(rejects, strands)| Failure { rejects, strands });
    let lease = (0..CONSUMERS, prop_oneof![1..8u32, Just(300)], prop_oneof![1..6usize, Just(200)]);
    let step = prop_oneof![
        20 => vec(key(), 1..10).prop_map(Step::Publish),
        1 => vec(key(), 200..700).prop_map(Step::Publish),
        40 => (lease, any::<bool>()).prop_map(|((consumer, limit, depth), extends)| {
            Step::Lease { consumer, limit, depth, extends }
        }),
        60 => (key(), 0..5usize, proptest::option::weighted(0.3, failure))
            .prop_map(|(key, acks, failure)| Step::Work { key, acks, failure }),
        6 => Just(Step::ReleaseStranded),
        6 => Just(Step::Redrive),
        3 => Just(Step::Crash),
    ];
    (vec(1..5u32, CONSUMERS), vec(step, 0..100))
}

struct Unsettled {
    key: Key,
    attempts: u32,
    /// The contract leaves open where in its key's order it goes.
    is_redriven: bool,
}

/// The messages of one key that one consumer holds.
struct Line {
    consumer: usize,
    messages: VecDeque<Message>,
}

pub struct Fleet<'a> {
    w: &'a World,
    key_batches: Vec<u32>,
    published: u64,
    unsettled: BTreeMap<u64, Unsettled>,
    dead: BTreeMap<u64, Key>,
    lines: BTreeMap<Key, Line>,
    stranded: Vec<Message>,
}

impl<'a> Fleet<'a> {
    pub fn new(w: &'a World, key_batches: Vec<u32>) -> Self {
        w.delete_topic(T).unwrap();
        w.subscribe(T, S, ordered().max_attempts(0)).unwrap();
        let (unsettled, dead, lines, stranded) = Default::default();
        Self { w, key_batches, published: 0, unsettled, dead, lines, stranded }
    }

    pub fn apply(&mut self, step: &Step) {
        match *step {
            Step::Publish(ref keys) => self.publish(keys),
            Step::Lease { consumer, limit, depth, extends } => {
                self.lease(consumer, limit, depth, extends);
            }
            Step::Work { key, acks, failure } => self.work(key, acks, failure),
            Step::ReleaseStranded => self.release_stranded(),
            Step::Redrive => self.redrive(),
            Step::Crash => self.crash(),
        }
    }

    /// Whatever is left must still come out.
    pub fn finish(mut self) {
        self.crash();
        self.key_batches[0] = 1000;
        while !self.unsettled.is_empty() {
            self.lease(0, 1000, 1000, false);
            assert!(!self.lines.is_empty(), "a message is stuck");
            for key in Vec::from_iter(self.lines.keys().copied()) {
                self.work(key, 1000, None);
            }
        }
        assert_eq!(self.w.counts(), [0, 0, 0, self.dead.len() as u64]);
    }

    fn publish(&mut self, keys: &[Key]) {
        let items = keys.iter().map(|key| Outgoing::new("x").key(key.to_string()));
        self.w.publish_batch(T, items).unwrap();
        for &key in keys {
            self.unsettled
                .insert(self.published, Unsettled { key, attempts: 0, is_redriven: false });
            self.published += 1;
        }
    }

    fn lease(&mut self, consumer: usize, limit: u32, depth: usize, extends: bool) {
        let own = self.lines.values().filter(|line| extends && line.consumer == consumer);
        let tail = |line: &Line| Tail {
            delivery: hooks::delivery(line.messages.back().unwrap()).unwrap(),
            room: depth,
        };
        let (key_batch, tails) = (self.key_batches[consumer], own.map(tail).collect());
        let followers = Followers { consumer: consumer as u64, depth, key_batch, tails };
        let (address, options) = (Address::new(T, S).unwrap(), LeaseOptions::new().limit(limit));
        let leased = hooks::lease_followers(self.w, address, &options, followers).unwrap();

        let is_full = leased.len() == limit as usize;
        let mut counts = BTreeMap::<Key, usize>::new();
        for message in leased {
            let key = self.take(consumer, message);
            *counts.entry(key).or_default() += 1;
        }
        assert!(counts.values().all(|&count| count <= depth), "too deep: {counts:?}");
        let waiting: BTreeSet<_> = self.unsettled.values().map(|open| open.key).collect();
        let is_stranded =
            |key| self.stranded.iter().any(|it| self.unsettled[&it.offset()].key == key);
        for key in waiting.into_iter().filter(|&key| !is_full && !is_stranded(key)) {
            assert!(self.lines.contains_key(&key), "key {key} was left waiting");
        }
    }

    /// Checks one leased message, and puts it in its line. Returns its key.
    fn take(&mut self, consumer: usize, message: Message) -> Key {
        let (offset, turn) = (message.offset(), hooks::received(&message).lease.unwrap().turn);
        let Unsettled { key, attempts, is_redriven } = self.unsettled[&offset];
        assert_eq!(message.attempt(), attempts + 1, "offset {offset}");
        let line = self.lines.entry(key).or_insert(Line { consumer, messages: VecDeque::new() });
        let expected = line.messages.back().map(|last| hooks::delivery(last).unwrap());
        assert_eq!(turn, expected.map_or(Turn::First, Turn::After), "offset {offset}");
        assert_eq!(line.consumer, consumer);
        assert!(turn == Turn::First || (attempts == 0 && line.messages[0].attempt() == 1));

        let earlier = self.unsettled.range(..offset).filter(|(_, open)| open.key == key);
        for (earlier, _) in earlier.filter(|(_, open)| !is_redriven && !open.is_redriven) {
            let is_ahead = line.messages.iter().any(|message| message.offset() == *earlier);
            assert!(is_ahead, "offset {offset} overtook {earlier}");
        }
        line.messages.push_back(message);
        key
    }

    fn work(&mut self, key: Key, acks: usize, failure: Option<Failure>) {
        let Some(Line { consumer, mut messages }) = self.lines.remove(&key) else { return };
        let count = acks.min(self.key_batches[consumer] as usize).min(messages.len());
        let done: Vec<_> = messages.drain(..count).collect();
        assert_eq!(self.w.ack_messages(&done).unwrap(), vec![true; count]);
        done.iter().for_each(|message| _ = self.unsettled.remove(&message.offset()));
        if let Some(Failure { rejects, strands }) = failure
            && let Some(failed) = messages.pop_front()
        {
            if rejects {
                assert!(failed.reject(None).unwrap());
                self.unsettled.remove(&failed.offset());
                self.dead.insert(failed.offset(), key);
            } else {
                assert!(failed.nack(at_once()).unwrap());
                self.unsettled.get_mut(&failed.offset()).unwrap().attempts += 1;
            }
            self.stranded.extend(messages.drain(..));
            if !strands {
                self.release_stranded();
            }
        }
        self.lines.extend((!messages.is_empty()).then_some((key, Line { consumer, messages })));
    }

    fn release_stranded(&mut self) {
        self.stranded.drain(..).for_each(|message| assert!(message.release().unwrap()));
    }

    fn redrive(&mut self) {
        assert_eq!(self.w.redrive(T, S, None).unwrap(), self.dead.len() as u64);
        let again = |(offset, key)| (offset, Unsettled { key, attempts: 0, is_redriven: true });
        self.unsettled.extend(std::mem::take(&mut self.dead).into_iter().map(again));
    }

    /// Only the messages that may have started spend an attempt.
    fn crash(&mut self) {
        self.release_stranded();
        for Line { consumer, messages } in std::mem::take(&mut self.lines).into_values() {
            for started in messages.iter().take(self.key_batches[consumer] as usize) {
                self.unsettled.get_mut(&started.offset()).unwrap().attempts += 1;
            }
        }
        self.w.pass(LEASE);
        assert_eq!(self.w.counts(), [self.unsettled.len() as u64, 0, 0, self.dead.len() as u64]);
    }
}
