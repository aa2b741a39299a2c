//! A partition during one assignment, and how far its changes have been committed.

use std::sync::{Arc, OnceLock};

use ackline_rules::Error;
use ackline_rules::delivery::subscription::SubscriptionState;
use rdkafka::error::RDKafkaErrorCode as Code;

use crate::errors;
use crate::partition::Partition;
use crate::progress::Progress;
use crate::record::Fetched;

pub struct Owned {
    pub partition: Partition,
    pub is_paused: bool,
    /// It is being revoked, so its leases are over.
    pub is_departing: bool,
    commits: Commits,
    /// Set when this assignment ends, for callers who still wait.
    final_commits: Arc<OnceLock<Commits>>,
}

/// How far a partition's versions have been committed.
#[derive(Clone, Default)]
struct Commits {
    confirmed: u64,
    /// The last version for which a commit has been tried and answered.
    tried: u64,
    /// A version that a commit with no clear answer may have stored.
    maybe_stored: u64,
    /// Why the last try failed.
    error: Option<Error>,
}

/// A change that is waiting for its commit.
pub struct Ticket {
    pub partition: i32,
    pub version: u64,
    final_commits: Arc<OnceLock<Commits>>,
}

/// What has become of a [`Ticket`]'s change.
#[derive(Debug, PartialEq, Eq)]
pub enum TicketStatus {
    Waiting,
    Stored,
    /// The partition went to another member, and it is certain that the change was not stored.
    Lost,
    /// It may or may not be stored.
    Failed(Error),
}

/// One partition's part of a commit that is under way.
pub struct Commit {
    pub ticket: Ticket,
    pub progress: Progress,
    maybe_stored_before: u64,
}

/// What became of a [`Commit`].
pub enum CommitReply {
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
    pub fn receive(&mut self, settings: &SubscriptionState, record: Fetched) -> bool {
        let is_truncated = record.offset < self.partition.fetched_to;
        if is_truncated {
            // The new `Owned` may go on to store the acks that are waiting, but their tickets
            // belong to this one. So their callers must be told that the outcome is unknown.
            self.commits.maybe_stored = self.partition.version;
            let mut rest = Self::new(self.partition.truncated(settings, record.offset));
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
        self.commits.tried < self.partition.version || self.partition.has_untried_letter()
    }

    pub fn begin_commit(&mut self) -> Commit {
        let ticket = self.ticket();
        let maybe_stored_before = std::mem::replace(&mut self.commits.maybe_stored, ticket.version);
        Commit { ticket, progress: self.partition.progress(), maybe_stored_before }
    }

    pub fn end_commit(&mut self, commit: &Commit, answer: CommitReply) {
        let commits = &mut self.commits;
        commits.tried = commit.ticket.version;
        commits.error = match answer {
            CommitReply::Stored => {
                commits.confirmed = commit.ticket.version;
                None
            }
            CommitReply::Refused(error) => {
                commits.maybe_stored = commit.maybe_stored_before;
                Some(error)
            }
            CommitReply::Unknown(error) => Some(error),
        };
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        self.final_commits.get_or_init(|| self.commits.clone());
    }
}

impl Ticket {
    /// `owned` is the partition, if the member has it.
    pub fn status(&self, owned: Option<&Owned>) -> TicketStatus {
        match (self.final_commits.get(), owned) {
            (Some(commits), _) => self.status_after_revocation(commits),
            (None, Some(owned)) => self.status_while_owned(&owned.commits),
            (None, None) => TicketStatus::Waiting,
        }
    }

    fn status_while_owned(&self, commits: &Commits) -> TicketStatus {
        if commits.confirmed >= self.version {
            return TicketStatus::Stored;
        }
        // The committer goes on trying, so an error that may pass is no answer yet.
        commits.lasting_error(self.version).map_or(TicketStatus::Waiting, TicketStatus::Failed)
    }

    /// No more commits will be made, so there is nothing to wait for.
    fn status_after_revocation(&self, commits: &Commits) -> TicketStatus {
        if commits.confirmed >= self.version {
            return TicketStatus::Stored;
        }
        if commits.maybe_stored < self.version {
            return TicketStatus::Lost;
        }
        let unknown = || errors::from_code("confirm the commit", Code::RebalanceInProgress);
        TicketStatus::Failed(commits.lasting_error(self.version).unwrap_or_else(unknown))
    }
}

impl Commits {
    /// Why a commit that included `version` failed, if trying again is unlikely to help.
    fn lasting_error(&self, version: u64) -> Option<Error> {
        self.error.clone().filter(|error| self.tried >= version && !error.retryable())
    }
}
