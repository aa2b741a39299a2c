//! A partition during one assignment, and how far its changes have been committed.

use std::sync::{Arc, OnceLock};

use rdkafka::error::RDKafkaErrorCode as Code;

use super::fault;
use super::partition::Partition;
use super::progress::Progress;
use super::record::Fetched;
use crate::delivery::subscription::SubscriptionState;
use crate::{Error, Result};

pub struct Owned {
    pub partition: Partition,
    pub is_paused: bool,
    /// It is being revoked, so its leases are over.
    pub is_departing: bool,
    commits: Commits,
    /// Set when it has gone, for callers who still wait.
    final_commits: Arc<OnceLock<Commits>>,
}

/// How far a partition's versions have been committed.
#[derive(Clone, Default)]
struct Commits {
    confirmed: u64,
    /// The last version for which a commit has been tried and answered.
    tried: u64,
    /// A version that a commit with no clear answer may have stored.
    doubtful: u64,
    /// Why the last try failed.
    error: Option<Error>,
}

/// A change that is waiting for its commit.
pub struct Ticket {
    pub partition: i32,
    pub version: u64,
    final_commits: Arc<OnceLock<Commits>>,
}

/// One partition's part of a commit that is under way.
pub struct Commit {
    pub ticket: Ticket,
    pub progress: Progress,
    doubtful_before: u64,
}

/// What became of a [`Commit`].
pub enum Answer {
    Stored,
    /// It is certain that nothing was stored.
    Refused(Error),
    Unknown(Error),
}

impl Owned {
    pub fn new(partition: Partition) -> Self {
        Self {
            partition,
            is_paused: false,
            is_departing: false,
            commits: Commits::default(),
            final_commits: Arc::default(),
        }
    }

    /// Takes a fetched record. Returns whether it showed that the log was truncated, which ends
    /// every lease.
    pub fn receive(&mut self, terms: &SubscriptionState, record: Fetched) -> bool {
        let is_truncated = record.offset < self.partition.fetched_to;
        if is_truncated {
            // The acks that still wait pass to what remains, whose commits their callers never see.
            self.commits.doubtful = self.partition.version;
            let mut rest = Self::new(self.partition.truncated(terms, record.offset));
            (rest.is_paused, rest.is_departing) = (self.is_paused, self.is_departing);
            *self = rest;
        }
        self.partition.receive(record);
        is_truncated
    }

    /// Ends its leases. One more commit may follow.
    pub fn depart(&mut self) {
        self.is_departing = true;
        self.partition.drop_advance();
    }

    /// For every change so far.
    pub fn ticket(&self) -> Ticket {
        self.ticket_for(self.partition.version)
    }

    pub fn ticket_for(&self, version: u64) -> Ticket {
        Ticket {
            partition: self.partition.number,
            version,
            final_commits: self.final_commits.clone(),
        }
    }

    pub fn has_issued(&self, ticket: &Ticket) -> bool {
        Arc::ptr_eq(&self.final_commits, &ticket.final_commits)
    }

    pub fn is_uncommitted(&self) -> bool {
        self.commits.confirmed < self.partition.version
    }

    /// Whether some change or dead letter has not yet had one try at being stored.
    pub fn has_untried_work(&self) -> bool {
        self.commits.tried < self.partition.version || self.partition.has_unsent_letter()
    }

    pub fn begin_commit(&mut self) -> Commit {
        let ticket = self.ticket();
        let doubtful_before = std::mem::replace(&mut self.commits.doubtful, ticket.version);
        Commit { ticket, progress: self.partition.progress(), doubtful_before }
    }

    pub fn end_commit(&mut self, commit: &Commit, answer: Answer) {
        let commits = &mut self.commits;
        commits.tried = commit.ticket.version;
        commits.error = match answer {
            Answer::Stored => {
                commits.confirmed = commit.ticket.version;
                None
            }
            Answer::Refused(error) => {
                commits.doubtful = commit.doubtful_before;
                Some(error)
            }
            Answer::Unknown(error) => Some(error),
        };
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        self.final_commits.get_or_init(|| self.commits.clone());
    }
}

impl Ticket {
    /// Whether the change was stored, or `None` while that is open. `owned` is the partition, if
    /// the member has it.
    pub fn outcome(&self, owned: Option<&Owned>) -> Option<Result<bool>> {
        let gone = self.final_commits.get();
        let commits = gone.or(owned.map(|owned| &owned.commits))?;
        match &commits.error {
            _ if commits.confirmed >= self.version => Some(Ok(true)),
            _ if gone.is_some() && commits.doubtful < self.version => Some(Ok(false)),
            Some(error) if !error.retryable() && commits.tried >= self.version => {
                Some(Err(error.clone()))
            }
            _ => gone.map(|_| Err(fault::of_code("confirm the commit", Code::RebalanceInProgress))),
        }
    }
}
