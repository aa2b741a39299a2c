//! Converts between Node and the core. `sdks/node/src/native.ts` declares what is exported here.
//!
//! Durations are seconds, times are microseconds, and batches are packed by `bridge::wire`.

pub mod ack;
pub mod command;
pub mod consumer;
pub mod events;
pub mod port;
mod spin_wait;
pub mod transaction;
mod waker;

use ackline::Outgoing;
use ackline_bridge::wire;

/// Runs `work`, and turns its error or its panic into a JavaScript error whose `code` is ours.
fn guarded<T>(work: impl FnOnce() -> ackline::Result<T>) -> napi::Result<T, &'static str> {
    ackline_bridge::guard(work).map_err(|error| napi::Error::new(error.code().as_str(), error))
}

/// Copies the batch, because the facade packs the next one into the same buffer.
fn outgoing(packed: &[u8]) -> ackline::Result<Vec<Outgoing>> {
    wire::outgoing(packed.to_vec().into())
}
