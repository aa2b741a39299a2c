//! A subscription's settings, as flags, columns and JSON. A new setting changes no other file here.

use ackline::{Capability, Client, Position, Rate, SubscribeOptions, SubscriptionInfo};
use clap::Args;
use serde_json::{Value, json};

use crate::context::has;
use crate::output::json;
use crate::output::words::{self, or_dash};
use crate::values::{self, Clearable, Maybe};

#[derive(Args)]
pub struct SubscriptionSettings {
    /// Where a new subscription begins: earliest, latest, an offset, a time or '2h ago'
    /// [default: earliest]
    #[arg(long, value_name = "POSITION", value_parser = values::position)]
    start: Option<Position>,
    /// Attempts before a message becomes a dead letter, or 0 for no limit [default: 10]
    #[arg(long, value_name = "COUNT")]
    max_attempts: Option<u32>,
    /// Hand out one message per key at a time, in publish order
    #[arg(long)]
    ordered: bool,
    /// Take only messages whose header matches, where * is any text. Repeat it for another
    /// pattern, or for another header that must match too
    #[arg(long = "where", value_name = "NAME=PATTERN", value_parser = values::header)]
    patterns: Vec<(String, String)>,
    /// Let tenants take turns
    #[arg(long)]
    fair: bool,
    /// The most leases at once over all workers, or 'none'
    #[arg(long, value_name = "COUNT", value_parser = values::cap)]
    max_leased: Option<Clearable<u32>>,
    /// How often leases may begin over all workers: 50/s, 600/m, 10/2h, 50/s,burst=10 or 'none'
    #[arg(long, value_parser = values::rate)]
    rate: Option<Clearable<Rate>>,
    /// Like --max-leased, for each tenant
    #[arg(long, value_name = "COUNT", value_parser = values::cap)]
    tenant_max_leased: Option<Clearable<u32>>,
    /// Like --rate, for each tenant
    #[arg(long, value_name = "RATE", value_parser = values::rate)]
    tenant_rate: Option<Clearable<Rate>>,
}

impl SubscriptionSettings {
    pub fn options(&self) -> SubscribeOptions {
        let options = SubscribeOptions::new()
            .maybe(self.start, SubscribeOptions::start)
            .maybe(self.max_attempts, SubscribeOptions::max_attempts)
            .maybe(self.ordered.then_some(true), SubscribeOptions::ordered)
            .maybe(self.fair.then_some(true), SubscribeOptions::fair)
            .maybe(self.max_leased.map(|cap| cap.0), SubscribeOptions::max_leased)
            .maybe(self.rate.map(|rate| rate.0), SubscribeOptions::rate)
            .maybe(self.tenant_max_leased.map(|cap| cap.0), SubscribeOptions::tenant_max_leased)
            .maybe(self.tenant_rate.map(|rate| rate.0), SubscribeOptions::tenant_rate);
        self.patterns.iter().fold(options, |all, (name, pattern)| all.where_header(name, [pattern]))
    }

    /// The flags that were given, and that a broker can follow but has nowhere to store.
    pub fn flags_needing_storage(&self, client: &Client) -> Vec<&'static str> {
        let flags = [
            ("--max-attempts", self.max_attempts.is_some()),
            ("--ordered", self.ordered),
            ("--where", !self.patterns.is_empty() && has(client, Capability::Filter)),
        ];
        flags.into_iter().filter_map(|(flag, is_given)| is_given.then_some(flag)).collect()
    }
}

pub const HEADINGS: [&str; 10] = [
    "SUBSCRIPTION",
    "MAX-ATTEMPTS",
    "ORDERED",
    "FAIR",
    "PAUSED",
    "MAX-LEASED",
    "RATE",
    "TENANT-MAX-LEASED",
    "TENANT-RATE",
    "WHERE",
];

pub fn to_cells(info: &SubscriptionInfo) -> [String; HEADINGS.len()] {
    let patterns: Vec<_> = (info.where_headers.iter())
        .flat_map(|(name, all)| all.iter().map(move |pattern| format!("{name}={pattern}")))
        .collect();
    [
        info.name.clone(),
        info.max_attempts.to_string(),
        words::yes_or_no(info.ordered),
        words::yes_or_no(info.fair),
        words::yes_or_no(info.paused),
        or_dash(info.max_leased),
        or_dash(info.rate.map(words::rate)),
        or_dash(info.tenant_max_leased),
        or_dash(info.tenant_rate.map(words::rate)),
        or_dash((!patterns.is_empty()).then(|| patterns.join(" "))),
    ]
}

/// A broker stores no settings, so each of its fields is null.
pub fn to_json(stored: Option<&SubscriptionInfo>) -> Value {
    json!({
        "max_attempts": stored.map(|info| info.max_attempts),
        "ordered": stored.map(|info| info.ordered),
        "where": stored.map(|info| &info.where_headers),
        "fair": stored.map(|info| info.fair),
        "max_leased": stored.and_then(|info| info.max_leased),
        "rate": stored.and_then(|info| info.rate).map(json::rate),
        "tenant_max_leased": stored.and_then(|info| info.tenant_max_leased),
        "tenant_rate": stored.and_then(|info| info.tenant_rate).map(json::rate),
    })
}
