//! This client's place in one consumer group: where it starts, its counts, and its closing.

use std::sync::Arc;
use std::time::Instant;

use ackline_backend::Deadline;
use ackline_rules::delivery::subscription::SubscriptionState;
use ackline_rules::receipt::Address;
use ackline_rules::{Result, Stats};
use rdkafka::error::RDKafkaErrorCode as Code;

use crate::cluster::{Cluster, Offsets, retrying};
use crate::group::Group;
use crate::owned::Owned;
use crate::progress::Progress;
use crate::{errors, letters, raw};

#[derive(Clone)]
pub struct Member {
    pub group: Arc<Group>,
}

impl Member {
    pub fn new(
        cluster: Arc<Cluster>,
        address: &Address,
        settings: SubscriptionState,
    ) -> Result<Self> {
        Ok(Self { group: Arc::new(Group::new(cluster, address, settings)?) })
    }

    pub fn has_start(&self) -> bool {
        self.group.lock().has_start
    }

    pub fn set_max_attempts(&self, max_attempts: u32) -> Result<()> {
        let mut state = self.group.lock();
        state.settings.max_attempts = max_attempts;
        state
            .owned
            .values_mut()
            .try_for_each(|owned| owned.partition.set_max_attempts(max_attempts))
    }

    /// Fixes where a new subscription begins. One that has any committed offset stays where it is.
    pub fn start_at(&self, starts: Offsets, deadline: &Deadline) -> Result<()> {
        self.store_start(starts, deadline).inspect(|()| self.group.lock().has_start = true)
    }

    fn store_start(&self, starts: Offsets, deadline: &Deadline) -> Result<()> {
        let partitions: Vec<_> = starts.keys().copied().collect();
        if !self.group.committed(&partitions, deadline)?.is_empty() {
            return Ok(());
        }
        let progress: Vec<_> =
            starts.iter().map(|(&number, &offset)| (number, Progress::at(offset))).collect();
        self.group.lock().starts = starts;
        let list =
            self.group.list_at(progress.iter().map(|(number, progress)| (*number, progress)));
        let Group { cluster, address, observer, .. } = &*self.group;
        let mut error_for =
            cluster.errors_for(&address.topic, "store the subscription's start", deadline);
        let mut maybe_stored = false;
        retrying(deadline, |left| {
            match raw::commit(observer, &list, Some(left)).into_iter().find_map(Result::err) {
                // Only members may commit to a group that has some, so the start stays with this client.
                None
                | Some(
                    Code::UnknownMemberId
                    | Code::StaleMemberEpoch
                    | Code::IllegalGeneration
                    | Code::RebalanceInProgress,
                ) => Ok(()),
                Some(code) => {
                    maybe_stored |= errors::is_outage(code);
                    Err(error_for(code).with_maybe_applied(maybe_stored))
                }
            }
        })
    }

    /// Deals with leases that have run out, and waits until the result is stored.
    pub fn expire_leases(&self, deadline: &Deadline) -> Result<()> {
        let mut state = self.group.lock();
        state
            .owned
            .values_mut()
            .try_for_each(|owned| owned.partition.expire_leases(self.group.now()))?;
        let state = self.group.wait_for_untried_letters(state, deadline);
        let tickets: Vec<_> = state.owned.values().map(Owned::ticket).collect();
        self.group.confirm(state, &tickets, deadline).map(drop)
    }

    /// Other members' leases and delays are not stored anywhere, so they count as ready.
    pub fn stats(&self, deadline: &Deadline) -> Result<Stats> {
        let Group { cluster, address, .. } = &*self.group;
        self.expire_leases(deadline)?;
        let partitions = cluster.partitions(&address.topic, deadline)?;
        let stored = self.group.stored_progress(&partitions, drop, deadline)?;
        let mut total = Stats::default();
        total.dead = letters::count(cluster, address, deadline)?;
        let (mut lowest_open, mut highest_end) = (None::<u64>, 0);
        let mut state = self.group.lock();
        for (number, (progress, end)) in stored {
            let stats = match state.owned.get_mut(&number) {
                Some(owned) => owned.partition.stats(self.group.now(), progress.committed..end)?,
                None => {
                    let mut stats = Stats::default();
                    stats.lag = progress.unsettled(end);
                    (stats.ready, stats.committed_offset) = (stats.lag, progress.committed);
                    stats
                }
            };
            total.ready += stats.ready;
            total.leased += stats.leased;
            total.delayed += stats.delayed;
            total.lag += stats.lag;
            total.oldest_age = total.oldest_age.max(stats.oldest_age);
            total.oldest_due_age = total.oldest_due_age.max(stats.oldest_due_age);
            lowest_open = lowest_open
                .into_iter()
                .chain((stats.lag > 0).then_some(stats.committed_offset))
                .min();
            highest_end = highest_end.max(end);
        }
        total.committed_offset = lowest_open.unwrap_or(highest_end);
        Ok(total)
    }

    pub fn hurry(&self, give_up_at: Instant) {
        self.group.lock().closes_at = Some(give_up_at);
        self.group.wake_threads();
    }

    pub fn close(&self) {
        let mut state = self.group.lock();
        state.is_closed = true;
        self.group.leave(&mut state, None);
    }

    pub fn wait_until_gone(&self, give_up_at: Instant) {
        let left = give_up_at.saturating_duration_since(Instant::now());
        drop(self.group.wait_while(self.group.lock(), left, |state| state.joined_at.is_some()));
    }
}
