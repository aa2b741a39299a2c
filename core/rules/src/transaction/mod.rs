//! Publishing and acking inside an application's own transaction.
//!
//! Ackline has no connection there. It makes statements, and a driver's adapter runs them.

pub mod inbox;
pub mod native;
pub mod outbox;
pub mod statement;
pub mod steps;
pub mod tables;

/// What a look from outside can tell of an ack that was made in a transaction.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Commit {
    Committed,
    /// Its transaction is known to be open.
    Open,
    /// It was rolled back or never made. In an inbox, an open one looks the same.
    Absent,
}
