//! What a log store implements: rows, and a few atomic operations on them.

use std::sync::Arc;

use ackline_rules::delivery::rows::{Chunk, Delivery, NewChunk, Offset, Token};
use ackline_rules::delivery::view::{Changes, View};
use ackline_rules::report::log_store_capabilities;
use ackline_rules::time::Micros;
use ackline_rules::{Capabilities, Durability, Result};

use crate::deadline::Deadline;
use crate::notifier::Notifier;

/// [`transact`](Self::transact) is enough for every call. `append`, `claim` and `clear` repeat the
/// rules' plainest cases inside the store, where they take one round trip.
///
/// Methods block until their deadline at most, may be called from many threads at once, and go on
/// working in the child of a fork. An error means that nothing changed, unless it has
/// [`maybe_applied`](ackline_rules::Error::maybe_applied).
pub trait Store: Send + Sync + 'static {
    /// As users know it, for error messages.
    fn name(&self) -> &'static str;

    fn capabilities(&self) -> Capabilities {
        log_store_capabilities()
    }

    /// Adds plain messages at the head, all or none, and notifies the topic's waiting leases.
    /// Returns `false`, having done nothing, if there is no such topic.
    fn append(&self, topic: &str, chunks: &[NewChunk], deadline: &Deadline) -> Result<bool>;

    /// Leases the next plain messages as one new run, if nothing calls for the rules.
    fn claim(&self, claim: &Claim, deadline: &Deadline) -> Result<Claimed>;

    /// Acks members of runs. Each answer says whether that delivery was open in its run and is
    /// now cleared. The rules get a second look at every `false`, so it is always a safe answer.
    fn clear(
        &self,
        topic: &str,
        subscription: &str,
        acks: &[Delivery],
        deadline: &Deadline,
    ) -> Result<Vec<bool>>;

    /// Calls `decide` and applies its changes, atomically and as if nothing else touched `scopes`
    /// meanwhile. `decide` may be called again after a conflict, and only its last answer counts.
    fn transact(
        &self,
        scopes: &[Scope],
        write: Write,
        deadline: &Deadline,
        decide: &mut Decide,
    ) -> Result<()>;

    /// In any order.
    fn topic_names(&self, deadline: &Deadline) -> Result<Vec<String>>;

    /// Starts listening. For as long as the notifier is held, any process's append or
    /// [`wake`](ackline_rules::delivery::view::TopicChanges::wake) on the topic sets it off.
    fn notifier(&self, topic: &str, deadline: &Deadline) -> Result<Arc<dyn Notifier>>;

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
    /// The topic's row and keyspace, and appending. It may create the topic.
    Log { topic: &'a str },
    /// One subscription that already exists, and reading the topic's row and log. Appends that
    /// come in between are no conflict: the rules read only below the head that they saw.
    Subscription { topic: &'a str, subscription: &'a str },
}

/// What is at stake in a transaction, which decides whether it waits for the disk.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Write {
    /// Publishes and settings: synced unless durability is `relaxed`.
    Durable,
    /// Leases and acks, whose loss only redelivers: synced when durability is `strict`.
    Repeatable,
}

impl Write {
    pub fn is_synced(self, durability: Durability) -> bool {
        match self {
            Self::Durable => durability != Durability::Relaxed,
            Self::Repeatable => durability == Durability::Strict,
        }
    }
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
