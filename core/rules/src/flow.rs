//! The values of flow control: rates, tenants' settings, and what holds a message back.

use std::ops::RangeInclusive;
use std::time::Duration;

use serde::Serialize;

use crate::report::{optional_seconds, seconds};
use crate::time::CENTURY;
use crate::{Error, Result};

/// The priorities that a message can have. A higher one goes first.
pub const PRIORITIES: RangeInclusive<i8> = -4..=4;
const WEIGHTS: RangeInclusive<u32> = 1..=1000;

/// A limit on how often leases begin: in any span of time T, at most `burst + count * T / per`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[must_use]
#[non_exhaustive]
pub struct Rate {
    /// How many leases may begin in each `per`.
    pub count: u32,
    /// A second, unless set.
    #[serde(serialize_with = "seconds")]
    pub per: Duration,
    /// How many may begin at once after a lull. 1, unless set.
    pub burst: u32,
}

impl Rate {
    /// `count` a second, evenly spaced.
    pub fn new(count: u32) -> Self {
        Self { count, per: Duration::from_secs(1), burst: 1 }
    }

    /// The span of time that `count` is for.
    pub fn per(self, per: Duration) -> Self {
        Self { per, ..self }
    }

    /// How many leases may begin at once. Raise it for rates above a few hundred a second.
    pub fn burst(self, burst: u32) -> Self {
        Self { burst, ..self }
    }

    pub(crate) fn check(self, name: &str) -> Result<()> {
        let Self { count, per, burst } = self;
        let problem = if count == 0 {
            "its count must be at least 1; to stop leases, pause"
        } else if burst == 0 {
            "its burst must be at least 1"
        } else if per.is_zero() {
            "its per must be more than zero"
        } else if per.as_secs_f64() * f64::from(burst) / f64::from(count) > CENTURY.as_secs_f64()
            || per > CENTURY
        {
            "it must allow its burst within 100 years"
        } else {
            return Ok(());
        };
        Err(Error::invalid(format!("{name} is not valid: {problem}")))
    }
}

/// A change to a cap and a rate. The outer `None` leaves one as it is, and the inner one clears it.
#[derive(Debug, Clone, Copy, Default)]
pub struct LimitChanges {
    pub max_leased: Option<Option<u32>>,
    pub rate: Option<Option<Rate>>,
}

impl LimitChanges {
    pub fn sets_any(&self) -> bool {
        self.max_leased.flatten().is_some() || self.rate.flatten().is_some()
    }

    /// `prefix` begins both options' names.
    pub(crate) fn check(&self, prefix: &str) -> Result<()> {
        if self.max_leased == Some(Some(0)) {
            let message = format!("{prefix}max_leased must be at least 1; to stop leases, pause");
            return Err(Error::invalid(message));
        }
        self.rate.flatten().map_or(Ok(()), |rate| rate.check(&format!("{prefix}rate")))
    }
}

/// For `Client::set_tenant`. What is not set stays as it is.
#[derive(Debug, Clone, Default)]
#[must_use]
#[non_exhaustive]
pub struct TenantOptions {
    #[doc(hidden)]
    pub weight: Option<u32>,
    #[doc(hidden)]
    pub limits: LimitChanges,
    #[doc(hidden)]
    pub paused: Option<bool>,
}

impl TenantOptions {
    /// Nothing set.
    pub fn new() -> Self {
        Self::default()
    }

    /// How many messages it gets in each of its turns on a fair subscription: 1 to 1,000.
    pub fn weight(mut self, weight: u32) -> Self {
        self.weight = Some(weight);
        self
    }

    /// Replaces the subscription's `tenant_max_leased` for this tenant. `None` goes back to that.
    pub fn max_leased(mut self, max_leased: impl Into<Option<u32>>) -> Self {
        self.limits.max_leased = Some(max_leased.into());
        self
    }

    /// Replaces the subscription's `tenant_rate` for this tenant. `None` goes back to that.
    pub fn rate(mut self, rate: impl Into<Option<Rate>>) -> Self {
        self.limits.rate = Some(rate.into());
        self
    }

    /// Whether its messages are held back. `false` also ends a wait that `RetryLater` began.
    pub fn paused(mut self, paused: bool) -> Self {
        self.paused = Some(paused);
        self
    }

    #[doc(hidden)]
    pub fn check(&self) -> Result<()> {
        if let Some(weight) = self.weight.filter(|weight| !WEIGHTS.contains(weight)) {
            let most = WEIGHTS.end();
            return Err(Error::invalid(format!("weight must be from 1 to {most}, got {weight}")));
        }
        self.limits.check("")
    }
}

/// One tenant of a subscription.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct TenantInfo {
    /// Empty for the messages that have no tenant.
    pub name: String,
    /// Its unsettled messages.
    pub lag: u64,
    /// Those of them that are leased.
    pub leased: u64,
    /// The age of the oldest of them.
    #[serde(serialize_with = "optional_seconds")]
    pub oldest_age: Option<Duration>,
    /// Its share of a fair subscription.
    pub weight: u32,
    /// The cap that holds for it: its own, or else the subscription's `tenant_max_leased`.
    pub max_leased: Option<u32>,
    /// The rate that holds for it, likewise.
    pub rate: Option<Rate>,
    /// Whether `set_tenant` has paused it.
    pub paused: bool,
    /// The limit that keeps its next message from being leased now.
    pub waits_for: Option<Limit>,
}

/// Something that holds back a message that is otherwise ready.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Limit {
    /// The subscription is paused.
    Paused,
    /// A handler asked the whole subscription to wait.
    RetryLater,
    /// The subscription's cap.
    MaxLeased,
    /// The subscription's rate.
    Rate,
    /// Its tenant is paused.
    TenantPaused,
    /// A handler asked its tenant to wait.
    TenantRetryLater,
    /// Its tenant's cap.
    TenantMaxLeased,
    /// Its tenant's rate.
    TenantRate,
}

/// What waits when a message is put off.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum RetryScope {
    /// Only the message.
    #[default]
    Message,
    /// Every message of its tenant, on every worker.
    Tenant,
    /// Every message of its subscription, on every worker.
    Subscription,
}

/// Takes a priority as a binding has it, which may be any number.
pub fn priority(number: f64) -> Result<i8> {
    let (lowest, highest) = PRIORITIES.into_inner();
    PRIORITIES.into_iter().find(|&priority| f64::from(priority) == number).ok_or_else(|| {
        Error::invalid(format!(
            "priority must be a whole number from {lowest} to {highest}, got {number}"
        ))
    })
}
