//! Warns of a join that takes long. librdkafka waits and retries in silence, and meanwhile leases
//! look just as they do on an empty topic.

use std::time::{Duration, Instant};

use crate::Error;
use crate::receipt::Address;

/// A member's wait for the group's answer.
pub struct Joining {
    began: Instant,
    /// Doubles with each warning.
    patience: Duration,
    pub last_failure: Option<Error>,
}

impl Joining {
    pub fn new(patience: Duration) -> Self {
        Self { began: Instant::now(), patience, last_failure: None }
    }

    pub fn warn_if_slow(&mut self, Address { topic, subscription }: &Address) {
        let waited = self.began.elapsed();
        if waited < self.patience {
            return;
        }
        self.patience = 2 * waited;
        let cause = self.last_failure.take().map_or_else(
            || "the brokers may be down, or waiting for a member that does not rejoin".to_owned(),
            |failure| failure.to_string(),
        );
        tracing::warn!(
            "this client has waited {} s to join group {subscription:?}, and gets nothing from \
             {topic:?} meanwhile: {cause}",
            waited.as_secs()
        );
    }
}
