//! The tokio runtime that all of a process's SQS clients share.

use std::panic::{AssertUnwindSafe, resume_unwind};
use std::sync::{Arc, Mutex, Weak, mpsc};

use ackline_backend::guard;
use ackline_backend::process::PerProcess;
use ackline_backend::sync::lock;
use ackline_rules::{Error, Result};
use futures_util::FutureExt;

const WORKER_THREADS: usize = 2;
/// For looking up host names and reading credential files. They end when idle.
const BLOCKING_THREADS: usize = 4;

/// Its threads end when the last client lets go of it.
pub struct Runtime(Option<tokio::runtime::Runtime>);

impl Runtime {
    pub fn shared() -> Result<Arc<Self>> {
        static SHARED: PerProcess<Mutex<Weak<Runtime>>> = PerProcess::new();
        let mut shared = lock(SHARED.get_or_init(Mutex::default));
        if let Some(runtime) = shared.upgrade() {
            return Ok(runtime);
        }
        let built = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(WORKER_THREADS)
            .max_blocking_threads(BLOCKING_THREADS)
            .thread_name("ackline-sqs")
            .enable_all()
            .build()
            .map_err(|error| {
                Error::unavailable(format!("cannot start a thread: {error}")).caused_by(error)
            })?;
        let runtime = Arc::new(Self(Some(built)));
        *shared = Arc::downgrade(&runtime);
        Ok(runtime)
    }

    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.0.as_ref().expect("only dropping takes the runtime").spawn(task);
    }

    /// Blocks until `task` has ended, so that must keep to a deadline itself. It runs on the
    /// runtime's threads, which lets the caller be inside a runtime of its own.
    pub fn run<T: Send + 'static>(
        &self,
        task: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let (sender, receiver) = mpsc::sync_channel(1);
        let task = Box::pin(task);
        self.spawn(async move { drop(sender.send(guarded(task).await)) });
        receiver.recv().unwrap_or_else(|_| Err(Error::closed()))
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

/// Turns a panic into an `internal` error.
pub async fn guarded<T>(task: impl Future<Output = Result<T>>) -> Result<T> {
    let result = AssertUnwindSafe(task).catch_unwind().await;
    result.unwrap_or_else(|panic| guard(|| resume_unwind(panic)))
}
