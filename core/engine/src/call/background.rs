//! Counting work that was left to other threads, so that a process can wait for it before it ends.

use std::sync::{Condvar, Mutex};
use std::time::Duration;

use ackline_backend::process::PerProcess;
use ackline_backend::sync::{lock, wait_while};

/// The child of a fork does not count its parent's work.
pub struct Background(PerProcess<Count>);

#[derive(Default)]
struct Count {
    running: Mutex<usize>,
    ended: Condvar,
}

/// One piece of work, until it is dropped.
#[must_use]
pub struct Underway(&'static Count);

impl Background {
    pub const fn new() -> Self {
        Self(PerProcess::new())
    }

    pub fn begin(&'static self) -> Underway {
        let count = self.0.get_or_init(Count::default);
        *lock(&count.running) += 1;
        Underway(count)
    }

    pub fn wait(&self, timeout: Duration) {
        if let Some(Count { running, ended }) = self.0.get() {
            drop(wait_while(ended, lock(running), timeout, |running| *running > 0));
        }
    }
}

impl Drop for Underway {
    fn drop(&mut self) {
        *lock(&self.0.running) -= 1;
        self.0.ended.notify_all();
    }
}
