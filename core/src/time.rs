//! Times and durations as the stores keep them: whole microseconds.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// Microseconds: a duration, or a time since the Unix epoch.
pub type Micros = i64;

/// Later than any deadline, yet exact as a Lua or JavaScript number.
pub const NEVER: Micros = 9_000_000_000_000_000;
pub const SECOND: Micros = 1_000_000;

/// Longer durations count as this one, so that no deadline passes [`NEVER`].
pub const CENTURY: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

/// Rounds up, so that a positive duration stays positive.
pub fn micros(duration: Duration) -> Micros {
    duration.min(CENTURY).as_nanos().div_ceil(1000) as Micros
}

pub fn duration(micros: Micros) -> Duration {
    Duration::from_micros(micros.max(0) as u64)
}

pub fn since_epoch(time: SystemTime) -> Micros {
    let elapsed = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    elapsed.as_micros().min(NEVER as u128) as Micros
}

pub fn now() -> Micros {
    since_epoch(SystemTime::now())
}

/// What `clock` shows, or with none the system's.
pub fn now_on(clock: Option<&ManualClock>) -> Micros {
    clock.map_or_else(now, ManualClock::micros)
}

pub fn system_time(micros: Micros) -> SystemTime {
    UNIX_EPOCH + duration(micros)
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

    pub(crate) fn micros(&self) -> Micros {
        self.0.load(Ordering::SeqCst)
    }
}
