//! The Lua scripts, and calling them.

use std::sync::LazyLock;

use redis::{Arg, Cmd, ToRedisArgs};

use super::net::{Attempt, Connection, Failure};
use super::reply::Reply;

// With a `#!lua` line, a replica or a full server refuses a script before it starts, never halfway.
// `allow-oom` lets leases, acks and clean-up through: they are how a full server empties.
macro_rules! script {
    ($flags:literal, $($file:literal),+) => {
        LazyLock::new(|| {
            Script::new(concat!(
                "#!lua", $flags, "\n",
                include_str!("lua/common.lua"),
                $(include_str!(concat!("lua/", $file, ".lua"))),+
            ))
        })
    };
}

pub static OPEN: LazyLock<Script> = script!(" flags=allow-oom", "open");
pub static APPEND: LazyLock<Script> = script!("", "append");
pub static CLAIM: LazyLock<Script> = script!(" flags=allow-oom", "log", "claim");
pub static CLEAR: LazyLock<Script> = script!(" flags=allow-oom", "clear");
pub static READ: LazyLock<Script> = script!(" flags=allow-oom", "log", "guard", "read");
pub static COMMIT: LazyLock<Script> = script!(" flags=allow-oom", "guard", "commit");
pub static COMMIT_PUBLISH: LazyLock<Script> = script!("", "guard", "commit");

/// Hashes every script now. A fork in the middle of that would leave the child waiting for ever.
pub fn prepare() {
    for script in [&OPEN, &APPEND, &CLAIM, &CLEAR, &READ, &COMMIT, &COMMIT_PUBLISH] {
        LazyLock::force(script);
    }
}

pub struct Script {
    source: &'static str,
    hash: String,
}

impl Script {
    fn new(source: &'static str) -> Self {
        Self { source, hash: redis::Script::new(source).get_hash().to_owned() }
    }

    /// Runs it once. After [`Failure::Lost`] it may have run or not.
    pub fn run(&self, connection: &mut Connection, inputs: &Inputs) -> Attempt<Reply> {
        let reply = match connection.call(&inputs.command("EVALSHA", &self.hash)) {
            Err(Failure::NoScript) => connection.call(&inputs.command("EVAL", self.source)),
            reply => reply,
        };
        Ok(Reply::new(reply?)?)
    }
}

/// A script's keys and arguments, each in the order in which it takes them.
#[derive(Default)]
pub struct Inputs {
    keys: Cmd,
    arguments: Cmd,
}

impl Inputs {
    /// Lua cannot unpack many more values than this at once. Even, so that pairs stay together.
    pub const LONGEST_LIST: usize = 2000;

    pub fn key(&mut self, key: &str) -> &mut Self {
        self.keys.arg(key);
        self
    }

    pub fn arg(&mut self, argument: impl ToRedisArgs) -> &mut Self {
        self.arguments.arg(argument);
        self
    }

    /// What `next_number` reads as the number, or as nil.
    pub fn optional(&mut self, number: Option<i64>) -> &mut Self {
        match number {
            Some(number) => self.arg(number),
            None => self.arg(""),
        }
    }

    /// What `next_list` reads.
    pub fn list(&mut self, items: &[impl AsRef<[u8]>]) -> &mut Self {
        self.arg(items.len());
        for item in items {
            self.arg(item.as_ref());
        }
        self
    }

    fn command(&self, name: &str, script: &str) -> Cmd {
        let parts = || {
            self.keys.args_iter().chain(self.arguments.args_iter()).filter_map(|part| match part {
                Arg::Simple(bytes) => Some(bytes),
                _ => None,
            })
        };
        let (count, size) =
            parts().fold((3, 64), |(count, size), part| (count + 1, size + part.len()));
        let mut command = Cmd::with_capacity(count, size);
        command.arg(name).arg(script).arg(self.keys.args_iter().len());
        for part in parts() {
            command.arg(part);
        }
        command
    }
}
