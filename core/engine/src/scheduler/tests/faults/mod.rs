//! The scheduler under faults, on virtual time. One seed decides the options, what each handler
//! does, the fate of each call to the back end, and the order of things that happen at once.
//!
//! `ACKLINE_SEED` replays one run and prints its steps. `ACKLINE_RUNS` says how many to make.

mod application;
mod auditor;
mod back_end;
mod scenario;
mod world;

use std::panic::catch_unwind;

use self::world::World;
use ackline_fuzzing::setting;

#[test]
fn every_promise_holds_under_seeded_faults() {
    if let Some(seed) = setting("ACKLINE_SEED") {
        return World::new(seed, true).run();
    }
    for seed in 0..setting("ACKLINE_RUNS").unwrap_or(2000) {
        let outcome = catch_unwind(|| World::new(seed, false).run());
        assert!(outcome.is_ok(), "replay this failure with ACKLINE_SEED={seed}");
    }
}
