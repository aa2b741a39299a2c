//! The tokio runtime that each connection owns, because the driver is async and the store is not.
//!
//! It normally runs on the thread that is calling. Tokio refuses to nest runtimes, though, and does
//! not tell `spawn_blocking`, where that would be safe, from a task. So the first call from inside
//! an application's runtime gives this one a thread, which lasts as long as the connection.

use std::io;
use std::sync::Arc;
use std::thread;

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::oneshot;
use tokio::task::yield_now;

/// It can be used and dropped on any thread.
pub struct BlockingRuntime {
    runtime: Arc<ShutsDownInBackground>,
    /// Dropping it ends the runtime's own thread, if there is one.
    own_thread: Option<oneshot::Sender<()>>,
}

impl BlockingRuntime {
    pub fn new() -> io::Result<Self> {
        let runtime = Builder::new_current_thread().enable_io().enable_time().build()?;
        Ok(Self { runtime: Arc::new(ShutsDownInBackground(Some(runtime))), own_thread: None })
    }

    /// Fails, without having polled `future`, if a thread is needed and cannot be started.
    pub fn block_on<T>(&mut self, future: impl Future<Output = T>) -> io::Result<T> {
        if !self.uses_own_thread()? {
            return Ok(self.runtime.get().block_on(future));
        }
        let _timers_and_sockets = self.runtime.get().enter();
        // The calling task's budget is not refilled while we block, so it must not apply.
        Ok(futures_lite::future::block_on(tokio::task::unconstrained(future)))
    }

    /// Lets the connection's task read what has arrived, without waiting for more.
    pub fn catch_up(&mut self) -> io::Result<()> {
        // The first turn polls the socket, and the second reads what it found.
        let two_turns = async {
            yield_now().await;
            yield_now().await;
        };
        if self.own_thread.is_some() {
            Ok(())
        } else if self.uses_own_thread()? {
            self.block_on(self.runtime.get().spawn(two_turns)).map(drop)
        } else {
            self.block_on(two_turns)
        }
    }

    fn uses_own_thread(&mut self) -> io::Result<bool> {
        if self.own_thread.is_none() && Handle::try_current().is_ok() {
            let (runtime, (keep_running, ended)) = (self.runtime.clone(), oneshot::channel());
            let thread = thread::Builder::new().name("ackline-postgres".into());
            thread.spawn(move || _ = runtime.get().block_on(ended))?;
            self.own_thread = Some(keep_running);
        }
        Ok(self.own_thread.is_some())
    }
}

/// A runtime's own drop waits for name look-ups, and panics inside another runtime.
struct ShutsDownInBackground(Option<Runtime>);

impl ShutsDownInBackground {
    fn get(&self) -> &Runtime {
        self.0.as_ref().expect("the runtime is taken only on drop")
    }
}

impl Drop for ShutsDownInBackground {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}
