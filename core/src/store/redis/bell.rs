//! Wake-ups through sharded pub/sub.
//!
//! One thread keeps a connection to each primary whose topics are waited on, and one more reads
//! each connection. The server's confirmation of a subscription rings like a message, which covers
//! whatever happened while nobody listened.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

use redis::{Value, cmd};

use super::config::Address;
use super::net::{Attempt, Backoff, Connection, Failure, Sender, Servers};
use super::reply::Reply;
use crate::store::{Bell, LocalBell};
use crate::sync::{lock, wait_while};
use crate::{Error, ErrorCode, Result};

/// How often connections are pinged and unused bells dropped.
const ROUND: Duration = Duration::from_secs(5);

#[derive(Default)]
struct TopicBell {
    bell: LocalBell,
    /// Whether it was asked for in this round. A lease in a loop must not subscribe each time.
    asked_for: AtomicBool,
}

impl Bell for TopicBell {
    fn rings(&self) -> u64 {
        self.bell.rings()
    }

    fn wait(&self, seen: u64, timeout: Duration) {
        self.bell.wait(seen, timeout);
    }

    fn ring(&self) {
        self.bell.ring();
    }
}

#[derive(Default)]
pub struct Bells {
    state: Mutex<State>,
    stirred: Condvar,
}

#[derive(Default)]
struct State {
    by_channel: HashMap<String, Arc<TopicBell>>,
    has_keeper: bool,
    /// A bell is new or a connection has ended.
    needs_keeper: bool,
    closed: bool,
}

impl Bells {
    pub fn get(self: &Arc<Self>, servers: &Arc<Servers>, channel: String) -> Result<Arc<dyn Bell>> {
        let mut state = lock(&self.state);
        if !state.has_keeper {
            let keeper =
                Keeper { bells: self.clone(), servers: servers.clone(), lines: HashMap::new() };
            spawn(move || keeper.run())?;
            state.has_keeper = true;
        }
        if !state.by_channel.contains_key(&channel) {
            state.needs_keeper = true;
            self.stirred.notify_one();
        }
        let bell = state.by_channel.entry(channel).or_default();
        bell.asked_for.store(true, SeqCst);
        Ok(bell.clone())
    }

    pub fn close(&self) {
        lock(&self.state).closed = true;
        self.stirred.notify_one();
    }

    /// Says whether there is such a bell.
    fn ring(&self, channel: &str) -> bool {
        let bell = lock(&self.state).by_channel.get(channel).cloned();
        bell.inspect(|bell| bell.ring()).is_some()
    }

    /// Rings bells until the connection is of no more use.
    fn listen(&self, mut connection: Connection, health: &Health) -> Attempt<()> {
        loop {
            let push = connection.receive()?;
            health.answered.store(true, SeqCst);
            if matches!(push, Value::SimpleString(_)) {
                continue;
            }
            let mut push = Reply::new(push)?;
            let (kind, channel) = (push.text()?, push.text()?);
            // A Cluster node unsubscribes us when the channel's slot leaves it.
            if self.ring(&channel) && kind == "sunsubscribe" {
                return Ok(());
            }
        }
    }
}

struct Keeper {
    bells: Arc<Bells>,
    servers: Arc<Servers>,
    lines: HashMap<Address, Line>,
}

struct Line {
    sender: Sender,
    channels: HashSet<String>,
    health: Arc<Health>,
}

struct Health {
    answered: AtomicBool,
    ended: AtomicBool,
}

impl Keeper {
    fn run(mut self) {
        let new_backoff = || Backoff::new(Duration::from_millis(10), Duration::from_secs(1));
        let (mut backoff, mut round_ends) = (new_backoff(), Instant::now() + ROUND);
        loop {
            if Instant::now() >= round_ends {
                self.end_round();
                (backoff, round_ends) = (new_backoff(), Instant::now() + ROUND);
            }
            let is_well = self.drop_ended_lines() && self.subscribe();
            let pause = if is_well {
                round_ends.saturating_duration_since(Instant::now())
            } else {
                self.servers.doubt_routes();
                backoff.next_pause()
            };
            let rests = |state: &mut State| !(state.closed || is_well && state.needs_keeper);
            let mut state = wait_while(&self.bells.stirred, lock(&self.bells.state), pause, rests);
            state.needs_keeper = false;
            if state.closed {
                return;
            }
        }
    }

    fn end_round(&mut self) {
        let is_used = |bell: &Arc<TopicBell>| {
            bell.asked_for.swap(false, SeqCst) || Arc::strong_count(bell) > 1
        };
        lock(&self.bells.state).by_channel.retain(|_, bell| is_used(bell));
        for line in self.lines.values() {
            if !line.health.answered.swap(false, SeqCst) || line.sender.send(&cmd("PING")).is_err()
            {
                line.health.ended.store(true, SeqCst);
            }
        }
    }

    /// Says whether all were well.
    fn drop_ended_lines(&mut self) -> bool {
        let ended: Vec<_> =
            self.lines.extract_if(|_, line| line.health.ended.load(SeqCst)).collect();
        for channel in ended.iter().flat_map(|(_, line)| &line.channels) {
            self.bells.ring(channel);
        }
        ended.is_empty()
    }

    /// Brings the subscriptions in line with the bells, and says whether that worked.
    /// Bells that nobody listens for are rung instead, so that their leases poll meanwhile.
    fn subscribe(&mut self) -> bool {
        let channels: Vec<_> = lock(&self.bells.state).by_channel.keys().cloned().collect();
        let mut wanted: HashMap<Option<Address>, HashSet<String>> = HashMap::new();
        for channel in channels {
            wanted.entry(self.servers.address_of(&channel).ok()).or_default().insert(channel);
        }
        self.lines.retain(|address, _| wanted.contains_key(&Some(address.clone())));
        let mut is_well = true;
        for (address, channels) in wanted {
            if address.is_none_or(|address| self.subscribe_at(address, &channels).is_err()) {
                channels.iter().for_each(|channel| _ = self.bells.ring(channel));
                is_well = false;
            }
        }
        is_well
    }

    fn subscribe_at(&mut self, address: Address, channels: &HashSet<String>) -> Attempt<()> {
        let mut line = match self.lines.remove(&address) {
            Some(line) => line,
            None => self.open_line(&address)?,
        };
        // One command for each, since a Cluster refuses several slots in one.
        for channel in line.channels.difference(channels) {
            line.sender.send(cmd("SUNSUBSCRIBE").arg(channel))?;
        }
        for channel in channels.difference(&line.channels) {
            line.sender.send(cmd("SSUBSCRIBE").arg(channel))?;
        }
        line.channels.clone_from(channels);
        self.lines.insert(address, line);
        Ok(())
    }

    fn open_line(&self, address: &Address) -> Attempt<Line> {
        let mut connection = self.servers.connect(address)?;
        let health = Arc::new(Health { answered: true.into(), ended: false.into() });
        let line =
            Line { sender: connection.split()?, channels: HashSet::new(), health: health.clone() };
        let bells = self.bells.clone();
        spawn(move || {
            if let Err(Failure::Final(error)) = bells.listen(connection, &health) {
                tracing::debug!("waiting leases poll until Redis lets them listen: {error}");
            }
            health.ended.store(true, SeqCst);
            lock(&bells.state).needs_keeper = true;
            bells.stirred.notify_one();
        })?;
        Ok(line)
    }
}

fn spawn(work: impl FnOnce() + Send + 'static) -> Result<()> {
    let thread = std::thread::Builder::new().name("ackline-redis".into()).spawn(work);
    thread.map(drop).map_err(|error| {
        Error::new(
            ErrorCode::Unavailable,
            format!("cannot start a thread to listen to Redis: {error}"),
        )
    })
}
