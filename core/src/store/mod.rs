//! The log stores. Each keeps rows and offers a few atomic operations; none holds a rule.

#[cfg(test)]
mod fuzz;
mod interrupt;
pub mod patience;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "redis")]
mod redis;
mod sqlite;
mod url;

use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

pub use self::interrupt::Interrupt;
pub use self::url::open;
use crate::delivery::rows::{Chunk, Delivery, NewChunk, Offset, Token};
use crate::delivery::view::{Changes, View};
use crate::sync::{lock, wait_while};
use crate::time::{ManualClock, Micros};
use crate::{Capabilities, Durability, Result};

#[derive(Debug, Clone)]
pub struct Settings {
    pub durability: Durability,
    /// How long one operation may wait for a lock, a connection or a reply.
    pub timeout: Duration,
    /// Stands in for the store's own clock.
    pub clock: Option<ManualClock>,
    /// Whether to set up a store on first use, and a Kafka group at its first `subscribe`.
    pub create: bool,
}

/// Every method blocks, may be called from many threads at once, and goes on working in the child
/// of a fork. An error means that nothing changed, except `unavailable`, after which nobody knows.
/// Every wait that can be long goes through [`patience`].
pub trait Store: Send + Sync {
    fn capabilities(&self) -> Capabilities;

    /// Adds plain messages at the head, all or none, and rings the topic's bell.
    /// Returns `false`, having done nothing, if there is no such topic.
    fn append(&self, topic: &str, chunks: &[NewChunk]) -> Result<bool>;

    /// Leases the next plain messages as one new run, if nothing calls for the rules.
    fn claim(&self, claim: &Claim) -> Result<Claimed>;

    /// Acks members of runs. Each answer says whether that delivery was open in its run and is
    /// now cleared. The rules get a second look at every `false`, so it is always a safe answer.
    fn clear(&self, topic: &str, subscription: &str, acks: &[Delivery]) -> Result<Vec<bool>>;

    /// Calls `decide` and applies its changes, atomically and as if nothing else touched `scopes`
    /// meanwhile. `decide` may be called again after a conflict, and only its last answer counts.
    fn transact(&self, scopes: &[Scope], write: Write, decide: &mut Decide) -> Result<()>;

    /// In any order.
    fn topic_names(&self) -> Result<Vec<String>>;

    /// Starts listening. For as long as the bell is held, any process's append or
    /// [`wake`](crate::delivery::view::TopicChanges::wake) on the topic rings it.
    fn bell(&self, topic: &str) -> Result<Arc<dyn Bell>>;

    /// Frees connections and threads. Called once, when no other call is running.
    fn close(&self);
}

pub type Decide<'a> = dyn FnMut(&mut dyn View) -> Result<Changes> + 'a;

/// What a transaction may touch. The topic or subscription need not exist.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope<'a> {
    /// The topic, its log and all of its subscriptions. Appends that come in between are no
    /// conflict unless this one appends too, or creates or deletes the topic.
    Whole { topic: &'a str },
    /// The topic's row and shelf, and appending. It may create the topic.
    Log { topic: &'a str },
    /// One subscription that already exists, and reading the topic's row and log. Appends that
    /// come in between are no conflict: the rules read only below the head that they saw.
    Subscription { topic: &'a str, subscription: &'a str },
}

/// What is at stake in a transaction, which decides whether it waits for the disk.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Write {
    /// Publishes and settings: synced unless durability is `relaxed`.
    Precious,
    /// Leases and acks, whose loss only redelivers: synced when durability is `strict`.
    Repeatable,
}

#[derive(Debug, Clone, Copy)]
pub struct Claim<'a> {
    pub topic: &'a str,
    pub subscription: &'a str,
    pub limit: u32,
    /// The run ends with the chunk whose body brings it to this size, if not sooner.
    pub max_bytes: usize,
    pub visibility: Micros,
    pub token: Token,
    pub holder: &'a str,
}

#[derive(Debug)]
pub enum Claimed {
    /// The subscription is missing, its gate or a run is due (`<= now`), or its cursor is below
    /// `plain_from`. Nothing changed. This is always a safe answer.
    NeedsRules,
    /// The cursor is at the head. `next_due` is the sooner of the gate and the first run's due time.
    Nothing { now: Micros, next_due: Micros },
    /// The cursor moved from `first` by `count`, and the run is due at `now + visibility`.
    /// `chunks` cover those offsets, in order.
    Run { now: Micros, first: Offset, count: u32, chunks: Vec<Chunk> },
}

/// Tells waiting leases that a topic may have changed.
pub trait Bell: Send + Sync {
    /// A number that changes with every ring. Read it before looking for messages.
    fn rings(&self) -> u64;

    /// Returns once `rings` differs from `seen`, or after `timeout`. It may return early, and
    /// must do so from time to time where rings can be missed.
    fn wait(&self, seen: u64, timeout: Duration);

    /// Rings for this process at least, without any I/O.
    fn ring(&self);
}

/// A bell that only this process rings.
#[derive(Default)]
pub struct LocalBell {
    rings: Mutex<u64>,
    rung: Condvar,
}

impl Bell for LocalBell {
    fn rings(&self) -> u64 {
        *lock(&self.rings)
    }

    fn wait(&self, seen: u64, timeout: Duration) {
        drop(wait_while(&self.rung, lock(&self.rings), timeout, |rings| *rings == seen));
    }

    fn ring(&self) {
        *lock(&self.rings) += 1;
        self.rung.notify_all();
    }
}
