//! Redis and Valkey: a single server, a Cluster, or a primary that Sentinels name.

mod bell;
mod chunks;
mod config;
#[cfg(test)]
mod fuzz;
mod hot;
mod layout;
mod net;
mod reply;
mod script;
mod transaction;

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use redis::{Cmd, cmd};

use self::bell::Bells;
use self::chunks::ChunkCache;
use self::config::{Config, Mode};
use self::layout::{Keys, check_format};
use self::net::{Attempt, Connection, Failure, Servers, Target};
use self::reply::Reply;
use self::script::Inputs;
use super::{Bell, Claim, Claimed, Decide, Scope, Settings, Store, Write};
use crate::delivery::rows::{Delivery, NewChunk};
use crate::process::{PerProcess, random};
use crate::report::log_store_capabilities;
use crate::time::{ManualClock, Micros};
use crate::{Capabilities, Capability, Durability, Error, Result};

pub fn open(url: &str, settings: &Settings) -> Result<Box<dyn Store>> {
    let config = Config::parse(url)?;
    script::prepare();
    let store = RedisStore {
        keys: Keys::new(&config.prefix),
        target: Arc::new(Target::new(config, settings)?),
        clock: settings.clock.clone(),
        local: PerProcess::new(),
    };
    if !settings.create {
        store.require_set_up()?;
    }
    let (servers, key) = (&store.local().servers, store.keys.format());
    let mut inputs = Inputs::default();
    inputs.key(&key);
    check_format(
        &servers.run_first(&key, |connection| script::OPEN.run(connection, &inputs))?.bytes()?,
    )?;
    if settings.durability == Durability::Strict {
        // Connecting checks a primary's settings.
        servers.run_everywhere(|_| Ok(()))?;
    }
    Ok(Box::new(store))
}

struct RedisStore {
    keys: Keys,
    target: Arc<Target>,
    clock: Option<ManualClock>,
    local: PerProcess<Local>,
}

/// What a forked child makes anew.
struct Local {
    servers: Arc<Servers>,
    bells: Arc<Bells>,
    cache: ChunkCache,
    next_stamp: AtomicU64,
}

impl RedisStore {
    fn local(&self) -> &Local {
        self.local.get_or_init(|| Local {
            servers: Arc::new(Servers::new(self.target.clone())),
            bells: Arc::default(),
            cache: ChunkCache::default(),
            next_stamp: random().into(),
        })
    }

    fn require_set_up(&self) -> Result<()> {
        let key = self.keys.format();
        let look = |connection: &mut Connection| connection.call(cmd("EXISTS").arg(&key));
        match self.local().servers.run_first(&key, look)? {
            redis::Value::Int(0) => Err(Error::not_set_up("under this prefix in Redis")),
            _ => Ok(()),
        }
    }

    /// Marks a version. A counter in the server would repeat once a topic was made again or a
    /// failover had lost the last writes.
    fn stamp(&self) -> String {
        format!("{:x}", self.local().next_stamp.fetch_add(1, Ordering::Relaxed))
    }

    fn manual_time(&self) -> Option<Micros> {
        self.clock.as_ref().map(ManualClock::micros)
    }

    fn is_cluster(&self) -> bool {
        matches!(self.target.config.mode, Mode::Cluster)
    }
}

impl Store for RedisStore {
    fn capabilities(&self) -> Capabilities {
        let mut capabilities = log_store_capabilities();
        if self.is_cluster() {
            capabilities.remove(&Capability::AckAndPublish);
        }
        capabilities
    }

    fn append(&self, topic: &str, chunks: &[NewChunk]) -> Result<bool> {
        hot::append(self, topic, chunks)
    }

    fn claim(&self, claim: &Claim) -> Result<Claimed> {
        hot::claim(self, claim)
    }

    fn clear(&self, topic: &str, subscription: &str, acks: &[Delivery]) -> Result<Vec<bool>> {
        hot::clear(self, topic, subscription, acks)
    }

    /// The server's settings decide what is synced.
    fn transact(&self, scopes: &[Scope], _: Write, decide: &mut Decide) -> Result<()> {
        transaction::run(self, scopes, decide)
    }

    fn topic_names(&self) -> Result<Vec<String>> {
        let servers = &self.local().servers;
        if self.is_cluster() {
            let pattern = self.keys.topic_pattern();
            let keys =
                servers.run_everywhere(|connection| scan(connection, &cmd("SCAN"), &pattern))?;
            let names: HashSet<_> =
                keys.iter().flatten().filter_map(|key| self.keys.topic_in(key)).collect();
            return Ok(names.into_iter().collect());
        }
        let key = self.keys.topics();
        let names =
            servers.run(&key, |connection| scan(connection, cmd("SSCAN").arg(&key), "*"))?;
        Ok(names.into_iter().collect())
    }

    fn bell(&self, topic: &str) -> Result<Arc<dyn Bell>> {
        let local = self.local();
        local.bells.get(&local.servers, self.keys.topic(topic).hash)
    }

    fn close(&self) {
        if let Some(local) = self.local.get() {
            local.bells.close();
            local.servers.close();
        }
    }
}

impl Drop for RedisStore {
    fn drop(&mut self) {
        self.close();
    }
}

/// Follows a scan's cursor to its end.
fn scan(connection: &mut Connection, start: &Cmd, pattern: &str) -> Attempt<HashSet<String>> {
    let (mut found, mut cursor) = (HashSet::new(), "0".to_owned());
    loop {
        let mut command = start.clone();
        command.arg(&cursor).arg("MATCH").arg(pattern).arg("COUNT").arg(1000);
        let mut page = Reply::new(connection.call(&command).map_err(Failure::harmless)?)?;
        cursor = page.text()?;
        found.extend(page.list()?.each(Reply::text)?);
        if cursor == "0" {
            return Ok(found);
        }
    }
}
