//! The thread that turns notifications into rings, on a connection of its own.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use tokio::sync::Notify;
use tokio_postgres::Notification;

use super::bell::Bells;
use super::connection::Connection;
use super::failure::Failure;
use super::pool::Backoff;
use super::statement::Statement;
use super::target::Target;
use crate::process;

const TIMEOUT: Duration = Duration::from_secs(10);
const PROBE_TIMEOUT: Duration = Duration::from_secs(3);
const PROBE_AGAIN_AFTER: Duration = Duration::from_secs(300);
/// How often it drops topics that nobody waits for, and checks its connection.
const ROUND: Duration = Duration::from_secs(1);

/// Dropping it ends the thread.
pub struct Listener {
    bells: Arc<Bells>,
    /// Neither channel carries anything: each only tells that its sender is gone.
    running: Option<Sender<()>>,
    ended: Receiver<()>,
}

struct Worker {
    target: Arc<Target>,
    bells: Arc<Bells>,
    running: Receiver<()>,
}

impl Listener {
    pub fn start(target: Arc<Target>, bells: Arc<Bells>) -> Self {
        let (running, watched) = mpsc::channel();
        let (ending, ended) = mpsc::channel();
        let worker = Worker { target, bells: bells.clone(), running: watched };
        let spawned = std::thread::Builder::new().name("ackline-listen".into()).spawn(move || {
            worker.run();
            drop(ending);
        });
        if let Err(error) = spawned {
            tracing::warn!("waiting leases will poll, because no thread could be started: {error}");
        }
        Self { bells, running: Some(running), ended }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.running = None;
        self.bells.changed.notify_one();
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
                    for (_, bell) in self.bells.all() {
                        bell.set_heard(false);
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
    fn connect(&self) -> Result<Option<Connection>, Failure> {
        let probe = format!("ackline_probe_{:x}", process::random());
        let heard = Arc::new(Notify::new());
        let notified = {
            let (bells, probe, heard) = (self.bells.clone(), probe.clone(), heard.clone());
            move |notification: &Notification| match notification.channel() == probe {
                true => heard.notify_one(),
                false => bells.ring(notification.payload()),
            }
        };
        let mut connection = Connection::open(&self.target, TIMEOUT, Some(Arc::new(notified)))?;
        if connection.is_direct() {
            return Ok(Some(connection));
        }
        let mut other = Connection::open(&self.target, TIMEOUT, None)?;
        connection.script(&format!("LISTEN {probe}"))?;
        other.script(&format!("NOTIFY {probe}"))?;
        drop(other);
        let mut arrived = false;
        let arrival = async {
            heard.notified().await;
            arrived = true;
        };
        connection.listen(arrival, PROBE_TIMEOUT);
        connection.script(&format!("UNLISTEN {probe}"))?;
        Ok(arrived.then_some(connection))
    }

    fn serve(&self, mut connection: Connection) -> Result<(), Failure> {
        while self.runs_after(Duration::ZERO) {
            if !connection.is_alive() {
                return Err(Failure::lost("the server ended it"));
            }
            for (topic, bell) in self.bells.all() {
                let wanted = bell.is_wanted();
                if wanted != bell.is_heard() {
                    connection.query(self.set_listening(&topic, wanted))?;
                    bell.set_heard(wanted);
                }
            }
            connection.listen(self.bells.changed.notified(), ROUND);
        }
        Ok(())
    }

    fn set_listening<'a>(&self, topic: &'a str, listening: bool) -> Statement<'a> {
        self.target.schema.call("set_listening").arg(topic).arg(listening)
    }
}
