//! Hands the core's log records to Python's `logging`.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use ackline_bridge::log::{self, Record, Severity};
use pyo3::prelude::*;

use crate::host::GET_LOGGER;

/// How long exit waits for a log handler that another thread is running.
const EXIT_WAIT: Duration = Duration::from_secs(2);

static THREADS_LOGGING: AtomicUsize = AtomicUsize::new(0);
static EXITING_THREAD: OnceLock<ThreadId> = OnceLock::new();

/// Logs the waiting records. Calls do this as they end, and waits as they go, so that logging
/// needs no thread of its own.
#[pyfunction]
pub fn relay_logs(py: Python<'_>) -> PyResult<()> {
    if EXITING_THREAD.get().is_some_and(|&exiting| exiting != thread::current().id()) {
        return Ok(());
    }
    let records = log::take();
    if records.is_empty() {
        return Ok(());
    }
    THREADS_LOGGING.fetch_add(1, Ordering::SeqCst);
    let logged = records.into_iter().try_for_each(|record| relay(py, record));
    THREADS_LOGGING.fetch_sub(1, Ordering::SeqCst);
    logged
}

/// Leaves all further logging to this thread, and waits for the others to finish theirs.
///
/// At exit Python ends a daemon thread by unwinding its stack. If the thread is in Python code
/// that Rust called, such as a log handler, that aborts the process.
#[pyfunction]
pub fn prepare_logs_for_exit(py: Python<'_>) {
    EXITING_THREAD.get_or_init(|| thread::current().id());
    let started = Instant::now();
    while THREADS_LOGGING.load(Ordering::SeqCst) > 0 && started.elapsed() < EXIT_WAIT {
        py.detach(|| thread::sleep(Duration::from_millis(1)));
    }
}

fn relay(py: Python<'_>, Record { severity, message }: Record) -> PyResult<()> {
    let method = match severity {
        Severity::Info => "info",
        Severity::Warning => "warning",
        Severity::Error => "error",
    };
    GET_LOGGER.get(py)?.call1(("ackline",))?.call_method1(method, ("%s", message)).map(drop)
}
