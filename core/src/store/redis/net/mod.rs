//! Reaching the right server, and repeating only what is known not to have run.
//!
//! The sockets are ours, because the `redis` crate's connections cannot tell that they died while
//! idle, fail a call when a signal interrupts a read, and in a Cluster repeat calls whose replies
//! were lost.

mod connection;
mod failure;
mod inspect;
mod node;
mod resp;
mod servers;
mod tls;
mod topology;
mod wire;

pub use connection::{Connection, Sender};
pub use failure::{Attempt, Failure};
pub use resp::Packed;
pub use servers::{Backoff, Servers, Target};
