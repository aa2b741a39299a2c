//! Managed consumers: pass a handler, and never think about leases.
//!
//! A handler, a batch handler, an iterator and a pipeline all run on one scheduler, as pipelines
//! of one or more stages.

mod chores;
mod engine;
pub(crate) mod handler;
mod ledger;
mod messages;
mod offsets;
pub(crate) mod options;
mod outbox;
pub(crate) mod protocol;
mod scheduler;
mod signals;
mod stats;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use self::chores::publishable;
pub(crate) use self::engine::{Engine, Listener};
use self::handler::Function;
pub use self::handler::{HandlerError, HandlerResult, Reject};
pub use self::messages::Messages;
pub use self::offsets::OffsetTracker;
use self::options::Shape;
pub use self::options::{AckMode, ConsumeOptions};
pub use self::stats::{ConsumerStats, StopReport};
use crate::pipeline::record::Value;
use crate::receipt::Address;
use crate::time::CENTURY;
use crate::{Client, Message, Result};

/// A running consumer or pipeline. Clones are the same consumer.
///
/// Like a thread, it runs on when this is dropped. Closing the client stops it.
#[derive(Clone)]
pub struct Consumer {
    engine: Arc<Engine>,
}

impl Client {
    /// Calls `handler` with each message, on threads of the consumer's own.
    ///
    /// ```
    /// use ackline::{ConsumeOptions, SubscribeOptions};
    ///
    /// let client = ackline::connect("memory://")?;
    /// client.subscribe("orders", "billing", SubscribeOptions::new())?;
    /// client.publish("orders", "two teapots")?;
    ///
    /// let options = ConsumeOptions::new().exit_on_empty(true);
    /// let consumer = client.consume("orders", "billing", options, |message| {
    ///     println!("billing for {}", message.text()?);
    ///     Ok(())
    /// })?;
    /// assert_eq!(consumer.run()?.acked, 1);
    /// # Ok::<(), ackline::Error>(())
    /// ```
    pub fn consume(
        &self,
        topic: &str,
        subscription: &str,
        options: ConsumeOptions,
        handler: impl Fn(Message) -> HandlerResult + Send + Sync + 'static,
    ) -> Result<Consumer> {
        let handler: Function =
            Arc::new(move |input, _| handler(into_message(input)).map(|()| None));
        let address = Address { topic: topic.into(), subscription: subscription.into() };
        handler::start(self, address, &options, Shape::Handler { handler, batch_size: None })
    }

    /// Calls `handler` with up to `batch_size` messages at a time. Its outcome is that of all
    /// that it did not settle by itself.
    pub fn consume_batches(
        &self,
        topic: &str,
        subscription: &str,
        batch_size: u32,
        options: ConsumeOptions,
        handler: impl Fn(Vec<Message>) -> HandlerResult + Send + Sync + 'static,
    ) -> Result<Consumer> {
        let handler: Function = Arc::new(move |input, _| {
            let Value::List(batch) = input else { unreachable!("a batch stage comes first") };
            handler(batch.into_iter().map(into_message).collect()).map(|()| None)
        });
        let address = Address { topic: topic.into(), subscription: subscription.into() };
        let shape = Shape::Handler { handler, batch_size: Some(batch_size) };
        handler::start(self, address, &options, shape)
    }
}

pub(crate) fn into_message(value: Value<Message>) -> Message {
    let Value::Message(message) = value else { unreachable!("no stage has replaced the message") };
    message
}

impl Consumer {
    /// Waits until it ends, or for `timeout`, and returns whether it has ended. An error is what
    /// ended it, such as its subscription being deleted. An outage does not end it.
    pub fn join(&self, timeout: impl Into<Option<Duration>>) -> Result<bool> {
        Ok(self.engine.join(timeout.into().unwrap_or(CENTURY)).transpose()?.is_some())
    }

    /// Drains it: leases no more, releases what has not started, flushes batches, waits for
    /// handlers and stores their acks. After `timeout`, 30 s by default, it gives up on the rest.
    ///
    /// Called from one of its own handlers, it does not wait for handlers.
    pub fn stop(&self, timeout: impl Into<Option<Duration>>) -> Result<StopReport> {
        self.engine.stop(timeout.into());
        self.engine.wait_for_drain(CENTURY).unwrap_or_else(|| Ok(self.stats().report()))
    }

    /// Its counters so far. It does no I/O, and works after the end too.
    pub fn stats(&self) -> ConsumerStats {
        self.engine.stats()
    }

    /// Waits until it ends, draining it on the first SIGINT or SIGTERM and giving up on the
    /// second. The earlier signal handlers are back when it returns. Elsewhere than on Unix it
    /// only waits.
    pub fn run(&self) -> Result<StopReport> {
        let signals = signals::Watch::begin();
        loop {
            if let Some(outcome) = self.engine.join(Duration::from_millis(50)) {
                return outcome;
            }
            match signals.caught() {
                0 => {}
                1 => self.engine.stop(None),
                _ => self.engine.stop(Some(Duration::ZERO)),
            }
        }
    }
}

impl fmt::Debug for Consumer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Address { topic, subscription } = &*self.engine.address;
        let mut out = f.debug_struct("Consumer");
        out.field("topic", topic).field("subscription", subscription).finish_non_exhaustive()
    }
}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/consumers.md")]
struct Manual;
