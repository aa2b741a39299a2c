//! What the calls that find messages return. None of these messages is leased.

use std::collections::BTreeMap;
use std::ops::Deref;

use ackline_rules::{Bookmark, MessageState, Pending};

use crate::message::Message;

/// One page of `browse`.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Page {
    /// Their `subscription` is empty, and their `attempt` is 0.
    pub messages: Vec<Message>,
    /// Where the next page starts. `None` at the end of the log.
    pub next: Option<Bookmark>,
}

/// A message with what has become of it. It reads like the [`Message`] it holds.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct FoundMessage {
    /// Its `subscription` is empty, and its `attempt` is 0.
    pub message: Message,
    /// By the name of each of the topic's subscriptions.
    pub states: BTreeMap<String, MessageState>,
}

/// An unsettled message with what it waits for. It reads like the [`Message`] it holds.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct PendingMessage {
    /// Its `attempt` counts the attempts so far.
    pub message: Message,
    /// What `pending` tells of it.
    pub pending: Pending,
}

impl Deref for FoundMessage {
    type Target = Message;

    fn deref(&self) -> &Message {
        &self.message
    }
}

impl Deref for PendingMessage {
    type Target = Message;

    fn deref(&self) -> &Message {
        &self.message
    }
}
