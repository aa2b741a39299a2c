//! Lets a caller end a call that a store is holding up: for a lock, an outage or a reply.
//!
//! A call runs on its caller's thread, so the caller is found there rather than passed down.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use super::Interrupt;
use crate::{Error, ErrorCode, Result};

/// How long a call is held up before its caller is asked, and how often from then on.
pub const ASK_EVERY: Duration = Duration::from_millis(100);

struct Caller {
    interrupt: Interrupt,
    /// `None` until the call first waits.
    asked_at: Option<Instant>,
}

thread_local! {
    static CALLER: RefCell<Option<Caller>> = const { RefCell::new(None) };
    static IS_ASKING: Cell<bool> = const { Cell::new(false) };
}

/// Runs `call` with `interrupt` as the one that its waits answer to.
pub(super) fn during<T>(interrupt: &Interrupt, call: impl FnOnce() -> T) -> T {
    struct Restore(Option<Caller>);

    impl Drop for Restore {
        fn drop(&mut self) {
            let _ = CALLER.try_with(|caller| caller.replace(self.0.take()));
        }
    }

    // A thread that is exiting may make calls from its destructors, and has no caller to ask.
    let caller = Some(Caller { interrupt: interrupt.clone(), asked_at: None });
    let _outer = Restore(CALLER.try_with(|outer| outer.replace(caller)).ok().flatten());
    call()
}

/// Sleeps between two attempts, and fails as `unavailable` if the caller gives up.
/// The caller's code may run meanwhile and make calls of its own, so hold no lock.
pub fn pause(time: Duration) -> Result<()> {
    let until = Instant::now() + time;
    loop {
        if ask().is_some_and(|interrupt| interrupt.has_fired()) {
            return Err(interrupted());
        }
        match until.saturating_duration_since(Instant::now()) {
            Duration::ZERO => return Ok(()),
            left => std::thread::sleep(left.min(ASK_EVERY)),
        }
    }
}

/// Like [`pause`], for a call that is waiting for a reply, and without sleeping.
///
/// Only a blocked caller ends this wait. A cancelled call holds nobody up, and must hear what it
/// leased in order to give it back.
pub fn check() -> Result<()> {
    match ask().is_some_and(|interrupt| interrupt.has_fired_by_polling()) {
        true => Err(interrupted()),
        false => Ok(()),
    }
}

/// Whether this thread is running a caller's code, such as a signal handler, in the midst of a
/// call. That call cannot end first, so nothing may wait for it.
pub fn is_inside_a_call() -> bool {
    IS_ASKING.get()
}

/// The caller's interrupt, brought up to date, if it is time to look at it.
fn ask() -> Option<Interrupt> {
    let if_due = |caller: &mut Caller| {
        let now = Instant::now();
        let asked_at = caller.asked_at.get_or_insert(now);
        (now - *asked_at >= ASK_EVERY || caller.interrupt.has_fired_by_polling()).then(|| {
            *asked_at = now;
            caller.interrupt.clone()
        })
    };
    let interrupt = CALLER.try_with(|caller| caller.borrow_mut().as_mut().and_then(if_due));
    let interrupt = interrupt.ok()??;
    let was_asking = IS_ASKING.replace(true);
    interrupt.poll();
    IS_ASKING.set(was_asking);
    Some(interrupt)
}

fn interrupted() -> Error {
    let message = "the call was interrupted while it waited for the back end; \
                   it may or may not have taken effect";
    Error::new(ErrorCode::Unavailable, message)
}
