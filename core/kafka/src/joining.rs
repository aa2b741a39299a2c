//! Warns of a join that takes long. librdkafka waits and retries in silence, and meanwhile leases
//! look just as they do on an empty topic.

use std::time::{Duration, Instant};

use ackline_rules::Error;
use ackline_rules::receipt::Address;

/// A member's wait for the group's answer.
pub struct Joining {
    began: Instant,
    /// Doubles with each warning.
    warn_after: Duration,
    pub last_error: Option<Error>,
}

impl Joining {
    pub fn new(warn_after: Duration) -> Self {
        Self { began: Instant::now(), warn_after, last_error: None }
    }

    pub fn warn_if_slow(&mut self, Address { topic, subscription }: &Address) {
        let waited = self.began.elapsed();
        if waited < self.warn_after {
            return;
        }
        self.warn_after = 2 * waited;
        let cause = self.last_error.take().map_or_else(
            || "the brokers may be down, or waiting for a member that does not rejoin".to_owned(),
            |error| error.to_string(),
        );
        tracing::warn!(
            "this client has waited {} s to join group {subscription:?}, and gets nothing from \
             {topic:?} meanwhile: {cause}",
            waited.as_secs()
        );
    }
}
