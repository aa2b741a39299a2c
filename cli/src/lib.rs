//! The `ackline` command.
