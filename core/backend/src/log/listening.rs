//! The notifiers that a client keeps for the topics on which its leases wait.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use ackline_rules::Result;

use crate::deadline::Deadline;
use crate::notifier::Notifier;
use crate::process::PerProcess;
use crate::store::Store;
use crate::sync::lock;

/// Listening costs publishers something, so it ends this long after the last wait.
const KEPT_FOR: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Listening(PerProcess<Mutex<HashMap<String, Kept>>>);

/// A topic's notifier. The client goes on listening for as long as a lease holds this.
pub type Listener = Arc<Arc<dyn Notifier>>;

struct Kept {
    listener: Listener,
    used_at: Instant,
}

impl Kept {
    fn is_held(&self) -> bool {
        Arc::strong_count(&self.listener) > 1
    }
}

impl Listening {
    /// The topic's notifier, if the client is listening already.
    pub fn existing(&self, topic: &str) -> Option<Listener> {
        let mut all = lock(self.0.get()?);
        let kept = all.get_mut(topic)?;
        kept.used_at = Instant::now();
        Some(kept.listener.clone())
    }

    pub fn start(&self, store: &dyn Store, topic: &str, deadline: &Deadline) -> Result<Listener> {
        if let Some(listener) = self.existing(topic) {
            return Ok(listener);
        }
        let new =
            Kept { listener: Arc::new(store.notifier(topic, deadline)?), used_at: Instant::now() };
        let mut all = lock(self.0.get_or_init(Mutex::default));
        Ok(all.entry(topic.to_owned()).or_insert(new).listener.clone())
    }

    /// Whether some lease is waiting on the topic.
    pub fn is_awaited(&self, topic: &str) -> bool {
        self.0.get().is_some_and(|all| lock(all).get(topic).is_some_and(Kept::is_held))
    }

    pub fn stop_unused(&self) {
        let Some(all) = self.0.get() else { return };
        // Dropping a notifier may talk to the store, so that happens after the lock is released.
        let _unused: Vec<_> = lock(all)
            .extract_if(|_, kept| !kept.is_held() && kept.used_at.elapsed() > KEPT_FOR)
            .collect();
    }

    /// Ends every lease's wait.
    pub fn stop_all(&self) {
        let all = self.0.get().map(|all| std::mem::take(&mut *lock(all)));
        all.into_iter().flatten().for_each(|(_, kept)| kept.listener.notify());
    }
}
