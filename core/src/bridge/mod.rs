//! What the language bindings share. Not part of the public API.
//!
//! A binding turns its arguments into a [`Call`], and either [`run`]s it on the caller's thread or
//! [`submit`](Queue::submit)s it and drains the [`Queue`] when woken.

mod ack;
mod admin;
mod consume;
mod consumer;
pub(crate) mod json;
pub mod log;
mod offsets;
mod queue;
pub mod wire;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, SystemTime};

use serde::Deserialize;

pub use self::ack::Ack;
pub use self::consumer::{Consumer, Input, Outcome, Step, Turn, lease_lost};
pub use self::offsets::Offsets;
pub use self::queue::{Event, Queue};
pub use crate::ack::Ended;
pub use crate::client::{Interrupt, tooling};
use crate::delivery::settle::Action;
pub use crate::limits::{BatchSize, check_payload};
pub use crate::pace::{Pace, can_spin, spin_until};
use crate::time::{CENTURY, micros, system_time};
use crate::{
    Client, ConnectOptions, DeadLetter, Durability, Error, ErrorCode, LeaseOptions, Message,
    MessageId, Outgoing, Receipt, Result,
};

/// One call on a client. Durations are seconds, and `None` asks for the default.
pub enum Call {
    /// Replies with [`Reply::Ids`].
    Publish { topic: String, items: Vec<Outgoing> },
    /// Replies with [`Reply::Messages`].
    Lease {
        topic: String,
        subscription: String,
        limit: Option<f64>,
        visibility: Option<f64>,
        wait: Option<f64>,
    },
    /// Replies with [`Reply::Settled`], or [`Reply::Extended`] to an extend.
    Settle { how: Settle, receipts: Vec<Receipt> },
    /// Replies with [`Reply::Settled`], holding one answer for the whole call.
    AckAndPublish { receipts: Vec<Receipt>, topic: String, items: Vec<Outgoing> },
    /// Any other call, as the JSON that `admin::Request` describes.
    Admin(String),
}

pub enum Settle {
    Ack,
    Nack { delay: Option<f64>, reason: Option<String> },
    Reject { reason: Option<String> },
    Extend { visibility: f64 },
    Release,
}

pub enum Reply {
    Ids(Vec<MessageId>),
    Messages(Vec<Message>),
    DeadLetters(Vec<DeadLetter>),
    Settled(Vec<bool>),
    /// The new deadline of each lease that was still the caller's.
    Extended(Vec<Option<SystemTime>>),
    Json(String),
}

/// Opens a client from `{"url": …, "durability": …, "timeout": …}`, all optional.
pub fn connect(request: &str) -> Result<Client> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Request {
        url: Option<String>,
        durability: Option<Durability>,
        timeout: Option<json::Number>,
    }
    guard(|| {
        let request: Request = json::parse(request)?;
        let mut options = ConnectOptions::new().durability(request.durability.unwrap_or_default());
        options.url = request.url;
        if let Some(timeout) = request.timeout {
            options.timeout = duration("timeout", timeout.0)?;
        }
        Client::connect(options)
    })
}

/// Makes the call on this thread. A lease that `interrupt` ends replies with no messages.
pub fn run(client: &Client, call: Call, interrupt: &Interrupt) -> Result<Reply> {
    guard(|| match call {
        Call::Publish { topic, items } => client.publish_items(&topic, items).map(Reply::Ids),
        Call::Lease { topic, subscription, limit, visibility, wait } => {
            let defaults = LeaseOptions::new();
            let options = LeaseOptions {
                limit: limit.map_or(Ok(defaults.limit), |limit| count("limit", limit))?,
                visibility: visibility
                    .map_or(Ok(defaults.visibility), |s| duration("visibility", s))?,
                wait: wait.map_or(Ok(defaults.wait), |s| duration("wait", s))?,
            };
            let leased = client.lease(&topic, &subscription, options, false, interrupt)?;
            Ok(Reply::Messages(leased.messages))
        }
        Call::Settle { how, receipts } => {
            let extends = matches!(how, Settle::Extend { .. });
            let outcomes = client.settle(&receipts, &how.into_action()?)?.into_iter();
            Ok(match extends {
                true => Reply::Extended(outcomes.map(|time| time.map(system_time)).collect()),
                false => Reply::Settled(outcomes.map(|time| time.is_some()).collect()),
            })
        }
        Call::AckAndPublish { receipts, topic, items } => {
            Ok(Reply::Settled(vec![client.ack_and_publish(&receipts, &topic, items)?]))
        }
        Call::Admin(request) => admin::run(client, &request),
    })
}

/// Gives back what a lease claimed after its caller stopped waiting. It does not block.
pub fn abandon(reply: Reply) {
    if let Reply::Messages(messages) = reply {
        Client::release_unwanted(messages);
    }
}

impl Settle {
    fn into_action(self) -> Result<Action> {
        Ok(match self {
            Self::Ack => Action::Ack,
            Self::Nack { delay, reason } => {
                let delay = micros(duration("delay", delay.unwrap_or_default())?);
                Action::Nack { delay, reason, together: false }
            }
            Self::Reject { reason } => Action::Reject { reason, together: false },
            Self::Extend { visibility } => {
                Action::Extend { visibility: micros(duration("visibility", visibility)?) }
            }
            Self::Release => Action::Release,
        })
    }
}

/// Turns a panic into an `internal` error, so that none reaches the host language.
pub fn guard<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no details");
        let message = format!("Ackline failed internally ({text}); please report this");
        Err(Error::new(ErrorCode::Internal, message))
    })
}

/// Checks the argument called `name`, given in seconds.
pub fn duration(name: &str, seconds: f64) -> Result<Duration> {
    if !seconds.is_finite() || seconds < 0.0 {
        return Err(Error::invalid(format!("{name} must be a finite duration, zero or more")));
    }
    Ok(Duration::try_from_secs_f64(seconds.abs()).unwrap_or(CENTURY))
}

/// Checks the argument called `name`, which counts something. Huge counts saturate.
pub fn count(name: &str, number: f64) -> Result<u32> {
    if !number.is_finite() || number < 0.0 || number.fract() != 0.0 {
        return Err(Error::invalid(format!(
            "{name} must be a whole number and not negative, got {number}"
        )));
    }
    Ok(number as u32)
}

/// Parses receipts. An empty text stands for a message that has none.
pub fn receipts<'a>(texts: impl IntoIterator<Item = &'a str>) -> Result<Vec<Receipt>> {
    Receipt::parse_all(texts)
}

/// The error for an argument that holds a lone surrogate, which UTF-8 cannot carry.
pub fn lone_surrogate(name: &str) -> Error {
    Error::invalid(format!("{name} holds a lone surrogate; pass valid Unicode text, or bytes"))
}
