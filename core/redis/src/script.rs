//! The Lua scripts, and calling them.

use std::sync::LazyLock;

use redis::{ToRedisArgs, Value};

use crate::layout::FORMAT;
use crate::net::{Attempt, Connection, Packed, RedisFailure};
use crate::reply::Reply;

const COMMON: &str = include_str!("lua/common.lua");

// With a `#!lua` line, a replica or a full server refuses a script before it starts, never halfway.
// `allow-oom` lets leases, acks and clean-up through: they are how a full server empties.
macro_rules! script {
    ($flags:literal, $($file:literal),+) => {
        LazyLock::new(|| {
            let body = concat!($(include_str!(concat!("lua/", $file, ".lua"))),+);
            Script::new(format!("#!lua{}\nlocal FORMAT = '{FORMAT}'\n{COMMON}{body}", $flags))
        })
    };
}

pub static OPEN: LazyLock<Script> = script!(" flags=allow-oom", "open");
pub static APPEND: LazyLock<Script> = script!("", "append");
pub static CLAIM: LazyLock<Script> = script!(" flags=allow-oom", "log", "claim");
pub static CLEAR: LazyLock<Script> = script!(" flags=allow-oom", "clear");
pub static READ: LazyLock<Script> = script!(" flags=allow-oom", "inputs", "log", "guard", "read");
pub static COMMIT: LazyLock<Script> = script!(" flags=allow-oom", "inputs", "guard", "commit");
pub static COMMIT_PUBLISH: LazyLock<Script> = script!("", "inputs", "guard", "commit");

/// Hashes every script now. A fork in the middle of that would leave the child waiting for ever.
pub fn prepare() {
    for script in [&OPEN, &APPEND, &CLAIM, &CLEAR, &READ, &COMMIT, &COMMIT_PUBLISH] {
        LazyLock::force(script);
    }
}

/// The two ways to begin a call.
pub struct Script {
    by_hash: Packed,
    by_source: Packed,
}

impl Script {
    fn new(source: String) -> Self {
        let (mut by_hash, mut by_source) = <(Packed, Packed)>::default();
        ("EVALSHA", redis::Script::new(&source).get_hash()).write_redis_args(&mut by_hash);
        ("EVAL", source).write_redis_args(&mut by_source);
        Self { by_hash, by_source }
    }

    /// Runs it once. After [`RedisFailure::Lost`] it may have run or not.
    /// A reply of one bare word is returned as a list of one.
    pub fn run(&self, connection: &mut Connection, inputs: &Inputs) -> Attempt<Reply> {
        let reply = match connection.call_packed(&inputs.command(&self.by_hash)) {
            Err(RedisFailure::NoScript) => connection.call_packed(&inputs.command(&self.by_source)),
            reply => reply,
        };
        Ok(Reply::new(match reply? {
            word @ Value::BulkString(_) => Value::Array(vec![word]),
            list => list,
        })?)
    }
}

/// A script's keys and arguments, each in the order in which it takes them.
#[derive(Default)]
pub struct Inputs {
    keys: Packed,
    arguments: Packed,
}

impl Inputs {
    /// Lua cannot unpack many more values than this at once. Even, so that pairs stay together.
    pub const LONGEST_LIST: usize = 2000;

    pub fn key(&mut self, key: &str) -> &mut Self {
        key.write_redis_args(&mut self.keys);
        self
    }

    pub fn arg(&mut self, argument: impl ToRedisArgs) -> &mut Self {
        argument.write_redis_args(&mut self.arguments);
        self
    }

    /// The number, or no text.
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

    fn command(&self, script: &Packed) -> Vec<u8> {
        let mut key_count = Packed::default();
        self.keys.count().write_redis_args(&mut key_count);
        Packed::command(&[script, &key_count, &self.keys, &self.arguments])
    }
}
