//! Events as JavaScript values.

use std::time::{SystemTime, UNIX_EPOCH};

use ackline::Error;
use ackline::bridge::log::{Record, Severity};
use ackline::bridge::{Event, Reply, wire};
use napi::bindgen_prelude::{BufferSlice, External, ToNapiValue, Unknown};
use napi::{Env, JsValue, Result};
use napi_derive::napi;

use crate::consumer::Report;

#[napi]
pub enum EventKind {
    /// The subject is a ticket, and the value its reply.
    Replied,
    /// The subject is a ticket, and the value its error's code and text.
    Failed,
    /// The value is a logger's method and the text to give it.
    Log,
    /// The subject is a consumer's ticket, and the value a worker that may have a step to take.
    Ready,
}

/// Three values for each event: its kind, its subject and its value.
pub fn flatten(env: &Env, events: Vec<Event>) -> Result<Vec<Unknown<'_>>> {
    let mut values = Vec::with_capacity(events.len() * 3);
    for event in events {
        let (kind, subject, value) = convert(env, event)?;
        values.extend([kind.into_unknown(env)?, (subject as f64).into_unknown(env)?, value]);
    }
    Ok(values)
}

fn convert(env: &Env, event: Event) -> Result<(EventKind, u64, Unknown<'_>)> {
    Ok(match event {
        Event::Connected { ticket, result: Ok(client) } => {
            (EventKind::Replied, ticket, External::new(client).into_unknown(env)?)
        }
        Event::Completed { ticket, result: Ok(value) } => {
            (EventKind::Replied, ticket, reply(env, value)?)
        }
        Event::Ready { ticket, worker } => (EventKind::Ready, ticket, worker.into_unknown(env)?),
        Event::Ended { ticket, result: Ok(report) } => {
            (EventKind::Replied, ticket, Report::from(report).into_unknown(env)?)
        }
        Event::Connected { ticket, result: Err(error) }
        | Event::Ended { ticket, result: Err(error) }
        | Event::Completed { ticket, result: Err(error) } => {
            (EventKind::Failed, ticket, failure(env, &error)?)
        }
        Event::Log(record) => (EventKind::Log, 0, log(env, &record)?),
    })
}

fn reply(env: &Env, reply: Reply) -> Result<Unknown<'_>> {
    match reply {
        Reply::Ids(ids) => (&*String::from_utf8_lossy(&wire::ids(&ids))).into_unknown(env),
        Reply::Messages(messages) => buffer(env, &wire::messages(&messages)),
        Reply::DeadLetters(letters) => buffer(env, &wire::dead_letters(&letters)),
        Reply::Settled(outcomes) => {
            let digits = outcomes.into_iter().map(|settled| if settled { '1' } else { '0' });
            digits.collect::<String>().into_unknown(env)
        }
        Reply::Extended(deadlines) => {
            let deadlines = deadlines.into_iter().map(|deadline| deadline.map(micros));
            deadlines.collect::<Vec<_>>().into_unknown(env)
        }
        Reply::Json(json) => json.into_unknown(env),
    }
}

fn failure<'env>(env: &'env Env, error: &Error) -> Result<Unknown<'env>> {
    vec![error.code().to_string(), error.to_string()].into_unknown(env)
}

fn log<'env>(env: &'env Env, record: &Record) -> Result<Unknown<'env>> {
    let method = match record.severity {
        Severity::Info => "info",
        Severity::Warning => "warn",
        Severity::Error => "error",
    };
    vec![method, &record.message].into_unknown(env)
}

/// A copy, because V8 frees its own buffers sooner and more cheaply than external ones.
fn buffer<'env>(env: &'env Env, bytes: &[u8]) -> Result<Unknown<'env>> {
    Ok(BufferSlice::copy_from(env, bytes)?.to_unknown())
}

fn micros(time: SystemTime) -> f64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as f64
}
