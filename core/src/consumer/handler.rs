//! Running a Rust user's functions as the workers of a consumer.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::engine::Engine;
use super::options::{OnError, Shape};
use super::protocol::{Report, Step};
use super::{ConsumeOptions, Consumer};
use crate::ack::tree::Failure;
use crate::pipeline::record::Value;
use crate::receipt::Address;
use crate::time::CENTURY;
use crate::{Client, Message, Result};

/// What a handler or a pipeline stage fails with. Any error converts into it with `?`.
pub type HandlerError = Box<dyn std::error::Error + Send + Sync>;

/// What a handler or a pipeline stage returns. An error or a panic nacks the message, with
/// backoff, and [`Reject`] makes it a dead letter.
pub type HandlerResult<T = ()> = std::result::Result<T, HandlerError>;

/// The error by which a handler says that retrying is pointless.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reject(String);

impl Reject {
    /// The dead letter shows `reason`.
    pub fn new(reason: impl Into<String>) -> Self {
        Self(reason.into())
    }
}

impl fmt::Display for Reject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Reject {}

/// A stage's function. It returns its last output, if any, and gives earlier ones to the worker.
pub(crate) type Function =
    Arc<dyn Fn(Value<Message>, &Worker) -> HandlerResult<Option<Value<Message>>> + Send + Sync>;

pub(crate) struct Worker<'a> {
    engine: &'a Engine,
    number: usize,
}

/// Starts a consumer with a thread for each worker.
pub(crate) fn start(
    client: &Client,
    address: Address,
    options: &ConsumeOptions,
    shape: Shape<Function>,
) -> Result<Consumer> {
    let (engine, roster) = Engine::start(client, address, options.resolve(shape)?, None)?;
    for (number, function) in roster {
        let on_error = options.on_error.clone();
        engine.spawn("ackline-worker", move |engine| {
            Worker { engine, number }.serve(&function, on_error.as_ref());
        })?;
    }
    Ok(Consumer { engine })
}

impl Worker<'_> {
    /// Passes an output on, and waits for room for the next. Returns whether that is wanted.
    pub fn emit(&self, value: Value<Message>) -> bool {
        matches!(self.engine.next(self.number, Report::Yield(value), CENTURY), Step::Continue)
    }

    fn serve(&self, function: &Function, on_error: Option<&OnError>) {
        let mut report = Report::Nothing;
        while let Step::Run(input) = self.engine.next(self.number, report, CENTURY) {
            let mut messages = Vec::new();
            if on_error.is_some() {
                input.for_each_message(|message| messages.push(message.clone()));
            }
            report = match contain(|| function(input, self)).and_then(|result| result) {
                Ok(output) => Report::Done(output),
                Err(error) => {
                    if let Some(Err(panic)) =
                        on_error.map(|tell| contain(|| tell(&error, &messages)))
                    {
                        tracing::warn!("on_error of {} {panic}", self.engine);
                    }
                    let reject = error.is::<Reject>();
                    if !reject {
                        tracing::warn!("a handler of {} failed: {error}", self.engine);
                    }
                    Report::Failed(Failure { reject, ..Failure::because(&error.to_string()) })
                }
            };
        }
    }
}

/// Turns a panic in the user's code into an error.
fn contain<T>(work: impl FnOnce() -> T) -> HandlerResult<T> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no details");
        format!("panicked: {text}").into()
    })
}
