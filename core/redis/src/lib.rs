//! Redis and Valkey: a single server, a Cluster, or a primary that Sentinels name.

mod chunks;
mod config;
#[cfg(test)]
mod fuzz;
mod hot;
mod layout;
mod net;
mod notifier;
mod reply;
mod script;
mod transaction;

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use redis::{Cmd, cmd};

use self::chunks::ChunkCache;
use self::config::{Config, Mode};
use self::layout::{Keys, check_format};
use self::net::{Attempt, Connection, RedisFailure, Servers, Target};
use self::notifier::Notifiers;
use self::reply::Reply;
use self::script::Inputs;
use ackline_backend::clock::ManualClock;
use ackline_backend::process::{PerProcess, random};
use ackline_backend::url::require_scheme;
use ackline_backend::{
    Backend, Claim, Claimed, Deadline, Decide, Driver, LogBackend, Notifier, Scope, Settings,
    Store, Write,
};
use ackline_rules::delivery::rows::{Delivery, NewChunk};
use ackline_rules::report::log_store_capabilities;
use ackline_rules::time::Micros;
use ackline_rules::{Capabilities, Capability, Durability, Error, Result};

/// Opens `redis://` URLs, and their forms for TLS, a Cluster and Sentinels.
#[derive(Debug, Clone, Copy)]
pub struct Redis;

impl Redis {
    /// The schemes that it takes.
    pub const SCHEMES: &[&str] = &[
        "redis",
        "rediss",
        "redis+cluster",
        "rediss+cluster",
        "redis+sentinel",
        "rediss+sentinel",
    ];
}

impl Driver for Redis {
    fn open(url: &str, settings: &Settings, deadline: &Deadline) -> Result<Arc<dyn Backend>> {
        require_scheme(url, "Redis", Self::SCHEMES)?;
        let config = Config::parse(url)?;
        script::prepare();
        let store = RedisStore {
            keys: Keys::new(&config.prefix),
            target: Arc::new(Target::new(config, settings)?),
            clock: settings.clock.clone(),
            local: PerProcess::new(),
        };
        if !settings.create {
            store.require_set_up(deadline)?;
        }
        let (servers, key) = (&store.local().servers, store.keys.format());
        let mut inputs = Inputs::default();
        inputs.key(&key);
        check_format(
            &servers
                .run_first(&key, deadline, |connection| script::OPEN.run(connection, &inputs))?
                .bytes()?,
        )?;
        if settings.durability == Durability::Strict {
            // Connecting checks a primary's settings.
            servers.run_everywhere(deadline, |_| Ok(()))?;
        }
        Ok(LogBackend::over(store, settings))
    }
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
    notifiers: Arc<Notifiers>,
    cache: ChunkCache,
    next_stamp: AtomicU64,
}

impl RedisStore {
    fn local(&self) -> &Local {
        self.local.get_or_init(|| Local {
            servers: Arc::new(Servers::new(self.target.clone())),
            notifiers: Arc::default(),
            cache: ChunkCache::default(),
            next_stamp: random().into(),
        })
    }

    fn require_set_up(&self, deadline: &Deadline) -> Result<()> {
        let key = self.keys.format();
        let look = |connection: &mut Connection| connection.call(cmd("EXISTS").arg(&key));
        match self.local().servers.run_first(&key, deadline, look)? {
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
    fn name(&self) -> &'static str {
        "Redis"
    }

    fn capabilities(&self) -> Capabilities {
        let mut capabilities = log_store_capabilities();
        if self.is_cluster() {
            capabilities.remove(&Capability::AckAndPublish);
        }
        capabilities
    }

    fn append(&self, topic: &str, chunks: &[NewChunk], deadline: &Deadline) -> Result<bool> {
        hot::append(self, topic, chunks, deadline)
    }

    fn claim(&self, claim: &Claim, deadline: &Deadline) -> Result<Claimed> {
        hot::claim(self, claim, deadline)
    }

    fn clear(
        &self,
        topic: &str,
        subscription: &str,
        acks: &[Delivery],
        deadline: &Deadline,
    ) -> Result<Vec<bool>> {
        hot::clear(self, topic, subscription, acks, deadline)
    }

    /// The server's settings decide what is synced.
    fn transact(
        &self,
        scopes: &[Scope],
        _: Write,
        deadline: &Deadline,
        decide: &mut Decide,
    ) -> Result<()> {
        transaction::run(self, scopes, deadline, decide)
    }

    fn topic_names(&self, deadline: &Deadline) -> Result<Vec<String>> {
        let servers = &self.local().servers;
        if self.is_cluster() {
            let pattern = self.keys.topic_pattern();
            let keys = servers
                .run_everywhere(deadline, |connection| scan(connection, &cmd("SCAN"), &pattern))?;
            let names: HashSet<_> =
                keys.iter().flatten().filter_map(|key| self.keys.topic_in(key)).collect();
            return Ok(names.into_iter().collect());
        }
        let key = self.keys.topics();
        let names = servers
            .run(&key, deadline, |connection| scan(connection, cmd("SSCAN").arg(&key), "*"))?;
        Ok(names.into_iter().collect())
    }

    fn notifier(&self, topic: &str, _: &Deadline) -> Result<Arc<dyn Notifier>> {
        let local = self.local();
        local.notifiers.get(&local.servers, self.keys.topic(topic).hash)
    }

    fn close(&self) {
        if let Some(local) = self.local.get() {
            local.notifiers.close();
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
        let mut page = Reply::new(connection.call(&command).map_err(RedisFailure::harmless)?)?;
        cursor = page.text()?;
        found.extend(page.list()?.each(Reply::text)?);
        if cursor == "0" {
            return Ok(found);
        }
    }
}
