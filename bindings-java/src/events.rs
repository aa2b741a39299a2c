//! The one queue of the process, which `io.ackline.Events` drains.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::time::Duration;

use ackline::bridge::{self, Event, Queue, Reply};
use bytes::BufMut;

use crate::reply;

const COMPLETED: u8 = 0;
const LOG: u8 = 1;

pub static QUEUE: LazyLock<Arc<Queue>> = LazyLock::new(|| {
    // The draining thread waits inside `drain`, so there is nobody to wake.
    let queue = Queue::new(|| {});
    bridge::log::forward_to(&queue);
    queue
});

/// Messages on their way to a future, which may yet be cancelled.
static IN_TRANSIT: Mutex<BTreeMap<u64, Reply>> = Mutex::new(BTreeMap::new());

/// Each event is `COMPLETED ticket:u64 reply:blob` or `LOG severity:u8 text:blob`.
pub fn drain() -> Vec<u8> {
    let mut out = Vec::new();
    for event in QUEUE.drain_within(Duration::from_secs(3600)) {
        match event {
            Event::Completed { ticket, result } => {
                out.put_u8(COMPLETED);
                out.put_u64_le(ticket);
                let packed = bridge::guard(|| Ok(send(ticket, result?)));
                reply::put_blob(&mut out, reply::seal(packed));
            }
            Event::Log(record) => {
                out.put_slice(&[LOG, record.severity as u8]);
                reply::put_blob(&mut out, record.message);
            }
            // Java connects and runs consumers on its own threads, which need no events.
            _ => {}
        }
    }
    out
}

fn send(ticket: u64, reply: Reply) -> Vec<u8> {
    let packed = reply::pack(&reply);
    if matches!(&reply, Reply::Messages(messages) if messages.iter().any(|m| m.deadline().is_some()))
    {
        IN_TRANSIT.lock().unwrap_or_else(PoisonError::into_inner).insert(ticket, reply);
    }
    packed
}

pub fn handed_over(ticket: u64, taken: bool) {
    let reply = IN_TRANSIT.lock().unwrap_or_else(PoisonError::into_inner).remove(&ticket);
    if let (Some(reply), false) = (reply, taken) {
        bridge::abandon(reply);
    }
}
