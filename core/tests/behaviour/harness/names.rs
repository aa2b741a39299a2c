//! Names that no other case uses.
//!
//! A broker has no schema or prefix to keep cases apart. So each of its cases runs in a process of
//! its own, whose environment gives every name a suffix. Elsewhere the suffix is empty.

use std::env::var;
use std::process::Command;
use std::sync::LazyLock;

use super::Backend;

const BACKEND: &str = "ACKLINE_TEST_CASE_BACKEND";
const SUFFIX: &str = "ACKLINE_TEST_CASE_SUFFIX";
const EXTENSION: &str = "ACKLINE_TEST_CASE_EXTENSION";

/// The topic and subscription of every case that needs only one.
pub static T: &LazyLock<String> = &TOPIC;
pub static S: &LazyLock<String> = &SUBSCRIPTION;

static TOPIC: LazyLock<String> = LazyLock::new(|| topic("orders"));
static SUBSCRIPTION: LazyLock<String> = LazyLock::new(|| subscription("billing"));

pub fn topic(stem: &str) -> String {
    subscription(stem) + &var(EXTENSION).unwrap_or_default()
}

/// A Kafka group spans topics, so its name must be fresh too.
pub fn subscription(stem: &str) -> String {
    stem.to_owned() + &var(SUFFIX).unwrap_or_default()
}

pub fn is_fifo() -> bool {
    T.ends_with(".fifo")
}

/// In a process that is there for one case, its back end's name and URL.
pub fn only_backend() -> Option<(String, String)> {
    let both = var(BACKEND).ok()?;
    both.split_once(' ').map(|(name, url)| (name.to_owned(), url.to_owned()))
}

/// This program, for one case whose names all hold `mark`.
pub fn own_process(backend: &Backend, mark: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command
        .env(BACKEND, format!("{} {}", backend.name, backend.url))
        .env(SUFFIX, format!("-{mark}-{:08x}", getrandom::u32().unwrap()))
        .env(EXTENSION, if backend.is_fifo { ".fifo" } else { "" });
    command
}
