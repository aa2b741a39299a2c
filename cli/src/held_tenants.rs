//! Counts the tenants that each limit holds back. That reads a whole backlog, so it is rationed.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use ackline::{Capability, Client, Limit};

use crate::arguments::Address;
use crate::context::has;
use crate::survey::Standing;

pub const TENANT_LIMITS: [Limit; 4] =
    [Limit::TenantPaused, Limit::TenantRetryLater, Limit::TenantMaxLeased, Limit::TenantRate];
/// The most that one call lists. They are those with the largest backlogs.
const MOST_TENANTS: u32 = 10_000;
const SHORTEST_REST: Duration = Duration::from_secs(5);
/// A count is kept for this many times as long as it took.
const REST_FACTOR: u32 = 50;

/// A limit that holds no tenant back is left out.
pub type HeldTenants = BTreeMap<Limit, u64>;

struct Count {
    /// `None` if the back end did not answer in time.
    held: Option<HeldTenants>,
    good_until: Instant,
}

pub struct TenantCounter {
    /// Once a survey has counted for this long, the other subscriptions wait for the next one.
    time_per_survey: Duration,
    counts: HashMap<Address, Count>,
}

impl TenantCounter {
    pub fn new(time_per_survey: Duration) -> Self {
        Self { time_per_survey, counts: HashMap::new() }
    }

    pub fn fill_in(&mut self, client: &Client, standings: &mut [Standing]) {
        if !has(client, Capability::FlowControl) {
            return;
        }
        let (began, mut earlier) = (Instant::now(), std::mem::take(&mut self.counts));
        let mut queue: Vec<_> = standings.iter_mut().collect();
        // The stalest go first, so that each has its turn.
        queue.sort_by_key(|it| earlier.get(&it.address).map(|count| count.good_until));
        for standing in queue {
            let mut count = earlier.remove(&standing.address);
            let has_backlog = standing.ready > Some(0);
            let is_stale = count.as_ref().is_none_or(|count| count.good_until <= began);
            if has_backlog && is_stale && began.elapsed() < self.time_per_survey {
                count = Some(Count::take(client, &standing.address));
            }
            standing.held_tenants = match has_backlog {
                true => count.as_ref().and_then(|count| count.held.clone()),
                false => Some(HeldTenants::new()),
            };
            self.counts.extend(count.map(|count| (standing.address.clone(), count)));
        }
    }
}

impl Count {
    /// A backlog too long to count is no outage, so an error only leaves the count unknown.
    fn take(client: &Client, Address { topic, subscription }: &Address) -> Self {
        let began = Instant::now();
        let held = client.tenants(topic, subscription, MOST_TENANTS).ok().map(|tenants| {
            let mut held = HeldTenants::new();
            let limits = tenants.into_iter().filter_map(|tenant| tenant.waits_for);
            for limit in limits.filter(|limit| TENANT_LIMITS.contains(limit)) {
                *held.entry(limit).or_default() += 1;
            }
            held
        });
        Self { held, good_until: Instant::now() + SHORTEST_REST.max(began.elapsed() * REST_FACTOR) }
    }
}
