//! For tests that count a process's threads, or need a setting that it reads once.

use std::process::Command;

const NO_RECHECK: &str = "ACKLINE_TEST_NO_RECHECK";
const IS_CHILD: &str = "ACKLINE_TEST_OWN_PROCESS";

/// Runs the test called `name` alone in a new process, where waiting leases never look again by
/// themselves. There, it runs `body`.
pub fn in_own_process(name: &str, body: impl FnOnce()) {
    if std::env::var_os(IS_CHILD).is_some() {
        return body();
    }
    let mut test = Command::new(std::env::current_exe().unwrap());
    let output = test.args(["--exact", name]).env(IS_CHILD, "1").env(NO_RECHECK, "1").output();
    let report = String::from_utf8(output.unwrap().stdout).unwrap();
    assert!(report.contains("ok. 1 passed"), "{report}");
}

/// How many threads this process starts during `work`. Rust numbers them in order.
pub fn threads_started_by(work: impl FnOnce()) -> u64 {
    let next_number = || {
        let id = format!("{:?}", std::thread::spawn(|| ()).thread().id());
        id.trim_matches(|c: char| !c.is_ascii_digit()).parse::<u64>().unwrap()
    };
    let before = next_number();
    work();
    next_number() - before - 1
}
