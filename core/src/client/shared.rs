//! What all clones of a client share: the store, and the count of calls that are using it.

use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex};

use super::combiner::Combiner;
use super::holders::Holders;
use super::publish::Publishes;
use super::settle::Acks;
use super::upkeep::Visits;
use crate::delivery::ledger::Ledger;
use crate::delivery::view::{Changes, View};
use crate::process::PerProcess;
use crate::store::{self, Scope, Settings, Store, Write};
use crate::sync::{lock, wait_while};
use crate::time::{CENTURY, ManualClock};
use crate::{ConnectOptions, Error, Result, limits};

pub struct Shared {
    store: Box<dyn Store>,
    pub clock: Option<ManualClock>,
    pub holders: Holders,
    closed: AtomicBool,
    local: PerProcess<Local>,
}

#[derive(Default)]
pub struct Local {
    pub publishes: Combiner<Publishes>,
    pub acks: Combiner<Acks>,
    pub visits: Visits,
    running: Mutex<usize>,
    idle: Condvar,
}

/// A call in progress, which `close` waits for. It is the only way to the store.
pub struct Session {
    pub shared: Arc<Shared>,
    /// The child of a fork does not count its parent's calls.
    generation: u64,
}

impl Shared {
    pub fn open(options: ConnectOptions) -> Result<Self> {
        let ConnectOptions { url, durability, timeout, clock } = options;
        if timeout.is_zero() {
            return Err(Error::invalid("timeout must be more than zero"));
        }
        let url = url.map_or_else(default_url, Ok)?;
        let settings = Settings { durability, timeout: timeout.min(CENTURY), clock: clock.clone() };
        let store = store::open(&url, &settings)?;
        let (holders, closed) = Default::default();
        Ok(Self { store, clock, holders, closed, local: PerProcess::new() })
    }

    pub fn local(&self) -> &Local {
        self.local.get_or_init(Local::default)
    }

    pub fn enter(self: &Arc<Self>) -> Result<Session> {
        let mut running = lock(&self.local().running);
        if self.closed.load(Ordering::Acquire) {
            return Err(Error::closed());
        }
        *running += 1;
        Ok(Session { shared: self.clone(), generation: crate::process::generation() })
    }

    pub fn close(&self) {
        let local = self.local();
        let running = lock(&local.running);
        let was_open = !self.closed.swap(true, Ordering::AcqRel);
        drop(wait_while(&local.idle, running, CENTURY, |running| *running > 0));
        if was_open {
            local.visits.wake_all();
            self.store.close();
        }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.close();
    }
}

fn default_url() -> Result<String> {
    match std::env::var("ACKLINE_URL") {
        Ok(url) if !url.is_empty() => Ok(url),
        Err(std::env::VarError::NotUnicode(_)) => {
            Err(Error::invalid("ACKLINE_URL is not valid Unicode text"))
        }
        _ => Ok("ackline.db".to_owned()),
    }
}

impl Session {
    /// Runs a transaction whose `decide` also has an answer for the caller.
    pub fn decide<T>(
        &self,
        scopes: &[Scope],
        write: Write,
        mut decide: impl FnMut(&mut dyn View) -> Result<(Changes, T)>,
    ) -> Result<T> {
        let mut answer = None;
        self.transact(scopes, write, &mut |view| {
            let (changes, value) = decide(view)?;
            answer = Some(value);
            Ok(changes)
        })?;
        Ok(answer.expect("a transaction that succeeds has decided"))
    }

    /// Runs a rule on one subscription.
    pub fn with_ledger<T>(
        &self,
        topic: &str,
        subscription: &str,
        write: Write,
        mut rule: impl FnMut(&mut Ledger) -> Result<T>,
    ) -> Result<T> {
        limits::check_names(topic, subscription)?;
        self.decide(&[Scope::Subscription { topic, subscription }], write, |view| {
            let mut ledger = Ledger::open(view, topic, subscription)?;
            let answer = rule(&mut ledger)?;
            Ok((ledger.finish()?.into_changes(), answer))
        })
    }
}

impl Deref for Session {
    type Target = dyn Store;

    fn deref(&self) -> &Self::Target {
        &*self.shared.store
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if self.generation != crate::process::generation() {
            return;
        }
        let local = self.shared.local();
        let mut running = lock(&local.running);
        *running -= 1;
        if *running == 0 && self.shared.closed.load(Ordering::Acquire) {
            local.idle.notify_all();
        }
    }
}
