//! Consumers, acks and pipelines through the public API, in real time.
//!
//! Each case runs on a SQLite file and on every URL in `.servers/urls` (or in
//! `ACKLINE_TEST_URLS`, which replaces that file). What depends on exact timing is tested on
//! virtual time, beside the scheduler.

#[macro_use]
mod harness;

mod acks;
mod bridge;
mod handlers;
mod outages;
mod pipelines;
mod processes;
mod stopping;

use std::process::ExitCode;

use harness::{Backend, Kind, child};

fn main() -> ExitCode {
    child::play_role_if_asked(&[processes::ROLES]);
    let mut arguments = libtest_mimic::Arguments::from_args();
    // The cases mostly wait.
    arguments.test_threads.get_or_insert(4);
    let mut trials = Vec::new();
    for backend in Backend::all().iter().filter(|backend| backend.kind != Kind::Memory) {
        let files = [
            acks::cases(),
            bridge::cases(),
            handlers::cases(),
            outages::cases(),
            pipelines::cases(),
            processes::cases(),
            stopping::cases(),
        ];
        trials.extend(files.into_iter().flatten().map(|case| case.on(backend)));
    }
    libtest_mimic::run(&arguments, trials).exit_code()
}
