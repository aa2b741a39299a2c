//! A message whose settling calls are futures.

use std::fmt;
use std::ops::Deref;
use std::time::Duration;

use ackline_rules::delivery::settle::Action;
use ackline_rules::{NackOptions, Outgoing, Receipt, Result, RetryScope, ToReceipt};

use super::reply::settle_one;
use crate::call::settle;
use crate::message;

/// A leased message, or one that was only read. It reads like the blocking
/// [`Message`](crate::Message), to which it dereferences.
#[derive(Clone)]
pub struct Message(pub(super) message::Message);

impl Message {
    /// The message is done, and is not delivered again.
    pub async fn ack(&self) -> Result<bool> {
        self.settle(Action::Ack).await
    }

    /// The message is available again, and its attempt is spent.
    pub async fn nack(&self, options: NackOptions) -> Result<bool> {
        self.settle(settle::nack(options)).await
    }

    /// The message becomes a dead letter now.
    pub async fn reject(&self, reason: Option<&str>) -> Result<bool> {
        self.settle(settle::reject(reason, None)).await
    }

    /// The message becomes a dead letter now, with more about the failure, such as a stack trace.
    pub async fn reject_with_detail(&self, reason: Option<&str>, detail: &str) -> Result<bool> {
        self.settle(settle::reject(reason, Some(detail))).await
    }

    /// The lease ends `visibility` from now.
    pub async fn extend(&self, visibility: Duration) -> Result<bool> {
        self.settle(settle::extend(visibility)).await
    }

    /// The message is available at once, and its attempt is given back.
    pub async fn release(&self) -> Result<bool> {
        self.settle(Action::Release).await
    }

    /// Its attempt is given back, and no lease of `scope` begins until `delay` has passed.
    pub async fn release_after(&self, delay: Duration, scope: RetryScope) -> Result<bool> {
        self.settle(settle::release(delay, scope)).await
    }

    async fn settle(&self, action: Action) -> Result<bool> {
        settle_one(&self.0.origin.connection, self.to_receipt(), action).await
    }
}

impl Deref for Message {
    type Target = message::Message;

    fn deref(&self) -> &message::Message {
        &self.0
    }
}

impl ToReceipt for Message {
    fn to_receipt(&self) -> Result<Receipt> {
        self.0.to_receipt()
    }
}

impl From<Message> for Outgoing {
    /// Its payload, key, headers, tenant and priority.
    fn from(message: Message) -> Self {
        message.0.into()
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
