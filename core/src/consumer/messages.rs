//! A consumer as an iterator.

use std::time::Duration;

use super::engine::Engine;
use super::options::Shape;
use super::protocol::{Report, Step};
use super::{ConsumeOptions, Consumer};
use crate::pipeline::record::Value;
use crate::receipt::Address;
use crate::time::CENTURY;
use crate::{Client, Message, Result};

/// The messages of a subscription, as they arrive. Their leases are renewed until you settle
/// them. Dropping it releases those it has not yielded, and ends the renewals.
///
/// An error is what ended the consumer, and is the last item.
#[derive(Debug)]
#[must_use = "it leases nothing until it is iterated"]
pub struct Messages {
    consumer: Consumer,
    is_over: bool,
}

impl Client {
    /// Iterates over a subscription. It never acks by itself.
    ///
    /// ```
    /// use ackline::{ConsumeOptions, SubscribeOptions};
    ///
    /// let client = ackline::connect("memory://")?;
    /// client.subscribe("orders", "billing", SubscribeOptions::new())?;
    /// client.publish("orders", "two teapots")?;
    ///
    /// for message in client.messages("orders", "billing", ConsumeOptions::new().exit_on_empty(true))? {
    ///     assert!(message?.ack()?);
    /// }
    /// # Ok::<(), ackline::Error>(())
    /// ```
    pub fn messages(
        &self,
        topic: &str,
        subscription: &str,
        options: ConsumeOptions,
    ) -> Result<Messages> {
        let address = Address { topic: topic.into(), subscription: subscription.into() };
        let (engine, _) =
            Engine::start(self, address, options.resolve(Shape::Iterator(()))?, None)?;
        Ok(Messages { consumer: Consumer { engine }, is_over: false })
    }
}

impl Messages {
    /// A handle through which another thread can end the iteration.
    pub fn consumer(&self) -> Consumer {
        self.consumer.clone()
    }
}

impl Iterator for Messages {
    type Item = Result<Message>;

    fn next(&mut self) -> Option<Result<Message>> {
        match self.consumer.engine.next(0, Report::Nothing, CENTURY) {
            Step::Run(Value::Message(message)) => Some(Ok(message)),
            _ if std::mem::replace(&mut self.is_over, true) => None,
            _ => self.consumer.engine.join(Duration::ZERO)?.err().map(Err),
        }
    }
}

impl std::iter::FusedIterator for Messages {}

impl Drop for Messages {
    fn drop(&mut self) {
        self.consumer.engine.stop(None);
        self.consumer.engine.join(CENTURY);
    }
}
