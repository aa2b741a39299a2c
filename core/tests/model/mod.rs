//! Random sequences of every operation, checked against a plain model of the contract.
//!
//! The seed is fixed. To search further, set `ACKLINE_MODEL_SEED` and `ACKLINE_MODEL_CASES`.

mod driver;
mod operation;
mod subscription;
mod topic;

use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::harness::{Kind, World};

cases![
    any_sequence_matches_the_model
        [Cursor, Dedup, Delay, Ordered, Pause, Pending, Redrive, Retention, Seek],
];

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

fn any_sequence_matches_the_model(w: &World) {
    // The rules are the same everywhere, so the fastest store tries the most sequences.
    let cases = if w.kind == Kind::Memory { 120 } else { 25 };
    let mut runner = TestRunner::new(Config {
        cases: setting("ACKLINE_MODEL_CASES", cases) as u32,
        rng_seed: RngSeed::Fixed(setting("ACKLINE_MODEL_SEED", 1)),
        failure_persistence: None,
        max_shrink_iters: 3000,
        ..Config::default()
    });
    let outcome = runner.run(&operation::sequence(), |operations| {
        let mut driver = driver::Driver::new(w);
        operations.iter().for_each(|operation| driver.apply(operation));
        driver.finish();
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}
