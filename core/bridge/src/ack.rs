//! [`Ack`](ackline::Ack) for hosts, which keep their own callbacks and run those that [`Ended`] lists.

use ackline::{Client, Receipt, Result};
use ackline_engine::hooks::{self, AckHooks, Failure};

use super::{Ended, count, guard};

pub struct Ack(ackline::Ack);

impl Ack {
    /// `callback` is the host's name for its `on_complete`.
    pub fn new(callback: u64) -> Self {
        Self(ackline::Ack::for_host(callback))
    }

    /// If no consumer holds the message, the call that ends the last branch settles it when
    /// `blocking`, and otherwise leaves that to another thread.
    pub fn of(client: &Client, receipt: Receipt, blocking: bool) -> Result<Self> {
        guard(|| ackline::Ack::for_receipt(hooks::connection(client), receipt, blocking)).map(Self)
    }

    /// For a host that is ending: waits for the messages that acks left to other threads.
    pub fn flush() {
        hooks::wait_for_background(std::time::Duration::from_secs(30));
    }

    pub fn done(&self) -> Ended {
        contain(|| self.0.end_for_host(None))
    }

    pub fn fail(&self, reason: Option<String>) -> Ended {
        contain(|| self.0.end_for_host(Some(Failure::because(&reason.unwrap_or_default()))))
    }

    /// For the host's finalizer: fails the branch, with a warning, if it is open. It never blocks.
    pub fn abandon(&self) -> Ended {
        contain(|| self.0.abandon_for_host())
    }

    pub fn fanout(&self, branches: f64) -> Result<(Vec<Self>, Ended)> {
        let (branches, ended) = guard(|| self.0.split_for_host(count("n", branches)? as usize))?;
        Ok((branches.into_iter().map(Self).collect(), ended))
    }

    pub fn branch(&self) -> Result<Self> {
        self.0.branch().map(Self)
    }

    pub fn join(acks: &[&Self]) -> Result<Self> {
        guard(|| ackline::Ack::join(acks.iter().map(|ack| &ack.0))).map(Self)
    }
}

/// A message that a panic leaves unsettled is delivered again.
fn contain(end: impl FnOnce() -> Ended) -> Ended {
    guard(|| Ok(end())).unwrap_or_else(|error| {
        tracing::error!("{error}");
        Ended::default()
    })
}
