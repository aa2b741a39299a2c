//! When to stay awake through a wait.
//!
//! Waking a sleeping thread can take as long as a call on a local store. A thread that spins
//! instead answers at once, but burns a core, so it does so only while its waits keep being short.

use std::time::{Duration, Instant};

use crate::process::PerProcess;

/// A long wait cancels this many short ones, so spinning that does not pay stays rare.
const PENALTY: u32 = 8;
const ENOUGH: u32 = 2 * PENALTY;
const MOST: u32 = 4 * PENALTY;

/// How one kind of wait has gone lately.
pub struct Pace {
    short: Duration,
    credit: u32,
}

impl Pace {
    /// Waits up to `short` are worth spinning through.
    pub const fn new(short: Duration) -> Self {
        Self { short, credit: 0 }
    }

    /// Counts a wait that has ended.
    pub fn note(&mut self, waited: Duration) {
        self.credit = match waited <= self.short {
            true => (self.credit + 1).min(MOST),
            false => self.credit.saturating_sub(PENALTY),
        };
    }

    /// Whether the next wait is likely to be short too.
    pub fn is_brisk(&self) -> bool {
        self.credit >= ENOUGH
    }
}

/// With one core, or a quota of one, spinning would only hold up the thread that it waits for.
/// The first call reads the process's limits from files.
pub fn can_spin() -> bool {
    static HAS_SPARE_CORE: PerProcess<bool> = PerProcess::new();
    *HAS_SPARE_CORE
        .get_or_init(|| std::thread::available_parallelism().is_ok_and(|cores| cores.get() > 1))
}

/// Spins until `is_over` or the `deadline`.
pub fn spin_until(deadline: Instant, is_over: impl Fn() -> bool) {
    while !is_over() && Instant::now() < deadline {
        std::hint::spin_loop();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SHORT: Duration = Duration::from_micros(100);

    /// For each wait, whether it would have been spun through. `true` is a short one.
    fn spins(waits: impl Iterator<Item = bool>) -> Vec<bool> {
        let mut pace = Pace::new(SHORT);
        let play = |is_short| {
            let spins = pace.is_brisk();
            pace.note(if is_short { SHORT } else { 2 * SHORT });
            spins
        };
        waits.map(play).collect()
    }

    #[test]
    fn a_rare_long_wait_does_not_end_the_spinning() {
        assert!(!spins((1..1000).map(|wait| wait % 40 != 0))[20..].contains(&false));
    }

    #[test]
    fn short_bursts_never_start_it() {
        assert!(!spins((1..1000).map(|wait| wait % 8 != 0)).contains(&true));
    }

    #[test]
    fn long_waits_soon_end_it() {
        let spins = spins((0..1000).map(|wait| wait < 900));
        assert_eq!(spins.iter().rposition(|&spins| spins), Some(902));
    }
}
