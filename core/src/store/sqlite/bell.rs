//! Wakes waiting leases in every process, through one word of the sidecar per topic.
//!
//! The word counts rings in its upper bits, and its lowest bit says that somebody waits. Each ring
//! clears that bit, so a publisher makes no system call when nobody waits, and only one on behalf
//! of a waiter that was killed. Topics whose names hash alike share a word, at the cost of a look.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use xxhash_rust::xxh3::xxh3_64;

use super::sidecar::{BELLS, Sidecar};
use crate::store::Bell;

const WAITING: u32 = 1;

fn index(topic: &str) -> usize {
    (xxh3_64(topic.as_bytes()) % BELLS as u64) as usize
}

pub fn ring(sidecar: &Sidecar, topic: &str) {
    ring_word(&sidecar.page().bells[index(topic)]);
}

fn ring_word(word: &AtomicU32) {
    let next = |value: u32| Some((value | WAITING).wrapping_add(1));
    let (Ok(before) | Err(before)) = word.fetch_update(Ordering::SeqCst, Ordering::SeqCst, next);
    if before & WAITING != 0 {
        wake_all(word);
    }
}

pub struct TopicBell {
    sidecar: Arc<Sidecar>,
    index: usize,
}

impl TopicBell {
    pub fn new(sidecar: Arc<Sidecar>, topic: &str) -> Self {
        Self { sidecar, index: index(topic) }
    }

    fn word(&self) -> &AtomicU32 {
        &self.sidecar.page().bells[self.index]
    }
}

impl Bell for TopicBell {
    fn rings(&self) -> u64 {
        u64::from(self.word().load(Ordering::SeqCst) >> 1)
    }

    fn wait(&self, seen: u64, timeout: Duration) {
        let until = Instant::now() + timeout.min(self.sidecar.longest_wait);
        loop {
            let value = self.word().fetch_or(WAITING, Ordering::SeqCst) | WAITING;
            let left = until.saturating_duration_since(Instant::now());
            if u64::from(value >> 1) != seen || left.is_zero() {
                return;
            }
            sleep_while_equal(self.word(), value, left);
        }
    }

    fn ring(&self) {
        ring_word(self.word());
    }
}

#[cfg(target_os = "linux")]
fn sleep_while_equal(word: &AtomicU32, value: u32, at_most: Duration) {
    let timeout =
        libc::timespec { tv_sec: at_most.as_secs() as _, tv_nsec: at_most.subsec_nanos() as _ };
    // SAFETY: both pointers outlive the call. The caller looks again whatever the result.
    unsafe {
        libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAIT, value, &raw const timeout)
    };
}

#[cfg(target_os = "linux")]
fn wake_all(word: &AtomicU32) {
    // SAFETY: the pointer outlives the call.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAKE, i32::MAX) };
}

#[cfg(not(target_os = "linux"))]
fn sleep_while_equal(_word: &AtomicU32, _value: u32, at_most: Duration) {
    std::thread::sleep(at_most.min(Duration::from_millis(2)));
}

#[cfg(not(target_os = "linux"))]
fn wake_all(_word: &AtomicU32) {}

#[cfg(test)]
mod tests {
    use super::*;

    const LONG: Duration = Duration::from_secs(60);

    /// Maps the file anew, as another process would, and never gives up waiting by itself.
    fn bell_of(folder: &tempfile::TempDir) -> TopicBell {
        let mut sidecar = Sidecar::of(&folder.path().join("a.db"));
        sidecar.longest_wait = LONG;
        TopicBell::new(Arc::new(sidecar), "orders")
    }

    #[test]
    fn a_ring_reaches_a_waiter_on_another_mapping() {
        let folder = tempfile::tempdir().unwrap();
        let (waiter, ringer) = (bell_of(&folder), bell_of(&folder));
        let (seen, began) = (waiter.rings(), Instant::now());
        let waiting = std::thread::spawn(move || waiter.wait(seen, LONG));
        while ringer.word().load(Ordering::SeqCst) & WAITING == 0 {
            assert!(began.elapsed() < LONG);
            std::thread::yield_now();
        }
        ringer.ring();
        waiting.join().unwrap();
        assert!(began.elapsed() < LONG);
    }

    #[test]
    fn one_ring_forgets_a_waiter_that_is_gone() {
        let folder = tempfile::tempdir().unwrap();
        let bell = bell_of(&folder);
        bell.wait(bell.rings(), Duration::ZERO);
        assert_eq!(bell.word().load(Ordering::SeqCst), WAITING);
        bell.ring();
        assert_eq!(bell.word().load(Ordering::SeqCst) & WAITING, 0);
        assert_eq!(bell.rings(), 1);
    }
}
