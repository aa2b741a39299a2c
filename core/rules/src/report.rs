//! What the calls that look inside a topic return.

use std::time::{Duration, SystemTime};

use serde::{Serialize, Serializer};

use crate::flow::Limit;
use crate::time::since_epoch;

/// The state of one subscription.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Stats {
    /// Messages that can be leased, or that wait only for their key.
    pub ready: u64,
    /// Messages under a lease that has not expired.
    pub leased: u64,
    /// Messages that wait for a publish delay or a nack delay to end.
    pub delayed: u64,
    /// `ready + leased + delayed`.
    pub lag: u64,
    /// Dead letters now kept.
    pub dead: u64,
    /// Unsettled messages that `max_age` has ever deleted.
    pub expired: u64,
    /// The age of the oldest unsettled message.
    #[serde(serialize_with = "optional_seconds")]
    pub oldest_age: Option<Duration>,
    /// The lowest unsettled offset, else the next to be published.
    pub committed_offset: u64,
    /// The limit of the whole subscription that keeps its ready messages from being leased now.
    pub waits_for: Option<Limit>,
}

/// Why an unsettled message is where it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum PendingState {
    /// It can be leased.
    Ready,
    /// Its holder has it until `due_at`.
    Leased,
    /// It waits until `due_at`.
    Delayed,
    /// An earlier message with its key is unsettled.
    Blocked,
}

/// One unsettled message.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Pending {
    /// Its place in the topic.
    pub offset: u64,
    /// What it waits for.
    pub state: PendingState,
    /// Attempts so far, a running one included.
    pub attempt: u32,
    /// `host:pid` of the process that has it leased.
    pub holder: Option<String>,
    /// When its lease or delay ends.
    #[serde(serialize_with = "optional_micros")]
    pub due_at: Option<SystemTime>,
    /// Why its last attempt failed.
    pub reason: Option<String>,
    /// The limit that holds it back, if it is ready and one does.
    pub waits_for: Option<Limit>,
}

/// A topic and its settings.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct TopicInfo {
    /// The topic's name.
    pub name: String,
    /// The age below which settled messages are kept.
    #[serde(serialize_with = "seconds")]
    pub retention: Duration,
    /// The age at which even unsettled messages are deleted.
    #[serde(serialize_with = "optional_seconds")]
    pub max_age: Option<Duration>,
    /// How long a `dedup_id` is remembered.
    #[serde(serialize_with = "seconds")]
    pub dedup_window: Duration,
    /// The offset that the next message gets.
    pub next_offset: u64,
}

/// Something that not every back end can do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Capability {
    /// `ack_and_publish`.
    AckAndPublish,
    /// `publish_batch` is all or nothing.
    AtomicBatch,
    /// A message whose last attempt failed among others gets one more, alone.
    AttemptAlone,
    /// `publish` and `subscribe` create the topic.
    AutoCreate,
    /// `read_topic` and `ack_topic`.
    Cursor,
    /// `dedup_id`.
    Dedup,
    /// Publishing with a `delay`.
    Delay,
    /// Leases and delays are finer than a second, a stale receipt is always refused, a late call
    /// succeeds if nobody took the message, and `stats` tells a delayed nack from a lease.
    ExactLeases,
    /// Several subscriptions to one topic.
    FanOut,
    /// `release_message` gives the attempt back.
    FreeRelease,
    /// Messages have offsets, and `subscribe` takes a `start`.
    Offsets,
    /// `ordered` subscriptions.
    Ordered,
    /// `pause` and `resume`.
    Pause,
    /// `pending`.
    Pending,
    /// `redrive` and `discard_dead_letters`.
    Redrive,
    /// `retention`, `max_age` and `clean_up`.
    Retention,
    /// `seek`.
    Seek,
    /// A subscription's settings and receipts hold for every client, not just the one that made them.
    SharedState,
    /// `unsubscribe`.
    Unsubscribe,
    /// Any number of clients lease side by side, and not just one for each partition.
    WorkSharing,
    // Later ones go last, because a program can see their numbers.
    /// A subscription's `where`.
    Filter,
    /// `fair`, caps, rates, `set_tenant`, `tenants`, and `RetryLater` for more than one message.
    FlowControl,
    /// Publishing with a `priority`.
    Priority,
}

/// What a back end can do.
pub type Capabilities = std::collections::BTreeSet<Capability>;

/// What SQLite, PostgreSQL and Redis can all do.
pub fn log_store_capabilities() -> Capabilities {
    use Capability::*;
    [
        AckAndPublish,
        AtomicBatch,
        AttemptAlone,
        AutoCreate,
        Cursor,
        Dedup,
        Delay,
        ExactLeases,
        FanOut,
        Filter,
        FlowControl,
        FreeRelease,
        Offsets,
        Ordered,
        Pause,
        Pending,
        Priority,
        Redrive,
        Retention,
        Seek,
        SharedState,
        Unsubscribe,
        WorkSharing,
    ]
    .into()
}

/// A topic that keeps nothing, for a broker to fill in. Other crates cannot write the literal.
pub fn blank_topic(name: String) -> TopicInfo {
    let none = Duration::ZERO;
    TopicInfo { name, retention: none, max_age: None, dedup_window: none, next_offset: 0 }
}

pub(crate) fn seconds<S: Serializer>(duration: &Duration, out: S) -> Result<S::Ok, S::Error> {
    duration.as_secs_f64().serialize(out)
}

pub(crate) fn optional_seconds<S: Serializer>(
    duration: &Option<Duration>,
    out: S,
) -> Result<S::Ok, S::Error> {
    duration.map(|duration| duration.as_secs_f64()).serialize(out)
}

fn optional_micros<S: Serializer>(time: &Option<SystemTime>, out: S) -> Result<S::Ok, S::Error> {
    time.map(since_epoch).serialize(out)
}
