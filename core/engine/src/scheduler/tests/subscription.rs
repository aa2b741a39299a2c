//! Just enough of a subscription to lease from and settle with.

use std::collections::HashSet;

use crate::scheduler::protocol::{Backlog, Leasable};
use ackline_rules::delivery::rows::{Delivery, Token};
use ackline_rules::delivery::settle::Action;
use ackline_rules::time::{Micros, NEVER};

#[derive(Clone, Copy)]
pub struct Leased {
    pub delivery: Delivery,
    pub attempt: u32,
    pub size: usize,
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
    pub settle_calls: usize,
    pub lease_sizes: Vec<usize>,
}

impl Subscription {
    pub fn publish(&mut self, count: usize, key: Option<u32>) {
        self.entries.extend((0..count).map(|_| Entry { key, ..Entry::default() }));
    }

    pub fn lease(&mut self, now: Micros, limit: u32, visibility: Micros) -> Vec<Leased> {
        let token = self.lease_sizes.len() as u64;
        let (mut leased, mut keys) = (Vec::new(), HashSet::new());
        let open = self.entries.iter_mut().zip(0..).filter(|(entry, _)| !entry.is_settled);
        let due = open.filter(|(e, _)| e.key.is_none_or(|key| keys.insert(key)) && e.due <= now);
        for (entry, offset) in due.take(limit as usize) {
            (entry.token, entry.due) = (Some(token), now + visibility);
            entry.attempts += 1;
            entry.deliveries += 1;
            let delivery = Delivery { token: Token::from_bits(token), offset };
            leased.push(Leased { delivery, attempt: entry.attempts, size: entry.size });
        }
        self.lease_sizes.extend(Some(leased.len()).filter(|&size| size > 0));
        leased
    }

    pub fn can_lease(&self, now: Micros) -> bool {
        let mut keys = HashSet::new();
        let mut open = self.entries.iter().filter(|entry| !entry.is_settled);
        open.any(|entry| entry.key.is_none_or(|key| keys.insert(key)) && entry.due <= now)
    }

    pub fn settle(&mut self, now: Micros, deliveries: &[Delivery], action: &Action) -> Vec<bool> {
        self.settle_calls += 1;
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
