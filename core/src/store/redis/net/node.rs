//! The connections to one server.

use std::sync::atomic::AtomicBool;
use std::sync::{Condvar, Mutex};
use std::time::{Duration, Instant};

use super::connection::Connection;
use super::failure::{Attempt, Failure};
use crate::store::patience;
use crate::store::redis::config::Address;
use crate::sync::{lock, wait_while};

const MOST_CONNECTIONS: usize = 32;
/// Firewalls drop idle connections without a word, and a call on one would have no known outcome.
const LONGEST_IDLE: Duration = Duration::from_secs(60);

/// A reply this recent shows that a connection is alive about as well as asking the system would.
const JUST_ANSWERED: Duration = Duration::from_micros(50);

pub struct Node {
    pub address: Address,
    pub inspected: AtomicBool,
    pool: Mutex<Pool>,
    freed: Condvar,
}

#[derive(Default)]
struct Pool {
    /// Each with the time it was put back, oldest first.
    idle: Vec<(Connection, Instant)>,
    busy: usize,
    waiting: usize,
}

impl Node {
    pub fn new(address: Address) -> Self {
        Self { address, inspected: false.into(), pool: Mutex::default(), freed: Condvar::new() }
    }

    /// Lends `work` a connection, which `connect` makes if no good one is idle.
    pub fn lend<T>(
        &self,
        deadline: Instant,
        connect: impl FnOnce() -> Attempt<Connection>,
        work: impl FnOnce(&mut Connection) -> Attempt<T>,
    ) -> Attempt<T> {
        let mut loan = self.reserve(deadline)?;
        let idle = loan.connection.take().filter(|idle| loan.just_answered || idle.is_quiet());
        let connection = loan.connection.insert(idle.map_or_else(connect, Ok)?);
        connection.set_deadline(deadline);
        work(connection)
    }

    pub fn close_idle(&self) {
        lock(&self.pool).idle.clear();
    }

    fn reserve(&self, deadline: Instant) -> Attempt<Loan<'_>> {
        let is_full = |pool: &mut Pool| pool.busy >= MOST_CONNECTIONS;
        let mut pool = lock(&self.pool);
        while is_full(&mut pool)
            && let Some(left) = deadline.checked_duration_since(Instant::now())
        {
            drop(pool);
            patience::check()?;
            pool = lock(&self.pool);
            pool.waiting += 1;
            pool = wait_while(&self.freed, pool, left.min(patience::ASK_EVERY), is_full);
            pool.waiting -= 1;
        }
        if is_full(&mut pool) {
            return Err(Failure::NotReady(format!(
                "every connection to Redis at {} is busy",
                self.address
            )));
        }
        pool.busy += 1;
        let now = Instant::now();
        let stale = pool.idle.iter().take_while(|(_, since)| now - *since > LONGEST_IDLE).count();
        pool.idle.drain(..stale);
        let (connection, since) = pool.idle.pop().unzip();
        let just_answered = since.is_some_and(|since| now - since < JUST_ANSWERED);
        Ok(Loan { node: self, connection, just_answered })
    }
}

struct Loan<'a> {
    node: &'a Node,
    connection: Option<Connection>,
    just_answered: bool,
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        let mut pool = lock(&self.node.pool);
        pool.busy -= 1;
        match self.connection.take() {
            Some(connection) if connection.is_reusable() => {
                pool.idle.push((connection, Instant::now()))
            }
            // What broke this one has most likely broken the others.
            Some(_) => pool.idle.clear(),
            None => {}
        }
        if pool.waiting > 0 {
            self.node.freed.notify_one();
        }
    }
}
