//! The PostgreSQL store. Each operation calls functions that `sql/` installs on first use.

mod bell;
mod connection;
mod failure;
mod greeting;
mod listener;
mod parameters;
mod passfile;
mod pool;
mod runs;
mod schema;
mod statement;
mod target;
mod tls;
mod transaction;
mod view;
mod writes;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio_postgres::Row;

use self::bell::Bells;
use self::failure::Failure;
use self::listener::Listener;
use self::parameters::Parameters;
use self::pool::Pool;
use self::runs::ChunkCache;
use self::statement::{Statement, column, only};
use self::target::Target;
use super::{Bell, Claim, Claimed, Decide, Scope, Settings, Store, Write};
use crate::delivery::rows::{Delivery, NewChunk};
use crate::process::PerProcess;
use crate::sync::lock;
use crate::time::{ManualClock, Micros};
use crate::{Capabilities, Durability, Result};

/// The server counts timeouts in milliseconds, in 32 bits, and takes 0 for none.
const SHORTEST_TIMEOUT: Duration = Duration::from_millis(1);
const LONGEST_TIMEOUT: Duration = Duration::from_millis(i32::MAX as u64);

pub struct Postgres {
    target: Arc<Target>,
    settings: Settings,
    local: PerProcess<Local>,
}

/// What a forked child must make anew.
struct Local {
    pool: Pool,
    chunks: ChunkCache,
    bells: Arc<Bells>,
    listener: Mutex<Option<Listener>>,
}

impl Postgres {
    pub fn open(url: &str, settings: &Settings) -> Result<Self> {
        let parameters = Parameters::parse(url, |name| std::env::var(name).ok())?;
        let timeout = settings.timeout.clamp(SHORTEST_TIMEOUT, LONGEST_TIMEOUT);
        let store = Self {
            target: Arc::new(Target::new(&parameters)?),
            settings: Settings { timeout, ..settings.clone() },
            local: PerProcess::new(),
        };
        // Only one try, so that a wrong address is reported at once.
        let prepared = store.local().pool.run_once(Instant::now() + timeout, |connection| {
            store.target.schema.prepare(connection, settings.durability)
        });
        prepared.map_err(|failure| failure.error)?;
        Ok(store)
    }

    fn local(&self) -> &Local {
        self.local.get_or_init(|| Local {
            pool: Pool::new(self.target.clone(), self.settings.timeout),
            chunks: ChunkCache::default(),
            bells: Arc::default(),
            listener: Mutex::new(None),
        })
    }

    /// Starts a call of a function that begins a transaction.
    fn entry<'a>(&self, function: &str, write: Write) -> Statement<'a> {
        let durable = match self.settings.durability {
            Durability::Strict => true,
            Durability::Standard => write == Write::Precious,
            Durability::Relaxed => false,
        };
        self.target.schema.call(function).arg(durable).arg(self.settings.timeout.as_millis() as i32)
    }

    /// `None` leaves the time to the server.
    fn clock(&self) -> Option<Micros> {
        self.settings.clock.as_ref().map(ManualClock::micros)
    }

    /// Never sends it again once it may have arrived.
    fn commit_one<'a>(&self, statement: impl Fn() -> Statement<'a>) -> Result<Vec<Row>> {
        self.local().pool.run(|connection| connection.commit_one(statement()))
    }

    /// For what can be done twice.
    fn commit_repeatably<'a>(&self, statement: impl Fn() -> Statement<'a>) -> Result<Vec<Row>> {
        self.local()
            .pool
            .run(|connection| connection.commit_one(statement()).map_err(Failure::harmless))
    }

    /// Gives offsets to the topic's staged messages, in steps that each commit.
    fn promote(&self, topic: &str) -> Result<()> {
        let step = || self.entry("promote", Write::Precious).arg(self.clock()).arg(topic);
        while column(only(&self.commit_repeatably(step)?)?, 0)? {}
        Ok(())
    }
}

impl Store for Postgres {
    fn capabilities(&self) -> Capabilities {
        crate::report::log_store_capabilities()
    }

    fn append(&self, topic: &str, chunks: &[NewChunk]) -> Result<bool> {
        loop {
            let rows = self.commit_one(|| {
                self.entry("append", Write::Precious)
                    .arg(self.clock())
                    .arg(topic)
                    .each(chunks, |chunk| chunk.count as i32)
                    .each(chunks, |chunk| &chunk.body[..])
            })?;
            match column(only(&rows)?, 0)? {
                "done" => {
                    self.local().bells.ring(topic);
                    return Ok(true);
                }
                "staged" => self.promote(topic)?,
                _ => return Ok(false),
            }
        }
    }

    fn claim(&self, claim: &Claim) -> Result<Claimed> {
        self.claim_run(claim)
    }

    fn clear(&self, topic: &str, subscription: &str, acks: &[Delivery]) -> Result<Vec<bool>> {
        self.clear_members(topic, subscription, acks)
    }

    fn transact(&self, scopes: &[Scope], write: Write, decide: &mut Decide) -> Result<()> {
        self.run_transaction(scopes, write, decide)
    }

    fn topic_names(&self) -> Result<Vec<String>> {
        let rows = self.commit_repeatably(|| self.target.schema.call("topic_names"))?;
        rows.iter().map(|row| column(row, 0)).collect()
    }

    fn bell(&self, topic: &str) -> Result<Arc<dyn Bell>> {
        let Local { bells, listener, .. } = self.local();
        lock(listener).get_or_insert_with(|| Listener::start(self.target.clone(), bells.clone()));
        Ok(bells.get(topic))
    }

    fn close(&self) {
        if let Some(local) = self.local.get() {
            lock(&local.listener).take();
            local.pool.close_idle();
        }
    }
}
