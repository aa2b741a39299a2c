//! The scheduler on virtual time.

mod consumers;
mod faults;
mod keys;
mod pipelines;
mod random;
mod simulation;
mod subscription;
