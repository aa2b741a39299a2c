//! Pipelines: stages whose records carry their messages' acks for them.

pub(crate) mod flow;
pub(crate) mod plan;
pub(crate) mod record;
mod stage;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use self::plan::Spec;
use self::record::Value;
use crate::consumer::handler::{self, Function, Worker};
use crate::consumer::options::Shape;
use crate::consumer::{into_message, publishable};
use crate::receipt::Address;
use crate::{Client, ConsumeOptions, Consumer, Error, HandlerResult, Message, Outgoing, Result};

/// Stages under construction, whose output is records of type `T`.
///
/// A message is acked once every record made from it is through the last stage or filtered out.
/// An error fails only the messages that its record came from.
///
/// ```
/// use ackline::{ConsumeOptions, SubscribeOptions};
///
/// let client = ackline::connect("memory://")?;
/// client.subscribe("files", "etl", SubscribeOptions::new())?;
/// client.publish("files", "1\n2\n3")?;
///
/// let consumer = client
///     .pipeline("files", "etl", ConsumeOptions::new().exit_on_empty(true))
///     .flat_map(|file| Ok(file.text()?.lines().map(str::to_owned).collect::<Vec<_>>()))
///     .map(|line| Ok(line.parse::<u32>()?))
///     .batch(500, None)
///     .sink(|numbers| Ok(assert_eq!(numbers, [1, 2, 3])))?;
/// assert_eq!(consumer.run()?.acked, 1);
/// # Ok::<(), ackline::Error>(())
/// ```
#[must_use = "nothing runs until sink, publish_to or start is called"]
pub struct Pipeline<T> {
    draft: Draft,
    /// Reads the messages and batches among its output, which the core makes.
    unpack: Option<Unpack<T>>,
}

#[derive(Clone)]
struct Unpack<T> {
    read: Arc<dyn Fn(Value<Message>) -> T + Send + Sync>,
    /// How many levels of `T` it can build: one for each batch, and one for the message.
    depth: usize,
}

#[derive(Default)]
struct Draft {
    /// `None` inside a branch.
    source: Option<(Client, Address, ConsumeOptions)>,
    stages: Vec<Spec<Function>>,
    concurrency: Option<u32>,
}

impl Client {
    /// Begins a pipeline whose first stage gets each message.
    pub fn pipeline(
        &self,
        topic: &str,
        subscription: &str,
        options: ConsumeOptions,
    ) -> Pipeline<Message> {
        let address = Address { topic: topic.into(), subscription: subscription.into() };
        let draft = Draft { source: Some((self.clone(), address, options)), ..Draft::default() };
        Pipeline { draft, unpack: Some(Unpack { read: Arc::new(into_message), depth: 1 }) }
    }
}

/// A record is cloned only where several branches get it.
impl<T: Clone + Send + Sync + 'static> Pipeline<T> {
    /// How many threads the next stage with a function has. 1 by default, which keeps records in
    /// order.
    pub fn concurrency(mut self, concurrency: u32) -> Self {
        self.draft.concurrency = Some(concurrency);
        self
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
        mut self,
        first: impl FnOnce(Self) -> Pipeline<U>,
        second: impl FnOnce(Self) -> Pipeline<U>,
    ) -> Pipeline<U> {
        let fork = || Self { draft: Draft::default(), unpack: self.unpack.clone() };
        let (first, second) = (first(fork()), second(fork()));
        self.draft.stages.push(Spec::Branch(vec![first.draft.stages, second.draft.stages]));
        // Both make the same type, so the deeper one can read what either makes.
        let unpack = first.unpack.into_iter().chain(second.unpack).max_by_key(|each| each.depth);
        Pipeline { draft: self.draft, unpack }
    }

    /// Gathers records into batches of `size`, and waits at most `wait` for one to fill. With
    /// neither, a batch goes when the input ends, at the latest. Every batch goes early rather
    /// than stall the source.
    pub fn batch(
        mut self,
        size: impl Into<Option<u32>>,
        wait: impl Into<Option<Duration>>,
    ) -> Pipeline<Vec<T>> {
        self.draft.stages.push(Spec::Batch { size: size.into(), wait: wait.into() });
        let depth = 1 + self.unpack.as_ref().map_or(0, |inner| inner.depth);
        let read = reader(self.unpack);
        let unpack = move |batch| {
            let Value::List(records) = batch else { unreachable!("a batch stage made it") };
            records.into_iter().map(&read).collect()
        };
        Pipeline { draft: self.draft, unpack: Some(Unpack { read: Arc::new(unpack), depth }) }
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
        let Some((client, ..)) = &self.draft.source else { return self.start() };
        let (client, target) = (client.clone(), topic.to_owned());
        let mut pipeline = self.call::<()>(move |record, _| {
            Ok(Some(publishable(&client, &target, vec![record.into()])?))
        });
        pipeline.draft.stages.push(Spec::Publish { topic: topic.into() });
        pipeline.start()
    }

    /// Starts the pipeline as it is. The last stage's outputs count as written.
    pub fn start(self) -> Result<Consumer> {
        let Draft { source, stages, concurrency } = self.draft;
        let Some((client, address, options)) = source else {
            return Err(Error::invalid("a branch cannot be started; start the whole pipeline"));
        };
        if concurrency.is_some() {
            return Err(Error::invalid(
                "concurrency applies to the next stage; call it before that",
            ));
        }
        handler::start(&client, address, &options, Shape::Pipeline(stages))
    }

    fn call<U>(
        mut self,
        work: impl Fn(T, &Worker) -> HandlerResult<Option<Value<Message>>> + Send + Sync + 'static,
    ) -> Pipeline<U> {
        let read = reader(self.unpack);
        let function: Function = Arc::new(move |input, worker| work(read(input), worker));
        self.draft.stages.push(Spec::Call { function, concurrency: self.draft.concurrency.take() });
        Pipeline { draft: self.draft, unpack: None }
    }
}

fn reader<T: Clone + Send + Sync + 'static>(
    unpack: Option<Unpack<T>>,
) -> impl Fn(Value<Message>) -> T {
    move |value| match value {
        Value::Item(item) => {
            Arc::unwrap_or_clone(item.downcast().expect("the stages' types match"))
        }
        other => {
            let unpack = unpack.as_ref();
            (unpack.expect("only a source or a batch stage makes anything else").read)(other)
        }
    }
}

impl From<Message> for Outgoing {
    /// Its payload, key and headers.
    fn from(message: Message) -> Self {
        let (key, headers) = (message.key().map(Into::into), message.headers());
        Self { key, headers, ..Self::new(message.payload_bytes()) }
    }
}

impl<T> fmt::Debug for Pipeline<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pipeline").field("stages", &self.draft.stages.len()).finish_non_exhaustive()
    }
}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/pipelines.md")]
struct Manual;
