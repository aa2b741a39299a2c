//! The scheduler on virtual time.

mod consumers;
mod offsets;
mod pipelines;
mod random;
mod simulation;
mod subscription;
