//! Gathers messages into calls, and keeps count of what was published.

use ackline::{Capability, Client, Error, Outgoing};
use ackline_bridge::tooling;

use crate::context::has;
use crate::failure::{Failure, Kind, Result};
use crate::output::words::count;

const BYTES_PER_CALL: usize = 4 << 20;
const MESSAGES_PER_CALL: usize = 10_000;
/// SQS takes ten at a time, and a signal waits for the call to end.
const MESSAGES_PER_BILLED_CALL: usize = 200;

pub struct Batch<'a> {
    client: &'a Client,
    topic: &'a str,
    capacity: usize,
    items: Vec<Outgoing>,
    /// Each item's line.
    lines: Vec<u64>,
    bytes: usize,
    pub published: u64,
}

impl<'a> Batch<'a> {
    pub fn new(client: &'a Client, topic: &'a str) -> Self {
        let is_log = has(client, Capability::Offsets);
        let capacity = if is_log { MESSAGES_PER_CALL } else { MESSAGES_PER_BILLED_CALL };
        Self { client, topic, capacity, items: vec![], lines: vec![], bytes: 0, published: 0 }
    }

    pub fn push(&mut self, line: u64, item: Outgoing) -> Result {
        match tooling::check(self.client, self.topic, &item) {
            Ok(bytes) => self.bytes += bytes,
            Err(error) => return Err(self.stop_at(line, Kind::BadInput, &error.to_string())),
        }
        self.items.push(item);
        self.lines.push(line);
        match self.items.len() >= self.capacity || self.bytes >= BYTES_PER_CALL {
            true => self.flush(),
            false => Ok(()),
        }
    }

    /// Publishes the lines before `line`, and explains why that one was not.
    pub fn stop_at(&mut self, line: u64, kind: Kind, problem: &str) -> Failure {
        self.flush().err().unwrap_or_else(|| self.explain(line, Failure::new(kind, problem), ""))
    }

    pub fn flush(&mut self) -> Result {
        let (items, lines) = (std::mem::take(&mut self.items), std::mem::take(&mut self.lines));
        self.bytes = 0;
        let Some(&last) = lines.last() else { return Ok(()) };
        let answers = tooling::publish_each(self.client, self.topic, items)
            .unwrap_or_else(|error| vec![Err(error)]);
        let stored = answers.iter().position(Result::is_err).unwrap_or(answers.len());
        self.published += stored as u64;
        let Some(Err(error)) = answers.get(stored) else { return Ok(()) };
        // A broker can take later items of the same call, and an unanswered call can take all.
        let is_in_doubt = answers[stored..]
            .iter()
            .any(|answer| answer.as_ref().err().is_none_or(Error::maybe_applied));
        let doubt = match is_in_doubt {
            true => format!(" Lines {} to {last} may also be stored.", lines[stored]),
            false => String::new(),
        };
        Err(self.explain(lines[stored], error.clone().into(), &doubt).maybe_applied(is_in_doubt))
    }

    fn explain(&self, line: u64, cause: Failure, doubt: &str) -> Failure {
        let published = count(self.published, "message");
        let message =
            format!("line {line}: {}. Published {published} before it.{doubt}", cause.message);
        Failure::new(cause.kind, message).with("line", line).with("published", self.published)
    }
}
