//! Keeping waiters from crowding out the workers that have the work.
//!
//! A notification wakes every lease that waits on its topic, and often only one gets anything.
//! Where notifications come in quick succession, the others would do nothing but look. So a lease
//! that keeps finding nothing lets more and more time pass between its looks. One that gets
//! messages ends, and its worker's next lease starts afresh. As a result, about as many waiters
//! answer at once as there is work for.

use std::time::{Duration, Instant};

use crate::process;

/// Looks that are further apart than this cost too little to hold back.
const QUICK: Duration = Duration::from_millis(50);
/// This many empty looks in quick succession are not held back.
const FREE_LOOKS: u32 = 3;
const SHORTEST: Duration = Duration::from_millis(1);
const LONGEST: Duration = Duration::from_millis(300);

#[derive(Default)]
pub struct HoldOff {
    /// Empty looks in quick succession.
    streak: u32,
    /// When the next look was allowed.
    ended_at: Option<Instant>,
}

impl HoldOff {
    /// How long to let pass after a look that ran from `began` to `now`.
    pub fn after_empty_look(&mut self, began: Instant, now: Instant) -> Duration {
        let is_quick = self.ended_at.is_some_and(|ended_at| began < ended_at + QUICK);
        self.streak = if is_quick { self.streak.saturating_add(1) } else { 1 };
        let longest = match self.streak.checked_sub(FREE_LOOKS + 1) {
            Some(doublings) => (SHORTEST * (1 << doublings.min(16))).min(LONGEST),
            None => Duration::ZERO,
        };
        // At random, so that some waiter is always about to look.
        let time = longest.mul_f64(0.5 + process::random() as f64 / u64::MAX as f64 / 2.0);
        self.ended_at = Some(now + time);
        time
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_grows_while_wake_ups_keep_coming_and_ends_with_the_first_lull() {
        let (mut hold_off, mut now) = (HoldOff::default(), Instant::now());
        let mut look_after = |idle: Duration| {
            now += idle;
            let time = hold_off.after_empty_look(now, now);
            now += time;
            time
        };
        let storm: Vec<_> = (0..40).map(|_| look_after(Duration::ZERO)).collect();
        assert_eq!(storm[..3], [Duration::ZERO; 3]);
        assert!(storm[20..].iter().all(|time| (LONGEST / 2..=LONGEST).contains(time)));
        assert!((0..40).all(|_| look_after(QUICK).is_zero()));
    }
}
