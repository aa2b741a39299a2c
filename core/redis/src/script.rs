//! The Lua scripts, and calling them.

use std::sync::LazyLock;

use bytes::Bytes;
use redis::{ToRedisArgs, Value};

use crate::dedup;
use crate::layout::field::{SUBSCRIPTION_FIELDS, TOPIC_FIELDS};
use crate::layout::{FORMAT, check_format};
use crate::net::{Attempt, Connection, Packed, RedisFailure};
use crate::reply::Reply;
use ackline_backend::read_ahead::{FEW_BYTES, FEW_PAIRS, FEW_RUNS, LOG_AHEAD_BYTES};
use ackline_rules::delivery::rows::{Delays, TopicRow};

const COMMON: &str = include_str!("lua/common.lua");

// With a `#!lua` line, a replica or a full server refuses a script before it starts, never halfway.
// `allow-oom` lets leases, acks and clean-up through: they are how a full server empties.
macro_rules! script {
    ($flags:literal, $($file:literal),+) => {
        LazyLock::new(|| {
            let body = concat!($(include_str!(concat!("lua/", $file, ".lua"))),+);
            Script::new(format!("#!lua{}\n{}", $flags, with_constants([COMMON, body].concat())))
        })
    };
}

pub static OPEN: LazyLock<Script> = script!(" flags=allow-oom", "open");
pub static APPEND: LazyLock<Script> = script!("", "dedup", "append");
pub static CLAIM: LazyLock<Script> = script!(" flags=allow-oom", "log", "snapshot", "claim");
pub static SETTLE: LazyLock<Script> = script!(" flags=allow-oom", "settle");
pub static TIDY: LazyLock<Script> = script!(" flags=allow-oom", "tidy");
pub static REPORT: LazyLock<Script> = script!(" flags=allow-oom", "inputs", "report");
pub static READ: LazyLock<Script> =
    script!(" flags=allow-oom", "inputs", "log", "pick", "snapshot", "guard", "read");
pub static COMMIT: LazyLock<Script> =
    script!(" flags=allow-oom", "inputs", "pick", "guard", "commit");
pub static COMMIT_PUBLISH: LazyLock<Script> = script!("", "inputs", "pick", "guard", "commit");

/// Writes the values that Rust and Lua share in place of their names, so that they cost a call nothing.
fn with_constants(source: String) -> String {
    let table = |names: &[&str]| format!("{{ '{}' }}", names.join("', '"));
    let constants = [
        ("FORMAT", format!("'{FORMAT}'")),
        ("DEFAULT_DEDUP_WINDOW", format!("'{}'", TopicRow::initial().dedup_window)),
        ("DIGESTS_BYTES", (dedup::GROUP * 16).to_string()),
        ("SPARE_OFFSETS", Delays::SPARE.end.to_string()),
        ("SPARE_TIME", Delays::SPARE.until.to_string()),
        ("FEW_RUNS", FEW_RUNS.to_string()),
        ("FEW_PAIRS", FEW_PAIRS.to_string()),
        ("FEW_BYTES", FEW_BYTES.to_string()),
        ("LOG_AHEAD_BYTES", LOG_AHEAD_BYTES.to_string()),
        ("TOPIC_FIELDS", table(&TOPIC_FIELDS)),
        ("SUBSCRIPTION_FIELDS", table(&SUBSCRIPTION_FIELDS)),
    ];
    constants.iter().fold(source, |source, (name, value)| source.replace(name, value))
}

/// Hashes every script now. A fork in the middle of that would leave the child waiting for ever.
pub fn prepare() {
    for script in [&OPEN, &APPEND, &CLAIM, &SETTLE, &TIDY, &REPORT, &READ, &COMMIT, &COMMIT_PUBLISH]
    {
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

    /// The script's first word and the rest of its reply, unless that word says that nothing ran.
    pub fn run_checked(
        &self,
        connection: &mut Connection,
        inputs: &Inputs,
    ) -> Attempt<(Bytes, Reply)> {
        let mut reply = self.run(connection, inputs)?;
        let outcome = reply.bytes()?;
        match &outcome[..] {
            b"locked" => return Err(RedisFailure::Locked),
            b"conflict" => return Err(RedisFailure::Conflict),
            b"format" => check_format(&reply.bytes()?)?,
            _ => {}
        }
        Ok((outcome, reply))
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
