//! Pipelines whose stages are async.

use std::fmt;
use std::future::ready;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use ackline_rules::{Outgoing, Result};
use futures_lite::{Stream, StreamExt, stream};

use super::consumer::Consumer;
use super::tasks::{self, Function, Worker};
use crate::consumer::handler::{HandlerResult, Output};
use crate::pipeline::draft::Draft;
use crate::scheduler::record::Value;

/// Stages under construction, whose output is records of type `T`. Each stage means what the
/// blocking [`Pipeline`](crate::Pipeline)'s stage of the same name does.
#[must_use = "nothing runs until sink, publish_to or start is awaited"]
pub struct Pipeline<T>(pub(super) Draft<T, Function>);

impl<T: Clone + Send + Sync + 'static> Pipeline<T> {
    /// How many tasks the next stage with a function has. 1 by default, which keeps records in order.
    pub fn concurrency(self, concurrency: u32) -> Self {
        Self(self.0.concurrency(concurrency))
    }

    /// Replaces each record with another.
    pub fn map<U, F>(self, map: impl Fn(T) -> F + Send + Sync + 'static) -> Pipeline<U>
    where
        U: Clone + Send + Sync + 'static,
        F: Future<Output = HandlerResult<U>> + Send + 'static,
    {
        self.call(move |record, _| {
            let mapped = map(record);
            async { Ok(Some(Value::item(mapped.await?))) }
        })
    }

    /// Replaces each record with any number, taken from the iterator only as there is room.
    pub fn flat_map<U, I, F>(self, expand: impl Fn(T) -> F + Send + Sync + 'static) -> Pipeline<U>
    where
        U: Clone + Send + Sync + 'static,
        I: IntoIterator<Item = U, IntoIter: Send + 'static>,
        F: Future<Output = HandlerResult<I>> + Send + 'static,
    {
        self.try_flat_map(move |record| {
            let outputs = expand(record);
            async { Ok(stream::iter(outputs.await?.into_iter().map(Ok))) }
        })
    }

    /// Like [`flat_map`](Self::flat_map), for a stream that can fail part of the way through.
    pub fn try_flat_map<U, S, F>(
        self,
        expand: impl Fn(T) -> F + Send + Sync + 'static,
    ) -> Pipeline<U>
    where
        U: Clone + Send + Sync + 'static,
        S: Stream<Item = HandlerResult<U>> + Send,
        F: Future<Output = HandlerResult<S>> + Send + 'static,
    {
        self.call(move |record, worker| {
            let outputs = expand(record);
            async move {
                let mut outputs = pin!(outputs.await?);
                while let Some(output) = outputs.next().await
                    && worker.emit(Value::item(output?)).await
                {}
                Ok(None)
            }
        })
    }

    /// Keeps the records for which `keep` says so. The others count as written.
    ///
    /// `keep` gets a clone, because its future cannot borrow from its argument.
    pub fn filter<F>(self, keep: impl Fn(T) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = HandlerResult<bool>> + Send + 'static,
    {
        self.call(move |record, _| {
            let is_kept = keep(record.clone());
            async { Ok(is_kept.await?.then(|| Value::item(record))) }
        })
    }

    /// Gives each record to both branches, and merges their outputs. Nest it for more.
    pub fn branch<U: Clone + Send + Sync + 'static>(
        self,
        first: impl FnOnce(Self) -> Pipeline<U>,
        second: impl FnOnce(Self) -> Pipeline<U>,
    ) -> Pipeline<U> {
        Pipeline(self.0.branch(|draft| first(Self(draft)).0, |draft| second(Self(draft)).0))
    }

    /// Gathers records into batches of `size`, and waits at most `wait` for one to fill.
    pub fn batch(
        self,
        size: impl Into<Option<u32>>,
        wait: impl Into<Option<Duration>>,
    ) -> Pipeline<Vec<T>> {
        Pipeline(self.0.batch(size.into(), wait.into()))
    }

    /// Ends the pipeline with a stage that writes each record, and starts it.
    pub async fn sink<F>(self, write: impl Fn(T) -> F + Send + Sync + 'static) -> Result<Consumer>
    where
        F: Future<Output = HandlerResult> + Send + 'static,
    {
        let writing = self.call::<(), _>(move |record, _| {
            let written = write(record);
            async { written.await.map(|()| None) }
        });
        writing.start().await
    }

    /// Ends the pipeline by publishing each record, at least once, and starts it.
    pub async fn publish_to(self, topic: &str) -> Result<Consumer>
    where
        T: Into<Outgoing>,
    {
        let Some(check) = self.0.publishable(topic) else { return self.start().await };
        let checked = self.call::<(), _>(move |record, _| {
            ready(check(record.into()).map(Some).map_err(Into::into))
        });
        Pipeline(checked.0.publish(topic)).start().await
    }

    /// Starts the pipeline as it is. The last stage's outputs count as written.
    pub async fn start(self) -> Result<Consumer> {
        let (source, shape) = self.0.finish()?;
        tasks::start(&source.connection, source.address, source.options, shape).await
    }

    fn call<U, F: Future<Output = Output> + Send + 'static>(
        self,
        work: impl Fn(T, Worker) -> F + Send + Sync + 'static,
    ) -> Pipeline<U> {
        let read = self.0.reader();
        Pipeline(self.0.call(Arc::new(move |input, worker| Box::pin(work(read(input), worker)))))
    }
}

impl<T> fmt::Debug for Pipeline<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
