//! Pipelines: stages whose records carry their messages' acks for them.

pub mod draft;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use ackline_rules::{Outgoing, Result};

use self::draft::Draft;
use crate::consumer::handle::Consumer;
use crate::consumer::handler::{HandlerResult, Output};
use crate::consumer::threads::{self, Function, Worker};
use crate::scheduler::record::Value;

/// Stages under construction, whose output is records of type `T`.
///
/// A message is acked once every record made from it is through the last stage or filtered out.
/// An error fails only the messages that its record came from.
#[must_use = "nothing runs until sink, publish_to or start is called"]
pub struct Pipeline<T>(pub(crate) Draft<T, Function>);

/// A record is cloned only where several branches get it.
impl<T: Clone + Send + Sync + 'static> Pipeline<T> {
    /// How many threads the next stage with a function has. 1 by default, which keeps records in
    /// order.
    pub fn concurrency(self, concurrency: u32) -> Self {
        Self(self.0.concurrency(concurrency))
    }

    /// Replaces each record with another.
    pub fn map<U: Clone + Send + Sync + 'static>(
        self,
        map: impl Fn(T) -> HandlerResult<U> + Send + Sync + 'static,
    ) -> Pipeline<U> {
        self.call(move |record, _| Ok(Some(Value::item(map(record)?))))
    }

    /// Replaces each record with any number, taken from the iterator only as there is room.
    pub fn flat_map<I: IntoIterator<Item: Clone + Send + Sync + 'static>>(
        self,
        expand: impl Fn(T) -> HandlerResult<I> + Send + Sync + 'static,
    ) -> Pipeline<I::Item> {
        self.try_flat_map(move |record| Ok(expand(record)?.into_iter().map(Ok)))
    }

    /// Like [`flat_map`](Self::flat_map), for an iterator that can fail part of the way through.
    pub fn try_flat_map<
        U: Clone + Send + Sync + 'static,
        I: IntoIterator<Item = HandlerResult<U>>,
    >(
        self,
        expand: impl Fn(T) -> HandlerResult<I> + Send + Sync + 'static,
    ) -> Pipeline<U> {
        self.call(move |record, worker| {
            for output in expand(record)? {
                if !worker.emit(Value::item(output?)) {
                    break;
                }
            }
            Ok(None)
        })
    }

    /// Keeps the records for which `keep` says so. The others count as written.
    pub fn filter(self, keep: impl Fn(&T) -> HandlerResult<bool> + Send + Sync + 'static) -> Self {
        self.call(move |record, _| Ok(keep(&record)?.then(|| Value::item(record))))
    }

    /// Gives each record to both branches, and merges their outputs. Nest it for more.
    pub fn branch<U: Clone + Send + Sync + 'static>(
        self,
        first: impl FnOnce(Self) -> Pipeline<U>,
        second: impl FnOnce(Self) -> Pipeline<U>,
    ) -> Pipeline<U> {
        Pipeline(self.0.branch(|draft| first(Self(draft)).0, |draft| second(Self(draft)).0))
    }

    /// Gathers records into batches of `size`, and waits at most `wait` for one to fill. With
    /// neither, a batch goes when the input ends, at the latest. Every batch goes early rather
    /// than stall the source.
    pub fn batch(
        self,
        size: impl Into<Option<u32>>,
        wait: impl Into<Option<Duration>>,
    ) -> Pipeline<Vec<T>> {
        Pipeline(self.0.batch(size.into(), wait.into()))
    }

    /// Ends the pipeline with a stage that writes each record, and starts it.
    pub fn sink(
        self,
        write: impl Fn(T) -> HandlerResult + Send + Sync + 'static,
    ) -> Result<Consumer> {
        self.call::<()>(move |record, _| write(record).map(|()| None)).start()
    }

    /// Ends the pipeline by publishing each record, at least once, and starts it. Records share
    /// calls to the back end without a `batch` stage.
    pub fn publish_to(self, topic: &str) -> Result<Consumer>
    where
        T: Into<Outgoing>,
    {
        let Some(check) = self.0.publishable(topic) else { return self.start() };
        let checked = self.call::<()>(move |record, _| Ok(Some(check(record.into())?)));
        Pipeline(checked.0.publish(topic)).start()
    }

    /// Starts the pipeline as it is. The last stage's outputs count as written.
    pub fn start(self) -> Result<Consumer> {
        let (source, shape) = self.0.finish()?;
        threads::start(&source.connection, source.address, &source.options, shape)
    }

    fn call<U>(self, work: impl Fn(T, &Worker) -> Output + Send + Sync + 'static) -> Pipeline<U> {
        let read = self.0.reader();
        Pipeline(self.0.call(Arc::new(move |input, worker| work(read(input), worker))))
    }
}

impl<T> fmt::Debug for Pipeline<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
