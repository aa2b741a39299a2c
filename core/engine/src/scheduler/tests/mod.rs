//! The scheduler on virtual time.

mod consumers;
mod faults;
mod pipelines;
mod random;
mod simulation;
mod subscription;
