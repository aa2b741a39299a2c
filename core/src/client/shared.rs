//! What all clones of a client share: the back end, and the count of calls that are using it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex};

use super::combiner::Combiner;
use super::holders::Holders;
use super::publish::Publishes;
use super::settle::Acks;
use super::upkeep::Visits;
use crate::broker::{self, Broker};
use crate::delivery::ledger::Ledger;
use crate::delivery::view::{Changes, View};
use crate::process::PerProcess;
use crate::store::{self, Scope, Settings, Store, Write};
use crate::sync::{lock, wait_while};
use crate::time::{CENTURY, ManualClock};
use crate::{Capabilities, ConnectOptions, Error, Outgoing, Result, limits};

enum Backend {
    Store(Box<dyn Store>),
    Broker(Arc<dyn Broker>),
}

pub struct Shared {
    backend: Backend,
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

/// A call in progress, which `close` waits for. It is the only way to the back end.
pub struct Session {
    pub shared: Arc<Shared>,
    /// The child of a fork does not count its parent's calls.
    generation: u64,
}

impl Shared {
    pub fn open(options: ConnectOptions) -> Result<Self> {
        let ConnectOptions { url, durability, timeout, clock, create } = options;
        if timeout.is_zero() {
            return Err(Error::invalid("timeout must be more than zero"));
        }
        let url = url.map_or_else(default_url, Ok)?;
        let timeout = timeout.min(CENTURY);
        let settings = Settings { durability, timeout, clock: clock.clone(), create };
        let backend = match broker::open(&url, &settings) {
            Some(broker) => Backend::Broker(broker?),
            None => Backend::Store(store::open(&url, &settings)?),
        };
        let (holders, closed) = Default::default();
        Ok(Self { backend, clock, holders, closed, local: PerProcess::new() })
    }

    pub fn local(&self) -> &Local {
        self.local.get_or_init(Local::default)
    }

    /// It does no I/O, so it needs no session.
    pub fn check_with_broker(&self, topic: &str, items: &[Outgoing]) -> Result<()> {
        match &self.backend {
            Backend::Store(_) => Ok(()),
            Backend::Broker(broker) => broker.check(topic, items),
        }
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
        if was_open && let Backend::Broker(broker) = &self.backend {
            broker.hurry();
        }
        drop(wait_while(&local.idle, running, CENTURY, |running| *running > 0));
        if was_open {
            local.visits.wake_all();
            match &self.backend {
                Backend::Store(store) => store.close(),
                Backend::Broker(broker) => broker.close(),
            }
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
    /// Fails as `unsupported` on a broker, which is the answer to every call that has no other.
    pub fn store(&self) -> Result<&dyn Store> {
        match &self.shared.backend {
            Backend::Store(store) => Ok(&**store),
            Backend::Broker(broker) => Err(broker::unsupported(format!(
                "{} does not offer this call; capabilities() lists what it can do",
                broker.name()
            ))),
        }
    }

    pub fn broker(&self) -> Option<&Arc<dyn Broker>> {
        match &self.shared.backend {
            Backend::Store(_) => None,
            Backend::Broker(broker) => Some(broker),
        }
    }

    pub fn capabilities(&self) -> Capabilities {
        match &self.shared.backend {
            Backend::Store(store) => store.capabilities(),
            Backend::Broker(broker) => broker.capabilities(),
        }
    }

    /// Runs a transaction whose `decide` also has an answer for the caller.
    pub fn decide<T>(
        &self,
        scopes: &[Scope],
        write: Write,
        mut decide: impl FnMut(&mut dyn View) -> Result<(Changes, T)>,
    ) -> Result<T> {
        let mut answer = None;
        self.store()?.transact(scopes, write, &mut |view| {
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
