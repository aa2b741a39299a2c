//! What happens when the last branch of a source ends.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use ackline_backend::process;
use ackline_rules::delivery::settle::Action;
use ackline_rules::{Receipt, Result};

use crate::call::background::Background;
use crate::call::connection::Connection;
use crate::call::consumers::RunningConsumer;
use crate::scheduler::ack_tree::Failure;

pub enum Source {
    /// A Rust user's `on_complete`.
    Callback(Mutex<Box<dyn FnOnce(bool) + Send>>),
    /// Names an `on_complete` that a host language keeps and runs.
    Host(u64),
    Message(Box<LeasedSource>),
}

pub struct LeasedSource {
    connection: Arc<Connection>,
    receipt: Receipt,
    consumer: Option<Arc<dyn RunningConsumer>>,
    /// Whether the thread that ends the last branch may wait for the back end.
    blocking: bool,
    generation: u64,
}

impl Source {
    pub fn message(connection: &Arc<Connection>, receipt: Receipt, blocking: bool) -> Result<Self> {
        let consumer = connection.consumers.delegate(&receipt)?;
        let (connection, generation) = (connection.clone(), process::generation());
        Ok(Self::Message(Box::new(LeasedSource {
            connection,
            receipt,
            consumer,
            blocking,
            generation,
        })))
    }
}

impl LeasedSource {
    pub fn settle(self, failure: Option<Failure>, may_block: bool) {
        let Self { connection, receipt, consumer, blocking, generation } = self;
        let mut is_held = false;
        if let Some(consumer) = consumer.filter(|_| generation == process::generation()) {
            consumer.change(&mut |held| is_held = held.conclude(receipt.delivery, failure.clone()));
        }
        if is_held {
            return;
        }
        let action =
            failure.map_or(Action::Ack, |Failure { reason, detail, together, .. }| Action::Nack {
                delay: 0,
                reason: reason.as_deref().map(Into::into),
                detail: detail.as_deref().map(Into::into),
                together,
            });
        match blocking && may_block {
            true => report(
                connection
                    .enter()
                    .and_then(|permit| connection.settle(&permit, &[receipt], &action)),
            ),
            false => connection.settle_later(&[receipt], &action, report_later()),
        }
    }
}

/// The messages that other threads are settling for acks.
static SETTLING: Background = Background::new();

/// Waits for the messages that acks have left to other threads.
pub fn wait_for_background(timeout: Duration) {
    SETTLING.wait(timeout);
}

fn report_later<T: 'static>() -> impl FnOnce(Result<T>) + Send + 'static {
    let underway = SETTLING.begin();
    move |settled| {
        report(settled);
        drop(underway);
    }
}

fn report<T>(settled: Result<T>) {
    if let Err(error) = settled {
        tracing::warn!(
            "an Ack could not settle its message, which will be delivered again: {error}"
        );
    }
}
