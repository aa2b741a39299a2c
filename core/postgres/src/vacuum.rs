//! Makes the space of deleted messages usable again, without waiting for autovacuum's next round.
//!
//! `note_freed` in `sql/write.sql` says when. A vacuum has a thread and a connection of its own,
//! so no call waits for it, and whatever it fails to do is left to autovacuum.

use std::sync::mpsc::{self, Receiver, SyncSender, TrySendError};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::connection::Connection;
use crate::failure::Attempt;
use crate::target::Target;
use ackline_backend::Deadline;
use ackline_backend::pool::Pooled;
use ackline_backend::sync::lock;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const VACUUM_TIMEOUT: Duration = Duration::from_secs(3600);
/// How long the connection is kept, in case another vacuum follows.
const LINGER: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Vacuum {
    requests: Mutex<Option<SyncSender<()>>>,
}

impl Vacuum {
    /// Starts one now, or after the one that is under way.
    pub fn request(&self, target: &Arc<Target>) {
        let mut requests = lock(&self.requests);
        let sent = requests.as_ref().map(|requests| requests.try_send(()));
        if matches!(sent, Some(Ok(()) | Err(TrySendError::Full(())))) {
            return;
        }
        let (sender, further) = mpsc::sync_channel(1);
        let target = target.clone();
        let work = move || {
            if let Err(failure) = serve(&target, &further) {
                tracing::debug!("deleted messages are left to autovacuum: {}", failure.error);
            }
        };
        let spawned = std::thread::Builder::new().name("ackline-vacuum".into()).spawn(work);
        *requests = spawned.is_ok().then_some(sender);
    }

    /// A vacuum that is under way runs to its end.
    pub fn stop(&self) {
        lock(&self.requests).take();
    }
}

fn serve(target: &Target, further: &Receiver<()>) -> Attempt<()> {
    let tables =
        ["chunks", "runs", "notes", "pairs", "dedup_ids", "staged", "acks", "applied_acks"]
            .map(|name| target.schema.table(name));
    // Truncating would lock every other call out, and the space is about to be filled again.
    let text = format!("VACUUM (SKIP_LOCKED, TRUNCATE false, PARALLEL 0) {}", tables.join(", "));
    let mut connection = Connection::open(target, &Deadline::after(CONNECT_TIMEOUT), None)?;
    loop {
        connection.set_deadline(Deadline::after(VACUUM_TIMEOUT));
        connection.script(&text)?;
        if further.recv_timeout(LINGER).is_err() {
            return Ok(());
        }
    }
}
