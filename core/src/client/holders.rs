//! How a client's consumers hear of what the application does to the messages they hold.
//!
//! Until a consumer starts, each call here is one look at a null pointer.

use std::collections::{HashSet, VecDeque};
use std::sync::{Arc, Mutex};

use super::Client;
use crate::consumer::Engine;
use crate::delivery::rows::Delivery;
use crate::delivery::settle::Action;
use crate::process::PerProcess;
use crate::sync::lock;
use crate::time::{CENTURY, Micros};
use crate::{Receipt, Result};

/// A lost delivery is remembered until this many later ones have been lost.
const LOSSES_KEPT: usize = 100_000;

/// A forked child starts with none, and so leaves its parent's alone.
#[derive(Default)]
pub struct Holders(PerProcess<Registry>);

#[derive(Default)]
struct Registry {
    consumers: Mutex<Vec<Arc<Engine>>>,
    /// Kept here because a handler can outlive its consumer.
    lost: Mutex<Losses>,
}

#[derive(Default)]
struct Losses {
    members: HashSet<Delivery>,
    oldest_first: VecDeque<Delivery>,
}

/// Keeps consumers from settling messages that the application is settling. Dropping it hands
/// them back.
#[must_use]
pub struct Claim(Vec<(Arc<Engine>, Claimed)>);

/// Deliveries, each with the index of its receipt.
type Claimed = Vec<(usize, Delivery)>;

impl Client {
    pub(crate) fn holders(&self) -> &Holders {
        &self.shared.holders
    }
}

impl Holders {
    pub fn add(&self, consumer: Arc<Engine>) {
        lock(&self.0.get_or_init(Registry::default).consumers).push(consumer);
    }

    pub fn remove(&self, consumer: &Engine) {
        if let Some(registry) = self.0.get() {
            lock(&registry.consumers).retain(|other| !std::ptr::eq(&**other, consumer));
        }
    }

    /// Drains them all at once.
    pub fn stop_all(&self) {
        let consumers = self.matching(|_| true);
        consumers.iter().for_each(|consumer| consumer.stop(None));
        for consumer in consumers {
            consumer.wait_for_drain(CENTURY);
        }
    }

    pub fn claim(&self, receipts: &[Receipt]) -> Claim {
        let claim = |consumer: Arc<Engine>| {
            let own = receipts.iter().enumerate().filter(|(_, receipt)| consumer.serves(receipt));
            let mut own: Vec<_> = own.map(|(index, receipt)| (index, receipt.delivery)).collect();
            consumer.update(|scheduler| own.retain(|&(_, held)| scheduler.ledger.claim(held)));
            (!own.is_empty()).then_some((consumer, own))
        };
        Claim(self.serving(receipts).into_iter().filter_map(claim).collect())
    }

    /// The application may have shortened these leases.
    pub fn extended(&self, receipts: &[Receipt], visibility: Micros) {
        for consumer in self.serving(receipts) {
            consumer.update(|scheduler| scheduler.ledger.renew_within(visibility));
        }
    }

    /// Finds the consumer that holds a message, which then leaves the outcome to an `Ack`.
    pub fn delegate(&self, receipt: &Receipt) -> Result<Option<Arc<Engine>>> {
        for consumer in self.serving(std::slice::from_ref(receipt)) {
            if consumer.update(|scheduler| scheduler.ledger.delegate(receipt.delivery))? {
                return Ok(Some(consumer));
            }
        }
        Ok(None)
    }

    pub fn record_lost(&self, deliveries: &[Delivery]) {
        let Some(registry) = self.0.get() else { return };
        let Losses { members, oldest_first } = &mut *lock(&registry.lost);
        members.extend(deliveries);
        oldest_first.extend(deliveries);
        for forgotten in oldest_first.drain(..oldest_first.len().saturating_sub(LOSSES_KEPT)) {
            members.remove(&forgotten);
        }
    }

    pub fn is_lost(&self, receipt: &Receipt) -> bool {
        let holders = self.serving(std::slice::from_ref(receipt));
        let is_recorded =
            |registry: &Registry| lock(&registry.lost).members.contains(&receipt.delivery);
        holders.iter().any(|consumer| consumer.has_lapsed(receipt.delivery))
            || self.0.get().is_some_and(is_recorded)
    }

    fn serving(&self, receipts: &[Receipt]) -> Vec<Arc<Engine>> {
        self.matching(|consumer| receipts.iter().any(|receipt| consumer.serves(receipt)))
    }

    fn matching(&self, wanted: impl Fn(&Engine) -> bool) -> Vec<Arc<Engine>> {
        let Some(registry) = self.0.get() else { return Vec::new() };
        lock(&registry.consumers).iter().filter(|consumer| wanted(consumer)).cloned().collect()
    }
}

impl Claim {
    /// The back end has answered, so the consumers let go. `ours` is asked by receipt's index.
    pub fn settle(mut self, action: &Action, ours: impl Fn(usize) -> bool) {
        for (consumer, claimed) in self.0.drain(..) {
            consumer.update(|scheduler| {
                for (index, delivery) in claimed {
                    scheduler.ledger.settled_by_application(delivery, action, ours(index));
                }
            });
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        for (consumer, claimed) in self.0.drain(..) {
            consumer.update(|scheduler| {
                claimed.into_iter().for_each(|(_, delivery)| scheduler.ledger.unclaim(delivery));
            });
        }
    }
}
