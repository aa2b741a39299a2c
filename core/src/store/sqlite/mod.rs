//! The SQLite store: one file shared by any number of processes on a host, or private memory.

mod apply;
mod bell;
mod connection;
mod database;
mod fault;
mod hot;
mod location;
mod log;
mod ofd;
mod registry;
mod schema;
mod sidecar;
mod turns;
mod view;
mod watch;
mod writeback;

use std::sync::Arc;

use rusqlite::Connection;

use self::fault::Outcome;
pub use self::location::Location;
use self::registry::Handle;
use self::view::Snapshot;
use super::{Bell, Claim, Claimed, Decide, Scope, Settings, Store, Write};
use crate::delivery::rows::{Delivery, NewChunk};
use crate::report::log_store_capabilities;
use crate::time::{Micros, now_on};
use crate::{Capabilities, Result};

pub fn open(location: &Location, settings: &Settings) -> Result<Box<dyn Store>> {
    let database = registry::open(location, settings)?;
    Ok(Box::new(Sqlite { database, settings: settings.clone() }))
}

struct Sqlite {
    database: Handle,
    settings: Settings,
}

impl Sqlite {
    fn now(&self) -> Micros {
        now_on(self.settings.clock.as_ref())
    }

    fn write<T>(&self, write: Write, work: impl FnMut(&Connection) -> Outcome<T>) -> Result<T> {
        self.database.transaction(&self.settings, write, work)
    }
}

impl Store for Sqlite {
    fn capabilities(&self) -> Capabilities {
        log_store_capabilities()
    }

    fn append(&self, topic: &str, chunks: &[NewChunk]) -> Result<bool> {
        let found =
            self.write(Write::Precious, |sql| hot::append(sql, topic, chunks, self.now()))?;
        if found {
            bell::ring(self.database.sidecar(), topic);
        }
        Ok(found)
    }

    fn claim(&self, claim: &Claim) -> Result<Claimed> {
        self.write(Write::Repeatable, |sql| hot::claim(sql, claim, self.now()))
    }

    fn clear(&self, topic: &str, subscription: &str, acks: &[Delivery]) -> Result<Vec<bool>> {
        self.write(Write::Repeatable, |sql| hot::clear(sql, topic, subscription, acks))
    }

    // SQLite has one writer at a time, so every scope is covered and nothing can conflict.
    fn transact(&self, _scopes: &[Scope], write: Write, decide: &mut Decide) -> Result<()> {
        let changes = self.write(write, |sql| {
            let now = self.now();
            let changes = decide(&mut Snapshot::new(sql, self.database.name(), now))?;
            changes.iter().try_for_each(|changes| apply::topic(sql, changes, now))?;
            Ok(changes)
        })?;
        for changes in &changes {
            if changes.wake || changes.delete || !changes.append.is_empty() {
                bell::ring(self.database.sidecar(), &changes.topic);
            }
        }
        Ok(())
    }

    fn topic_names(&self) -> Result<Vec<String>> {
        self.write(Write::Repeatable, |sql| {
            let mut select = sql.prepare_cached("SELECT name FROM topics")?;
            Ok(select.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
        })
    }

    fn bell(&self, topic: &str) -> Result<Arc<dyn Bell>> {
        Ok(Arc::new(bell::TopicBell::new(self.database.sidecar().clone(), topic)))
    }

    fn close(&self) {
        self.database.release();
    }
}
