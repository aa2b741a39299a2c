//! Sharing the one write lock.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::file;
use crate::harness::child::{self, Child, Roles};
use crate::harness::*;

cases![
    a_lock_held_past_the_timeout_is_unavailable,
    a_call_waits_for_the_lock,
    four_hammering_processes_take_turns_and_keep_the_log_short,
];

pub const ROLES: Roles = &[("lock holder", lock_holder), ("hammer", hammer)];

fn lock_holder() {
    let sql = rusqlite::Connection::open(child::url()).unwrap();
    sql.execute_batch("BEGIN IMMEDIATE").unwrap();
    println!("locked");
    child::listen();
}

fn hold_lock(w: &World) -> Child {
    let mut holder = Child::start("lock holder", &w.url);
    assert_eq!(holder.hear(), "locked");
    holder
}

fn a_lock_held_past_the_timeout_is_unavailable(w: &World) {
    let timeout = Duration::from_millis(100);
    let hasty = Client::connect(w.options().timeout(timeout)).unwrap();
    let holder = hold_lock(w);
    let began = Instant::now();
    let error = hasty.publish(T, "refused").unwrap_err();
    assert!(error.retryable() && error.to_string().contains("locked"), "{error}");
    assert!(!error.maybe_applied());
    assert!(std::error::Error::source(&error).unwrap().is::<rusqlite::Error>());
    assert!(began.elapsed() >= timeout);
    holder.kill();
    w.publish(T, "stored").unwrap();
    assert_eq!(w.stored(), ["stored"]);
}

fn a_call_waits_for_the_lock(w: &World) {
    let hasty = Client::connect(w.options().timeout(Duration::from_millis(100))).unwrap();
    let holder = hold_lock(w);
    std::thread::scope(|scope| {
        let patient = scope.spawn(|| w.publish(T, "a"));
        // The two share a connection, yet each keeps to its own timeout.
        fails(ErrorCode::Unavailable, hasty.list_topics());
        assert!(!patient.is_finished());
        holder.kill();
        patient.join().unwrap().unwrap();
    });
    assert_eq!(w.stored(), ["a"]);
}

/// Commits back to back until told to stop, and says when it has had its share.
fn hammer() {
    static STOP: AtomicBool = AtomicBool::new(false);
    let client = child::connect();
    child::await_start();
    std::thread::spawn(|| STOP.store(child::listen() == "stop", Ordering::Relaxed));
    for count in (1..).take_while(|_| !STOP.load(Ordering::Relaxed)) {
        client.publish(T, vec![7; 10_000]).unwrap();
        if count == 1000 {
            println!("served");
        }
    }
}

fn four_hammering_processes_take_turns_and_keep_the_log_short(w: &World) {
    let mut hammers = child::start_together(4, "hammer", &w.url);
    hammers.iter_mut().for_each(|hammer| assert_eq!(hammer.hear(), "served"));
    hammers.iter_mut().for_each(|hammer| hammer.tell("stop"));
    hammers.into_iter().for_each(|hammer| drop(hammer.finish()));
    // Over 80 MB went through it.
    let log = std::fs::metadata(file(w, "-wal")).unwrap().len();
    assert!(log < 32 << 20, "the log grew to {log}");
}
