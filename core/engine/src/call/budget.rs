//! The bound on the bytes that one client's async publishes hold while they wait.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use ackline_backend::sync::lock;
use ackline_backend::{Deadline, timer};
use ackline_rules::{Error, Result};
use event_listener::{Event, EventListener, Listener};
use futures_lite::FutureExt;

const LIMIT: usize = 512 << 20;
/// The back end counts as stalled once it has freed no room for this long.
const STALL: Duration = Duration::from_secs(1);

pub struct Budget {
    limit: usize,
    state: Mutex<State>,
    freed: Event,
}

#[derive(Default)]
struct State {
    used: usize,
    is_stalled: bool,
}

/// Room in the budget, until it is dropped.
pub struct Reservation {
    budget: Arc<Budget>,
    bytes: usize,
}

impl Default for Budget {
    fn default() -> Self {
        Self { limit: LIMIT, state: Mutex::default(), freed: Event::new() }
    }
}

impl Budget {
    /// Waits for room until the deadline.
    pub async fn reserve(
        self: &Arc<Self>,
        bytes: usize,
        deadline: &Deadline,
    ) -> Result<Reservation> {
        loop {
            match self.try_reserve(bytes) {
                Ok(reservation) => return Ok(reservation),
                Err(_) if deadline.has_passed() => return Err(self.full()),
                Err(freed) => freed.or(timer::sleep_until(deadline.at())).await,
            }
        }
    }

    /// For a host language, whose payloads are copied before they get here: only holding its thread
    /// stops more from coming. That thread may be an event loop, so it is held only while the back
    /// end is making progress.
    pub fn reserve_blocking(
        self: &Arc<Self>,
        bytes: usize,
        deadline: &Deadline,
    ) -> Result<Reservation> {
        loop {
            let freed = match self.try_reserve(bytes) {
                Ok(reservation) => return Ok(reservation),
                Err(freed) => freed,
            };
            let is_stalled = lock(&self.state).is_stalled;
            if is_stalled || freed.wait_timeout(STALL.min(deadline.left())).is_none() {
                lock(&self.state).is_stalled = true;
                return Err(self.full());
            }
        }
    }

    fn try_reserve(self: &Arc<Self>, bytes: usize) -> Result<Reservation, EventListener> {
        let mut state = lock(&self.state);
        if state.used + bytes > self.limit {
            return Err(self.freed.listen());
        }
        state.used += bytes;
        Ok(Reservation { budget: self.clone(), bytes })
    }

    fn full(&self) -> Error {
        Error::unavailable(format!(
            "{} MiB of publishes are already waiting for the back end, so this one was not sent; \
             await earlier ones before publishing more",
            self.limit >> 20
        ))
    }
}

impl Reservation {
    /// Frees the room of a publish that was stored, which shows that the back end is moving.
    pub fn end_in_success(self) {
        lock(&self.budget.state).is_stalled = false;
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        lock(&self.budget.state).used -= self.bytes;
        self.budget.freed.notify(usize::MAX);
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures_lite::future::{block_on, poll_once};

    use super::*;

    fn full_budget() -> (Arc<Budget>, Reservation) {
        let budget = Arc::new(Budget { limit: 10, ..Budget::default() });
        let all = budget.try_reserve(10).ok().unwrap();
        (budget, all)
    }

    #[test]
    fn a_future_waits_for_room_until_its_deadline() {
        let (budget, all) = full_budget();
        let short = Deadline::after(Duration::from_millis(5));
        let refusal = block_on(budget.reserve(1, &short)).err().unwrap();
        assert!(refusal.retryable() && !refusal.maybe_applied());

        let long = Deadline::after(Duration::from_secs(60));
        let mut waiting = pin!(budget.reserve(1, &long));
        assert!(block_on(poll_once(&mut waiting)).is_none());
        drop(all);
        assert!(block_on(waiting).is_ok());
    }

    #[test]
    fn a_host_is_held_again_only_after_a_publish_has_succeeded() {
        let (budget, all) = full_budget();
        assert!(budget.reserve_blocking(1, &Deadline::after(Duration::from_millis(5))).is_err());
        drop(all);
        assert!(lock(&budget.state).is_stalled);
        budget.reserve_blocking(1, &Deadline::after(STALL)).unwrap().end_in_success();
        assert!(!lock(&budget.state).is_stalled);
    }
}
