//! The connections to one server.

use std::sync::atomic::AtomicBool;

use ackline_backend::Deadline;
use ackline_backend::pool::{Pool, Pooled};

use super::connection::Connection;
use super::failure::Attempt;
use crate::config::Address;

pub struct Node {
    pub address: Address,
    pub inspected: AtomicBool,
    pool: Pool<Connection>,
}

impl Node {
    pub fn new(address: Address, pool_size: u32) -> Self {
        let pool = Pool::new(format!("Redis at {address}"), pool_size);
        Self { address, inspected: false.into(), pool }
    }

    /// Lends `work` a connection, which `connect` makes if no good one is idle.
    pub fn lend<T>(
        &self,
        deadline: &Deadline,
        connect: impl FnMut() -> Attempt<Connection>,
        work: impl FnOnce(&mut Connection) -> Attempt<T>,
    ) -> Attempt<T> {
        self.pool.lend(deadline, connect, |connection| {
            let answer = work(connection);
            if !connection.is_reusable() {
                // What broke this one has most likely broken the others.
                self.pool.close_idle();
            }
            answer
        })
    }

    pub fn close_idle(&self) {
        self.pool.close_idle();
    }
}
