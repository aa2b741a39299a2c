//! Starting consumers, iterators and pipelines.

use std::sync::Arc;

use ackline_rules::Result;
use ackline_rules::receipt::Address;

use super::Client;
use crate::consumer::handle::Consumer;
use crate::consumer::handler::{HandlerResult, into_batch, into_message};
use crate::consumer::messages::Messages;
use crate::consumer::options::{ConsumeOptions, Shape};
use crate::consumer::start::Blueprint;
use crate::consumer::threads::{self, Function};
use crate::consumer::workers::Workers;
use crate::message::Message;
use crate::pipeline::Pipeline;
use crate::pipeline::draft::Draft;

impl<D> Client<D> {
    /// Calls `handler` with each message, on threads of the consumer's own.
    pub fn consume(
        &self,
        topic: &str,
        subscription: &str,
        options: ConsumeOptions,
        handler: impl Fn(Message) -> HandlerResult + Send + Sync + 'static,
    ) -> Result<Consumer> {
        let handler: Function =
            Arc::new(move |input, _| handler(into_message(input)).map(|()| None));
        let shape = Shape::Handler { handler, batch_size: None };
        threads::start(&self.connection, Address::unchecked(topic, subscription), &options, shape)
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
        let handler: Function =
            Arc::new(move |input, _| handler(into_batch(input).collect()).map(|()| None));
        let shape = Shape::Handler { handler, batch_size: Some(batch_size) };
        threads::start(&self.connection, Address::unchecked(topic, subscription), &options, shape)
    }

    /// Iterates over a subscription. It never acks by itself.
    pub fn messages(
        &self,
        topic: &str,
        subscription: &str,
        options: ConsumeOptions,
    ) -> Result<Messages> {
        let blueprint =
            Blueprint::new(Address::unchecked(topic, subscription), &options, Shape::Iterator(()))?;
        let blueprint = blueprint.check_subscription(&self.enter()?)?;
        let runner = blueprint.build(&self.connection, |_, _| Workers::Waiting)?.launch();
        Ok(Messages::new(Consumer { runner }))
    }

    /// Begins a pipeline whose first stage gets each message.
    pub fn pipeline(
        &self,
        topic: &str,
        subscription: &str,
        options: ConsumeOptions,
    ) -> Pipeline<Message> {
        Pipeline(Draft::new(
            &self.connection,
            Address::unchecked(topic, subscription),
            options,
            into_message,
        ))
    }
}
