//! One process's connections, and the retries that are safe.

use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

use super::connection::Connection;
use super::failure::{Failure, Kind};
use super::target::Target;
use crate::store::patience;
use crate::sync::{lock, wait_while};
use crate::{Error, ErrorCode, Result, process};

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

pub struct Pool {
    target: Arc<Target>,
    timeout: Duration,
    state: Mutex<State>,
    returned: Condvar,
}

#[derive(Default)]
struct State {
    /// The last is the most recently used, and the next to be.
    idle: Vec<Connection>,
    lent: usize,
    waiting: usize,
}

/// The right to one connection, given back even after a panic.
struct Loan<'a> {
    pool: &'a Pool,
    reusable: Option<Connection>,
}

impl Pool {
    pub fn new(target: Arc<Target>, timeout: Duration) -> Self {
        Self { target, timeout, state: Mutex::default(), returned: Condvar::new() }
    }

    /// Runs `work`, again after each passing failure until the timeout.
    pub fn run<T>(&self, mut work: impl FnMut(&mut Connection) -> Result<T, Failure>) -> Result<T> {
        let deadline = Instant::now() + self.timeout;
        let mut backoff = Backoff::default();
        loop {
            let failure = match self.run_once(deadline, &mut work) {
                Ok(answer) => return Ok(answer),
                Err(failure) => failure,
            };
            let pause = backoff.next_pause();
            if failure.kind != Kind::Passing || Instant::now() + pause >= deadline {
                return Err(failure.into_error());
            }
            tracing::debug!("trying again after: {}", failure.error);
            patience::pause(pause)?;
        }
    }

    pub fn run_once<T>(
        &self,
        deadline: Instant,
        work: impl FnOnce(&mut Connection) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let (mut loan, mut idle) = self.borrow(deadline)?;
        if idle.as_mut().is_some_and(|idle| !idle.is_alive()) {
            // Whatever ended this one has most likely ended the older ones.
            idle = None;
            self.close_idle();
        }
        let mut connection = match idle {
            Some(connection) => connection,
            None => Connection::open(&self.target, self.timeout, None)?,
        };
        let answer = work(&mut connection);
        if !connection.is_broken() {
            loan.reusable = Some(connection);
        }
        answer
    }

    pub fn close_idle(&self) {
        let idle = std::mem::take(&mut lock(&self.state).idle);
        drop(idle);
    }

    fn borrow(&self, deadline: Instant) -> Result<(Loan<'_>, Option<Connection>)> {
        let is_full = |state: &mut State| state.lent >= self.target.pool_size;
        let mut state = lock(&self.state);
        while is_full(&mut state)
            && let Some(left) = deadline.checked_duration_since(Instant::now())
        {
            drop(state);
            patience::check()?;
            state = lock(&self.state);
            state.waiting += 1;
            state = wait_while(&self.returned, state, left.min(patience::ASK_EVERY), is_full);
            state.waiting -= 1;
        }
        if is_full(&mut state) {
            return Err(Error::new(
                ErrorCode::Unavailable,
                "every connection to PostgreSQL stayed busy; try again, or raise pool_size in the URL",
            ));
        }
        state.lent += 1;
        Ok((Loan { pool: self, reusable: None }, state.idle.pop()))
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.pool.state);
        state.lent -= 1;
        state.idle.extend(self.reusable.take());
        if state.waiting > 0 {
            self.pool.returned.notify_one();
        }
    }
}

/// Pauses that double, with jitter so that a fleet does not return all at once.
#[derive(Default)]
pub struct Backoff(Duration);

impl Backoff {
    pub fn next_pause(&mut self) -> Duration {
        self.0 = (self.0 * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        self.0.mul_f64(0.5 + (process::random() % 512) as f64 / 1024.0)
    }
}
