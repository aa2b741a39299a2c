//! Ackline's Kafka back end, on ordinary consumer groups.
//!
//! Each assigned partition runs the delivery rules in memory. What must outlive the process, which
//! is the acks beyond a gap and the attempts, goes into the metadata of the offset commit.

mod advance;
mod backend;
mod browse;
mod cluster;
mod committer;
mod config;
mod errors;
mod failure_record;
mod fetcher;
mod group;
mod handle;
mod joining;
mod lease;
mod letter_producer;
mod letters;
mod member;
mod membership;
mod owned;
mod partition;
mod producer;
mod progress;
mod raw;
mod reader;
mod record;
mod settle;
mod state;
mod table;
mod takeover;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use ackline_backend::{Backend, Deadline, Driver, Settings};
use ackline_rules::{Durability, Error, Result};

use crate::backend::KafkaBackend;
use crate::config::Config;

/// Opens `kafka://` URLs.
#[derive(Debug, Clone, Copy)]
pub struct Kafka;

impl Driver for Kafka {
    fn open(url: &str, settings: &Settings, deadline: &Deadline) -> Result<Arc<dyn Backend>> {
        if settings.durability == Durability::Strict {
            return Err(Error::unsupported(
                "Kafka confirms a write once it is replicated, not once it is on disk; use the \
                 standard durability, with enough replicas",
            ));
        }
        // Started this way, OpenSSL does not free its state at exit, when librdkafka's threads may
        // still be using it.
        openssl_sys::init();
        let config = Config::parse(url, settings)?;
        Ok(Arc::new(KafkaBackend::connect(config, settings.create, deadline)?))
    }
}
