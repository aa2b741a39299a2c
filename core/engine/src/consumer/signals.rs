//! Counting SIGINT and SIGTERM, only for as long as some `Consumer::run` waits.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use ackline_backend::sync::lock;

use super::runner::Runner;

pub const CHECK_EVERY: Duration = Duration::from_millis(50);

static CAUGHT: AtomicU64 = AtomicU64::new(0);
/// How many watches there are, and the handlers that the first one displaced.
static WATCHES: Mutex<(usize, Vec<system::Displaced>)> = Mutex::new((0, Vec::new()));

pub struct Watch {
    before: u64,
}

impl Watch {
    pub fn begin() -> Self {
        let before = CAUGHT.load(Ordering::Relaxed);
        let (count, displaced) = &mut *lock(&WATCHES);
        *count += 1;
        if *count == 1 {
            *displaced = system::catch();
        }
        Self { before }
    }

    /// The first signal drains the consumer, and the second makes it give up.
    pub fn stop_if_caught(&self, runner: &Runner) {
        match CAUGHT.load(Ordering::Relaxed) - self.before {
            0 => {}
            1 => runner.stop(None),
            _ => runner.stop(Some(Duration::ZERO)),
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let (count, displaced) = &mut *lock(&WATCHES);
        *count -= 1;
        if *count == 0 {
            displaced.drain(..).for_each(system::restore);
        }
    }
}

#[cfg(unix)]
mod system {
    use libc::{SA_RESTART, SIGINT, SIGTERM, c_int, sigaction};

    pub type Displaced = (c_int, sigaction);

    extern "C" fn count(_: c_int) {
        super::CAUGHT.fetch_add(1, super::Ordering::Relaxed);
    }

    pub fn catch() -> Vec<Displaced> {
        // SAFETY: all zeros is a valid `sigaction`, and the handler only touches an atomic.
        let displace = |signal| unsafe {
            let (mut ours, mut theirs): (sigaction, sigaction) = std::mem::zeroed();
            (ours.sa_sigaction, ours.sa_flags) =
                (count as extern "C" fn(c_int) as usize, SA_RESTART);
            sigaction(signal, &ours, &mut theirs);
            (signal, theirs)
        };
        [SIGINT, SIGTERM].map(displace).into()
    }

    pub fn restore((signal, theirs): Displaced) {
        // SAFETY: the system gave us this action for this signal.
        unsafe { sigaction(signal, &theirs, std::ptr::null_mut()) };
    }
}

#[cfg(not(unix))]
mod system {
    pub type Displaced = ();

    pub fn catch() -> Vec<Displaced> {
        Vec::new()
    }

    pub fn restore((): Displaced) {}
}
