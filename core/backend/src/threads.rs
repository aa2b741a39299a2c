//! The process's threads for work that blocks on a back end while its caller does not.
//!
//! There are at most [`MAX_THREADS`]. They start on demand and end when idle. Every job belongs to
//! a [`Share`], so that one back end's outage cannot take them all.

use std::collections::{HashMap, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use crate::pace::{Pace, can_spin, spin_until};
use crate::panic::log_panic;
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
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        Self { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), limit, is_awaited: false }
    }

    /// The same share wherever the name is the same.
    pub fn named(name: &str, limit: usize) -> Self {
        let mut hasher = DefaultHasher::new();
        name.hash(&mut hasher);
        // The top bit keeps these apart from the numbers that `new` gives out.
        Self { id: hasher.finish() | 1 << 63, limit, is_awaited: false }
    }

    /// The same share, for calls whose caller may send the next as soon as one ends. That is worth
    /// spinning for.
    pub fn awaited(self) -> Self {
        Self { is_awaited: true, ..self }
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
    /// The shares that could use more threads but for the crowd, in the order of their turns.
    crowded_out: VecDeque<Share>,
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
    is_crowded_out: bool,
}

impl Pool {
    fn new() -> Self {
        let state = State {
            ready: VecDeque::new(),
            shares: HashMap::new(),
            admitted: 0,
            crowded_out: VecDeque::new(),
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
        if state.admit(share) {
            self.find_thread(state);
        }
    }

    /// For a job that has just become ready.
    fn find_thread(&'static self, mut state: MutexGuard<State>) {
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

    fn serve(&'static self) {
        let mut state = lock(&self.state);
        loop {
            state = wait_while(&self.work, state, IDLE_LIFETIME, |state| state.ready.is_empty());
            state.idle -= 1;
            let Some(Job { share, work }) = state.ready.pop_front() else {
                state.threads -= 1;
                return;
            };
            drop(state);
            log_panic(work);
            state = lock(&self.state);
            state.idle += 1;
            // This thread takes the first job that becomes ready. Any others need their own.
            for _ in 1..state.finish(share) {
                self.find_thread(state);
                state = lock(&self.state);
            }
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
        let has_room =
            usage.admitted == 0 || (usage.admitted < share.limit && self.admitted < CROWDED);
        let job = usage.waiting.pop_front_if(|_| has_room);
        let is_admitted = job.is_some();
        self.ready.extend(job);
        usage.admitted += usize::from(is_admitted);
        self.admitted += usize::from(is_admitted);
        let wants_more = !usage.waiting.is_empty() && usage.admitted < share.limit;
        if wants_more && !std::mem::replace(&mut usage.is_crowded_out, true) {
            self.crowded_out.push_back(share);
        }
        is_admitted
    }

    /// Passes a job's place on, first to the shares that were crowded out. Returns how many jobs
    /// became ready.
    fn finish(&mut self, share: Share) -> usize {
        let ready_before = self.ready.len();
        self.admitted -= 1;
        self.shares.entry(share.id).and_modify(|usage| usage.admitted -= 1);
        while let Some(next) = self.crowded_out.pop_front_if(|_| self.admitted < CROWDED) {
            self.shares.entry(next.id).and_modify(|usage| usage.is_crowded_out = false);
            self.admit(next);
        }
        if !self.admit(share) && self.shares[&share.id].admitted == 0 {
            self.shares.remove(&share.id);
            self.crowded_out.retain(|other| other.id != share.id);
        }
        self.ready.len() - ready_before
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
    fn a_crowd_leaves_a_newcomer_one_thread_and_then_passes_its_places_on() {
        let mut state = Pool::new().state.into_inner().unwrap();
        let (crowd, newcomer) = (Share::new(CROWDED), Share::new(3));
        for share in [vec![crowd; 2 * CROWDED], vec![newcomer; 10]].concat() {
            let job = Job { share, work: Box::new(|| ()) };
            state.shares.entry(share.id).or_default().waiting.push_back(job);
            state.admit(share);
        }
        assert_eq!(state.shares[&newcomer.id].admitted, 1);
        (0..6).for_each(|_| _ = state.finish(crowd));
        assert_eq!((state.shares[&newcomer.id].admitted, state.admitted), (3, CROWDED));
    }

    #[test]
    fn a_job_that_panics_frees_its_place() {
        let (share, (sender, heard)) = (Share::new(1), mpsc::channel());
        share.spawn(|| std::panic::resume_unwind(Box::new("on purpose")));
        share.spawn(move || sender.send(()).unwrap());
        assert_eq!(heard.recv_timeout(Duration::from_secs(60)), Ok(()));
    }
}
