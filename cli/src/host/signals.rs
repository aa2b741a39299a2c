//! SIGINT and SIGTERM end the process at once, unless a command asks to hear of them first.
//!
//! The host's handlers are displaced, not chained to: Node's would end the process.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use libc::{SIG_DFL, SIG_IGN, SIGINT, SIGTERM, c_int, sighandler_t};

static CAUGHT: AtomicU32 = AtomicU32::new(0);
static ALLOWED: AtomicU32 = AtomicU32::new(0);

/// Dropping it puts the host's handlers back.
pub fn reset() -> impl Sized {
    CAUGHT.store(0, SeqCst);
    #[cfg(unix)]
    let pipe = displaced::Handler::replace(libc::SIGPIPE, SIG_IGN);
    #[cfg(not(unix))]
    let pipe = ();
    (pipe, [SIGINT, SIGTERM].map(|signal| displaced::Handler::replace(signal, SIG_DFL)))
}

/// Counts the next `allowed` signals. One more ends the process.
pub fn catch_signals(allowed: u32) {
    ALLOWED.store(allowed, SeqCst);
    for signal in [SIGINT, SIGTERM] {
        set_unless_ignored(signal, count as extern "C" fn(c_int) as sighandler_t);
    }
}

pub fn signals_caught() -> u32 {
    CAUGHT.load(SeqCst)
}

extern "C" fn count(signal: c_int) {
    let is_last = CAUGHT.fetch_add(1, SeqCst) >= ALLOWED.load(SeqCst);
    // SAFETY: both calls are allowed in a signal handler.
    unsafe {
        if is_last {
            libc::signal(signal, SIG_DFL);
            libc::raise(signal);
        } else if cfg!(windows) {
            libc::signal(signal, count as extern "C" fn(c_int) as sighandler_t);
        }
    }
}

/// A shell has its background jobs ignore SIGINT, so that Ctrl-C spares them.
fn set_unless_ignored(signal: c_int, handler: sighandler_t) -> sighandler_t {
    // SAFETY: the handler is one of the system's own or `count`.
    unsafe {
        let earlier = libc::signal(signal, handler);
        if earlier == SIG_IGN {
            libc::signal(signal, SIG_IGN);
        }
        earlier
    }
}

#[cfg(unix)]
mod displaced {
    use libc::{c_int, sigaction, sighandler_t};

    pub struct Handler(c_int, sigaction);

    impl Handler {
        pub fn replace(signal: c_int, handler: sighandler_t) -> Self {
            // SAFETY: all zeros is a valid `sigaction`, and with no new one the call only reads.
            let earlier = unsafe {
                let mut earlier = std::mem::zeroed();
                sigaction(signal, std::ptr::null(), &mut earlier);
                earlier
            };
            super::set_unless_ignored(signal, handler);
            Self(signal, earlier)
        }
    }

    impl Drop for Handler {
        fn drop(&mut self) {
            // SAFETY: the system gave us this action for this signal.
            unsafe { sigaction(self.0, &self.1, std::ptr::null_mut()) };
        }
    }
}

#[cfg(not(unix))]
mod displaced {
    use libc::{c_int, sighandler_t};

    pub struct Handler(c_int, sighandler_t);

    impl Handler {
        pub fn replace(signal: c_int, handler: sighandler_t) -> Self {
            Self(signal, super::set_unless_ignored(signal, handler))
        }
    }

    impl Drop for Handler {
        fn drop(&mut self) {
            // SAFETY: the system gave us this handler for this signal.
            unsafe { libc::signal(self.0, self.1) };
        }
    }
}
