//! One process's connections to one server.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use ackline_rules::{Error, Result};

use crate::deadline::Deadline;
use crate::sync::lock;
use crate::threads::HOUSEKEEPING;
use crate::timer::{self, Alarm};

/// A connection that nobody has used for this long is closed, unless it is the last one.
const IDLE_LIFETIME: Duration = Duration::from_secs(10);
/// How often the pool tries for another connection once the server has said that it is full.
const ASK_FULL_SERVER_EVERY: Duration = Duration::from_secs(1);

/// A connection that a [`Pool`] can keep. Dropping it closes it, and may block briefly.
pub trait Pooled: Send + 'static {
    /// Bounds every wait from now on.
    fn set_deadline(&mut self, deadline: Deadline);

    /// Asked before a call is sent, while it is still safe to use another connection.
    fn is_alive(&mut self, idle_for: Duration) -> bool;

    /// Asked after a call. It does no I/O.
    fn is_reusable(&self) -> bool;
}

/// Why a connection could not be opened, or a call on it failed.
pub trait PoolFailure: From<Error> {
    /// Whether the server refused because it has too many connections.
    fn is_server_full(&self) -> bool;
}

/// Opens connections on demand up to its size, and closes those that a burst has left behind.
pub struct Pool<C>(Arc<Shared<C>>);

struct Shared<C> {
    /// For error messages.
    server: String,
    size: usize,
    idle_lifetime: Duration,
    state: Mutex<State<C>>,
    returned: Condvar,
}

struct State<C> {
    /// Each with the time it came back. The newest is lent first, so that a surplus grows old.
    idle: Vec<(C, Instant)>,
    /// In use, or being opened.
    lent: usize,
    waiting: usize,
    /// Until then, calls share the connections that the pool already has.
    server_full_until: Option<Instant>,
    next_trim: Option<Alarm>,
}

/// The right to one connection, given back even after a panic.
struct Loan<'a, C: Pooled> {
    pool: &'a Arc<Shared<C>>,
    reusable: Option<C>,
}

impl<C: Pooled> Pool<C> {
    /// `server` names it in errors.
    pub fn new(server: String, size: u32) -> Self {
        Self::with_idle_lifetime(server, size, IDLE_LIFETIME)
    }

    fn with_idle_lifetime(server: String, size: u32, idle_lifetime: Duration) -> Self {
        let state = Mutex::new(State {
            idle: Vec::new(),
            lent: 0,
            waiting: 0,
            server_full_until: None,
            next_trim: None,
        });
        let size = size as usize;
        Self(Arc::new(Shared { server, size, idle_lifetime, state, returned: Condvar::new() }))
    }

    /// Lends `work` a connection, which `connect` opens if no live one is idle.
    ///
    /// If the server is full, the call waits for one of the pool's other connections. The refusal
    /// is returned only if there is none, or none comes free in time.
    pub fn lend<T, F: PoolFailure>(
        &self,
        deadline: &Deadline,
        mut connect: impl FnMut() -> Result<C, F>,
        work: impl FnOnce(&mut C) -> Result<T, F>,
    ) -> Result<T, F> {
        let mut refusal = None;
        let (mut loan, mut connection) = loop {
            let Some((loan, idle)) = self.reserve(deadline)? else {
                return Err(refusal.unwrap_or_else(|| self.stayed_busy().into()));
            };
            if let Some((mut connection, since)) = idle {
                connection.set_deadline(deadline.clone());
                if connection.is_alive(since.elapsed()) {
                    break (loan, connection);
                }
                // Whatever ended this one has most likely ended the older ones.
                self.close_idle();
            } else if let Some(refusal) = refusal.take_if(|_| lock(&self.0.state).lent == 1) {
                return Err(refusal);
            }
            match connect() {
                Ok(mut connection) => {
                    lock(&self.0.state).server_full_until = None;
                    connection.set_deadline(deadline.clone());
                    break (loan, connection);
                }
                Err(failure) if failure.is_server_full() => {
                    let until = Instant::now() + ASK_FULL_SERVER_EVERY;
                    lock(&self.0.state).server_full_until = Some(until);
                    refusal = Some(failure);
                }
                Err(failure) => return Err(failure),
            }
        };
        let answer = work(&mut connection);
        if connection.is_reusable() {
            // An interrupt can own the client, which an idle connection must not keep alive.
            connection.set_deadline(deadline.uninterruptible());
            loan.reusable = Some(connection);
        }
        answer
    }

    pub fn close_idle(&self) {
        let mut state = lock(&self.0.state);
        let closing = (std::mem::take(&mut state.idle), state.next_trim.take());
        drop(state);
        drop(closing);
    }

    /// A loan, with an idle connection or else leave to open one. `None` if the deadline passes.
    fn reserve(&self, deadline: &Deadline) -> Result<Option<Reserved<'_, C>>> {
        let mut state = lock(&self.0.state);
        while !state.can_lend(self.0.size) {
            if deadline.has_passed() {
                return Ok(None);
            }
            drop(state);
            deadline.check()?;
            state = self.0.wait_for_a_return(deadline.slice());
        }
        state.lent += 1;
        let idle = state.idle.pop();
        if let (None, Some(until)) = (&idle, &mut state.server_full_until) {
            // This call finds out whether the server is still full, and the others go on waiting.
            *until = Instant::now() + ASK_FULL_SERVER_EVERY;
        }
        Ok(Some((Loan { pool: &self.0, reusable: None }, idle)))
    }

    fn stayed_busy(&self) -> Error {
        let server = &self.0.server;
        let advice = match lock(&self.0.state).server_full_until {
            Some(_) => " and the server allows no more; try again, or raise its limit",
            None => "; try again, or raise pool_size",
        };
        Error::unavailable(format!("every connection to {server} stayed busy{advice}"))
    }
}

type Reserved<'a, C> = (Loan<'a, C>, Option<(C, Instant)>);

impl<C> State<C> {
    fn can_lend(&self, size: usize) -> bool {
        let may_open = || self.server_full_until.is_none_or(|until| until <= Instant::now());
        !self.idle.is_empty() || self.lent == 0 || (self.lent < size && may_open())
    }
}

impl<C: Pooled> Shared<C> {
    fn wait_for_a_return(&self, at_most: Duration) -> MutexGuard<'_, State<C>> {
        let mut state = lock(&self.state);
        if !state.can_lend(self.size) {
            state.waiting += 1;
            let woken = self.returned.wait_timeout(state, at_most);
            state = woken.unwrap_or_else(PoisonError::into_inner).0;
            state.waiting -= 1;
        }
        state
    }

    /// A client that never needs a second connection never starts the timer.
    fn plan_trim(self: &Arc<Self>, state: &mut State<C>) {
        if let (None, [(_, oldest), _, ..]) = (&state.next_trim, &state.idle[..]) {
            let pool = Arc::downgrade(self);
            let trim = move || _ = pool.upgrade().map(|pool| pool.trim());
            state.next_trim = Some(timer::at(*oldest + self.idle_lifetime, trim));
        }
    }

    fn trim(self: &Arc<Self>) {
        let mut state = lock(&self.state);
        let old = state.idle.partition_point(|(_, since)| since.elapsed() >= self.idle_lifetime);
        let spare = state.idle.len().saturating_sub(usize::from(state.lent == 0));
        let closing: Vec<_> = state.idle.drain(..old.min(spare)).collect();
        state.next_trim = None;
        self.plan_trim(&mut state);
        drop(state);
        if !closing.is_empty() {
            // This runs on the timer's thread, which must not block.
            HOUSEKEEPING.spawn(move || drop(closing));
        }
    }
}

impl<C: Pooled> Drop for Loan<'_, C> {
    fn drop(&mut self) {
        let mut state = lock(&self.pool.state);
        state.lent -= 1;
        state.idle.extend(self.reusable.take().map(|connection| (connection, Instant::now())));
        self.pool.plan_trim(&mut state);
        if state.waiting > 0 {
            self.pool.returned.notify_one();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
    use std::thread;

    use super::*;

    const LONG: Duration = Duration::from_secs(60);

    /// Each connection holds a reference to its server.
    struct Connection(#[expect(dead_code, reason = "only counted")] Arc<Server>);

    struct Server {
        capacity: usize,
        refusals: AtomicUsize,
    }

    #[derive(Debug, PartialEq)]
    enum Refusal {
        ServerFull,
        Other(Error),
    }

    impl Pooled for Connection {
        fn set_deadline(&mut self, _: Deadline) {}

        fn is_alive(&mut self, _: Duration) -> bool {
            true
        }

        fn is_reusable(&self) -> bool {
            true
        }
    }

    impl From<Error> for Refusal {
        fn from(error: Error) -> Self {
            Self::Other(error)
        }
    }

    impl PoolFailure for Refusal {
        fn is_server_full(&self) -> bool {
            *self == Self::ServerFull
        }
    }

    struct Setup {
        pool: Pool<Connection>,
        server: Arc<Server>,
    }

    impl Setup {
        fn new(size: u32, capacity: usize, idle_lifetime: Duration) -> Self {
            let pool = Pool::with_idle_lifetime("a server".into(), size, idle_lifetime);
            Self { pool, server: Arc::new(Server { capacity, refusals: 0.into() }) }
        }

        fn open(&self) -> usize {
            Arc::strong_count(&self.server) - 1
        }

        fn call<T>(&self, timeout: Duration, work: impl FnOnce() -> T) -> Result<T, Refusal> {
            let connect = || {
                if self.open() < self.server.capacity {
                    return Ok(Connection(self.server.clone()));
                }
                self.server.refusals.fetch_add(1, SeqCst);
                Err(Refusal::ServerFull)
            };
            self.pool.lend(&Deadline::after(timeout), connect, |_| Ok(work()))
        }

        /// Runs `then` while `count` connections are lent.
        fn holding(&self, count: usize, then: &mut dyn FnMut()) {
            match count {
                0 => then(),
                _ => self.call(LONG, || self.holding(count - 1, then)).unwrap(),
            }
        }
    }

    fn wait_until(mut condition: impl FnMut() -> bool) {
        let deadline = Deadline::after(LONG);
        while !condition() {
            assert!(!deadline.has_passed());
            thread::sleep(Duration::from_millis(1));
        }
    }

    #[test]
    fn a_call_waits_for_a_busy_pool_only_until_its_deadline() {
        let setup = Setup::new(2, 100, LONG);
        setup.holding(2, &mut || {
            let Err(Refusal::Other(error)) = setup.call(Duration::from_millis(20), || ()) else {
                panic!("a third connection was opened");
            };
            assert!(error.retryable() && error.to_string().contains("pool_size"), "{error}");
        });
        assert_eq!(setup.open(), 2);
    }

    #[test]
    fn all_but_one_connection_close_after_a_burst() {
        let setup = Setup::new(8, 100, Duration::from_millis(20));
        setup.holding(5, &mut || assert_eq!(setup.open(), 5));
        wait_until(|| setup.open() == 1);
        assert_eq!(lock(&setup.pool.0.state).idle.len(), 1);
    }

    #[test]
    fn a_trickle_of_calls_does_not_keep_a_bursts_connections() {
        let setup = Setup::new(8, 100, Duration::from_millis(50));
        setup.holding(5, &mut || ());
        wait_until(|| setup.call(LONG, || setup.open()) == Ok(1));
    }

    #[test]
    fn a_full_server_is_waited_out_on_the_connections_already_held() {
        let setup = &Setup::new(8, 1, LONG);
        thread::scope(|scope| {
            let mut calls = Vec::new();
            setup.holding(1, &mut || {
                calls.extend((0..5).map(|_| scope.spawn(|| setup.call(LONG, || ()))));
                wait_until(|| lock(&setup.pool.0.state).waiting == 5);
            });
            calls.into_iter().for_each(|call| assert_eq!(call.join().unwrap(), Ok(())));
        });
        assert_eq!(setup.open(), 1);
    }

    #[test]
    fn with_no_connection_to_wait_for_the_refusal_is_returned_at_once() {
        let setup = Setup::new(8, 0, LONG);
        assert_eq!(setup.call(LONG, || ()), Err(Refusal::ServerFull));
        assert_eq!(setup.server.refusals.load(SeqCst), 1);
    }
}
