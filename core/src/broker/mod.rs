//! The brokers: back ends with a delivery model of their own, which an adapter translates.

#[cfg(feature = "kafka")]
mod kafka;
#[cfg(feature = "sqs")]
mod sqs;
mod terms;

use std::sync::Arc;
use std::time::Duration;

use crate::client::Interrupt;
use crate::delivery::lease::Request;
use crate::delivery::record::Stored;
use crate::delivery::rows::Delivery;
use crate::delivery::settle::Action;
use crate::message::{Lease, Provenance};
use crate::receipt::Address;
use crate::store::Settings;
use crate::time::Micros;
use crate::{
    Capabilities, Error, ErrorCode, MessageId, Outgoing, Result, Stats, SubscribeOptions,
    SubscriptionInfo, TopicInfo,
};

/// `None` if the URL names no broker.
pub fn open(url: &str, settings: &Settings) -> Option<Result<Arc<dyn Broker>>> {
    let (scheme, rest) = url.split_once("://")?;
    match scheme.to_ascii_lowercase().as_str() {
        #[cfg(feature = "kafka")]
        "kafka" => Some(kafka::open(rest, settings)),
        #[cfg(not(feature = "kafka"))]
        "kafka" => Some(Err(unsupported("this build of Ackline lacks the `kafka` feature"))),
        #[cfg(feature = "sqs")]
        "sqs" => Some(sqs::open(rest, settings)),
        #[cfg(not(feature = "sqs"))]
        "sqs" => Some(Err(unsupported("this build of Ackline lacks the `sqs` feature"))),
        _ => None,
    }
}

pub fn unsupported(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::Unsupported, message)
}

/// Every method blocks for at most about the client's timeout, may be called from many threads at
/// once, and goes on working in the child of a fork. The client has checked the log stores' limits.
pub trait Broker: Send + Sync {
    /// As users know it, for error messages.
    fn name(&self) -> &'static str;

    fn capabilities(&self) -> Capabilities;

    /// Whether each call costs money, so that a consumer should wait a little to fill its calls.
    fn bills_calls(&self) -> bool {
        false
    }

    /// Does nothing if the topic exists.
    fn create_topic(&self, topic: &str) -> Result<()>;

    /// Also removes the dead letters that belong to it alone.
    fn delete_topic(&self, topic: &str) -> Result<bool>;

    /// In any order.
    fn topics(&self) -> Result<Vec<TopicInfo>>;

    /// The sum of the partitions' ends. `None` if the broker has no offsets.
    fn next_offset(&self, _topic: &str) -> Result<Option<u64>> {
        Ok(None)
    }

    fn subscribe(&self, address: &Address, options: SubscribeOptions) -> Result<()>;

    /// Those that this client has made, by name.
    fn subscriptions(&self, topic: &str) -> Result<Vec<SubscriptionInfo>>;

    /// Refuses what the broker cannot take, before any of a batch is sent. It does no I/O.
    fn check(&self, topic: &str, items: &[Outgoing]) -> Result<()>;

    /// One answer for each item. The items may be those of several calls.
    fn publish(&self, topic: &str, items: &[Outgoing]) -> Result<Vec<Result<MessageId>>>;

    /// Waits up to `wait` through [`Interrupt::wait`]. Unlike the other calls it may overlap
    /// [`close`](Self::close), and then fails as `closed`.
    fn lease(
        &self,
        address: &Address,
        request: &Request,
        wait: Duration,
        interrupt: &Interrupt,
    ) -> Result<Handout>;

    /// For each delivery that was still live, the time at which it ended or will end.
    fn settle(
        &self,
        address: &Address,
        deliveries: &[Delivery],
        action: &Action,
    ) -> Result<Vec<Option<Micros>>>;

    fn stats(&self, address: &Address) -> Result<Stats>;

    fn dead_letters(
        &self,
        address: &Address,
        limit: usize,
        after: Option<MessageId>,
    ) -> Result<Vec<Dead>>;

    /// Needs [`Capability::Redrive`](crate::Capability::Redrive). Returns how many letters it took.
    fn take_dead_letters(
        &self,
        _address: &Address,
        _ids: Option<&[MessageId]>,
        _fate: Fate,
    ) -> Result<u64> {
        let name = self.name();
        Err(unsupported(format!(
            "{name} cannot remove single dead letters; list them and publish them again"
        )))
    }

    /// The client is closing, and waits for the calls under way: they should not take long now.
    fn hurry(&self) {}

    /// Returns promptly even if the broker is down. Called once.
    fn close(&self);
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Redrive,
    Discard,
}

/// A message as a broker gave it.
pub struct Received {
    pub stored: Stored,
    pub provenance: Provenance,
    pub attempt: u32,
}

/// What a lease got. The flags are those of [`Outcome`](crate::delivery::lease::Outcome).
#[derive(Default)]
pub struct Handout {
    pub messages: Vec<(Received, Lease)>,
    pub alone: bool,
    pub alone_waiting: bool,
}

pub struct Dead {
    pub message: Received,
    pub reason: Option<String>,
    pub dead_at: Micros,
}
