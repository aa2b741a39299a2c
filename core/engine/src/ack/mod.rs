//! Acks that follow a record through fan-outs and joins.

pub mod source;

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Mutex, PoisonError};

use ackline_backend::process;
use ackline_backend::sync::lock;
use ackline_rules::{Error, Result, ToReceipt};

use self::source::Source;
use crate::message::Message;
use crate::scheduler::ack_tree::{Branch, Failure};

/// One open branch of the work that came from a message.
///
/// The message is acked when every branch is done. If any failed it is nacked, once, after all
/// have ended. Dropping an open branch fails it, with a warning.
#[must_use = "a branch that is dropped while open fails"]
pub struct Ack {
    branch: Mutex<Option<Branch<Source>>>,
    generation: u64,
}

/// What ending a branch did.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Ended {
    /// False if it had ended before.
    pub was_open: bool,
    /// The host's callbacks that are now due, each with its argument.
    pub completed: Vec<(u64, bool)>,
}

impl Ack {
    /// Far beyond any real fan-out, yet refuses a count that would exhaust memory.
    const MAX_FANOUT: usize = 10_000_000;

    /// The first branch of a source of your own. `on_complete` runs exactly once, on the thread
    /// that ends the last branch, and learns whether none failed.
    pub fn new(on_complete: impl FnOnce(bool) + Send + 'static) -> Self {
        Self::first(Source::Callback(Mutex::new(Box::new(on_complete))))
    }

    /// The first branch of a leased message.
    ///
    /// A consumer that holds the message goes on renewing its lease, and leaves the outcome to the
    /// branches. An eager one has acked it already, so that is `invalid_argument`.
    pub fn of(message: &Message) -> Result<Self> {
        let origin = &message.origin;
        Source::message(&origin.connection, message.to_receipt()?, origin.may_block)
            .map(Self::first)
    }

    /// Ends this branch as a success. Returns false, and does nothing, if it had ended.
    pub fn done(&self) -> bool {
        self.end(None).was_open
    }

    /// Ends this branch because its record was filtered out on purpose, which is a success.
    pub fn skip(&self) -> bool {
        self.done()
    }

    /// Ends this branch as a failure. Returns false, and does nothing, if it had ended.
    pub fn fail(&self, reason: Option<&str>) -> bool {
        self.end(Some(reason.map_or_else(Failure::default, Failure::because))).was_open
    }

    /// Replaces this branch with `count` new ones. With 0 it is done.
    pub fn fanout(&self, count: usize) -> Result<Vec<Self>> {
        self.split(count).map(|(branches, _)| branches)
    }

    /// Adds a branch and keeps this one open, for when the count is not known ahead.
    pub fn branch(&self) -> Result<Self> {
        lock(&self.branch).clone().map(Self::open).ok_or_else(|| already_ended("add a branch to"))
    }

    /// Replaces many branches with one. If any has ended, all stay as they are.
    pub fn join<'a>(acks: impl IntoIterator<Item = &'a Self>) -> Result<Self> {
        let mut acks: Vec<&Self> = acks.into_iter().collect();
        // One order of locking, so that overlapping joins cannot deadlock.
        acks.sort_unstable_by_key(|ack| std::ptr::from_ref(*ack));
        if acks.windows(2).any(|pair| std::ptr::eq(pair[0], pair[1])) {
            return Err(Error::invalid("cannot join a branch to itself; list each branch once"));
        }
        let mut held: Vec<_> = acks.iter().map(|ack| lock(&ack.branch)).collect();
        if held.iter().any(|branch| branch.is_none()) {
            return Err(already_ended("join"));
        }
        Ok(Self::open(Branch::join(held.iter_mut().filter_map(|branch| branch.take()).collect())))
    }

    pub(crate) fn first(source: Source) -> Self {
        Self::open(Branch::new(source))
    }

    fn open(branch: Branch<Source>) -> Self {
        Self { branch: Mutex::new(Some(branch)), generation: process::generation() }
    }

    pub(crate) fn split(&self, count: usize) -> Result<(Vec<Self>, Ended)> {
        if count > Self::MAX_FANOUT {
            let most = Self::MAX_FANOUT;
            return Err(Error::invalid(format!(
                "cannot fan out to more than {most} branches at once; add them with branch()"
            )));
        }
        let branch = lock(&self.branch).take().ok_or_else(|| already_ended("fan out"))?;
        let branches = (0..count).map(|_| Self::open(branch.clone())).collect();
        Ok((branches, complete(branch, None, true)))
    }

    pub(crate) fn end(&self, failure: Option<Failure>) -> Ended {
        let branch = lock(&self.branch).take();
        branch.map_or_else(Ended::default, |branch| complete(branch, failure, true))
    }

    /// Fails a branch that its owner has lost.
    pub(crate) fn abandon(&self) -> Ended {
        if self.generation != process::generation() {
            // The copy in the parent process is still open.
            std::mem::forget(self.branch.try_lock().map(|mut branch| branch.take()).ok());
            return Ended::default();
        }
        let Some(branch) = lock(&self.branch).take() else { return Ended::default() };
        tracing::warn!(
            "an Ack was dropped while open, so it fails; call done, skip or fail on each"
        );
        complete(branch, Some(Failure::because("an Ack was dropped while open")), false)
    }
}

fn complete(branch: Branch<Source>, failure: Option<Failure>, may_block: bool) -> Ended {
    let mut completed = Vec::new();
    let mut panic = None;
    branch.end(failure, |source, failure| match source {
        Source::Host(callback) => completed.push((callback, failure.is_none())),
        Source::Message(message) => message.settle(failure, may_block),
        Source::Callback(callback) => {
            let callback = callback.into_inner().unwrap_or_else(PoisonError::into_inner);
            // One callback's panic must not cost the other sources of a join their turn.
            let outcome = catch_unwind(AssertUnwindSafe(|| callback(failure.is_none())));
            panic = panic.take().or(outcome.err());
        }
    });
    match panic {
        Some(panic) if !std::thread::panicking() => resume_unwind(panic),
        _ => Ended { was_open: true, completed },
    }
}

fn already_ended(verb: &str) -> Error {
    Error::invalid(format!(
        "cannot {verb} an Ack that has ended or was replaced; use the branches that replaced it"
    ))
}

impl Drop for Ack {
    fn drop(&mut self) {
        self.abandon();
    }
}

impl fmt::Debug for Ack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ack").field("open", &lock(&self.branch).is_some()).finish()
    }
}
