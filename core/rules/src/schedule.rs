//! The values of schedules, which publish a message again and again.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::Headers;
use crate::report::{optional_micros, optional_seconds};

/// What a schedule publishes after a time in which nobody leased on its topic.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Missed {
    /// One message, for the last due time.
    #[default]
    Once,
    /// None, unless the last due time was less than a minute ago.
    Skip,
    /// One for each due time, up to the last 1,000.
    All,
}

/// For `Client::schedule`. It needs either `cron` or `every`.
#[derive(Debug, Clone, Default)]
#[must_use]
#[non_exhaustive]
pub struct ScheduleOptions {
    #[doc(hidden)]
    pub cron: Option<String>,
    #[doc(hidden)]
    pub every: Option<Duration>,
    #[doc(hidden)]
    pub tz: Option<String>,
    #[doc(hidden)]
    pub missed: Missed,
}

impl ScheduleOptions {
    /// Nothing set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Five fields: minute, hour, day of month, month and day of week.
    pub fn cron(mut self, line: impl Into<String>) -> Self {
        self.cron = Some(line.into());
        self
    }

    /// An interval of at least 100 ms. The first message comes one interval from now.
    pub fn every(mut self, interval: Duration) -> Self {
        self.every = Some(interval);
        self
    }

    /// The zone that `cron` is read in, such as `Europe/Berlin`. UTC by default.
    pub fn tz(mut self, zone: impl Into<String>) -> Self {
        self.tz = Some(zone.into());
        self
    }

    /// [`Missed::Once`] by default.
    pub fn missed(mut self, missed: Missed) -> Self {
        self.missed = missed;
        self
    }
}

/// A schedule and its settings.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ScheduleInfo {
    /// Its name within its topic.
    pub name: String,
    /// Its cron line, unless it has an interval.
    pub cron: Option<String>,
    /// Its interval, unless it has a cron line.
    #[serde(serialize_with = "optional_seconds")]
    pub every: Option<Duration>,
    /// The zone that the cron line is read in.
    pub tz: String,
    /// What it publishes after a gap.
    pub missed: Missed,
    /// Its messages' key.
    pub key: Option<String>,
    /// Their headers.
    pub headers: Headers,
    /// Their tenant, or empty text.
    pub tenant: String,
    /// Their priority.
    pub priority: i8,
    /// The due time of the last message that it published.
    #[serde(serialize_with = "optional_micros")]
    pub last_at: Option<SystemTime>,
    /// Its next due time. It is in the past while nobody leases on the topic.
    #[serde(serialize_with = "optional_micros")]
    pub next_at: Option<SystemTime>,
}
