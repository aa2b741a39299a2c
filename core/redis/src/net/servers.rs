//! Routes each call to its primary, and tries again for as long as that is safe.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustls::ClientConfig;

use super::connection::{CONNECT_WITHIN, Connection};
use super::failure::{Attempt, RedisFailure};
use super::inspect::inspect;
use super::node::Node;
use super::tls;
use super::topology::{self, ALL_SLOTS, Slots};
use crate::config::{Address, Config, Login, Mode};
use ackline_backend::sync::lock;
use ackline_backend::{Backoff, Deadline, Settings};
use ackline_rules::{Durability, Error, Result};

/// A deposed primary accepts writes, and then loses them, until the Sentinels get round to telling it.
const ASK_SENTINEL_EVERY: Duration = Duration::from_secs(1);
/// A check that nothing has called for must not hold a call up for long.
const CHECK_WITHIN: Duration = Duration::from_millis(250);
const ANSWER_WITHIN: Duration = Duration::from_secs(2);

/// Where to connect and how. Unlike [`Servers`], a forked child shares it.
pub struct Target {
    pub config: Config,
    tls: Option<Arc<ClientConfig>>,
    durability: Durability,
    pool_size: u32,
    warned: AtomicBool,
}

impl Target {
    pub fn new(config: Config, settings: &Settings) -> Result<Self> {
        let tls = config.tls.as_ref().map(tls::client_config).transpose()?;
        let pool_size = settings.pool_size.unwrap_or(config.pool_size);
        Ok(Self { config, tls, durability: settings.durability, pool_size, warned: false.into() })
    }
}

pub struct Servers {
    target: Arc<Target>,
    routes: Mutex<Routes>,
    /// The servers in the URL.
    seeds: Vec<Arc<Node>>,
    /// Which server to ask for routes first. It moves on when one fails or may be wrong.
    first_to_ask: AtomicUsize,
}

#[derive(Default)]
struct Routes {
    primaries: Vec<(Slots, Arc<Node>)>,
    check_at: Option<Instant>,
}

impl Servers {
    pub fn new(target: Arc<Target>) -> Self {
        let addresses = target.config.addresses.iter().cloned();
        let seeds: Vec<_> =
            addresses.map(|address| Arc::new(Node::new(address, target.pool_size))).collect();
        let mut routes = Routes::default();
        if matches!(target.config.mode, Mode::Single) {
            routes.primaries.push((ALL_SLOTS, seeds[0].clone()));
        }
        Self { target, routes: Mutex::new(routes), seeds, first_to_ask: 0.into() }
    }

    /// Calls `attempt` with a connection to the primary of `key`, until it succeeds, fails for good
    /// or loses a reply, or the deadline passes.
    pub fn run<T>(
        &self,
        key: &str,
        deadline: &Deadline,
        attempt: impl FnMut(&mut Connection) -> Attempt<T>,
    ) -> Result<T> {
        self.run_in_slot(topology::slot(key), deadline, attempt)
    }

    /// As [`run`](Self::run), but gives up at once if the server is down: its URL may be wrong.
    /// It is for setting up, which can be done twice.
    pub fn run_first<T>(
        &self,
        key: &str,
        deadline: &Deadline,
        mut attempt: impl FnMut(&mut Connection) -> Attempt<T>,
    ) -> Result<T> {
        let slot = topology::slot(key);
        match self.try_once(slot, deadline, &mut attempt) {
            Err(RedisFailure::NotReady(_) | RedisFailure::ServerFull(_)) => {
                self.run_in_slot(slot, deadline, attempt)
            }
            outcome => outcome.map_err(|failure| failure.harmless().into_error()),
        }
    }

    /// One answer from each primary.
    pub fn run_everywhere<T>(
        &self,
        deadline: &Deadline,
        mut attempt: impl FnMut(&mut Connection) -> Attempt<T>,
    ) -> Result<Vec<T>> {
        let primaries = retry(deadline, || {
            self.find_routes(deadline)?;
            let routes = lock(&self.routes);
            let slots =
                routes.primaries.iter().map(|(slots, node)| (node.address.clone(), *slots.start()));
            Ok(slots.collect::<HashMap<_, _>>())
        })?;
        primaries.into_values().map(|slot| self.run_in_slot(slot, deadline, &mut attempt)).collect()
    }

    pub fn address_of(&self, key: &str) -> Attempt<Address> {
        Ok(self.route(topology::slot(key), &Deadline::after(ANSWER_WITHIN))?.address.clone())
    }

    /// A connection outside the pools.
    pub fn connect(&self, address: &Address) -> Attempt<Connection> {
        self.log_in(address, &self.target.config.login, &Deadline::after(CONNECT_WITHIN))
    }

    /// Has the next call check the routes first.
    pub fn doubt_routes(&self) {
        self.first_to_ask.fetch_add(1, Relaxed);
        lock(&self.routes).check_at = Some(Instant::now());
    }

    pub fn close(&self) {
        let routes = lock(&self.routes);
        let primaries = routes.primaries.iter().map(|(_, node)| node);
        primaries.chain(&self.seeds).for_each(|node| node.close_idle());
    }

    fn run_in_slot<T>(
        &self,
        slot: u16,
        deadline: &Deadline,
        mut attempt: impl FnMut(&mut Connection) -> Attempt<T>,
    ) -> Result<T> {
        retry(deadline, || {
            let outcome = self.try_once(slot, deadline, &mut attempt);
            match outcome {
                Err(RedisFailure::Lost(_)) => self.doubt_routes(),
                Err(RedisFailure::NotReady(_) | RedisFailure::Unreachable(_)) => {
                    self.first_to_ask.fetch_add(1, Relaxed);
                    // With no better routes, the old ones get another try.
                    let _ = self.find_routes(deadline);
                }
                _ => {}
            }
            outcome
        })
    }

    fn try_once<T>(
        &self,
        slot: u16,
        deadline: &Deadline,
        attempt: impl FnOnce(&mut Connection) -> Attempt<T>,
    ) -> Attempt<T> {
        let node = self.route(slot, deadline)?;
        node.lend(deadline, || self.connect_to_primary(&node, deadline), attempt)
    }

    fn route(&self, slot: u16, deadline: &Deadline) -> Attempt<Arc<Node>> {
        let find = |routes: &Routes| {
            routes
                .primaries
                .iter()
                .find(|(slots, _)| slots.contains(&slot))
                .map(|(_, node)| node.clone())
        };
        let mut routes = lock(&self.routes);
        let known = find(&routes);
        let is_due = routes.check_at.take_if(|at| *at <= Instant::now()).is_some();
        drop(routes);
        match known {
            Some(node) if !is_due => return Ok(node),
            // Calls go on while the Sentinels are away.
            Some(_) => drop(self.find_routes(&deadline.within(CHECK_WITHIN))),
            None => self.find_routes(deadline)?,
        }
        find(&lock(&self.routes)).ok_or_else(|| {
            RedisFailure::NotReady(Error::unavailable(format!(
                "no node of the Cluster serves slot {slot}"
            )))
        })
    }

    fn find_routes(&self, deadline: &Deadline) -> Attempt<()> {
        let mut sources = self.seeds.clone();
        match self.target.config.mode {
            Mode::Single => return Ok(()),
            Mode::Cluster => {
                for (_, node) in &lock(&self.routes).primaries {
                    if sources.iter().all(|known| known.address != node.address) {
                        sources.push(node.clone());
                    }
                }
            }
            Mode::Sentinel { .. } => {
                lock(&self.routes).check_at = Some(Instant::now() + ASK_SENTINEL_EVERY)
            }
        }
        let first = self.first_to_ask.load(Relaxed) % sources.len();
        sources.rotate_left(first);
        let mut outcome = Ok(());
        for source in sources {
            outcome = self.ask(&source.address, &deadline.within(ANSWER_WITHIN));
            if outcome.is_ok() {
                break;
            }
            self.first_to_ask.fetch_add(1, Relaxed);
            if deadline.has_passed() {
                break;
            }
        }
        outcome.map_err(RedisFailure::harmless)
    }

    fn ask(&self, address: &Address, deadline: &Deadline) -> Attempt<()> {
        let config = &self.target.config;
        let ranges = match (&config.mode, self.seeds.iter().find(|seed| seed.address == *address)) {
            (Mode::Sentinel { service, login }, Some(sentinel)) => sentinel.lend(
                deadline,
                || self.log_in(address, login, deadline),
                |connection| topology::ask_sentinel(connection, service),
            )?,
            _ => topology::ask_cluster(&mut self.log_in(address, &config.login, deadline)?)?,
        };
        let mut routes = lock(&self.routes);
        let mut nodes: HashMap<_, _> =
            routes.primaries.drain(..).map(|(_, node)| (node.address.clone(), node)).collect();
        for (slots, address) in ranges {
            let node = nodes
                .entry(address.clone())
                .or_insert_with(|| Arc::new(Node::new(address, self.target.pool_size)));
            routes.primaries.push((slots, node.clone()));
        }
        Ok(())
    }

    fn connect_to_primary(&self, node: &Node, deadline: &Deadline) -> Attempt<Connection> {
        let Target { config, durability, warned, .. } = &*self.target;
        let mut connection = self.log_in(&node.address, &config.login, deadline)?;
        // A server may come back with other settings, and `strict` is a promise.
        if *durability == Durability::Strict || !node.inspected.load(Relaxed) {
            let risk = inspect(&mut connection, &config.mode, *durability)
                .map_err(RedisFailure::harmless)?;
            node.inspected.store(true, Relaxed);
            if let Some(risk) = risk.filter(|_| !warned.swap(true, Relaxed)) {
                tracing::warn!("{risk}");
            }
        }
        Ok(connection)
    }

    fn log_in(&self, address: &Address, login: &Login, deadline: &Deadline) -> Attempt<Connection> {
        Connection::open(address, login, self.target.tls.as_ref(), deadline)
    }
}

/// Repeats `attempt` for as long as it is known not to have run.
fn retry<T>(deadline: &Deadline, mut attempt: impl FnMut() -> Attempt<T>) -> Result<T> {
    const CONTENTION: Backoff = Backoff::new(Duration::from_micros(100), Duration::from_millis(16));
    const OUTAGE: Backoff = Backoff::new(Duration::from_millis(2), Duration::from_millis(500));
    let (mut contention, mut outage) = (CONTENTION, OUTAGE);
    loop {
        let failure = match attempt() {
            Ok(value) => return Ok(value),
            Err(failure) => failure,
        };
        let pause = match failure {
            RedisFailure::Lost(_) | RedisFailure::Final(_) => return Err(failure.into_error()),
            RedisFailure::Locked => contention.next_pause(),
            // The transaction may be holding locks, so others would share a long pause.
            RedisFailure::Conflict => CONTENTION.clone().next_pause(),
            _ => outage.next_pause(),
        };
        let Some(pause) = deadline.before_retry(pause) else { return Err(failure.into_error()) };
        deadline.pause(pause)?;
    }
}
