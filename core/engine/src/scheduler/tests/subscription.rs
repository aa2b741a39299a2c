//! Just enough of a subscription to lease from and settle with.

use std::collections::{HashMap, HashSet};

use crate::scheduler::protocol::{Backlog, Leasable};
use ackline_rules::delivery::followers::{Followers, Turn};
use ackline_rules::delivery::rows::{Delivery, Token};
use ackline_rules::delivery::settle::Action;
use ackline_rules::time::{Micros, NEVER};

#[derive(Debug, Clone, Copy)]
pub struct Leased {
    pub delivery: Delivery,
    pub attempt: u32,
    pub size: usize,
    pub turn: Turn,
}

impl Leasable for Leased {
    fn delivery(&self) -> Delivery {
        self.delivery
    }

    fn attempt(&self) -> u32 {
        self.attempt
    }

    fn size(&self) -> usize {
        self.size
    }

    fn turn(&self) -> Turn {
        self.turn
    }
}

#[derive(Default)]
pub struct Entry {
    pub key: Option<u32>,
    pub size: usize,
    /// The end of its lease or delay.
    pub due: Micros,
    pub token: Option<u64>,
    pub attempts: u32,
    pub deliveries: u32,
    pub is_settled: bool,
    /// Every call that took effect, but for extends.
    pub verdicts: Vec<(Micros, Action)>,
}

impl Entry {
    pub fn is_acked(&self) -> bool {
        matches!(self.verdicts.last(), Some((_, Action::Ack)))
    }
}

#[derive(Default)]
pub struct Subscription {
    pub entries: Vec<Entry>,
    /// 0 for no limit.
    pub max_attempts: u32,
    pub lease_sizes: Vec<usize>,
}

impl Subscription {
    pub fn publish(&mut self, count: usize, key: Option<u32>) {
        self.entries.extend((0..count).map(|_| Entry { key, ..Entry::default() }));
    }

    pub fn lease(
        &mut self,
        now: Micros,
        limit: u32,
        visibility: Micros,
        followers: Option<&Followers>,
    ) -> Vec<Leased> {
        self.take_back_expired_followers(now);
        let (token, mut leased) = (self.lease_sizes.len() as u64, Vec::new());
        for (offset, follows) in self.choose(now, limit, followers) {
            let turn = match follows {
                Some(ahead) => Turn::After(self.delivery(ahead).unwrap()),
                None if self.entries[offset].key.is_some() => Turn::First,
                None => Turn::Unordered,
            };
            let entry = &mut self.entries[offset];
            (entry.token, entry.due) = (Some(token), now + visibility);
            entry.attempts += 1;
            entry.deliveries += 1;
            let (attempt, size) = (entry.attempts, entry.size);
            leased.push(Leased { delivery: self.delivery(offset).unwrap(), attempt, size, turn });
        }
        self.lease_sizes.extend(Some(leased.len()).filter(|&size| size > 0));
        leased
    }

    pub fn can_lease(&self, now: Micros, followers: Option<&Followers>) -> bool {
        !self.choose(now, 1, followers).is_empty()
    }

    /// Whether the message after this one of its key is leased.
    pub fn is_followed(&self, delivery: Delivery) -> bool {
        let mut onward = self.entries[delivery.offset as usize..].iter();
        let key = onward.next().unwrap().key;
        key.is_some() && onward.find(|it| it.key == key).is_some_and(|it| it.token.is_some())
    }

    fn delivery(&self, offset: usize) -> Option<Delivery> {
        let token = Token::from_bits(self.entries[offset].token?);
        Some(Delivery { token, offset: offset as u64 })
    }

    /// Offsets, each with the one that it follows.
    fn choose(
        &self,
        now: Micros,
        limit: u32,
        followers: Option<&Followers>,
    ) -> Vec<(usize, Option<usize>)> {
        let depth = followers.map_or(1, |followers| followers.depth);
        let tails = followers.map_or(&[][..], |followers| &followers.tails);
        // For each key: its last message so far, and how many may follow that one.
        let mut chains = HashMap::new();
        let choice = |(offset, entry): (usize, &Entry)| {
            let ahead = entry.key.and_then(|key| chains.get(&key).copied());
            let is_untried = entry.attempts == 0 && entry.token.is_none();
            let (choice, room) = match ahead {
                _ if entry.due > now => {
                    let tail = tails.iter().find(|it| Some(it.delivery) == self.delivery(offset));
                    (None, tail.filter(|_| entry.attempts == 1).map_or(0, |tail| tail.room))
                }
                None => (Some((offset, None)), if is_untried { depth - 1 } else { 0 }),
                Some((last, room @ 1..)) if is_untried => (Some((offset, Some(last))), room - 1),
                Some(_) => (None, 0),
            };
            chains.extend(entry.key.map(|key| (key, (offset, room))));
            choice
        };
        let open = self.entries.iter().enumerate().filter(|(_, entry)| !entry.is_settled);
        open.filter_map(choice).take(limit as usize).collect()
    }

    fn take_back_expired_followers(&mut self, now: Micros) {
        let (mut keys, mut expired) = (HashSet::new(), HashSet::new());
        for entry in self.entries.iter_mut().filter(|entry| !entry.is_settled) {
            let Some(key) = entry.key else { continue };
            expired.extend((entry.token.is_some() && entry.due <= now).then_some(key));
            if !keys.insert(key) && expired.contains(&key) && entry.token.take().is_some() {
                (entry.due, entry.attempts) = (now, entry.attempts - 1);
            }
        }
    }

    pub fn settle(&mut self, now: Micros, deliveries: &[Delivery], action: &Action) -> Vec<bool> {
        let settle = |delivery: &Delivery| {
            let entry = &mut self.entries[delivery.offset as usize];
            if entry.token != Some(delivery.token.bits()) {
                return false;
            }
            match action {
                Action::Extend { visibility } => {
                    entry.due = now + visibility;
                    return true;
                }
                Action::Postpone { delay, .. } => {
                    (entry.due, entry.attempts) = (now + delay, entry.attempts - 1)
                }
                Action::Release => (entry.due, entry.attempts) = (now, entry.attempts - 1),
                Action::Nack { delay, .. } if entry.attempts != self.max_attempts => {
                    entry.due = now + delay;
                }
                _ => entry.is_settled = true,
            }
            entry.token = None;
            entry.verdicts.push((now, action.clone()));
            true
        };
        deliveries.iter().map(settle).collect()
    }

    pub fn backlog(&self, now: Micros) -> Backlog {
        let open = self.entries.iter().filter(|entry| !entry.is_settled);
        Backlog {
            lag: open.clone().count() as u64,
            ready: open.filter(|e| e.due <= now).count() as u64,
        }
    }

    pub fn next_due(&self, now: Micros) -> Micros {
        let open = self.entries.iter().filter(|entry| !entry.is_settled && entry.due > now);
        open.map(|entry| entry.due).min().unwrap_or(NEVER)
    }

    pub fn leased(&self, now: Micros) -> usize {
        self.entries.iter().filter(|entry| entry.token.is_some() && entry.due > now).count()
    }

    pub fn acked(&self) -> usize {
        self.entries.iter().filter(|entry| entry.is_acked()).count()
    }
}
