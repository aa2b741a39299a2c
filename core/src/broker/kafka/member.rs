//! This client's place in one consumer group: leasing, settling and counting across partitions.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::error::RDKafkaErrorCode as Code;

use super::cluster::{Cluster, Offsets};
use super::group::{Group, Owned, State, Ticket};
use super::progress::Progress;
use super::{fault, letters, membership, partition, raw};
use crate::broker::Handout;
use crate::client::Interrupt;
use crate::delivery::lease::Request;
use crate::delivery::rows::Delivery;
use crate::delivery::settle::Action;
use crate::delivery::subscription::SubscriptionState;
use crate::limits::HALF_READ_BYTES;
use crate::receipt::Address;
use crate::time::{Micros, NEVER, duration};
use crate::{Position, Result, Stats};

/// So that "publish, then lease" finds the message as it does on a log store, a lease waits this
/// long for the group to form, and this long for records that the broker is known to have.
const JOIN_PATIENCE: Duration = Duration::from_secs(10);
const FETCH_PATIENCE: Duration = Duration::from_secs(3);

pub struct Member {
    group: Arc<Group>,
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
                Some(code) => Err(fault::of_code("store the subscription's start", code)),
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
        self.wait_for_known_records(request.limit, wait.is_zero(), interrupt)?;
        while !interrupt.has_fired() {
            let seen = group.bell.rings();
            let (handout, next_work) = self.take(request)?;
            let left = give_up_at.saturating_duration_since(Instant::now());
            let sleep = duration(next_work - group.now());
            if !handout.messages.is_empty()
                || handout.alone_waiting
                || (left.is_zero() && !sleep.is_zero())
            {
                return Ok(handout);
            }
            interrupt.wait(&group.bell, seen, sleep.min(left));
        }
        Ok(Handout::default())
    }

    /// A lease that will not wait, or that follows this client's own publish, must not come back
    /// short just because a fetch is still on its way.
    fn wait_for_known_records(
        &self,
        limit: usize,
        must_ask: bool,
        interrupt: &Interrupt,
    ) -> Result<()> {
        let Group { cluster, address, .. } = &*self.group;
        let has_enough = |state: &State| {
            state.owned.values().map(|owned| owned.partition.unread(limit)).sum::<usize>() >= limit
        };
        let publishes = cluster.publish_count(&address.topic);
        let state = self.group.lock();
        if (!must_ask && state.publishes_seen == publishes) || has_enough(&state) {
            return Ok(());
        }
        let partitions: Vec<_> = state.owned.keys().copied().collect();
        drop(state);
        let ends = cluster.offsets_of(&address.topic, &partitions, Position::Latest)?;
        self.wait_for(Instant::now() + FETCH_PATIENCE, interrupt, |state| {
            let is_level = |(number, owned): (&i32, &Owned)| {
                owned.partition.has_backlog()
                    || ends.get(number).is_none_or(|&end| owned.partition.fetched_to >= end)
            };
            let is_level = state.owned.iter().all(is_level);
            if is_level {
                state.publishes_seen = publishes;
            }
            is_level || has_enough(state)
        })
    }

    fn wait_for(
        &self,
        deadline: Instant,
        interrupt: &Interrupt,
        is_met: impl Fn(&mut State) -> bool,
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

    /// Leases from the partitions in turn, and commits the attempts before anything is handed out.
    /// Also returns when there may next be something.
    fn take(&self, request: &Request) -> Result<(Handout, Micros)> {
        let mut state = self.group.lock();
        membership::attend(&self.group, &mut state)?;
        let now = self.group.now();
        let (mut all, mut tickets, mut next_work, mut bytes) =
            (Handout::default(), Vec::new(), NEVER, 0);
        let numbers: Vec<_> = state
            .owned
            .range(state.turn..)
            .chain(state.owned.range(..state.turn))
            .map(|(&number, _)| number)
            .collect();
        for number in numbers {
            let Some(owned) = state.owned.get_mut(&number).filter(|owned| !owned.is_departing)
            else {
                continue;
            };
            let mut handout = Handout::default();
            if owned.partition.next_work()? <= now {
                let company = request.company || !all.messages.is_empty();
                handout = owned.partition.lease(
                    now,
                    &Request { limit: request.limit - all.messages.len(), company, ..*request },
                )?;
            }
            next_work = next_work.min(owned.partition.next_work()?);
            if !handout.messages.is_empty() {
                tickets.push(owned.ticket(number));
                state.turn = number + 1;
            }
            bytes += handout
                .messages
                .iter()
                .map(|(message, _)| message.stored.record.len())
                .sum::<usize>();
            all.messages.extend(handout.messages);
            (all.alone, all.alone_waiting) =
                (handout.alone, handout.alone_waiting && all.messages.is_empty());
            if handout.alone_waiting {
                state.turn = number;
            }
            if handout.alone
                || handout.alone_waiting
                || all.messages.len() == request.limit
                || bytes >= HALF_READ_BYTES
            {
                break;
            }
        }
        let confirmed = self.group.confirm(state, &tickets);
        let lost = confirmed.inspect_err(|_| self.take_back(&all))?;
        all.messages.retain(|(message, _)| !lost.contains(&(message.provenance.partition as i32)));
        all.alone &= !all.messages.is_empty();
        Ok((all, next_work))
    }

    fn take_back(&self, handout: &Handout) {
        let deliveries = handout
            .messages
            .iter()
            .map(|(message, lease)| Delivery { token: lease.token, offset: message.stored.offset });
        // If even this fails, they come back at their deadline.
        drop(self.apply(&mut self.group.lock(), &Vec::from_iter(deliveries), &Action::Release));
    }

    pub fn settle(&self, deliveries: &[Delivery], action: &Action) -> Result<Vec<Option<Micros>>> {
        let mut state = self.group.lock();
        let (mut outcomes, mut tickets) = self.apply(&mut state, deliveries, action)?;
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

    fn apply(
        &self,
        state: &mut State,
        deliveries: &[Delivery],
        action: &Action,
    ) -> Result<(Vec<Option<Micros>>, Vec<Ticket>)> {
        let mut by_partition = BTreeMap::<i32, Vec<usize>>::new();
        for (index, delivery) in deliveries.iter().enumerate() {
            by_partition.entry(partition::number_in(delivery.token)).or_default().push(index);
        }
        let (mut outcomes, mut tickets) = (vec![None; deliveries.len()], Vec::new());
        for (number, indexes) in by_partition {
            let Some(owned) = state.owned.get_mut(&number).filter(|owned| !owned.is_departing)
            else {
                continue;
            };
            let own: Vec<_> = indexes.iter().map(|&index| deliveries[index]).collect();
            let settled = owned.partition.settle(self.group.now(), &own, action)?;
            indexes.into_iter().zip(settled).for_each(|(index, outcome)| outcomes[index] = outcome);
            tickets.push(owned.ticket(number));
        }
        Ok((outcomes, tickets))
    }

    /// Deals with leases that have run out, and waits until the result is stored.
    pub fn catch_up(&self) -> Result<()> {
        let mut state = self.group.lock();
        state
            .owned
            .values_mut()
            .try_for_each(|owned| owned.partition.catch_up(self.group.now()))?;
        self.group.notify();
        let state = self.group.await_broker(state, |state| {
            state.owned.values().any(|owned| owned.partition.has_unsent_letter())
        });
        let tickets: Vec<_> =
            state.owned.iter().map(|(&number, owned)| owned.ticket(number)).collect();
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
