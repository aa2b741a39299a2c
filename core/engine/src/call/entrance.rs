//! The way to the back end. It counts the calls that are using it, so that `close` can wait.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use ackline_backend::process::{PerProcess, generation};
use ackline_backend::threads::{HOUSEKEEPING, Share};
use ackline_backend::{Backend, Deadline, Interrupt};
use ackline_rules::{Error, Result};
use event_listener::{Event, EventListener, Listener};

use super::exit::close_in_background;

/// The most of one client's async calls that use the back end at once. Publishes and settling
/// calls share commits, and have other threads.
const CALL_THREADS: usize = 12;

pub struct Entrance {
    /// Without a [`Permit`], only for the methods that do no I/O.
    pub backend: Arc<dyn Backend>,
    pub timeout: Duration,
    /// Where this client's async calls run.
    pub threads: Share,
    is_closed: AtomicBool,
    /// Whether the thread that drops the client may be an event loop, which must not block.
    pub closes_in_background: AtomicBool,
    /// The child of a fork does not count its parent's calls.
    calls: PerProcess<Calls>,
}

#[derive(Default)]
struct Calls {
    running: AtomicUsize,
    all_ended: Event,
}

/// A call that has entered. `close` waits for it, and for its clones.
pub struct Permit {
    pub entrance: Arc<Entrance>,
    pub deadline: Deadline,
    generation: u64,
}

impl Entrance {
    pub fn new(backend: Arc<dyn Backend>, timeout: Duration) -> Arc<Self> {
        Arc::new(Self {
            backend,
            timeout,
            threads: Share::new(CALL_THREADS).awaited(),
            is_closed: AtomicBool::new(false),
            closes_in_background: AtomicBool::new(false),
            calls: PerProcess::new(),
        })
    }

    /// Starts a call's clock.
    pub fn enter(self: &Arc<Self>, interrupt: &Interrupt) -> Result<Permit> {
        // Counted first, so that either `close` sees this call or this call sees `close`.
        let permit = self.permit(Deadline::interruptible(self.timeout, interrupt.clone()));
        self.check_open().map(|()| permit)
    }

    pub fn check_open(&self) -> Result<()> {
        match self.is_closed.load(Ordering::SeqCst) {
            true => Err(Error::closed()),
            false => Ok(()),
        }
    }

    /// Refuses new calls, waits for the others, and closes the back end.
    pub fn close(&self) {
        let was_open = self.refuse_new_calls();
        while let Some(ended) = self.running_calls() {
            ended.wait();
        }
        if was_open {
            self.backend.close();
        }
    }

    /// Like [`close`](Self::close), but it holds no thread while calls are running.
    pub fn close_later(self: Arc<Self>, done: impl FnOnce() + Send + 'static) {
        let was_open = self.refuse_new_calls();
        HOUSEKEEPING.spawn_task(async move {
            while let Some(ended) = self.running_calls() {
                ended.await;
            }
            if was_open {
                self.backend.close();
            }
            done();
        });
    }

    fn refuse_new_calls(&self) -> bool {
        let was_open = !self.is_closed.swap(true, Ordering::SeqCst);
        if was_open {
            self.backend.hurry();
        }
        was_open
    }

    /// What to wait on, if there are any.
    fn running_calls(&self) -> Option<EventListener> {
        let ended = self.calls().all_ended.listen();
        (self.calls().running.load(Ordering::SeqCst) > 0).then_some(ended)
    }

    fn permit(self: &Arc<Self>, deadline: Deadline) -> Permit {
        self.calls().running.fetch_add(1, Ordering::SeqCst);
        Permit { entrance: self.clone(), deadline, generation: generation() }
    }

    fn calls(&self) -> &Calls {
        self.calls.get_or_init(Calls::default)
    }
}

impl Drop for Entrance {
    fn drop(&mut self) {
        if !self.refuse_new_calls() {
            return;
        }
        match *self.closes_in_background.get_mut() {
            true => close_in_background(self.backend.clone()),
            false => self.backend.close(),
        }
    }
}

impl Permit {
    pub fn backend(&self) -> &dyn Backend {
        &*self.entrance.backend
    }

    /// Makes a call that only reads, so that its failure leaves no write in doubt.
    pub fn read<T>(&self, call: impl FnOnce(&dyn Backend, &Deadline) -> Result<T>) -> Result<T> {
        self.write(call).map_err(|error| error.with_maybe_applied(false))
    }

    pub fn write<T>(&self, call: impl FnOnce(&dyn Backend, &Deadline) -> Result<T>) -> Result<T> {
        call(self.backend(), &self.deadline)
    }

    /// For more work on this call's behalf, which may go on although the client is closing.
    pub fn with_deadline(&self, deadline: Deadline) -> Self {
        self.entrance.permit(deadline)
    }
}

impl Clone for Permit {
    fn clone(&self) -> Self {
        self.with_deadline(self.deadline.clone())
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        if self.generation != generation() {
            return;
        }
        let calls = self.entrance.calls();
        if calls.running.fetch_sub(1, Ordering::SeqCst) == 1 && self.entrance.check_open().is_err()
        {
            calls.all_ended.notify(usize::MAX);
        }
    }
}
