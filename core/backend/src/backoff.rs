//! The pauses between attempts to reach a server.

use std::time::Duration;

use crate::process::random;

/// Pauses that double. Each is shortened at random by up to half, so that a fleet of clients does
/// not return all at once.
#[derive(Debug, Clone)]
pub struct Backoff {
    next: Duration,
    longest: Duration,
}

impl Backoff {
    pub const fn new(first: Duration, longest: Duration) -> Self {
        Self { next: first, longest }
    }

    pub fn next_pause(&mut self) -> Duration {
        let pause = self.next.mul_f64(1.0 - (random() % 512) as f64 / 1024.0);
        self.next = self.longest.min(self.next * 2);
        pause
    }
}

/// For an outage: from 10 ms to a second.
impl Default for Backoff {
    fn default() -> Self {
        Self::new(Duration::from_millis(10), Duration::from_secs(1))
    }
}
