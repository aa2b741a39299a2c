//! The PostgreSQL store. Each operation calls functions that `sql/` installs on first use.

mod connection;
mod failure;
#[cfg(test)]
mod fuzz;
mod greeting;
mod listener;
mod notifier;
mod parameters;
mod passfile;
mod runs;
mod runtime;
mod schema;
mod statement;
mod target;
mod tls;
mod transaction;
mod vacuum;
mod view;
mod writes;

use std::sync::{Arc, Mutex};

use ackline_backend::clock::ManualClock;
use ackline_backend::pool::Pool;
use ackline_backend::process::PerProcess;
use ackline_backend::sync::lock;
use ackline_backend::url::require_scheme;
use ackline_backend::{
    Backend, Backoff, Claim, Claimed, Deadline, Decide, Driver, LogBackend, Notifier, Scope,
    Settings, Store, Write,
};
use ackline_rules::Result;
use ackline_rules::delivery::rows::{Delivery, NewChunk};
use ackline_rules::time::Micros;
use tokio_postgres::Row;

use self::connection::Connection;
use self::failure::{Attempt, Kind, PgFailure};
use self::listener::Listener;
use self::notifier::Notifiers;
use self::parameters::Parameters;
use self::runs::ChunkCache;
use self::statement::{Statement, column, only};
use self::target::Target;
use self::vacuum::Vacuum;

/// Opens `postgres://` and `postgresql://` URLs.
#[derive(Debug, Clone, Copy)]
pub struct Postgres;

impl Postgres {
    /// The schemes that it takes.
    pub const SCHEMES: &[&str] = &["postgres", "postgresql"];
}

impl Driver for Postgres {
    fn open(url: &str, settings: &Settings, deadline: &Deadline) -> Result<Arc<dyn Backend>> {
        require_scheme(url, "PostgreSQL", Self::SCHEMES)?;
        let parameters = Parameters::parse(url, |name| std::env::var(name).ok())?;
        let store = PostgresStore {
            target: Arc::new(Target::new(&parameters)?),
            settings: settings.clone(),
            local: PerProcess::new(),
        };
        // A wrong address is reported at once. A server that is full is worth waiting for.
        store.run_retrying(&[Kind::ServerFull], deadline, |connection| {
            store.target.schema.prepare(connection, settings).map_err(PgFailure::harmless)
        })?;
        Ok(LogBackend::over(store, settings))
    }
}

struct PostgresStore {
    target: Arc<Target>,
    settings: Settings,
    local: PerProcess<Local>,
}

/// What a forked child must make anew.
struct Local {
    pool: Pool<Connection>,
    chunks: ChunkCache,
    notifiers: Arc<Notifiers>,
    listener: Mutex<Option<Listener>>,
    vacuum: Vacuum,
}

impl PostgresStore {
    fn local(&self) -> &Local {
        self.local.get_or_init(|| {
            let pool_size = self.settings.pool_size.unwrap_or(self.target.pool_size);
            Local {
                pool: Pool::new("PostgreSQL".into(), pool_size),
                chunks: ChunkCache::default(),
                notifiers: Arc::default(),
                listener: Mutex::new(None),
                vacuum: Vacuum::default(),
            }
        })
    }

    /// Runs `work`, again after each failure that changed nothing and may pass.
    fn run<T>(
        &self,
        deadline: &Deadline,
        work: impl FnMut(&mut Connection) -> Attempt<T>,
    ) -> Result<T> {
        self.run_retrying(&[Kind::Transient, Kind::ServerFull], deadline, work)
    }

    fn run_retrying<T>(
        &self,
        retried: &[Kind],
        deadline: &Deadline,
        mut work: impl FnMut(&mut Connection) -> Attempt<T>,
    ) -> Result<T> {
        let connect = || Connection::open(&self.target, deadline, None);
        let mut backoff = Backoff::default();
        loop {
            let failure = match self.local().pool.lend(deadline, connect, &mut work) {
                Ok(answer) => return Ok(answer),
                Err(failure) => failure,
            };
            let pause = deadline.before_retry(backoff.next_pause());
            let Some(pause) = pause.filter(|_| retried.contains(&failure.kind)) else {
                return Err(failure.into_error());
            };
            tracing::debug!("trying again after: {}", failure.error);
            deadline.pause(pause)?;
        }
    }

    /// Adds the first two arguments of every function that begins a transaction.
    fn with_settings<'a>(
        &self,
        connection: &mut Connection,
        call: Statement<'a>,
        write: Write,
    ) -> Attempt<Statement<'a>> {
        let is_synced = write.is_synced(self.settings.durability);
        Ok(call.arg(is_synced).arg(connection.configure(&self.target.schema)?))
    }

    /// `None` leaves the time to the server.
    fn clock(&self) -> Option<Micros> {
        self.settings.clock.as_ref().map(ManualClock::micros)
    }

    /// Never sends it again once it may have arrived.
    fn commit_one<'a>(
        &self,
        deadline: &Deadline,
        statement: impl Fn(&mut Connection) -> Attempt<Statement<'a>>,
    ) -> Result<Vec<Row>> {
        self.run(deadline, |connection| {
            let statement = statement(connection)?;
            connection.commit_one(statement)
        })
    }

    /// For what can be done twice.
    fn commit_repeatably<'a>(
        &self,
        deadline: &Deadline,
        statement: impl Fn(&mut Connection) -> Attempt<Statement<'a>>,
    ) -> Result<Vec<Row>> {
        self.run(deadline, |connection| {
            let statement = statement(connection)?;
            connection.commit_one(statement).map_err(PgFailure::harmless)
        })
    }

    /// Gives offsets to the topic's staged messages, in steps that each commit. While there is a
    /// backlog of them, each step renews the deadline.
    fn promote(&self, topic: &str, deadline: &mut Deadline) -> Result<()> {
        let step = |connection: &mut Connection| {
            let call = self.target.schema.scalar_call("promote");
            Ok(self.with_settings(connection, call, Write::Durable)?.arg(self.clock()).arg(topic))
        };
        while column(only(&self.commit_repeatably(deadline, step)?)?, 0)? {
            *deadline = deadline.renewed();
        }
        Ok(())
    }
}

impl Store for PostgresStore {
    fn name(&self) -> &'static str {
        "PostgreSQL"
    }

    fn append(&self, topic: &str, chunks: &[NewChunk], deadline: &Deadline) -> Result<bool> {
        let mut deadline = deadline.clone();
        loop {
            let rows = self.commit_one(&deadline, |connection| {
                let function = if chunks.len() == 1 { "append" } else { "append_chunks" };
                let call = self.target.schema.scalar_call(function);
                let call = self.with_settings(connection, call, Write::Durable)?;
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
                    self.local().notifiers.notify(topic);
                    return Ok(true);
                }
                "staged" => self.promote(topic, &mut deadline)?,
                _ => return Ok(false),
            }
        }
    }

    fn claim(&self, claim: &Claim, deadline: &Deadline) -> Result<Claimed> {
        self.claim_run(claim, deadline.clone())
    }

    fn clear(
        &self,
        topic: &str,
        subscription: &str,
        acks: &[Delivery],
        deadline: &Deadline,
    ) -> Result<Vec<bool>> {
        self.clear_members(topic, subscription, acks, deadline)
    }

    fn transact(
        &self,
        scopes: &[Scope],
        write: Write,
        deadline: &Deadline,
        decide: &mut Decide,
    ) -> Result<()> {
        self.run_transaction(scopes, write, deadline.clone(), decide)
    }

    fn topic_names(&self, deadline: &Deadline) -> Result<Vec<String>> {
        let call = |_: &mut Connection| Ok(self.target.schema.call("topic_names"));
        self.commit_repeatably(deadline, call)?.iter().map(|row| column(row, 0)).collect()
    }

    fn notifier(&self, topic: &str, _: &Deadline) -> Result<Arc<dyn Notifier>> {
        let Local { notifiers, listener, .. } = self.local();
        let start = || Listener::start(self.target.clone(), notifiers.clone());
        lock(listener).get_or_insert_with(start);
        Ok(notifiers.get(topic))
    }

    fn close(&self) {
        if let Some(local) = self.local.get() {
            lock(&local.listener).take();
            local.vacuum.stop();
            local.pool.close_idle();
        }
    }
}
