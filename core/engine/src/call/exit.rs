//! Closing a dropped client in the background, in such a way that the process does not end first.

use std::sync::{Arc, Condvar, Mutex, Once};
use std::time::Duration;

use ackline_backend::process::PerProcess;
use ackline_backend::sync::{lock, wait_while};
use ackline_backend::threads::HOUSEKEEPING;
use ackline_backend::{Backend, guard};

/// Closing copies SQLite's log into its file and leaves Kafka's groups, which is worth this long.
const LONGEST_DELAY: Duration = Duration::from_secs(5);

#[derive(Default)]
struct Closing {
    count: Mutex<usize>,
    ended: Condvar,
}

static CLOSING: PerProcess<Closing> = PerProcess::new();

pub fn close_in_background(backend: Arc<dyn Backend>) {
    static REGISTER: Once = Once::new();
    // SAFETY: the handler takes no arguments, and only waits.
    REGISTER.call_once(|| _ = unsafe { libc::atexit(wait_for_closes) });
    let Closing { count, ended } = CLOSING.get_or_init(Closing::default);
    *lock(count) += 1;
    HOUSEKEEPING.spawn(move || {
        let closed = guard(|| {
            backend.close();
            drop(backend);
            Ok(())
        });
        *lock(count) -= 1;
        ended.notify_all();
        closed.unwrap_or_else(|error| tracing::error!("{error}"));
    });
}

extern "C" fn wait_for_closes() {
    if let Some(Closing { count, ended }) = CLOSING.get() {
        drop(wait_while(ended, lock(count), LONGEST_DELAY, |count| *count > 0));
    }
}
