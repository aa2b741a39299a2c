//! One suite for every back end, through the public API.
//!
//! Each case runs in memory, on a SQLite file, and on every URL in `.servers/urls` (or in
//! `ACKLINE_TEST_URLS`, which replaces that file). Names are `<back end>::<file>::<case>`:
//!
//! ```text
//! cargo test --workspace --test behaviour -- postgres::leases
//! ```

#[macro_use]
mod harness;

mod connecting;
mod cursor;
mod dead_letters;
mod inspecting;
mod leases;
mod limits;
#[path = "../model/mod.rs"]
mod model;
mod ordering;
mod processes;
mod publishing;
mod retention;
mod settling;
mod sqlite;
mod topics;
mod waiting;

use std::process::ExitCode;

use harness::{Backend, Kind, child};

fn main() -> ExitCode {
    child::play_role_if_asked(&[sqlite::ROLES, &[processes::ROLES]].concat());
    let arguments = libtest_mimic::Arguments::from_args();
    let mut trials = Vec::new();
    for backend in Backend::all() {
        let mut files = vec![
            connecting::cases(),
            cursor::cases(),
            dead_letters::cases(),
            inspecting::cases(),
            leases::cases(),
            limits::cases(),
            model::cases(),
            ordering::cases(),
            publishing::cases(),
            retention::cases(),
            settling::cases(),
            topics::cases(),
            waiting::cases(),
        ];
        // No other process can reach a client's private memory.
        if backend.kind != Kind::Memory {
            files.push(processes::cases());
        }
        if backend.kind == Kind::File {
            files.push(sqlite::cases());
        }
        trials.extend(files.into_iter().flatten().map(|case| case.on(&backend)));
    }
    libtest_mimic::run(&arguments, trials).exit_code()
}
