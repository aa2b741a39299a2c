//! This client's place in one consumer group: leasing, settling and counting across partitions.

use std::sync::{Arc, MutexGuard};
use std::time::{Duration, Instant};

use rdkafka::error::RDKafkaErrorCode as Code;

use super::cluster::{Cluster, Offsets};
use super::group::Group;
use super::owned::Owned;
use super::progress::Progress;
use super::state::{State, Taken};
use super::{letters, membership, partition, raw};
use crate::broker::Handout;
use crate::client::Interrupt;
use crate::delivery::lease::Request;
use crate::delivery::rows::Delivery;
use crate::delivery::settle::Action;
use crate::delivery::subscription::SubscriptionState;
use crate::receipt::Address;
use crate::time::{Micros, duration};
use crate::{Position, Result, Stats};

/// So that "publish, then lease" finds the message as it does on a log store, a lease waits this
/// long for the group to form, and this long for records that the broker is known to have.
const JOIN_PATIENCE: Duration = Duration::from_secs(10);
const FETCH_PATIENCE: Duration = Duration::from_secs(3);

pub struct Member {
    group: Arc<Group>,
}

/// What one lease knows of the records that the broker has.
struct Known {
    must_ask: bool,
    /// Asked for once, so that a busy topic cannot keep the lease from returning.
    ends: Option<Ends>,
}

struct Ends {
    offsets: Offsets,
    /// The cluster's count of publishes before it asked.
    publishes: u64,
    /// When to stop waiting for the records.
    deadline: Instant,
}

impl Member {
    pub fn new(cluster: Arc<Cluster>, address: &Address, terms: SubscriptionState) -> Result<Self> {
        Ok(Self { group: Arc::new(Group::new(cluster, address, terms)?) })
    }

    pub fn has_start(&self) -> bool {
        self.group.lock().has_start
    }

    pub fn set_max_attempts(&self, max_attempts: u32) -> Result<()> {
        let mut state = self.group.lock();
        state.terms.max_attempts = max_attempts;
        state
            .owned
            .values_mut()
            .try_for_each(|owned| owned.partition.set_max_attempts(max_attempts))
    }

    /// Fixes where a new subscription begins. One that has any committed offset stays where it is.
    pub fn start_at(&self, starts: Offsets) -> Result<()> {
        self.store_start(starts).inspect(|()| self.group.lock().has_start = true)
    }

    fn store_start(&self, starts: Offsets) -> Result<()> {
        let partitions: Vec<_> = starts.keys().copied().collect();
        if !self.group.committed(&partitions)?.is_empty() {
            return Ok(());
        }
        let progress: Vec<_> =
            starts.iter().map(|(&number, &offset)| (number, Progress::at(offset))).collect();
        self.group.lock().starts = starts;
        let list =
            self.group.list_at(progress.iter().map(|(number, progress)| (*number, progress)));
        self.group.cluster.retrying(|_| {
            match raw::commit(&self.group.observer, &list).into_iter().find_map(Result::err) {
                // Only members may commit to a group that has some, so the start stays with this client.
                None
                | Some(
                    Code::UnknownMemberId
                    | Code::StaleMemberEpoch
                    | Code::IllegalGeneration
                    | Code::RebalanceInProgress,
                ) => Ok(()),
                Some(code) => {
                    let Group { cluster, address, .. } = &*self.group;
                    Err(cluster.failures(&address.topic, "store the subscription's start")(code))
                }
            }
        })
    }

    pub fn lease(
        &self,
        request: &Request,
        wait: Duration,
        interrupt: &Interrupt,
    ) -> Result<Handout> {
        self.group.lock().leasing += 1;
        let handout = self.wait_and_take(request, wait, interrupt);
        let mut state = self.group.lock();
        (state.leasing, state.leased_at) = (state.leasing - 1, Instant::now());
        handout
    }

    fn wait_and_take(
        &self,
        request: &Request,
        wait: Duration,
        interrupt: &Interrupt,
    ) -> Result<Handout> {
        let group = &self.group;
        let give_up_at = Instant::now() + wait;
        let state = group.lock();
        let joined_at = state.joined_at.filter(|_| !state.is_leaving).unwrap_or_else(Instant::now);
        drop(state);
        let patience = JOIN_PATIENCE.min(group.cluster.config.timeout);
        self.wait_for(joined_at + patience, interrupt, |state| state.has_joined)?;
        let mut known = Known { must_ask: wait.is_zero(), ends: None };
        let mut is_level = self.wait_for_known_records(request.limit, &mut known, interrupt)?;
        while !interrupt.has_fired() {
            let seen = group.bell.rings();
            let (handout, next_work) = self.take(request)?;
            let left = give_up_at.saturating_duration_since(Instant::now());
            let sleep = duration(next_work - group.now());
            let is_out_of_time = left.is_zero() && !sleep.is_zero();
            if !handout.messages.is_empty() || handout.alone_waiting || (is_out_of_time && is_level)
            {
                return Ok(handout);
            }
            match is_out_of_time {
                // The records that seemed enough all wait for their keys.
                true => is_level = self.wait_for_known_records(1, &mut known, interrupt)?,
                false => interrupt.wait(&group.bell, seen, sleep.min(left)),
            }
        }
        Ok(Handout::default())
    }

    /// A lease that will not wait, or that follows this client's own publish, must not come back
    /// short just because a fetch is still on its way. Returns `false` if more may be coming, but
    /// `limit` records are at hand.
    fn wait_for_known_records(
        &self,
        limit: usize,
        known: &mut Known,
        interrupt: &Interrupt,
    ) -> Result<bool> {
        let Group { cluster, address, .. } = &*self.group;
        let has_enough = |state: &State| {
            let staying = state.owned.values().filter(|owned| !owned.is_departing);
            staying.map(|owned| owned.partition.unread(limit)).sum::<usize>() >= limit
        };
        let Ends { offsets, publishes, deadline } = match &mut known.ends {
            Some(ends) => ends,
            unknown => {
                let publishes = cluster.publish_count(&address.topic);
                let state = self.group.lock();
                if !known.must_ask && state.publishes_seen == publishes {
                    return Ok(true);
                } else if has_enough(&state) {
                    return Ok(false);
                }
                let partitions: Vec<_> = state.owned.keys().copied().collect();
                drop(state);
                let offsets = cluster.offsets_of(&address.topic, &partitions, Position::Latest)?;
                let deadline = Instant::now() + FETCH_PATIENCE;
                unknown.insert(Ends { offsets, publishes, deadline })
            }
        };
        let mut is_level = false;
        self.wait_for(*deadline, interrupt, |state| {
            is_level = state.owned.iter().all(|(number, Owned { partition, .. })| {
                partition.has_backlog()
                    || offsets.get(number).is_none_or(|&end| partition.fetched_to >= end)
            });
            if is_level {
                state.publishes_seen = *publishes;
            }
            is_level || has_enough(state)
        })?;
        Ok(is_level || Instant::now() >= *deadline)
    }

    fn wait_for(
        &self,
        deadline: Instant,
        interrupt: &Interrupt,
        mut is_met: impl FnMut(&mut State) -> bool,
    ) -> Result<()> {
        loop {
            let seen = self.group.bell.rings();
            let mut state = self.group.lock();
            membership::attend(&self.group, &mut state)?;
            let left = deadline.saturating_duration_since(Instant::now());
            if is_met(&mut state) || left.is_zero() || interrupt.has_fired() {
                return Ok(());
            }
            drop(state);
            interrupt.wait(&self.group.bell, seen, left);
        }
    }

    /// Commits the attempts before anything is handed out. Also returns when there may next be
    /// something.
    fn take(&self, request: &Request) -> Result<(Handout, Micros)> {
        let mut state = self.group.lock();
        membership::attend(&self.group, &mut state)?;
        let mut taken = state.lease(self.group.now(), request)?;
        // A letter on its way is about to free its key.
        if taken.tickets.is_empty() && state.terms.ordered && state.has_unsent_letter() {
            state = self.await_letters(state);
            taken = state.lease(self.group.now(), request)?;
        }
        let Taken { handout: mut all, tickets, next_work } = taken;
        let confirmed = self.group.confirm(state, &tickets);
        let lost = confirmed.inspect_err(|_| self.take_back(&all))?;
        all.messages.retain(|(message, _)| !lost.contains(&(message.provenance.partition as i32)));
        all.alone &= !all.messages.is_empty();
        Ok((all, next_work))
    }

    fn await_letters<'a>(&self, state: MutexGuard<'a, State>) -> MutexGuard<'a, State> {
        self.group.notify();
        self.group.await_broker(state, |state| state.has_unsent_letter())
    }

    fn take_back(&self, handout: &Handout) {
        let deliveries = handout
            .messages
            .iter()
            .map(|(message, lease)| Delivery { token: lease.token, offset: message.stored.offset });
        // If even this fails, they come back at their deadline.
        drop(self.group.lock().settle(
            self.group.now(),
            &Vec::from_iter(deliveries),
            &Action::Release,
        ));
    }

    pub fn settle(&self, deliveries: &[Delivery], action: &Action) -> Result<Vec<Option<Micros>>> {
        let mut state = self.group.lock();
        let (mut outcomes, mut tickets) = state.settle(self.group.now(), deliveries, action)?;
        self.group.bell.ring();
        // Deadlines are not stored. Even a `false` waits: it may repeat an ack that is not yet safe.
        if matches!(action, Action::Extend { .. }) {
            tickets.clear();
        }
        let can_kill = matches!(action, Action::Nack { .. } | Action::Reject { .. });
        for ticket in tickets.iter_mut().filter(|_| can_kill) {
            let dying = state.holder_of(ticket).map(|owned| &owned.partition.dying);
            let own = deliveries
                .iter()
                .filter(|delivery| partition::number_in(delivery.token) == ticket.partition);
            let offsets: Vec<_> = own
                .map(|delivery| delivery.offset)
                .filter(|offset| dying.is_none_or(|dying| dying.contains_key(offset)))
                .collect();
            if !offsets.is_empty() {
                state = self.group.await_burial(state, ticket, &offsets)?;
            }
        }
        let lost = self.group.confirm(state, &tickets)?;
        for (delivery, outcome) in deliveries.iter().zip(&mut outcomes) {
            outcome.take_if(|_| lost.contains(&partition::number_in(delivery.token)));
        }
        Ok(outcomes)
    }

    /// Deals with leases that have run out, and waits until the result is stored.
    pub fn catch_up(&self) -> Result<()> {
        let mut state = self.group.lock();
        state
            .owned
            .values_mut()
            .try_for_each(|owned| owned.partition.catch_up(self.group.now()))?;
        let state = self.await_letters(state);
        let tickets: Vec<_> = state.owned.values().map(Owned::ticket).collect();
        self.group.confirm(state, &tickets).map(drop)
    }

    /// Other members' leases and delays are not stored anywhere, so they count as ready.
    pub fn stats(&self) -> Result<Stats> {
        let Group { cluster, address, .. } = &*self.group;
        self.catch_up()?;
        let stored = self.group.stored_progress(&cluster.partitions(&address.topic)?, drop)?;
        let mut total = Stats { dead: letters::count(cluster, address)?, ..Stats::default() };
        let (mut lowest_open, mut highest_end) = (None::<u64>, 0);
        let mut state = self.group.lock();
        for (number, (progress, end)) in stored {
            let stats = match state.owned.get_mut(&number) {
                Some(owned) => owned.partition.stats(self.group.now(), progress.committed..end)?,
                None => {
                    let lag = progress.unsettled(end);
                    Stats {
                        ready: lag,
                        lag,
                        committed_offset: progress.committed,
                        ..Stats::default()
                    }
                }
            };
            total.ready += stats.ready;
            total.leased += stats.leased;
            total.delayed += stats.delayed;
            total.lag += stats.lag;
            total.oldest_age = total.oldest_age.max(stats.oldest_age);
            lowest_open = lowest_open
                .into_iter()
                .chain((stats.lag > 0).then_some(stats.committed_offset))
                .min();
            highest_end = highest_end.max(end);
        }
        Ok(Stats { committed_offset: lowest_open.unwrap_or(highest_end), ..total })
    }

    pub fn hurry(&self, deadline: Instant) {
        self.group.lock().closes_at = Some(deadline);
        self.group.notify();
    }

    pub fn close(&self) {
        let mut state = self.group.lock();
        state.is_closed = true;
        self.group.leave(&mut state, None);
    }

    pub fn wait_until_gone(&self, deadline: Instant) {
        let left = deadline.saturating_duration_since(Instant::now());
        drop(self.group.wait_while(self.group.lock(), left, |state| state.joined_at.is_some()));
    }
}
