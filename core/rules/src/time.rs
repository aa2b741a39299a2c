//! Times and durations as the stores keep them: whole microseconds.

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

pub fn system_time(micros: Micros) -> SystemTime {
    UNIX_EPOCH + duration(micros)
}
