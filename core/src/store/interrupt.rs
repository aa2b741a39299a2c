//! Ending a call's wait from outside.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::{Bell, patience};
use crate::sync::lock;

/// Ends the wait of one call at a time: for messages, or for a store that holds it up.
/// Clones are the same interrupt.
#[derive(Clone, Default)]
pub struct Interrupt {
    // None when nothing can fire it, which spares hot calls an allocation.
    state: Option<Arc<Mutex<State>>>,
    poll: Option<Arc<dyn Fn() -> bool + Send + Sync>>,
}

#[derive(Default)]
struct State {
    fired: bool,
    bell: Option<Arc<dyn Bell>>,
}

impl Interrupt {
    /// One that [`fire`](Self::fire) sets off. The default one never goes off.
    pub fn new() -> Self {
        Self { state: Some(Arc::default()), poll: None }
    }

    /// One that goes off when `should_stop` says so. The waiting thread asks ten times a second.
    pub fn polling(should_stop: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self { poll: Some(Arc::new(should_stop)), ..Self::new() }
    }

    /// Ends the present wait and all later ones.
    pub fn fire(&self) {
        if let Some(state) = &self.state {
            let mut state = lock(state);
            state.fired = true;
            if let Some(bell) = &state.bell {
                bell.ring();
            }
        }
    }

    /// Runs `call`, which fails as `unavailable` if this goes off while a store holds it up.
    pub fn during<T>(&self, call: impl FnOnce() -> T) -> T {
        patience::during(self, call)
    }

    pub(super) fn has_fired_by_polling(&self) -> bool {
        self.poll.is_some() && self.has_fired()
    }

    pub(crate) fn has_fired(&self) -> bool {
        self.state.as_ref().is_some_and(|state| lock(state).fired)
    }

    /// Waits as [`Bell::wait`] does, or until this goes off.
    pub(crate) fn wait(&self, bell: &Arc<dyn Bell>, seen: u64, timeout: Duration) {
        let listen = |bell| self.state.as_ref().map(|state| lock(state).bell = bell);
        listen(Some(bell.clone()));
        if !self.has_fired() {
            bell.wait(
                seen,
                if self.poll.is_some() { timeout.min(patience::ASK_EVERY) } else { timeout },
            );
        }
        listen(None);
        self.poll();
    }

    pub(super) fn poll(&self) {
        if self.poll.as_ref().is_some_and(|should_stop| !self.has_fired() && should_stop()) {
            self.fire();
        }
    }
}
