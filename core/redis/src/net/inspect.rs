//! Whether a server is fit for use, and what its settings promise.

use std::collections::HashMap;

use redis::{Cmd, Value, cmd};

use super::connection::Connection;
use super::failure::{Attempt, RedisFailure};
use crate::config::Mode;
use crate::reply::Reply;
use ackline_rules::{Durability, Error, ErrorCode};

const OLDEST_VERSION: u32 = 7;

/// Refuses a server that cannot work. Otherwise says how it falls short of `durability`, if it does.
pub fn inspect(
    connection: &mut Connection,
    mode: &Mode,
    durability: Durability,
) -> Attempt<Option<String>> {
    let facts = Facts::ask(connection)?;
    let address = connection.address();
    let major =
        facts.get("redis_version").and_then(|version| version.split('.').next()?.parse().ok());
    if let Some(major) = major.filter(|&major: &u32| major < OLDEST_VERSION) {
        let message =
            format!("the server at {address} is Redis {major}; upgrade it to 7.0 or later");
        return Err(Error::new(ErrorCode::Unsupported, message).into());
    }
    let kind = facts.get("redis_mode").or(facts.get("server_mode"));
    if let (Some(kind @ ("cluster" | "sentinel")), Mode::Single) = (kind, mode) {
        let message = format!("the server at {address} runs in {kind} mode; use redis+{kind}://");
        return Err(Error::invalid(message).into());
    }

    let shortfalls = facts.shortfalls(durability);
    if shortfalls.is_empty() {
        return Ok(None);
    }
    let risk = format!("Redis at {address} may lose messages: {}", shortfalls.join("; "));
    if durability == Durability::Strict {
        let message = format!("durability `strict` cannot be had. {risk}");
        return Err(Error::new(ErrorCode::Unsupported, message).into());
    }
    Ok(Some(risk))
}

struct Facts(HashMap<String, String>);

impl Facts {
    fn ask(connection: &mut Connection) -> Attempt<Self> {
        // Hosted servers and ACLs often forbid these commands.
        let mut if_allowed = |command: &Cmd| match connection.call(command) {
            Err(RedisFailure::Final(_)) => Ok(Value::Nil),
            reply => reply,
        };
        let mut facts = HashMap::new();
        if let Value::BulkString(info) = if_allowed(&cmd("INFO"))? {
            let info = String::from_utf8_lossy(&info);
            let pairs = info.lines().filter_map(|line| line.split_once(':'));
            facts.extend(pairs.map(|(name, value)| (name.to_owned(), value.to_owned())));
        }
        let settings = if_allowed(
            cmd("CONFIG").arg("GET").arg("appendfsync").arg("no-appendfsync-on-rewrite"),
        )?;
        if let Ok(settings) = Reply::new(settings) {
            facts.extend(settings.each(|pair| Ok((pair.text()?, pair.text()?)))?);
        }
        Ok(Self(facts))
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    fn shortfalls(&self, durability: Durability) -> Vec<&'static str> {
        let mut found = Vec::new();
        // Our keys never expire, so the `volatile` policies leave them alone.
        let evicts =
            self.get("maxmemory_policy").is_some_and(|policy| policy.starts_with("allkeys"));
        if evicts && self.get("maxmemory") != Some("0") {
            found.push("it evicts keys when full (set `maxmemory-policy noeviction`)");
        }
        match self.get("aof_enabled") {
            Some("1") => {}
            Some(_) => found.push("a restart forgets recent writes (set `appendonly yes`)"),
            None => found.push("its persistence is unknown (allow INFO)"),
        }
        if durability != Durability::Relaxed {
            match (self.get("appendfsync"), self.get("no-appendfsync-on-rewrite")) {
                (None, _) => found.push("when it syncs is unknown (allow CONFIG GET)"),
                (Some("always"), Some("yes")) => {
                    found.push(
                        "it does not sync during rewrites (set `no-appendfsync-on-rewrite no`)",
                    );
                }
                (Some("always"), _) => {}
                _ => found.push("a power loss undoes the last writes (set `appendfsync always`)"),
            }
        }
        found
    }
}
