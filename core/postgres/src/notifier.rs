//! One process's notifiers. The server's notifications set them off where those arrive, and
//! elsewhere waiting leases poll.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use ackline_backend::Notifier;
use ackline_backend::sync::lock;
use ackline_rules::time::CENTURY;
use event_listener::{Event, EventListener};
use tokio::sync::Notify;

const POLL_WITHOUT_NOTIFICATIONS: Duration = Duration::from_millis(100);

/// How long publishers go on notifying after the last wait began, in case another follows.
const LINGER: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Notifiers {
    by_topic: Mutex<HashMap<String, Arc<TopicNotifier>>>,
    /// Tells the listener's thread that a topic may need a `LISTEN`.
    pub changed: Arc<Notify>,
}

pub struct TopicNotifier {
    state: Mutex<State>,
    notified: Event,
    changed: Arc<Notify>,
}

#[derive(Default)]
struct State {
    count: u64,
    last_wait: Option<Instant>,
    /// Whether the server sends notifications for this topic.
    is_listening: bool,
}

impl Notifiers {
    pub fn get(&self, topic: &str) -> Arc<TopicNotifier> {
        let mut by_topic = lock(&self.by_topic);
        if let Some(notifier) = by_topic.get(topic) {
            return notifier.clone();
        }
        by_topic.retain(|_, notifier| {
            Arc::strong_count(notifier) > 1 || notifier.is_listening() || notifier.is_wanted()
        });
        let notifier = TopicNotifier {
            state: Mutex::default(),
            notified: Event::new(),
            changed: self.changed.clone(),
        };
        by_topic.entry(topic.to_owned()).or_insert(Arc::new(notifier)).clone()
    }

    pub fn notify(&self, topic: &str) {
        let notifier = lock(&self.by_topic).get(topic).cloned();
        notifier.inspect(|notifier| notifier.notify());
    }

    pub fn all(&self) -> Vec<(String, Arc<TopicNotifier>)> {
        Vec::from_iter(lock(&self.by_topic).clone())
    }
}

impl TopicNotifier {
    pub fn is_wanted(&self) -> bool {
        self.notified.total_listeners() > 0
            || lock(&self.state).last_wait.is_some_and(|began| began.elapsed() < LINGER)
    }

    pub fn is_listening(&self) -> bool {
        lock(&self.state).is_listening
    }

    /// Notifies as well, for whatever was missed around the change.
    pub fn set_listening(&self, is_listening: bool) {
        lock(&self.state).is_listening = is_listening;
        self.notify();
    }
}

impl Notifier for TopicNotifier {
    fn count(&self) -> u64 {
        lock(&self.state).count
    }

    fn listen(&self, seen: u64) -> Option<EventListener> {
        let listener = self.notified.listen();
        let mut state = lock(&self.state);
        state.last_wait = Some(Instant::now());
        if !state.is_listening {
            self.changed.notify_one();
        }
        (state.count == seen).then_some(listener)
    }

    fn longest_wait(&self) -> Duration {
        if self.is_listening() { CENTURY } else { POLL_WITHOUT_NOTIFICATIONS }
    }

    fn notify(&self) {
        lock(&self.state).count += 1;
        self.notified.notify(usize::MAX);
    }
}
