//! The process's threads for work that blocks on a back end while its caller does not.
//!
//! There are at most [`MAX_THREADS`]. They start on demand and end when idle. Every job belongs to
//! a [`Share`], so that one back end's outage cannot take them all.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use crate::pace::{Pace, can_spin, spin_until};
use crate::panic::guard;
use crate::process::PerProcess;
use crate::sync::{lock, wait_while};

pub const MAX_THREADS: usize = 36;
/// Beyond this many jobs, a share gets a thread only if it has none. That keeps the rest for
/// healthy back ends while others hold theirs through an outage.
const CROWDED: usize = 20;
const IDLE_LIFETIME: Duration = Duration::from_secs(10);
/// While awaited jobs follow each other this closely, one thread spins until the next.
const SPIN: Duration = Duration::from_micros(200);

/// For what outlives a client or a consumer: closing, and freeing handles.
pub const HOUSEKEEPING: Share = Share { id: 0, limit: 8, is_awaited: false };
/// For opening back ends.
pub const CONNECTING: Share = Share { id: 1, limit: 8, is_awaited: false };

/// A queue of jobs, of which only so many run at once. Copies are the same share.
///
/// A job must never wait for another job, which may have no thread to run on.
#[derive(Debug, Clone, Copy)]
pub struct Share {
    id: u64,
    limit: usize,
    is_awaited: bool,
}

impl Share {
    pub fn new(limit: usize) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(2);
        Self { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), limit, is_awaited: false }
    }

    /// For calls whose caller may send the next as soon as one ends, which is worth spinning for.
    pub fn awaited(limit: usize) -> Self {
        Self { is_awaited: true, ..Self::new(limit) }
    }

    /// Runs `work` on some other thread, once the share's earlier jobs have started.
    pub fn spawn(self, work: impl FnOnce() + Send + 'static) {
        static POOL: PerProcess<Pool> = PerProcess::new();
        POOL.get_or_init(Pool::new).submit(Job { share: self, work: Box::new(work) });
    }

    /// Runs a future, each poll as one job. It may block while polled, and holds no thread while
    /// it is pending.
    pub fn spawn_task(self, task: impl Future<Output = ()> + Send + 'static) {
        let schedule = move |poll: async_task::Runnable| self.spawn(|| _ = poll.run());
        let (first_poll, handle) = async_task::spawn(task, schedule);
        handle.detach();
        first_poll.schedule();
    }
}

struct Job {
    share: Share,
    work: Box<dyn FnOnce() + Send>,
}

struct Pool {
    state: Mutex<State>,
    work: Condvar,
    /// What the thread that spins watches.
    has_news: AtomicBool,
}

struct State {
    /// Admitted by their shares, and waiting for a thread.
    ready: VecDeque<Job>,
    /// Only those with a job, by id.
    shares: HashMap<u64, Usage>,
    /// The jobs that are ready or running, over all shares.
    admitted: usize,
    threads: usize,
    /// Those that are running no job: starting, spinning or asleep.
    idle: usize,
    is_spinning: bool,
    /// When an awaited job last ended, until the next one comes.
    freed_at: Option<Instant>,
    gaps: Pace,
}

#[derive(Default)]
struct Usage {
    admitted: usize,
    waiting: VecDeque<Job>,
}

impl Pool {
    fn new() -> Self {
        let state = State {
            ready: VecDeque::new(),
            shares: HashMap::new(),
            admitted: 0,
            threads: 0,
            idle: 0,
            is_spinning: false,
            freed_at: None,
            gaps: Pace::new(SPIN),
        };
        Self { state: Mutex::new(state), work: Condvar::new(), has_news: AtomicBool::new(false) }
    }

    fn submit(&'static self, job: Job) {
        let mut state = lock(&self.state);
        if let Some(freed_at) = state.freed_at.take_if(|_| job.share.is_awaited) {
            state.gaps.note(freed_at.elapsed());
        }
        let share = job.share;
        state.shares.entry(share.id).or_default().waiting.push_back(job);
        if !state.admit(share) {
            return;
        }
        if state.is_spinning && state.ready.len() == 1 {
            self.has_news.store(true, Ordering::Relaxed);
        } else if state.idle >= state.ready.len() {
            drop(state);
            self.work.notify_one();
        } else if state.threads < MAX_THREADS {
            (state.threads, state.idle) = (state.threads + 1, state.idle + 1);
            drop(state);
            self.start_thread();
        }
    }

    fn start_thread(&'static self) {
        if let Err(error) =
            std::thread::Builder::new().name("ackline".into()).spawn(|| self.serve())
        {
            let mut state = lock(&self.state);
            (state.threads, state.idle) = (state.threads - 1, state.idle - 1);
            drop(state);
            tracing::warn!("cannot start a thread, so a call waits for a free one: {error}");
        }
    }

    fn serve(&self) {
        let mut state = lock(&self.state);
        loop {
            state = wait_while(&self.work, state, IDLE_LIFETIME, |state| state.ready.is_empty());
            state.idle -= 1;
            let Some(Job { share, work }) = state.ready.pop_front() else {
                state.threads -= 1;
                return;
            };
            drop(state);
            if let Err(error) = guard(|| {
                work();
                Ok(())
            }) {
                tracing::error!("{error}");
            }
            state = lock(&self.state);
            state.idle += 1;
            state.finish(share);
            if share.is_awaited {
                state.freed_at = Some(Instant::now());
                state = self.spin(state);
            }
        }
    }

    fn spin<'a>(&'a self, mut state: MutexGuard<'a, State>) -> MutexGuard<'a, State> {
        if state.ready.is_empty() && !state.is_spinning && state.gaps.is_brisk() && can_spin() {
            state.is_spinning = true;
            self.has_news.store(false, Ordering::Relaxed);
            drop(state);
            spin_until(Instant::now() + SPIN, || self.has_news.load(Ordering::Relaxed));
            state = lock(&self.state);
            state.is_spinning = false;
        }
        state
    }
}

impl State {
    /// Makes the share's oldest job ready, if it may have another thread. The job goes behind those
    /// of other shares, so that they take turns.
    fn admit(&mut self, share: Share) -> bool {
        let Some(usage) = self.shares.get_mut(&share.id) else { return false };
        let limit = if self.admitted < CROWDED { share.limit } else { 1 };
        let Some(job) = usage.waiting.pop_front_if(|_| usage.admitted < limit) else {
            return false;
        };
        usage.admitted += 1;
        self.admitted += 1;
        self.ready.push_back(job);
        true
    }

    fn finish(&mut self, share: Share) {
        self.admitted -= 1;
        self.shares.entry(share.id).and_modify(|usage| usage.admitted -= 1);
        if !self.admit(share) && self.shares[&share.id].admitted == 0 {
            self.shares.remove(&share.id);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, RwLock, mpsc};

    use super::*;

    #[test]
    fn a_share_that_is_stuck_keeps_to_its_limit_and_holds_up_no_other() {
        let (stuck, gate) = (Share::new(3), Arc::new(RwLock::new(())));
        let (sender, started) = mpsc::channel();
        let closed = gate.write().unwrap();
        for _ in 0..100 {
            let (sender, gate) = (sender.clone(), gate.clone());
            stuck.spawn(move || {
                sender.send("stuck").unwrap();
                drop(gate.read());
            });
        }
        assert_eq!(started.iter().take(3).count(), 3);
        Share::new(1).spawn(move || sender.send("other").unwrap());
        assert_eq!(started.recv(), Ok("other"));
        drop(closed);
        assert_eq!(started.iter().count(), 97);
    }

    #[test]
    fn a_job_that_panics_frees_its_place() {
        let (share, (sender, heard)) = (Share::new(1), mpsc::channel());
        share.spawn(|| std::panic::resume_unwind(Box::new("on purpose")));
        share.spawn(move || sender.send(()).unwrap());
        assert_eq!(heard.recv_timeout(Duration::from_secs(60)), Ok(()));
    }
}
