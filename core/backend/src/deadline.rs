//! The time by which a call must end, and its caller's way to end it sooner.

use std::time::{Duration, Instant};

use ackline_rules::time::CENTURY;
use ackline_rules::{Error, Result};

use crate::interrupt::{Interrupt, POLL_INTERVAL};

const LAST_ATTEMPT: Duration = Duration::from_millis(100);

/// Made when a call enters the client, and passed to everything that can wait on its behalf.
#[derive(Clone)]
pub struct Deadline {
    at: Instant,
    timeout: Duration,
    interrupt: Interrupt,
}

impl Deadline {
    pub fn after(timeout: Duration) -> Self {
        Self::interruptible(timeout, Interrupt::default())
    }

    pub fn interruptible(timeout: Duration, interrupt: Interrupt) -> Self {
        let timeout = timeout.min(CENTURY);
        Self { at: Instant::now() + timeout, timeout, interrupt }
    }

    /// The whole timeout again, from now. It is for the next step of a call whose length depends
    /// on a backlog, and which would otherwise fail although the back end is answering.
    pub fn renewed(&self) -> Self {
        Self::interruptible(self.timeout, self.interrupt.clone())
    }

    /// This deadline, or one `most` from now if that is sooner.
    pub fn within(&self, most: Duration) -> Self {
        Self { at: self.at.min(Instant::now() + most.min(CENTURY)), ..self.clone() }
    }

    /// This deadline, or one `least` from now if that is later. It is for a last step that would
    /// waste the earlier ones if it had no time.
    pub fn at_least(&self, least: Duration) -> Self {
        Self { at: self.at.max(Instant::now() + least.min(self.timeout)), ..self.clone() }
    }

    /// The same time, for work that is shared with other callers.
    pub fn uninterruptible(&self) -> Self {
        Self { at: self.at, timeout: self.timeout, interrupt: Interrupt::default() }
    }

    pub fn at(&self) -> Instant {
        self.at
    }

    /// The whole time that the call was given, for error messages.
    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    pub fn left(&self) -> Duration {
        self.at.saturating_duration_since(Instant::now())
    }

    pub fn has_passed(&self) -> bool {
        self.left().is_zero()
    }

    pub fn interrupt(&self) -> &Interrupt {
        &self.interrupt
    }

    /// How long to block before calling [`check`](Self::check) again.
    pub fn slice(&self) -> Duration {
        self.left().min(POLL_INTERVAL)
    }

    /// How long to pause before another attempt, or `None` if there is no time for one. A pause that
    /// would pass the deadline is shortened, so that a last attempt comes just before it.
    pub fn before_retry(&self, pause: Duration) -> Option<Duration> {
        match self.left() {
            left if pause < left => Some(pause),
            left => left.checked_sub(LAST_ATTEMPT.min(self.timeout / 10)),
        }
    }

    /// Sleeps between two attempts, but not past the deadline. Fails if the call is interrupted.
    /// The caller's code may run meanwhile and make calls of its own, so hold no lock.
    pub fn pause(&self, time: Duration) -> Result<()> {
        let pause = self.within(time);
        while !self.interrupt.poll() {
            match pause.slice() {
                Duration::ZERO => return Ok(()),
                slice => std::thread::sleep(slice),
            }
        }
        Err(interrupted())
    }

    /// For a call that waits for a reply: fails if its blocked caller wants to leave. Hold no lock.
    ///
    /// A cancelled async call goes on. It holds nobody up, and must learn what it leased in order
    /// to give that back.
    pub fn check(&self) -> Result<()> {
        match self.interrupt.is_polled() && self.interrupt.poll() {
            true => Err(interrupted()),
            false => Ok(()),
        }
    }
}

fn interrupted() -> Error {
    Error::unavailable("the call was interrupted while it waited for the back end")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_pause_is_shortened_for_a_last_attempt() {
        let (minute, second) = (Duration::from_secs(60), Duration::from_secs(1));
        let deadline = Deadline::after(minute);
        assert_eq!(deadline.before_retry(second), Some(second));
        let shortened = deadline.before_retry(2 * minute).unwrap();
        assert!(shortened > second && shortened <= minute - LAST_ATTEMPT);
        assert_eq!(deadline.within(LAST_ATTEMPT / 2).before_retry(second), None);
    }
}
