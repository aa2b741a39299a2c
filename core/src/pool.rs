//! Threads for calls whose caller must not block.
//!
//! A waiting lease keeps its thread, so the pool grows with demand and shrinks when idle.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex};
use std::time::Duration;

use crate::process::PerProcess;
use crate::sync::{lock, wait_while};

const IDLE_LIFETIME: Duration = Duration::from_secs(10);

type Job = Box<dyn FnOnce() + Send>;

#[derive(Default)]
struct Pool {
    state: Mutex<State>,
    work: Condvar,
}

#[derive(Default)]
struct State {
    jobs: VecDeque<Job>,
    idle: usize,
}

/// Starts `job` at once on some other thread.
pub fn spawn(job: impl FnOnce() + Send + 'static) {
    static POOL: PerProcess<Pool> = PerProcess::new();
    let pool = POOL.get_or_init(Pool::default);
    let mut state = lock(&pool.state);
    state.jobs.push_back(Box::new(job));
    let has_taker = state.idle >= state.jobs.len();
    drop(state);
    if has_taker {
        pool.work.notify_one();
    } else if let Err(error) =
        std::thread::Builder::new().name("ackline".into()).spawn(|| pool.serve())
    {
        tracing::warn!("cannot start a thread, so a call waits for a free one: {error}");
    }
}

impl Pool {
    fn serve(&self) {
        loop {
            let mut state = lock(&self.state);
            state.idle += 1;
            state = wait_while(&self.work, state, IDLE_LIFETIME, |state| state.jobs.is_empty());
            state.idle -= 1;
            let Some(job) = state.jobs.pop_front() else { return };
            drop(state);
            job();
        }
    }
}
