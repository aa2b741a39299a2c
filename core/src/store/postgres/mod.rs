//! The PostgreSQL store. Each operation calls functions that `sql/` installs on first use.

mod bell;
mod connection;
mod failure;
#[cfg(test)]
mod fuzz;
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
mod vacuum;
mod view;
mod writes;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio_postgres::Row;

use self::bell::Bells;
use self::connection::Connection;
use self::failure::Failure;
use self::listener::Listener;
use self::parameters::Parameters;
use self::pool::Pool;
use self::runs::ChunkCache;
use self::statement::{Statement, column, only};
use self::target::Target;
use self::vacuum::Vacuum;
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
    vacuum: Vacuum,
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
            store.target.schema.prepare(connection, settings)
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
            vacuum: Vacuum::default(),
        })
    }

    /// Adds the first arguments of a function that begins a transaction.
    fn entry<'a>(
        &self,
        connection: &mut Connection,
        call: Statement<'a>,
        write: Write,
    ) -> Result<Statement<'a>, Failure> {
        Ok(call.arg(self.is_durable(write)).arg(connection.configure(&self.target.schema)?))
    }

    fn is_durable(&self, write: Write) -> bool {
        match self.settings.durability {
            Durability::Strict => true,
            Durability::Standard => write == Write::Precious,
            Durability::Relaxed => false,
        }
    }

    /// `None` leaves the time to the server.
    fn clock(&self) -> Option<Micros> {
        self.settings.clock.as_ref().map(ManualClock::micros)
    }

    /// Never sends it again once it may have arrived.
    fn commit_one<'a>(
        &self,
        statement: impl Fn(&mut Connection) -> Result<Statement<'a>, Failure>,
    ) -> Result<Vec<Row>> {
        self.local().pool.run(|connection| {
            let statement = statement(connection)?;
            connection.commit_one(statement)
        })
    }

    /// For what can be done twice.
    fn commit_repeatably<'a>(
        &self,
        statement: impl Fn(&mut Connection) -> Result<Statement<'a>, Failure>,
    ) -> Result<Vec<Row>> {
        self.local().pool.run(|connection| {
            let statement = statement(connection)?;
            connection.commit_one(statement).map_err(Failure::harmless)
        })
    }

    /// Gives offsets to the topic's staged messages, in steps that each commit.
    fn promote(&self, topic: &str) -> Result<()> {
        let step = |connection: &mut Connection| {
            let call = self.target.schema.scalar_call("promote");
            Ok(self.entry(connection, call, Write::Precious)?.arg(self.clock()).arg(topic))
        };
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
            let rows = self.commit_one(|connection| {
                let function = if chunks.len() == 1 { "append" } else { "append_chunks" };
                let call = self.target.schema.scalar_call(function);
                let call = self.entry(connection, call, Write::Precious)?;
                let call = call.arg(self.clock()).arg(topic);
                Ok(match chunks {
                    [chunk] => call.arg(chunk.count as i32).arg(&chunk.body[..]),
                    _ => call
                        .each(chunks, |chunk| chunk.count as i32)
                        .each(chunks, |chunk| &chunk.body[..]),
                })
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
        let rows = self.commit_repeatably(|_| Ok(self.target.schema.call("topic_names")))?;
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
            local.vacuum.stop();
            local.pool.close_idle();
        }
    }
}
