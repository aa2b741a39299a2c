//! A subscription's options, settings and counters.

use serde::Serialize;

use super::followers::Asker;
use super::ledger::Ledger;
use super::page::Tally;
use super::rows::{Offset, SubscriptionRow};
use super::topic::Topic;
use super::view::{SubscriptionChanges, TopicChanges, View};
use super::{are_possible, format, format1};
use crate::time::{Micros, NEVER};
use crate::{Error, ErrorCode, Position, Result};

/// For `Client::subscribe`. What is not set stays as it is.
#[derive(Debug, Clone, Default)]
#[must_use]
#[non_exhaustive]
pub struct SubscribeOptions {
    #[doc(hidden)]
    pub start: Position,
    #[doc(hidden)]
    pub max_attempts: Option<u32>,
    #[doc(hidden)]
    pub ordered: Option<bool>,
}

impl SubscribeOptions {
    #[doc(hidden)]
    pub const DEFAULT_MAX_ATTEMPTS: u32 = 10;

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

/// A subscription and its settings.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct SubscriptionInfo {
    /// The subscription's name.
    pub name: String,
    /// Attempts before a dead letter; 0 for no limit.
    pub max_attempts: u32,
    /// Whether one message per key is out at a time.
    pub ordered: bool,
    /// Whether leases are empty until it is resumed.
    pub paused: bool,
}

/// What a [`SubscriptionRow`] holds as its state.
#[derive(Clone, PartialEq, Eq, prost::Message)]
pub struct SubscriptionState {
    #[prost(uint32, tag = "1")]
    pub max_attempts: u32,
    #[prost(bool, tag = "2")]
    pub ordered: bool,
    #[prost(bool, tag = "3")]
    pub paused: bool,
    /// Counts the entries in pages.
    #[prost(message, required, tag = "4")]
    pub parked: Tally,
    /// The soonest due time in any page.
    #[prost(int64, tag = "5")]
    pub next_timer: Micros,
    #[prost(uint64, tag = "6")]
    pub dead: u64,
    #[prost(uint64, tag = "7")]
    pub expired: u64,
    /// Where redelivery goes on, so that the oldest failure cannot starve later ones.
    #[prost(uint64, tag = "8")]
    pub retry_from: Offset,
    /// The cursor when a redelivery last took a lease's only place from a new message.
    /// While it stays there, it is the new messages' turn.
    #[prost(uint64, optional, tag = "9")]
    pub fresh_owed_at: Option<Offset>,
    /// Up to two consumers that have lately asked an ordered subscription for messages.
    #[prost(message, repeated, tag = "10")]
    pub askers: Vec<Asker>,
}

impl SubscriptionState {
    pub fn new(options: &SubscribeOptions) -> Self {
        Self {
            max_attempts: SubscribeOptions::DEFAULT_MAX_ATTEMPTS,
            ordered: options.ordered.unwrap_or(false),
            next_timer: NEVER,
            ..Self::default()
        }
    }

    /// Applies the options that were given.
    pub fn configure(&mut self, name: &str, options: &SubscribeOptions) -> Result<()> {
        if options.ordered.is_some_and(|ordered| ordered != self.ordered) {
            let is = if self.ordered { "is" } else { "is not" };
            return Err(Error::invalid(format!(
                "subscription {name:?} {is} ordered, which cannot change; use a new name, or \
                 unsubscribe first"
            )));
        }
        self.max_attempts = options.max_attempts.unwrap_or(self.max_attempts);
        Ok(())
    }

    pub fn of(row: &SubscriptionRow) -> Result<Self> {
        match format::is_tagged(&row.state) {
            true => format::decode("subscription", &row.state, Self::is_sound),
            false => format1::subscription(&row.state),
        }
    }

    pub(super) fn is_sound(&self) -> bool {
        are_possible(self.parked.counts())
            && are_possible([self.dead, self.expired, self.retry_from])
            && are_possible([self.next_timer])
    }

    pub fn row(&self, cursor: Offset) -> SubscriptionRow {
        // A run cannot record that its only attempt was isolated.
        let needs_rules = self.paused || self.ordered || self.max_attempts == 1;
        let has_parked_work = self.parked.retries + self.parked.fresh > 0;
        let gate = if needs_rules || has_parked_work { 0 } else { self.next_timer };
        SubscriptionRow { cursor, gate, state: format::encode(self) }
    }

    pub fn is_last(&self, attempt: u32) -> bool {
        self.max_attempts > 0 && attempt >= self.max_attempts
    }

    pub fn info(&self, name: &str) -> SubscriptionInfo {
        let Self { max_attempts, ordered, paused, .. } = *self;
        SubscriptionInfo { name: name.to_owned(), max_attempts, ordered, paused }
    }
}

pub fn not_found(topic: &str, name: &str) -> Error {
    let message =
        format!("topic {topic:?} has no subscription {name:?}; check its name, or subscribe first");
    Error::new(ErrorCode::NotFound, message)
}

/// Creates the subscription and its topic as needed, and applies the options that were given.
pub fn subscribe(
    view: &mut dyn View,
    topic: &str,
    name: &str,
    options: &SubscribeOptions,
) -> Result<TopicChanges> {
    let topic = Topic::find_or_new(view, topic)?;
    if topic.exists() && view.subscription(topic.name, name)?.is_some() {
        // Opening it applies the notes, which were left under the old settings.
        let mut ledger = Ledger::open(view, topic.name, name)?;
        ledger.state.configure(name, options)?;
        return ledger.finish();
    }
    let mut state = SubscriptionState::new(options);
    state.configure(name, options)?;
    let row = Some(state.row(topic.offset_of(view, options.start)?));
    let created = SubscriptionChanges { name: name.to_owned(), row, ..Default::default() };
    Ok(TopicChanges { subscriptions: vec![created], ..topic.changes() })
}
