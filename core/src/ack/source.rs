//! What happens when the last branch of a source ends.

use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use super::tree::Failure;
use crate::consumer::Engine;
use crate::delivery::settle::Action;
use crate::process::PerProcess;
use crate::sync::{lock, wait_while};
use crate::{Client, Receipt, Result, process};

pub enum Source {
    /// A Rust user's `on_complete`.
    Callback(Mutex<Box<dyn FnOnce(bool) + Send>>),
    /// Names an `on_complete` that a host language keeps and runs.
    Host(u64),
    Message(Box<Leased>),
}

pub struct Leased {
    client: Client,
    receipt: Receipt,
    holder: Option<Arc<Engine>>,
    /// Whether the thread that ends the last branch may wait for the back end.
    blocking: bool,
    generation: u64,
}

impl Source {
    pub fn message(client: &Client, receipt: Receipt, blocking: bool) -> Result<Self> {
        let holder = client.holders().delegate(&receipt)?;
        let (client, generation) = (client.clone(), process::generation());
        Ok(Self::Message(Box::new(Leased { client, receipt, holder, blocking, generation })))
    }
}

impl Leased {
    pub fn settle(self, failure: Option<Failure>, may_block: bool) {
        let Self { client, receipt, holder, blocking, generation } = self;
        let holder = holder.filter(|_| generation == process::generation());
        if holder.is_some_and(|holder| holder.conclude(receipt.delivery, failure.clone())) {
            return;
        }
        let action = failure.map_or(Action::Ack, |Failure { reason, together, .. }| Action::Nack {
            delay: 0,
            reason: reason.as_deref().map(Into::into),
            together,
        });
        match action {
            _ if blocking && may_block => report(client.settle(&[receipt], &action)),
            Action::Ack => client.ack_later(vec![receipt], report_later()),
            _ => client.nack_later(receipt, action, report_later()),
        }
    }
}

/// Counts the messages that other threads are settling for acks.
#[derive(Default)]
struct Background {
    running: Mutex<usize>,
    idle: Condvar,
}

fn background() -> &'static Background {
    static BACKGROUND: PerProcess<Background> = PerProcess::new();
    BACKGROUND.get_or_init(Background::default)
}

pub fn wait_for_background(timeout: Duration) {
    let Background { running, idle } = background();
    drop(wait_while(idle, lock(running), timeout, |running| *running > 0));
}

fn report_later<T: 'static>() -> impl FnOnce(Result<T>) + Send + 'static {
    let Background { running, idle } = background();
    *lock(running) += 1;
    move |settled| {
        report(settled);
        *lock(running) -= 1;
        idle.notify_all();
    }
}

fn report<T>(settled: Result<T>) {
    if let Err(error) = settled {
        tracing::warn!(
            "an Ack could not settle its message, which will be delivered again: {error}"
        );
    }
}
