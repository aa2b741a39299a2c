//! Consumers, iterators and pipelines for hosts.
//!
//! The facade runs a loop for each of [`Consumer::workers`], as a thread or a coroutine, and each
//! turn is one call of [`Consumer::next`]. A pipeline's values stay in a table of the facade's,
//! and the core passes around their handles.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::consume::{self, Parsed};
use super::{Event, Queue, duration, guard, wire};
use crate::ack::tree::Failure;
use crate::consumer::protocol::{self, Report};
use crate::consumer::{Engine, Listener, publishable};
use crate::pipeline::record::Value;
use crate::sync::lock;
use crate::{Client, Error, ErrorCode, Message, Outgoing, Receipt, Result, StopReport};

/// What came of a worker's last step.
pub enum Outcome {
    /// There is nothing to tell: at first, after [`Step::Idle`], and always from an iterator.
    None,
    /// The function is through, with no further output.
    Done,
    /// It returned the value with this handle.
    Value(u32),
    /// Its input passes on unchanged.
    Keep,
    /// It made the value with this handle, and goes on.
    Yield(u32),
    /// A publishing stage has converted its input.
    Publish(Vec<Outgoing>),
    Failed {
        reason: String,
        reject: bool,
    },
}

/// `Idle` means: ask again, after [`Event::Ready`] if there is a queue.
pub type Step = protocol::Step<Input>;

pub struct Turn {
    pub step: Step,
    /// Handles to delete from the table of values.
    pub forget: Vec<u32>,
}

/// The argument for a stage's function.
pub enum Input {
    Message(Message),
    Value(u32),
    List(Vec<Input>),
}

/// Dropping it gives the consumer up, as the host that would run its handlers is gone.
pub struct Consumer {
    engine: Arc<Engine>,
    calls: Vec<u32>,
    workers: Vec<Worker>,
    /// `None` outside pipelines, which have no values.
    unused: Option<Unused>,
}

struct Worker {
    /// The engine numbers its own workers too.
    number: usize,
    publishes_to: Option<String>,
    /// Keeps the handles of a running task from being forgotten.
    input: Mutex<Option<Value<Message>>>,
}

type Unused = Arc<Mutex<Vec<u32>>>;

struct Handle {
    id: u32,
    unused: Unused,
}

struct Events {
    queue: Arc<Queue>,
    ticket: u64,
    /// The engine's number for each of the host's workers, in ascending order.
    numbers: Arc<Mutex<Vec<usize>>>,
}

impl Outcome {
    /// For hosts whose hot call passes only numbers: the first five variants, from 0.
    pub fn from_code(code: u32, handle: u32) -> Result<Self> {
        match code {
            0 => Ok(Self::None),
            1 => Ok(Self::Done),
            2 => Ok(Self::Value(handle)),
            3 => Ok(Self::Keep),
            4 => Ok(Self::Yield(handle)),
            _ => Err(misuse()),
        }
    }
}

impl Consumer {
    /// Starts what `request` describes (see `consume::Request`). With `events` it does no I/O, and
    /// reports under that ticket. Without, it first checks that the subscription exists.
    pub fn start(
        client: &Client,
        request: &str,
        events: Option<(Arc<Queue>, u64)>,
    ) -> Result<Self> {
        guard(|| {
            let Parsed { address, is_pipeline, resolved } = consume::parse(request)?;
            let numbers = Arc::new(Mutex::new(Vec::new()));
            let listener = events.map(|(queue, ticket)| -> Box<dyn Listener> {
                Box::new(Events { queue, ticket, numbers: numbers.clone() })
            });
            let (engine, roster) = Engine::start(client, address, resolved, listener)?;
            *lock(&numbers) = roster.iter().map(|&(number, _)| number).collect();
            let workers = roster.iter().map(|(number, function)| Worker {
                number: *number,
                publishes_to: function.publishes_to.clone(),
                input: Mutex::new(None),
            });
            Ok(Self {
                engine,
                calls: roster.iter().map(|(_, function)| function.call).collect(),
                workers: workers.collect(),
                unused: is_pipeline.then(Unused::default),
            })
        })
    }

    /// For each worker, the `call` of its stage.
    pub fn workers(&self) -> &[u32] {
        &self.calls
    }

    /// Reports `outcome`, then waits up to `wait` for the next step. It does no I/O.
    pub fn next(&self, worker: u32, outcome: Outcome, wait: Duration) -> Result<Turn> {
        guard(|| {
            if self.engine.is_inherited() {
                return Ok(Turn { step: Step::End, forget: Vec::new() });
            }
            let worker = self.workers.get(worker as usize).ok_or_else(misuse)?;
            let report = self.report_of(worker, outcome)?;
            let step = match self.engine.next(worker.number, report, wait) {
                protocol::Step::Run(value) => Step::Run(self.hand_out(worker, value)),
                protocol::Step::Idle => Step::Idle,
                protocol::Step::Continue => Step::Continue,
                protocol::Step::Cancel => Step::Cancel,
                protocol::Step::End => Step::End,
            };
            let forget = self.unused.as_ref().map(|unused| std::mem::take(&mut *lock(unused)));
            Ok(Turn { step, forget: forget.unwrap_or_default() })
        })
    }

    /// Begins the drain, or brings its deadline forward, and returns at once.
    pub fn stop(&self, timeout: Option<f64>) -> Result<()> {
        guard(|| {
            self.engine.stop(timeout.map(|timeout| duration("timeout", timeout)).transpose()?);
            Ok(())
        })
    }

    /// `None` if it still runs after `wait`. An error is what ended it.
    pub fn join(&self, wait: Duration) -> Result<Option<StopReport>> {
        guard(|| self.engine.join(wait).transpose())
    }

    /// Whether this thread is one of its workers, and so must not wait for its end.
    pub fn in_handler(&self) -> bool {
        self.engine.in_handler()
    }

    /// Its counters as JSON, so that a new one needs no change in any binding.
    pub fn stats(&self) -> String {
        serde_json::json!(self.engine.stats()).to_string()
    }

    /// What all its messages share, as a [`wire::messages`] batch of none.
    pub fn header(&self) -> Vec<u8> {
        let mut out = Vec::new();
        wire::put_header(&mut out, 0, Some(&self.engine.address));
        out
    }

    fn report_of(&self, worker: &Worker, outcome: Outcome) -> Result<Report<Message>> {
        let value = |id| {
            let unused =
                self.unused.clone().filter(|_| worker.publishes_to.is_none()).ok_or_else(misuse)?;
            Ok(Value::item(Handle { id, unused }))
        };
        let topic = worker.publishes_to.as_deref().unwrap_or_default();
        let ends_task = !matches!(outcome, Outcome::None | Outcome::Yield(_));
        let input = (ends_task && self.unused.is_some()).then(|| lock(&worker.input).take());
        Ok(match outcome {
            Outcome::None => Report::Nothing,
            Outcome::Done => Report::Done(None),
            Outcome::Value(id) => Report::Done(Some(value(id)?)),
            Outcome::Yield(id) => Report::Yield(value(id)?),
            Outcome::Keep if worker.publishes_to.is_none() => Report::Done(input.flatten()),
            Outcome::Publish(items) if worker.publishes_to.is_some() => {
                match publishable(&self.engine.client, topic, items) {
                    Ok(items) => Report::Done(Some(items)),
                    Err(error) => {
                        tracing::warn!("{} cannot publish a record: {error}", self.engine);
                        Report::Failed(Failure::because(&error.to_string()))
                    }
                }
            }
            Outcome::Failed { reason, reject } => {
                Report::Failed(Failure { reject, ..Failure::because(&reason) })
            }
            Outcome::Keep | Outcome::Publish(_) => return Err(misuse()),
        })
    }

    fn hand_out(&self, worker: &Worker, mut value: Value<Message>) -> Input {
        if worker.publishes_to.is_some() {
            let mut leaves = Vec::new();
            value.for_each_leaf(&mut |leaf| leaves.push(leaf.clone()));
            value = Value::List(leaves);
        }
        if self.unused.is_some() {
            *lock(&worker.input) = Some(value.clone());
        }
        input(value)
    }
}

fn input(value: Value<Message>) -> Input {
    match value {
        Value::Message(message) => Input::Message(message),
        Value::Item(item) => {
            Input::Value(item.downcast_ref::<Handle>().expect("a host made it").id)
        }
        Value::List(values) => Input::List(values.into_iter().map(input).collect()),
    }
}

/// Whether the consumer that held this delivery has lost its lease. It does no I/O.
pub fn lease_lost(client: &Client, receipt: &Receipt) -> bool {
    client.holders().is_lost(receipt)
}

fn misuse() -> Error {
    Error::new(ErrorCode::Internal, "the SDK drove a consumer wrongly; please report this")
}

impl Drop for Consumer {
    fn drop(&mut self) {
        if self.engine.is_inherited() {
            // Dropping a handle takes a lock, which a thread that is gone may hold.
            std::mem::forget(std::mem::take(&mut self.workers));
        }
        self.engine.stop(Some(Duration::ZERO));
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        lock(&self.unused).push(self.id);
    }
}

impl Listener for Events {
    fn ready(&self, number: usize) {
        let worker = lock(&self.numbers).binary_search(&number);
        if let Ok(worker) = worker {
            self.queue.push(Event::Ready { ticket: self.ticket, worker: worker as u32 });
        }
    }

    fn ended(&self, result: Result<StopReport>) {
        self.queue.push(Event::Ended { ticket: self.ticket, result });
    }
}
