//! Threads for calls whose caller must not block.
//!
//! A waiting lease keeps its thread, so the pool grows with demand and shrinks when idle.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use crate::pace::{Pace, can_spin, spin_until};
use crate::process::PerProcess;
use crate::sync::{lock, wait_while};

const IDLE_LIFETIME: Duration = Duration::from_secs(10);
/// While calls follow each other this closely, one thread stays awake for the next.
const LINGER: Duration = Duration::from_micros(200);

type Job = Box<dyn FnOnce() + Send>;

struct Pool {
    state: Mutex<State>,
    work: Condvar,
    /// What the thread that lingers watches.
    has_news: AtomicBool,
}

struct State {
    jobs: VecDeque<Job>,
    /// The one that lingers included.
    idle: usize,
    is_lingering: bool,
    /// When a job last ended, until the next one comes.
    freed_at: Option<Instant>,
    gaps: Pace,
}

/// Starts `job` at once on some other thread.
pub fn spawn(job: impl FnOnce() + Send + 'static) {
    static POOL: PerProcess<Pool> = PerProcess::new();
    let pool = POOL.get_or_init(Pool::new);
    let mut state = lock(&pool.state);
    state.jobs.push_back(Box::new(job));
    if let Some(freed_at) = state.freed_at.take() {
        state.gaps.note(freed_at.elapsed());
    }
    let is_watched = state.is_lingering && state.jobs.len() == 1;
    let has_taker = state.idle >= state.jobs.len();
    drop(state);
    if is_watched {
        pool.has_news.store(true, Ordering::Relaxed);
    } else if has_taker {
        pool.work.notify_one();
    } else if let Err(error) =
        std::thread::Builder::new().name("ackline".into()).spawn(|| pool.serve())
    {
        tracing::warn!("cannot start a thread, so a call waits for a free one: {error}");
    }
}

impl Pool {
    fn new() -> Self {
        let state = State {
            jobs: VecDeque::new(),
            idle: 0,
            is_lingering: false,
            freed_at: None,
            gaps: Pace::new(LINGER),
        };
        Self { state: Mutex::new(state), work: Condvar::new(), has_news: AtomicBool::new(false) }
    }

    fn serve(&self) {
        let mut state = lock(&self.state);
        loop {
            state.idle += 1;
            state = self.linger(state);
            state = wait_while(&self.work, state, IDLE_LIFETIME, |state| state.jobs.is_empty());
            state.idle -= 1;
            let Some(job) = state.jobs.pop_front() else { return };
            drop(state);
            job();
            state = lock(&self.state);
            state.freed_at = Some(Instant::now());
        }
    }

    fn linger<'a>(&'a self, mut state: MutexGuard<'a, State>) -> MutexGuard<'a, State> {
        if state.jobs.is_empty() && !state.is_lingering && state.gaps.is_brisk() && can_spin() {
            state.is_lingering = true;
            self.has_news.store(false, Ordering::Relaxed);
            drop(state);
            spin_until(Instant::now() + LINGER, || self.has_news.load(Ordering::Relaxed));
            state = lock(&self.state);
            state.is_lingering = false;
        }
        state
    }
}
