//! The optional arguments of the client's calls. Every default lives here.

use std::time::{Duration, SystemTime};

use serde::Deserialize;

use crate::time::ManualClock;

/// What survives a power loss. Nothing is ever lost to a killed process.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Durability {
    /// Everything.
    Strict,
    /// Publishes and settings. The last leases and acks may be undone, which only redelivers.
    #[default]
    Standard,
    /// The last publishes may be lost too.
    Relaxed,
}

/// For [`Client::connect`](crate::Client::connect).
#[derive(Clone)]
#[must_use]
pub struct ConnectOptions {
    pub(crate) url: Option<String>,
    pub(crate) durability: Durability,
    pub(crate) timeout: Duration,
    pub(crate) clock: Option<ManualClock>,
    pub(crate) create: bool,
}

impl Default for ConnectOptions {
    fn default() -> Self {
        let timeout = Duration::from_secs(30);
        Self { url: None, durability: Durability::default(), timeout, clock: None, create: true }
    }
}

impl ConnectOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Where the messages live. By default `ACKLINE_URL`, else the file `ackline.db`.
    pub fn url(mut self, url: impl Into<String>) -> Self {
        self.url = Some(url.into());
        self
    }

    /// [`Durability::Standard`] by default.
    pub fn durability(mut self, durability: Durability) -> Self {
        self.durability = durability;
        self
    }

    /// How long a call waits for the back end before it fails as `unavailable`. 30 s by default.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    #[doc(hidden)]
    pub fn clock(mut self, clock: ManualClock) -> Self {
        self.clock = Some(clock);
        self
    }
}

/// For [`Client::create_topic`](crate::Client::create_topic). What is not set stays as it is.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct TopicOptions {
    pub(crate) retention: Option<Duration>,
    pub(crate) max_age: Option<Option<Duration>>,
    pub(crate) dedup_window: Option<Duration>,
}

impl TopicOptions {
    pub(crate) const DEFAULT_RETENTION: Duration = Duration::from_secs(3600);
    pub(crate) const DEFAULT_DEDUP_WINDOW: Duration = Duration::from_secs(300);

    /// Nothing set.
    pub fn new() -> Self {
        Self::default()
    }

    /// The age below which settled messages are kept for replay. An hour on a new topic.
    pub fn retention(mut self, retention: Duration) -> Self {
        self.retention = Some(retention);
        self
    }

    /// The age at which even unsettled messages are deleted. `None` on a new topic.
    pub fn max_age(mut self, max_age: impl Into<Option<Duration>>) -> Self {
        self.max_age = Some(max_age.into());
        self
    }

    /// How long a `dedup_id` is remembered. Five minutes on a new topic.
    pub fn dedup_window(mut self, window: Duration) -> Self {
        self.dedup_window = Some(window);
        self
    }
}

/// A place in a topic.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Position {
    /// The oldest message still kept.
    #[default]
    Earliest,
    /// The next message to be published.
    Latest,
    /// The first message at or after this offset.
    Offset(u64),
    /// The first message published at or after this time.
    Time(SystemTime),
}

/// For [`Client::subscribe`](crate::Client::subscribe). What is not set stays as it is.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct SubscribeOptions {
    pub(crate) start: Position,
    pub(crate) max_attempts: Option<u32>,
    pub(crate) ordered: Option<bool>,
}

impl SubscribeOptions {
    pub(crate) const DEFAULT_MAX_ATTEMPTS: u32 = 10;

    /// Nothing set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Where a new subscription begins. An existing one never moves.
    pub fn start(mut self, start: Position) -> Self {
        self.start = start;
        self
    }

    /// Attempts before a message becomes a dead letter; 0 for no limit. 10 on a new subscription.
    pub fn max_attempts(mut self, max_attempts: u32) -> Self {
        self.max_attempts = Some(max_attempts);
        self
    }

    /// Whether one message per key is out at a time, in publish order. Fixed at creation.
    pub fn ordered(mut self, ordered: bool) -> Self {
        self.ordered = Some(ordered);
        self
    }
}

/// How many messages a lease or a listing returns unless told otherwise.
pub(crate) const DEFAULT_LIMIT: u32 = 100;

/// For [`Client::lease_topic`](crate::Client::lease_topic).
#[derive(Debug, Clone)]
#[must_use]
pub struct LeaseOptions {
    pub(crate) limit: u32,
    pub(crate) visibility: Duration,
    pub(crate) wait: Duration,
}

impl Default for LeaseOptions {
    fn default() -> Self {
        Self { limit: DEFAULT_LIMIT, visibility: Duration::from_secs(30), wait: Duration::ZERO }
    }
}

impl LeaseOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The most messages to return. 100 by default.
    pub fn limit(mut self, limit: u32) -> Self {
        self.limit = limit;
        self
    }

    /// How long the lease lasts. 30 s by default.
    pub fn visibility(mut self, visibility: Duration) -> Self {
        self.visibility = visibility;
        self
    }

    /// How long to wait for a first message. Not at all by default.
    pub fn wait(mut self, wait: Duration) -> Self {
        self.wait = wait;
        self
    }
}

/// For [`Client::nack_message`](crate::Client::nack_message).
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct NackOptions {
    pub(crate) delay: Duration,
    pub(crate) reason: Option<String>,
}

impl NackOptions {
    /// No delay and no reason.
    pub fn new() -> Self {
        Self::default()
    }

    /// How long until the message is available again.
    pub fn delay(mut self, delay: Duration) -> Self {
        self.delay = delay;
        self
    }

    /// Why it failed, as `pending` and its dead letter will show.
    pub fn reason(mut self, reason: impl Into<String>) -> Self {
        self.reason = Some(reason.into());
        self
    }
}
