//! The thread that passes on the server's notifications, with a connection of its own.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use tokio::sync::Notify;
use tokio_postgres::Notification;

use crate::connection::Connection;
use crate::failure::{Attempt, PgFailure};
use crate::notifier::Notifiers;
use crate::statement::Statement;
use crate::target::Target;
use ackline_backend::pool::Pooled;
use ackline_backend::{Backoff, Deadline, process};

const TIMEOUT: Duration = Duration::from_secs(10);
const PROBE_TIMEOUT: Duration = Duration::from_secs(3);
const PROBE_AGAIN_AFTER: Duration = Duration::from_secs(300);
/// How often it drops topics that nobody waits for, and checks its connection.
const ROUND: Duration = Duration::from_secs(1);

/// Dropping it ends the thread.
pub struct Listener {
    notifiers: Arc<Notifiers>,
    /// Neither channel carries anything: each only tells that its sender is gone.
    running: Option<Sender<()>>,
    ended: Receiver<()>,
}

struct Worker {
    target: Arc<Target>,
    notifiers: Arc<Notifiers>,
    running: Receiver<()>,
}

impl Listener {
    pub fn start(target: Arc<Target>, notifiers: Arc<Notifiers>) -> Self {
        let (running, watched) = mpsc::channel();
        let (ending, ended) = mpsc::channel();
        let worker = Worker { target, notifiers: notifiers.clone(), running: watched };
        let spawned = std::thread::Builder::new().name("ackline-listen".into()).spawn(move || {
            worker.run();
            drop(ending);
        });
        if let Err(error) = spawned {
            tracing::warn!("waiting leases will poll, because no thread could be started: {error}");
        }
        Self { notifiers, running: Some(running), ended }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.running = None;
        self.notifiers.changed.notify_one();
        // A thread that waits for a silent server is left to end by itself.
        let _ = self.ended.recv_timeout(Duration::from_millis(500));
    }
}

impl Worker {
    fn run(self) {
        let mut backoff = Backoff::default();
        loop {
            let pause = match self.connect() {
                Ok(Some(connection)) => {
                    backoff = Backoff::default();
                    if let Err(failure) = self.serve(connection) {
                        tracing::debug!("waiting leases poll for now: {}", failure.error);
                    }
                    for (_, notifier) in self.notifiers.all() {
                        notifier.set_listening(false);
                    }
                    backoff.next_pause()
                }
                Ok(None) => {
                    tracing::debug!("waiting leases poll, because notifications do not arrive");
                    PROBE_AGAIN_AFTER
                }
                Err(_) => backoff.next_pause(),
            };
            if !self.runs_after(pause) {
                return;
            }
        }
    }

    fn runs_after(&self, pause: Duration) -> bool {
        self.running.recv_timeout(pause) == Err(RecvTimeoutError::Timeout)
    }

    /// A connection that hears notifications. A pooler must prove that it passes them on: in
    /// transaction mode it does not, and a lock would stay on a session that others use.
    fn connect(&self) -> Attempt<Option<Connection>> {
        let probe = format!("ackline_probe_{:x}", process::random());
        let heard = Arc::new(Notify::new());
        let notified = {
            let (notifiers, probe, heard) = (self.notifiers.clone(), probe.clone(), heard.clone());
            move |notification: &Notification| match notification.channel() == probe {
                true => heard.notify_one(),
                false => notifiers.notify(notification.payload()),
            }
        };
        let deadline = Deadline::after(TIMEOUT);
        let mut connection = Connection::open(&self.target, &deadline, Some(Arc::new(notified)))?;
        if connection.is_direct() {
            return Ok(Some(connection));
        }
        let mut other = Connection::open(&self.target, &deadline, None)?;
        connection.script(&format!("LISTEN {probe}"))?;
        other.script(&format!("NOTIFY {probe}"))?;
        drop(other);
        let mut arrived = false;
        let arrival = async {
            heard.notified().await;
            arrived = true;
        };
        connection.listen(arrival, PROBE_TIMEOUT);
        connection.set_deadline(deadline.renewed());
        connection.script(&format!("UNLISTEN {probe}"))?;
        Ok(arrived.then_some(connection))
    }

    fn serve(&self, mut connection: Connection) -> Attempt<()> {
        while self.runs_after(Duration::ZERO) {
            connection.set_deadline(Deadline::after(TIMEOUT));
            if !connection.responds() {
                return Err(PgFailure::lost("the server ended it"));
            }
            let mut round_ends = Instant::now() + ROUND;
            for (topic, notifier) in self.notifiers.all() {
                let wanted = notifier.is_wanted();
                if wanted != notifier.is_listening() {
                    connection.set_deadline(Deadline::after(TIMEOUT));
                    connection.query(self.set_listening(&topic, wanted))?;
                    notifier.set_listening(wanted);
                }
                round_ends = round_ends.min(notifier.repeat_if_due().unwrap_or(round_ends));
            }
            let left = round_ends.saturating_duration_since(Instant::now());
            connection.listen(self.notifiers.changed.notified(), left);
        }
        Ok(())
    }

    fn set_listening<'a>(&self, topic: &'a str, listening: bool) -> Statement<'a> {
        self.target.schema.call("set_listening").arg(topic).arg(listening)
    }
}
