//! A subscription's settings, as flags and as JSON. A new setting changes no other file here.

use ackline::{Position, SubscribeOptions, SubscriptionInfo};
use clap::Args;
use serde_json::{Value, json};

use crate::values::{self, Maybe};

#[derive(Args)]
pub struct SubscriptionSettings {
    /// Where a new subscription begins: earliest, latest, an offset, a UTC time or '2h ago'
    /// [default: earliest]
    #[arg(long, value_name = "POSITION", value_parser = values::position)]
    start: Option<Position>,
    /// Attempts before a message becomes a dead letter, or 0 for no limit [default: 10]
    #[arg(long, value_name = "COUNT")]
    max_attempts: Option<u32>,
    /// Hand out one message per key at a time, in publish order
    #[arg(long)]
    ordered: bool,
}

impl SubscriptionSettings {
    pub fn options(&self) -> SubscribeOptions {
        SubscribeOptions::new()
            .maybe(self.start, SubscribeOptions::start)
            .maybe(self.max_attempts, SubscribeOptions::max_attempts)
            .maybe(self.ordered.then_some(true), SubscribeOptions::ordered)
    }

    /// The flags that were given and that a broker has nowhere to store.
    pub fn flags_needing_storage(&self) -> Vec<&'static str> {
        let flags = [("--max-attempts", self.max_attempts.is_some()), ("--ordered", self.ordered)];
        flags.into_iter().filter_map(|(flag, is_given)| is_given.then_some(flag)).collect()
    }
}

/// A broker stores no settings, so each of its fields is null.
pub fn to_json(stored: Option<&SubscriptionInfo>) -> Value {
    json!({
        "max_attempts": stored.map(|info| info.max_attempts),
        "ordered": stored.map(|info| info.ordered),
    })
}
