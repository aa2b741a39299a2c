//! Decides when the event loop should poll for a reply instead of sleeping until it comes.
//!
//! That pays only for a caller who awaits quick calls one straight after another. Calls that
//! overlap, take long or come seldom never start it.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use ackline_bridge::{Event, Pace, Queue, can_spin, spin_until};

const QUICK_CALL: Duration = Duration::from_micros(600);
const SHORT_GAP: Duration = Duration::from_micros(200);
/// The longest that timers and I/O wait for their turn.
const SLICE: Duration = Duration::from_micros(20);

pub struct SpinWait {
    has_events: Arc<AtomicBool>,
    state: RefCell<State>,
}

struct State {
    /// The latest call's ticket and start, until it ends.
    awaited: Option<(u64, Instant)>,
    /// When it ended.
    replied_at: Option<Instant>,
    calls: Pace,
    gaps: Pace,
}

impl SpinWait {
    pub fn new() -> Self {
        let (calls, gaps) = (Pace::new(QUICK_CALL), Pace::new(SHORT_GAP));
        let state = State { awaited: None, replied_at: None, calls, gaps };
        Self { has_events: Arc::default(), state: RefCell::new(state) }
    }

    /// What the queue must call when it stops being empty.
    pub fn notifier(&self) -> impl Fn() + Send + Sync + use<> {
        let has_events = self.has_events.clone();
        move || has_events.store(true, Ordering::Relaxed)
    }

    /// Notes that a call has started.
    pub fn begin(&self, ticket: u64) {
        let (mut state, now) = (self.state.borrow_mut(), Instant::now());
        let gap = state.replied_at.take().map_or(Duration::MAX, |replied_at| now - replied_at);
        state.gaps.note(gap);
        state.awaited = Some((ticket, now));
    }

    /// Takes the queue's events, and notes the end of the awaited call among them.
    pub fn drain(&self, queue: &Queue) -> Vec<Event> {
        self.has_events.store(false, Ordering::Relaxed);
        let (events, mut state) = (queue.drain(), self.state.borrow_mut());
        let has_ended = |&mut (awaited, _): &mut (u64, Instant)| {
            let ends =
                |event| matches!(event, &Event::Completed { ticket, .. } if ticket == awaited);
            events.iter().any(ends)
        };
        if let Some((_, began)) = state.awaited.take_if(has_ended) {
            let now = Instant::now();
            state.calls.note(now - began);
            state.replied_at = Some(now);
        }
        events
    }

    pub fn is_worthwhile(&self) -> bool {
        let State { awaited, calls, gaps, .. } = &*self.state.borrow();
        let is_due = awaited.is_some_and(|(_, began)| began.elapsed() < QUICK_CALL);
        is_due && calls.is_brisk() && gaps.is_brisk() && can_spin()
    }

    pub fn watch(&self) -> bool {
        let has_events = || self.has_events.load(Ordering::Relaxed);
        spin_until(Instant::now() + SLICE, has_events);
        has_events()
    }
}
