//! What a member's callers, fetcher and committer share: the partitions it has, under one lock.

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use rdkafka::TopicPartitionList;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::RDKafkaErrorCode as Code;

use super::cluster::Cluster;
use super::fault::{self, Quiet};
use super::joining::Joining;
use super::owned::{Owned, Ticket};
use super::progress::Progress;
use super::raw;
use super::state::State;
use super::takeover::{self, Committed};
use crate::delivery::rows::Offset;
use crate::delivery::subscription::SubscriptionState;
use crate::receipt::Address;
use crate::store::{Bell, LocalBell};
use crate::sync::{lock, wait_while};
use crate::time::Micros;
use crate::{Error, Position, Result};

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

impl Group {
    pub fn new(cluster: Arc<Cluster>, address: &Address, terms: SubscriptionState) -> Result<Self> {
        let observer = cluster.config.outsider(&address.subscription).create_with_context(Quiet);
        Ok(Self {
            observer: observer.map_err(|error| fault::of("start", &error))?,
            cluster,
            address: address.clone(),
            bell: Arc::new(LocalBell::default()),
            state: Mutex::new(State::new(terms)),
            changed: Condvar::new(),
        })
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub fn now(&self) -> Micros {
        self.cluster.config.now()
    }

    /// Only under the classic protocol: the newer one never answers a member that gets no partition.
    pub fn expect_assignment(&self, state: &mut State) {
        let config = &self.cluster.config;
        state.joining = config.is_classic().then(|| Joining::new(config.timeout));
    }

    /// Ends the present stay in the group, and with it every lease.
    pub fn leave(&self, state: &mut State, failure: Option<Error>) {
        if state.joined_at.is_some() && !state.is_leaving {
            (state.is_leaving, state.has_joined, state.failure) = (true, false, failure);
            state.owned.values_mut().for_each(Owned::depart);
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
        let is_waiting =
            |state: &mut State| tickets.iter().any(|ticket| state.outcome(ticket).is_none());
        if state.owned.values().any(Owned::has_untried_work) {
            self.notify();
        }
        state = self.await_broker(state, is_waiting);
        let mut lost = Vec::new();
        for ticket in tickets {
            let timed_out = || Err(fault::of_code("confirm the commit", Code::OperationTimedOut));
            if !state.outcome(ticket).unwrap_or_else(timed_out)? {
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
    pub fn committed(&self, partitions: &[i32]) -> Result<BTreeMap<i32, Committed>> {
        let Address { topic, subscription } = &self.address;
        let doing = format!("read the offsets of group {subscription:?}");
        let failed = |error| self.cluster.verified(topic, &doing, fault::of(&doing, &error));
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
            let (stored, start) = (committed.get(&partition), starts.get(&partition).copied());
            let progress = takeover::progress(stored, start, low..end, &place, &warn)?;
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
