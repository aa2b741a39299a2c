//! What a host process can do to SQLite: touch its files, fork, fill the disk, lose its rights.
//!
//! Each runs in a child, since it would disturb the other cases' threads.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicBool, Ordering};

use rusqlite::Connection;

use super::file;
use crate::harness::child::{self, Child, Roles};
use crate::harness::*;

cases![
    commits_survive_the_host_touching_the_files,
    other_sqlite_files_in_the_process_keep_their_usual_locks,
    closing_frees_the_locks_although_a_starting_program_has_the_descriptors,
    commits_survive_a_fork,
    memory_survives_a_fork,
    forks_amid_other_threads_calls_leave_a_working_child,
    a_file_that_cannot_grow_fails_clearly_and_loses_nothing,
    a_read_only_file_is_a_storage_error,
];

pub const ROLES: Roles = &[
    ("toucher", toucher),
    ("spawner", spawner),
    ("forker", forker),
    ("memory forker", memory_forker),
    ("busy forker", busy_forker),
    ("filler", filler),
    ("unprivileged", unprivileged),
];

/// What any SQLite tool does. If it finds nobody else's lock, it deletes the log as it leaves.
fn look_from_outside(w: &World) {
    let sql = Connection::open(&w.url).unwrap();
    assert!(sql.prepare("SELECT 1 FROM topic").unwrap().exists([]).unwrap());
    drop(sql);
    assert!(file(w, "-wal").exists(), "the outsider thought itself alone");
}

fn published(w: &World) -> Vec<String> {
    let client = w.in_real_time();
    client.subscribe(T, S, SubscribeOptions::new()).unwrap();
    texts(&client.lease_topic(T, S, LeaseOptions::new().limit(10_000)).unwrap())
}

/// Lets an outsider look, publishes ten more, and waits to be killed.
fn publish_the_rest(client: &Client) {
    child::await_start();
    for number in &numbers(11)[1..] {
        client.publish(T, number.as_str()).unwrap();
    }
    println!("confirmed");
    child::listen();
}

fn assert_all_eleven_survive(w: &World, role: &str) {
    w.close();
    let mut host = Child::start(role, &w.url);
    assert_eq!(host.hear(), "ready");
    look_from_outside(w);
    host.tell("go");
    assert_eq!(host.hear(), "confirmed");
    host.tell("die");
    host.finish();
    assert_eq!(published(w), numbers(11));
}

/// Ends the process as a kill would, with nothing closed or flushed.
fn die(code: i32) -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(code) }
}

fn toucher() {
    let client = child::connect();
    client.publish(T, "0").unwrap();
    for suffix in ["", "-wal", "-shm"] {
        drop(File::open(child::url() + suffix).unwrap());
    }
    publish_the_rest(&client);
    die(0);
}

fn commits_survive_the_host_touching_the_files(w: &World) {
    assert_all_eleven_survive(w, "toucher");
}

fn other_sqlite_files_in_the_process_keep_their_usual_locks(w: &World) {
    use std::os::unix::fs::MetadataExt;

    let theirs = Connection::open(file(w, ".theirs")).unwrap();
    theirs.execute_batch("BEGIN IMMEDIATE").unwrap();
    // The list is not a snapshot, so a line can be missed while other cases take locks.
    for (suffix, kind) in [("", "OFDLCK"), (".theirs", "POSIX")] {
        let inode = format!(":{} ", fs::metadata(file(w, suffix)).unwrap().ino());
        eventually("the lock is listed", || {
            let locks = fs::read_to_string("/proc/locks").unwrap();
            locks.lines().any(|line| line.contains(&inode) && line.contains(kind))
        });
    }
}

/// Keeps copies of the descriptors past `close`, as a program that is starting does until `exec`.
fn spawner() {
    let client = child::connect();
    client.publish(T, "a").unwrap();
    let descriptors: Vec<_> = fs::read_dir("/proc/self/fd").unwrap().flatten().collect();
    for descriptor in descriptors {
        if fs::read_link(descriptor.path())
            .is_ok_and(|to| to.to_string_lossy().contains("queue.db"))
        {
            // SAFETY: `dup` has no preconditions. The copy lasts until the process ends.
            unsafe { libc::dup(descriptor.file_name().to_str().unwrap().parse().unwrap()) };
        }
    }
    fs::copy(child::url(), child::url() + ".older").unwrap();
    fs::rename(child::url() + ".older", child::url()).unwrap();
    client.close();
    fs::remove_file(child::url() + "-wal").unwrap();
    // With the old locks still held, this would trust the index of the log that is gone.
    child::connect().publish(T, "b").unwrap();
}

fn closing_frees_the_locks_although_a_starting_program_has_the_descriptors(w: &World) {
    w.close();
    Child::start("spawner", &w.url).finish();
    assert_eq!(published(w), ["b"]);
}

/// Runs `work` in a forked child. The returned function waits for its success.
fn fork(work: impl FnOnce()) -> impl FnOnce() {
    // SAFETY: the child runs only `work`, whose safety after a fork is what is being tested.
    let pid = unsafe { libc::fork() };
    assert!(pid >= 0);
    if pid == 0 {
        // SAFETY: `alarm` has no preconditions. It ends a child that is deadlocked.
        unsafe { libc::alarm(PATIENCE.as_secs() as u32 / 2) };
        die(std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).is_err().into());
    }
    move || {
        let mut status = 0;
        // SAFETY: `status` outlives the call.
        assert_eq!(unsafe { libc::waitpid(pid, &raw mut status, 0) }, pid);
        assert_eq!(status, 0, "the forked child failed");
    }
}

/// As a server does that loads its application, forks a worker, and closes its own client.
fn forker() {
    let client = child::connect();
    client.publish(T, "0").unwrap();
    let (reader, writer) = std::io::pipe().unwrap();
    let await_worker = fork(|| {
        client.list_topics().unwrap();
        std::io::Read::read_exact(&mut &reader, &mut [0]).unwrap();
        publish_the_rest(&client);
    });
    client.list_topics().unwrap();
    client.close();
    std::io::Write::write_all(&mut &writer, b"x").unwrap();
    await_worker();
}

fn commits_survive_a_fork(w: &World) {
    assert_all_eleven_survive(w, "forker");
}

fn memory_forker() {
    let client = ackline::connect("memory://").unwrap();
    client.subscribe(T, S, SubscribeOptions::new()).unwrap();
    client.publish(T, "shared").unwrap();
    let go_on = |own: &str| {
        client.publish(T, own).unwrap();
        assert_eq!(texts(&client.lease_topic(T, S, LeaseOptions::new()).unwrap()), ["shared", own]);
    };
    fork(|| go_on("child's"))();
    go_on("parent's");
}

fn memory_survives_a_fork(w: &World) {
    Child::start("memory forker", &w.url).finish();
}

/// Prints how many publishes were confirmed.
fn busy_forker() {
    let (client, memory) = (child::connect(), ackline::connect("memory://").unwrap());
    let use_everything = || {
        client.publish(T, "x").unwrap();
        memory.publish(T, "x").unwrap();
        ackline::connect("memory://").unwrap().close();
    };
    use_everything();
    let stop = AtomicBool::new(false);
    let keep_busy = || {
        let rounds = std::iter::repeat_with(use_everything);
        rounds.take(2000).take_while(|()| !stop.load(Ordering::Relaxed)).count()
    };
    let count: usize = std::thread::scope(|scope| {
        let threads = [(); 3].map(|()| scope.spawn(keep_busy));
        (0..20).for_each(|_| fork(use_everything)());
        stop.store(true, Ordering::Relaxed);
        // A round that saw the flag had already run, unless it was beyond the last.
        threads.map(|thread| (thread.join().unwrap() + 1).min(2000)).iter().sum()
    });
    println!("{}", 1 + 20 + count);
}

fn forks_amid_other_threads_calls_leave_a_working_child(w: &World) {
    w.close();
    let confirmed = Child::start("busy forker", &w.url).finish();
    assert_eq!(confirmed, [published(w).len().to_string()]);
}

fn limit_file_size(bytes: libc::rlim_t) {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` outlives the calls, and ignoring a signal installs no code.
    unsafe {
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
        assert_eq!(libc::getrlimit(libc::RLIMIT_FSIZE, &raw mut limit), 0);
        limit.rlim_cur = bytes.min(limit.rlim_max);
        assert_eq!(libc::setrlimit(libc::RLIMIT_FSIZE, &raw const limit), 0);
    }
}

/// Prints how many publishes were confirmed.
fn filler() {
    let client = child::connect();
    let publish = || client.publish(T, "x".repeat(50_000));
    limit_file_size(1 << 20);
    let count = (0..100).take_while(|_| publish().is_ok()).count();
    assert!(fails(ErrorCode::Storage, publish()).contains("space"));
    limit_file_size(libc::RLIM_INFINITY);
    publish().unwrap();
    println!("{}", count + 1);
}

fn a_file_that_cannot_grow_fails_clearly_and_loses_nothing(w: &World) {
    let confirmed = Child::start("filler", &w.url).finish();
    assert_eq!(confirmed, [published(w).len().to_string()]);
}

fn unprivileged() {
    // SAFETY: neither call has preconditions. Root may write to anything, so it steps down.
    unsafe { assert!(libc::geteuid() != 0 || libc::setuid(65534) == 0) };
    println!("{}", fails(ErrorCode::Storage, ackline::connect(&child::url())));
}

fn a_read_only_file_is_a_storage_error(w: &World) {
    w.close();
    fs::set_permissions(&w.folder, Permissions::from_mode(0o755)).unwrap();
    fs::set_permissions(&w.url, Permissions::from_mode(0o444)).unwrap();
    let said = Child::start("unprivileged", &w.url).finish();
    assert!(said[0].contains("read-only"), "{said:?}");
}
