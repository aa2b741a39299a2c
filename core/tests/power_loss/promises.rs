//! What the calls up to a cut were told, and the check that the files bear it out.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use ackline::Durability::{self, Relaxed, Strict};

use super::journal::{Call, Number};
use super::recovery::Found;
use super::writer::NUMBERS;

#[derive(Default)]
pub struct Promises {
    /// Every publish that was begun, by its first number, with the levels that confirmed it.
    publishes: BTreeMap<Number, (Range<Number>, Vec<Durability>)>,
    /// The messages for which an ack was begun.
    settling: BTreeSet<Number>,
    acked: Vec<(Number, Durability)>,
    forwarding: BTreeSet<Number>,
    forwarded: Vec<(Number, Durability)>,
    settings: Vec<(String, u64, Durability)>,
    leased: Vec<(Number, Durability)>,
    /// The receipts of leases that were never settled.
    pub kept: BTreeMap<Number, String>,
    pub receipts: Vec<(u64, String)>,
    pub cleaned_up: u64,
}

/// What was confirmed and yet undone, as its level allows.
#[derive(Debug, Default)]
pub struct Losses {
    pub publishes: usize,
    pub acks: usize,
}

impl Promises {
    pub fn note(&mut self, level: Durability, call: &Call) {
        match call {
            Call::Publishing(numbers) => {
                self.publishes.entry(numbers.start).or_insert((numbers.clone(), Vec::new()));
            }
            Call::Published(numbers) => {
                self.publishes.get_mut(&numbers.start).unwrap().1.push(level)
            }
            Call::Leased { number, offset, receipt, is_kept } => {
                self.receipts.push((*offset, receipt.clone()));
                if *is_kept {
                    self.leased.push((*number, level));
                    self.kept.insert(*number, receipt.clone());
                }
            }
            Call::Acking(numbers) => self.settling.extend(numbers),
            Call::Acked(numbers) => self.acked.extend(numbers.iter().map(|&n| (n, level))),
            Call::Forwarding(number) => _ = self.forwarding.insert(*number),
            Call::Forwarded(number) => self.forwarded.push((*number, level)),
            Call::Configured { topic, seconds } => {
                self.settings.push((topic.clone(), *seconds, level))
            }
            Call::CleanedUp { messages } => self.cleaned_up += messages,
        }
    }

    pub fn check(&self, found: &Found, losses: &mut Losses) {
        self.check_publishes(found, losses);
        for (number, level) in self.acked.iter().filter(|(n, _)| found.unsettled.contains(n)) {
            assert_ne!(*level, Strict, "the ack of {number} was undone");
            losses.acks += 1;
        }
        for (number, level) in self.leased.iter().filter(|(n, _)| !found.leases.contains(n)) {
            assert_ne!(*level, Strict, "the lease of {number} was undone");
        }
        for (number, level) in self.forwarded.iter().filter(|(n, _)| !found.copies.contains(n)) {
            assert_eq!(*level, Relaxed, "the copy of {number} is lost");
        }
        assert!(found.copies.is_subset(&self.forwarding), "a copy came from nowhere");
        assert!(found.copies.is_disjoint(&found.unsettled), "a copy was stored without its ack");
        for (topic, seconds, level) in &self.settings {
            match found.retentions.get(topic) {
                Some(retention) => assert_eq!(retention.as_secs(), *seconds),
                None => assert_eq!(*level, Relaxed, "the topic {topic:?} is lost"),
            }
        }
    }

    fn check_publishes(&self, found: &Found, losses: &mut Losses) {
        let is_there = |n: &Number| found.unsettled.contains(n) || found.copies.contains(n);
        let (mut accounted_for, mut last_lost) = (0, None);
        for (numbers, levels) in self.publishes.values() {
            let is_missing = numbers.clone().any(|n| !is_there(&n) && !self.settling.contains(&n));
            if numbers.clone().any(|n| is_there(&n)) {
                assert!(!is_missing, "only a part of the batch {numbers:?} is stored");
                assert_ne!(last_lost, Some(numbers.start / NUMBERS), "{numbers:?} follows a gap");
                accounted_for += numbers.clone().filter(is_there).count();
            } else if is_missing && !levels.is_empty() {
                assert!(levels.iter().all(|level| *level == Relaxed), "{numbers:?} are lost");
                losses.publishes += 1;
                last_lost = Some(numbers.start / NUMBERS);
            }
        }
        let stored = found.unsettled.union(&found.copies).count();
        assert_eq!(accounted_for, stored, "a message came from nowhere");
    }
}
