//! Starting consumers, streams and pipelines whose functions are async.

use std::sync::Arc;

use ackline_backend::Driver;
use ackline_rules::Result;
use ackline_rules::receipt::Address;

use super::client::Client;
use super::consumer::{Consumer, Messages};
use super::message::Message;
use super::pipeline::Pipeline;
use super::tasks::{self, Function};
use crate::consumer::handler::{HandlerResult, into_batch, into_message};
use crate::consumer::options::{ConsumeOptions, Shape};
use crate::consumer::start::Blueprint;
use crate::pipeline::draft::Draft;

impl<D: Driver> Client<D> {
    /// Calls `handler` with each message, in `concurrency` tasks on the current tokio runtime.
    pub async fn consume<F: Future<Output = HandlerResult> + Send + 'static>(
        &self,
        topic: &str,
        subscription: &str,
        options: ConsumeOptions,
        handler: impl Fn(Message) -> F + Send + Sync + 'static,
    ) -> Result<Consumer> {
        let handler: Function = Arc::new(move |input, _| {
            let handled = handler(Message(into_message(input)));
            Box::pin(async { handled.await.map(|()| None) })
        });
        let shape = Shape::Handler { handler, batch_size: None };
        tasks::start(&self.0.connection, Address::unchecked(topic, subscription), options, shape)
            .await
    }

    /// Calls `handler` with up to `batch_size` messages at a time. Its outcome is that of all
    /// that it did not settle by itself.
    pub async fn consume_batches<F: Future<Output = HandlerResult> + Send + 'static>(
        &self,
        topic: &str,
        subscription: &str,
        batch_size: u32,
        options: ConsumeOptions,
        handler: impl Fn(Vec<Message>) -> F + Send + Sync + 'static,
    ) -> Result<Consumer> {
        let handler: Function = Arc::new(move |input, _| {
            let handled = handler(into_batch(input).map(Message).collect());
            Box::pin(async { handled.await.map(|()| None) })
        });
        let shape = Shape::Handler { handler, batch_size: Some(batch_size) };
        tasks::start(&self.0.connection, Address::unchecked(topic, subscription), options, shape)
            .await
    }

    /// A subscription as a stream. It never acks by itself.
    pub async fn messages(
        &self,
        topic: &str,
        subscription: &str,
        options: ConsumeOptions,
    ) -> Result<Messages> {
        let blueprint =
            Blueprint::new(Address::unchecked(topic, subscription), &options, Shape::Iterator(()))?;
        let (consumer, _) = tasks::launch(&self.0.connection, blueprint).await?;
        Ok(Messages { consumer, is_over: false })
    }

    /// Begins a pipeline whose first stage gets each message.
    pub fn pipeline(
        &self,
        topic: &str,
        subscription: &str,
        options: ConsumeOptions,
    ) -> Pipeline<Message> {
        let address = Address::unchecked(topic, subscription);
        Pipeline(Draft::new(&self.0.connection, address, options, |value| {
            Message(into_message(value))
        }))
    }
}
