//! Closing a dropped client in the background, in such a way that the process does not end first.

use std::sync::{Arc, Once};
use std::time::Duration;

use ackline_backend::Backend;
use ackline_backend::threads::HOUSEKEEPING;

use super::background::Background;

/// Closing copies SQLite's log into its file and leaves Kafka's groups, which is worth this long.
const LONGEST_DELAY: Duration = Duration::from_secs(5);

static CLOSING: Background = Background::new();

pub fn close_in_background(backend: Arc<dyn Backend>) {
    static REGISTER: Once = Once::new();
    // SAFETY: the handler takes no arguments, and only waits.
    REGISTER.call_once(|| _ = unsafe { libc::atexit(wait_for_closes) });
    let underway = CLOSING.begin();
    HOUSEKEEPING.spawn(move || {
        backend.close();
        drop((backend, underway));
    });
}

extern "C" fn wait_for_closes() {
    CLOSING.wait(LONGEST_DELAY);
}
