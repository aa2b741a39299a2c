//! Ending a call's wait from outside.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use event_listener::Event;

use crate::sync::lock;

/// How long a blocked call waits before it looks at its interrupt, and how often from then on.
pub const POLL_INTERVAL: Duration = Duration::from_millis(100);

thread_local! {
    static IS_POLLING: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread is running a caller's code, such as a signal handler, in the midst of a
/// call. That call cannot end first, so nothing may wait for it.
pub fn is_inside_a_call() -> bool {
    IS_POLLING.get()
}

/// Ends a call's waits: for messages, or for a back end that holds it up.
///
/// Clones are the same interrupt. The default one never fires, and costs no allocation.
#[derive(Clone, Default)]
pub struct Interrupt(Option<Arc<State>>);

#[derive(Default)]
struct State {
    has_fired: AtomicBool,
    fired: Event,
    should_stop: Option<Box<dyn Fn() -> bool + Send + Sync>>,
    /// `None` until the call first waits.
    polled_at: Mutex<Option<Instant>>,
}

impl Interrupt {
    /// One that [`fire`](Self::fire) sets off.
    pub fn new() -> Self {
        Self(Some(Arc::default()))
    }

    /// One that fires when `should_stop` says so. The waiting thread asks every [`POLL_INTERVAL`].
    pub fn polling(should_stop: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(State { should_stop: Some(Box::new(should_stop)), ..State::default() })))
    }

    /// Ends the present wait and all later ones.
    pub fn fire(&self) {
        if let Some(state) = &self.0 {
            state.has_fired.store(true, Ordering::SeqCst);
            state.fired.notify(usize::MAX);
        }
    }

    pub fn has_fired(&self) -> bool {
        self.0.as_ref().is_some_and(|state| state.has_fired.load(Ordering::SeqCst))
    }

    /// Completes once it has fired. It does not poll.
    pub async fn fired(&self) {
        let Some(state) = &self.0 else { return std::future::pending().await };
        let fired = state.fired.listen();
        if !self.has_fired() {
            fired.await;
        }
    }

    pub(crate) fn can_fire(&self) -> bool {
        self.0.is_some()
    }

    pub(crate) fn is_polled(&self) -> bool {
        self.0.as_ref().is_some_and(|state| state.should_stop.is_some())
    }

    /// Asks `should_stop` if it is time to, and returns whether the interrupt has fired.
    /// The caller's code may run meanwhile and make calls of its own, so hold no lock.
    pub(crate) fn poll(&self) -> bool {
        if let Some(State { should_stop: Some(should_stop), polled_at, .. }) = self.0.as_deref()
            && !self.has_fired()
            && is_time_to_poll(&mut lock(polled_at))
        {
            let was_polling = IS_POLLING.replace(true);
            let stops = should_stop();
            IS_POLLING.set(was_polling);
            if stops {
                self.fire();
            }
        }
        self.has_fired()
    }
}

fn is_time_to_poll(polled_at: &mut Option<Instant>) -> bool {
    let now = Instant::now();
    let is_time = now - *polled_at.get_or_insert(now) >= POLL_INTERVAL;
    if is_time {
        *polled_at = Some(now);
    }
    is_time
}
