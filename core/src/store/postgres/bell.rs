//! The bells of one process. Notifications ring them where those arrive, and waiters poll as well.

use std::collections::HashMap;
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

use tokio::sync::Notify;

use crate::store::Bell;
use crate::sync::{lock, wait_while};

const SHORTEST_POLL: Duration = Duration::from_millis(5);
const POLL_WITHOUT_NOTIFICATIONS: Duration = Duration::from_millis(100);
const POLL_WITH_NOTIFICATIONS: Duration = Duration::from_secs(1);
/// How long publishers go on notifying after the last wait, in case another follows.
const LINGER: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Bells {
    by_topic: Mutex<HashMap<String, Arc<TopicBell>>>,
    /// Tells the listener to look at the bells again.
    pub changed: Arc<Notify>,
}

pub struct TopicBell {
    state: Mutex<State>,
    rung: Condvar,
    changed: Arc<Notify>,
}

#[derive(Default)]
struct State {
    rings: u64,
    waiters: usize,
    last_wait: Option<Instant>,
    heard_since: Option<Instant>,
}

impl Bells {
    pub fn get(&self, topic: &str) -> Arc<TopicBell> {
        let mut by_topic = lock(&self.by_topic);
        if let Some(bell) = by_topic.get(topic) {
            return bell.clone();
        }
        by_topic
            .retain(|_, bell| Arc::strong_count(bell) > 1 || bell.is_heard() || bell.is_wanted());
        let bell = TopicBell {
            state: Mutex::default(),
            rung: Condvar::new(),
            changed: self.changed.clone(),
        };
        by_topic.entry(topic.to_owned()).or_insert(Arc::new(bell)).clone()
    }

    pub fn ring(&self, topic: &str) {
        if let Some(bell) = lock(&self.by_topic).get(topic) {
            bell.ring();
        }
    }

    pub fn all(&self) -> Vec<(String, Arc<TopicBell>)> {
        lock(&self.by_topic).iter().map(|(topic, bell)| (topic.clone(), bell.clone())).collect()
    }
}

impl TopicBell {
    pub fn is_wanted(&self) -> bool {
        let state = lock(&self.state);
        state.waiters > 0 || state.last_wait.is_some_and(|ended| ended.elapsed() < LINGER)
    }

    pub fn is_heard(&self) -> bool {
        lock(&self.state).heard_since.is_some()
    }

    /// Rings as well, for whatever was missed around the change.
    pub fn set_heard(&self, heard: bool) {
        lock(&self.state).heard_since = heard.then(Instant::now);
        self.ring();
    }
}

impl Bell for TopicBell {
    fn rings(&self) -> u64 {
        lock(&self.state).rings
    }

    fn wait(&self, seen: u64, timeout: Duration) {
        let mut state = lock(&self.state);
        let poll = match state.heard_since {
            // A transaction that began before the listening did commits without notifying. Most
            // are short, so the polls start close together.
            Some(since) => since.elapsed().clamp(SHORTEST_POLL, POLL_WITH_NOTIFICATIONS),
            None => {
                self.changed.notify_one();
                POLL_WITHOUT_NOTIFICATIONS
            }
        };
        state.waiters += 1;
        state = wait_while(&self.rung, state, timeout.min(poll), |state| state.rings == seen);
        state.waiters -= 1;
        state.last_wait = Some(Instant::now());
    }

    fn ring(&self) {
        let mut state = lock(&self.state);
        state.rings += 1;
        if state.waiters > 0 {
            self.rung.notify_all();
        }
    }
}
