//! One suite for every back end, through the public API.
//!
//! Each case runs in memory, on a SQLite file, and on every URL in `.servers/urls` (or in
//! `ACKLINE_TEST_URLS`, which replaces that file). A case is left out where a capability that it
//! needs is absent, and `back_ends` shows that such calls are refused. Cases that need `Retention`
//! or `AutoCreate` also stand for what only log stores promise: their limits, names and times.
//!
//! Names are `<back end>::<file>::<case>`:
//!
//! ```text
//! cargo test --workspace --test behaviour -- postgres::leases
//! ```

#[macro_use]
mod harness;

mod back_ends;
mod connecting;
mod cursor;
mod damage;
mod dead_letters;
mod finding;
mod flow_control;
mod inspecting;
mod leases;
mod limits;
#[path = "../model/mod.rs"]
mod model;
mod ordering;
mod processes;
mod publishing;
mod real_time;
mod retention;
mod round_trips;
mod schedules;
mod settling;
mod sqlite;
mod table;
mod topics;
mod waiting;

use std::process::ExitCode;

use harness::{Kind, child};

fn main() -> ExitCode {
    child::play_role_if_asked(&[sqlite::ROLES, &[processes::ROLES]].concat());
    // Waiting leases would otherwise look again by themselves, and hide a missing wake-up.
    // SAFETY: no other thread exists yet.
    unsafe { std::env::set_var("ACKLINE_TEST_NO_RECHECK", "1") };
    harness::run(|backend| {
        let mut files = vec![
            back_ends::cases(),
            connecting::cases(),
            cursor::cases(),
            dead_letters::cases(),
            finding::cases(),
            flow_control::cases(),
            inspecting::cases(),
            leases::cases(),
            limits::cases(),
            model::cases(),
            ordering::cases(),
            publishing::cases(),
            real_time::cases(),
            retention::cases(),
            schedules::cases(),
            settling::cases(),
            topics::cases(),
            waiting::cases(),
        ];
        // No other process can reach a client's private memory.
        if backend.kind != Kind::Memory {
            files.push(processes::cases());
        }
        if backend.kind == Kind::Server {
            files.push(round_trips::cases());
        }
        if matches!(backend.kind, Kind::File | Kind::Server) {
            files.push(damage::cases());
        }
        if backend.kind == Kind::File {
            files.push(sqlite::cases());
        }
        files.into_iter().flatten().collect()
    })
}
