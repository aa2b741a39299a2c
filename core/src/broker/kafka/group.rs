//! What a member's callers, fetcher and committer share: the partitions it has, under one lock.

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock};
use std::time::{Duration, Instant};

use rdkafka::TopicPartitionList;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::RDKafkaErrorCode as Code;

use super::cluster::{Cluster, Offsets};
use super::fault::{self, Quiet};
use super::partition::Partition;
use super::progress::{Progress, Unreadable};
use super::raw;
use crate::delivery::rows::Offset;
use crate::delivery::subscription::SubscriptionState;
use crate::receipt::Address;
use crate::store::{Bell, LocalBell};
use crate::sync::{lock, wait_while};
use crate::time::Micros;
use crate::{Error, ErrorCode, Position, Result};

pub struct Group {
    pub cluster: Arc<Cluster>,
    pub address: Address,
    /// Reads the group's offsets without joining it.
    pub observer: BaseConsumer<Quiet>,
    /// Wakes waiting leases.
    pub bell: Arc<dyn Bell>,
    state: Mutex<State>,
    changed: Condvar,
}

pub struct State {
    pub terms: SubscriptionState,
    /// Where to begin a partition that has no committed offset.
    pub starts: Offsets,
    pub owned: BTreeMap<i32, Owned>,
    /// The start has been stored, or has been found not to matter.
    pub has_start: bool,
    /// When the present stay in the group began. Without one this client is no member.
    pub joined_at: Option<Instant>,
    /// The group has answered the join, perhaps with no partition.
    pub has_joined: bool,
    /// The present stay is ending.
    pub is_leaving: bool,
    /// Why the last stay ended, until a lease has reported it.
    pub failure: Option<Error>,
    /// Once the client is closing, when its calls stop waiting for the broker.
    pub closes_at: Option<Instant>,
    pub is_closed: bool,
    /// How many lease calls are under way, and when the last one ended.
    pub leasing: usize,
    pub leased_at: Instant,
    /// The partition at which the next lease begins.
    pub turn: i32,
    /// The cluster's count of publishes when a lease last caught up with the topic.
    pub publishes_seen: u64,
}

pub struct Owned {
    pub partition: Partition,
    pub commits: Commits,
    pub is_paused: bool,
    /// It is being revoked, so its leases are over.
    pub is_departing: bool,
    /// Set when it has gone, for callers who still wait.
    pub final_commits: Arc<OnceLock<Commits>>,
}

/// How far a partition's versions have been committed.
#[derive(Clone, Default)]
pub struct Commits {
    pub confirmed: u64,
    /// The last version for which a commit has been tried and answered.
    pub tried: u64,
    /// A version that a commit with no clear answer may have stored.
    pub doubtful: u64,
    /// Why the last try failed.
    pub error: Option<Error>,
}

/// A change that is waiting for its commit.
pub struct Ticket {
    pub partition: i32,
    pub version: u64,
    final_commits: Arc<OnceLock<Commits>>,
}

impl State {
    /// The ticket's partition, unless it has been revoked since, even if it came back.
    pub fn holder_of(&mut self, ticket: &Ticket) -> Option<&mut Owned> {
        let owned = self.owned.get_mut(&ticket.partition);
        owned.filter(|owned| Arc::ptr_eq(&owned.final_commits, &ticket.final_commits))
    }
}

impl Owned {
    pub fn new(partition: Partition) -> Self {
        Self {
            partition,
            commits: Commits::default(),
            is_paused: false,
            is_departing: false,
            final_commits: Arc::default(),
        }
    }

    pub fn ticket(&self, partition: i32) -> Ticket {
        Ticket {
            partition,
            version: self.partition.version,
            final_commits: self.final_commits.clone(),
        }
    }

    pub fn is_uncommitted(&self) -> bool {
        self.commits.confirmed < self.partition.version
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        self.final_commits.get_or_init(|| self.commits.clone());
    }
}

impl Group {
    pub fn new(cluster: Arc<Cluster>, address: &Address, terms: SubscriptionState) -> Result<Self> {
        let observer = cluster.config.outsider(&address.subscription).create_with_context(Quiet);
        let state = State {
            terms,
            starts: Offsets::new(),
            owned: BTreeMap::new(),
            has_start: false,
            joined_at: None,
            has_joined: false,
            is_leaving: false,
            failure: None,
            closes_at: None,
            is_closed: false,
            leasing: 0,
            leased_at: Instant::now(),
            turn: 0,
            publishes_seen: 0,
        };
        Ok(Self {
            observer: observer.map_err(|error| fault::of("start", &error))?,
            cluster,
            address: address.clone(),
            bell: Arc::new(LocalBell::default()),
            state: Mutex::new(state),
            changed: Condvar::new(),
        })
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub fn now(&self) -> Micros {
        self.cluster.config.now()
    }

    /// Ends the present stay in the group, and with it every lease.
    pub fn leave(&self, state: &mut State, failure: Option<Error>) {
        if state.joined_at.is_some() && !state.is_leaving {
            (state.is_leaving, state.has_joined, state.failure) = (true, false, failure);
            state.owned.values_mut().for_each(|owned| owned.is_departing = true);
        }
        self.notify();
        self.bell.ring();
    }

    /// Wakes the member's threads and the callers who wait for them.
    pub fn notify(&self) {
        self.changed.notify_all();
    }

    pub fn wait_while<'a>(
        &self,
        state: MutexGuard<'a, State>,
        timeout: Duration,
        condition: impl FnMut(&mut State) -> bool,
    ) -> MutexGuard<'a, State> {
        wait_while(&self.changed, state, timeout, condition)
    }

    /// Waits for at most the client's timeout, and less if the client closes meanwhile.
    pub fn await_broker<'a>(
        &self,
        state: MutexGuard<'a, State>,
        mut is_waiting: impl FnMut(&mut State) -> bool,
    ) -> MutexGuard<'a, State> {
        let timeout = self.cluster.config.timeout;
        let state =
            self.wait_while(state, timeout, |state| state.closes_at.is_none() && is_waiting(state));
        match state.closes_at {
            Some(time) => {
                self.wait_while(state, time.saturating_duration_since(Instant::now()), is_waiting)
            }
            None => state,
        }
    }

    /// Waits for the commits of `tickets`. Returns the partitions that left before theirs was made.
    pub fn confirm(
        &self,
        mut state: MutexGuard<'_, State>,
        tickets: &[Ticket],
    ) -> Result<Vec<i32>> {
        let outcome = |state: &State, ticket: &Ticket| {
            let gone = ticket.final_commits.get();
            let commits =
                gone.or_else(|| state.owned.get(&ticket.partition).map(|owned| &owned.commits))?;
            match &commits.error {
                _ if commits.confirmed >= ticket.version => Some(Ok(true)),
                _ if gone.is_some() && commits.doubtful < ticket.version => Some(Ok(false)),
                Some(error) if !error.retryable() && commits.tried >= ticket.version => {
                    Some(Err(error.clone()))
                }
                _ => gone
                    .map(|_| Err(fault::of_code("confirm the commit", Code::RebalanceInProgress))),
            }
        };
        let is_waiting =
            |state: &mut State| tickets.iter().any(|ticket| outcome(state, ticket).is_none());
        self.notify();
        state = self.await_broker(state, is_waiting);
        let mut lost = Vec::new();
        for ticket in tickets {
            let timed_out = || Err(fault::of_code("confirm the commit", Code::OperationTimedOut));
            if !outcome(&state, ticket).unwrap_or_else(timed_out)? {
                lost.push(ticket.partition);
            }
        }
        Ok(lost)
    }

    /// Waits until none of `offsets` is a dead letter on its way, then moves the ticket on to the
    /// commit that will say so.
    pub fn await_burial<'a>(
        &self,
        state: MutexGuard<'a, State>,
        ticket: &mut Ticket,
        offsets: &[Offset],
    ) -> Result<MutexGuard<'a, State>> {
        let failed = |code| fault::of_code("store the dead letter", code);
        let outcome = |state: &mut State| {
            let Some(Owned { partition, .. }) = state.holder_of(ticket) else {
                return Some(Err(failed(Code::RebalanceInProgress)));
            };
            match offsets.iter().find_map(|offset| partition.dying.get(offset)) {
                Some(dying) => {
                    lock(&dying.failure).clone().filter(|error| !error.retryable()).map(Err)
                }
                None => Some(Ok(partition.version)),
            }
        };
        self.notify();
        let mut state = self.await_broker(state, |state| outcome(state).is_none());
        ticket.version =
            outcome(&mut state).unwrap_or_else(|| Err(failed(Code::OperationTimedOut)))?;
        Ok(state)
    }

    /// Each partition's committed offset and metadata, where it has one.
    pub fn committed(&self, partitions: &[i32]) -> Result<BTreeMap<i32, (Offset, Vec<u8>)>> {
        let failed = |error| {
            fault::of(&format!("read the offsets of group {:?}", self.address.subscription), &error)
        };
        while self.observer.poll(Duration::ZERO).is_some() {}
        self.cluster.retrying(|left| {
            let mut list = self.list(partitions);
            if !partitions.is_empty() {
                list = self.observer.committed_offsets(list, left).map_err(failed)?;
            }
            let mut committed = BTreeMap::new();
            for (element, metadata) in list.elements().iter().zip(raw::metadata(&list)) {
                element.error().map_err(failed)?;
                if let rdkafka::Offset::Offset(offset) = element.offset() {
                    committed.insert(element.partition(), (offset as Offset, metadata.to_vec()));
                }
            }
            Ok(committed)
        })
    }

    /// Each partition's stored progress and end. `warn` hears of metadata that had to be ignored.
    pub fn stored_progress(
        &self,
        partitions: &[i32],
        warn: impl Fn(String),
    ) -> Result<BTreeMap<i32, (Progress, Offset)>> {
        let Address { topic, subscription } = &self.address;
        // In this order, so that a commit made meanwhile cannot seem to pass the end.
        let committed = self.committed(partitions)?;
        let lows = self.cluster.offsets_of(topic, partitions, Position::Earliest)?;
        let mut ends = self.cluster.offsets_of(topic, partitions, Position::Latest)?;
        // A former consumer that read uncommitted records may have passed an open transaction.
        for (&partition, &(offset, _)) in &committed {
            if offset > ends[&partition] && offset <= self.cluster.written_end(topic, partition)? {
                ends.insert(partition, offset);
            }
        }
        let starts = self.lock().starts.clone();
        let read = |&partition: &i32| {
            let (low, end) = (lows[&partition], ends[&partition]);
            let place = format!("group {subscription:?} on partition {partition} of {topic:?}");
            let mut progress = match committed.get(&partition) {
                None => Progress::at(
                    starts.get(&partition).copied().filter(|&start| start <= end).unwrap_or(low),
                ),
                Some((offset, _)) if *offset > end => {
                    warn(format!(
                        "the offset of {place} is past the end of the log, so it starts again from {low}"
                    ));
                    Progress::at(low)
                }
                Some((offset, metadata)) => match Progress::decode(metadata, *offset, end) {
                    Ok(progress) => progress,
                    Err(Unreadable::Ignored(problem)) => {
                        warn(format!(
                            "the commit metadata of {place} {problem}, so it replays from offset {offset}"
                        ));
                        Progress::at(*offset)
                    }
                    Err(Unreadable::Newer) => {
                        let message = format!(
                            "{place} was last used by a newer release of Ackline; upgrade this one"
                        );
                        return Err(Error::new(ErrorCode::Incompatible, message));
                    }
                },
            };
            if progress.committed < low {
                warn(format!(
                    "Kafka deleted offsets {} to {} before {place} had settled them all",
                    progress.committed,
                    low - 1
                ));
                progress = Progress {
                    committed: low,
                    untouched_from: progress.untouched_from.max(low),
                    open: progress.open.split_off(&low),
                };
            }
            Ok((partition, (progress, end)))
        };
        partitions.iter().map(read).collect()
    }

    pub fn list(&self, partitions: &[i32]) -> TopicPartitionList {
        let mut list = TopicPartitionList::new();
        for &partition in partitions {
            list.add_partition(&self.address.topic, partition);
        }
        list
    }

    pub fn list_at<'a>(
        &self,
        progress: impl IntoIterator<Item = (i32, &'a Progress)>,
    ) -> TopicPartitionList {
        let mut list = TopicPartitionList::new();
        for (partition, progress) in progress {
            let mut element = list.add_partition(&self.address.topic, partition);
            element
                .set_offset(rdkafka::Offset::Offset(progress.committed as i64))
                .expect("offsets are not negative");
            if let Some(metadata) = Some(progress.encode()).filter(|metadata| !metadata.is_empty())
            {
                element.set_metadata(metadata);
            }
        }
        list
    }
}
