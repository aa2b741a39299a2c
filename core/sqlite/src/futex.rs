//! A counter in shared memory on which threads of any process can sleep.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

const WAITING: u32 = 1;

/// The upper bits count, and the lowest says that somebody waits.
///
/// Each increment clears that bit. So it makes no system call when nobody waits, and only one on
/// behalf of a waiter that was killed.
#[derive(Default)]
#[repr(transparent)]
pub struct Counter(AtomicU32);

/// What a [`Counter`] held at one moment.
#[derive(Clone, Copy)]
pub struct Reading(u32);

impl Reading {
    pub fn count(self) -> u64 {
        u64::from(self.0 >> 1)
    }

    pub fn is_awaited(self) -> bool {
        self.0 & WAITING != 0
    }
}

impl Counter {
    pub fn read(&self) -> Reading {
        Reading(self.0.load(SeqCst))
    }

    /// Asks the next increment to wake the sleepers.
    pub fn mark_awaited(&self) -> Reading {
        Reading(self.0.fetch_or(WAITING, SeqCst) | WAITING)
    }

    /// Returns whether it was awaited. If so, the caller must call [`wake_all`](Self::wake_all).
    #[must_use]
    pub fn increment(&self) -> bool {
        let next = |value: u32| Some((value | WAITING).wrapping_add(1));
        let (Ok(before) | Err(before)) = self.0.fetch_update(SeqCst, SeqCst, next);
        Reading(before).is_awaited()
    }
}

#[cfg(target_os = "linux")]
impl Counter {
    /// Returns at once if the counter has changed since `reading`. It may also return early.
    pub fn sleep(&self, reading: Reading, at_most: Duration) {
        let timeout =
            libc::timespec { tv_sec: at_most.as_secs() as _, tv_nsec: at_most.subsec_nanos() as _ };
        let (word, timeout) = (self.0.as_ptr(), &raw const timeout);
        // SAFETY: both pointers outlive the call. The caller looks again whatever the result.
        unsafe { libc::syscall(libc::SYS_futex, word, libc::FUTEX_WAIT, reading.0, timeout) };
    }

    pub fn wake_all(&self) {
        // SAFETY: the pointer outlives the call.
        unsafe { libc::syscall(libc::SYS_futex, self.0.as_ptr(), libc::FUTEX_WAKE, i32::MAX) };
    }
}

/// Without a futex that works between processes, sleepers poll.
#[cfg(not(target_os = "linux"))]
impl Counter {
    pub fn sleep(&self, _: Reading, at_most: Duration) {
        std::thread::sleep(at_most.min(Duration::from_millis(2)));
    }

    pub fn wake_all(&self) {}
}
