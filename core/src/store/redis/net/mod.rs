//! Reaching the right server, and repeating only what is known not to have run.
//!
//! The `redis` crate encodes and parses. The sockets are ours, because its connections cannot tell
//! that they died while idle, fail a call when a signal interrupts a read, and in a Cluster repeat
//! calls whose replies were lost.

mod connection;
mod failure;
mod inspect;
mod node;
mod servers;
mod tls;
mod topology;
mod wire;

pub use connection::{Connection, Sender};
pub use failure::{Attempt, Failure};
pub use servers::{Backoff, Servers, Target};
