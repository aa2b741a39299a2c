//! The wall clock, and a stand-in for it in tests.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, SystemTime};

use ackline_rules::time::{Micros, micros, since_epoch, system_time};

pub fn now() -> Micros {
    since_epoch(SystemTime::now())
}

/// What `clock` shows, or with none the system's.
pub fn now_on(clock: Option<&ManualClock>) -> Micros {
    clock.map_or_else(now, ManualClock::micros)
}

/// A clock that stands still until it is advanced. It replaces the store's clock in tests.
#[derive(Debug, Clone)]
pub struct ManualClock(Arc<AtomicI64>);

impl ManualClock {
    /// A clock that shows `start`.
    pub fn starting_at(start: SystemTime) -> Self {
        Self(Arc::new(AtomicI64::new(since_epoch(start))))
    }

    /// Moves the clock forward. Waiting leases are not woken.
    pub fn advance(&self, by: Duration) {
        self.0.fetch_add(micros(by), Ordering::SeqCst);
    }

    /// The time it shows.
    pub fn now(&self) -> SystemTime {
        system_time(self.micros())
    }

    pub fn micros(&self) -> Micros {
        self.0.load(Ordering::SeqCst)
    }
}
