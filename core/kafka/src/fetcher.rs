//! The thread that polls: it brings records, follows rebalances, and pauses full partitions.
//!
//! It runs no user code and never waits long, so slow handlers cannot get the member evicted.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ackline_backend::{Deadline, Notifier};
use ackline_rules::delivery::rows::Offset;
use ackline_rules::{Error, Result};
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, RebalanceProtocol};
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, Message as _, TopicPartitionList};

use crate::errors;
use crate::group::Group;
use crate::owned::Owned;
use crate::partition::Partition;
use crate::record::{self, Fetched};
use crate::state::State;

const POLL: Duration = Duration::from_millis(50);
const BATCH_RECORDS: usize = 1024;
const BATCH_BYTES: usize = 1 << 20;

/// Pausing throws away what librdkafka has queued, so a full partition first gets this long to drain.
const GRACE: Duration = Duration::from_millis(100);

/// Divided among the partitions, but none gets less than `LEAST_WINDOW_BYTES`.
const WINDOW_BYTES: usize = 96 << 20;
const LEAST_WINDOW_BYTES: usize = 1 << 20;

pub struct Rebalancer(pub Arc<Group>);

pub fn run(group: &Group, consumer: &BaseConsumer<Rebalancer>) -> Result<()> {
    while !group.lock().is_leaving {
        fetch(group, consumer)?;
        throttle(group, consumer)?;
        drop_lapsed_advances(group);
        if let Some(joining) = &mut group.lock().joining {
            joining.warn_if_slow(&group.address);
        }
        leave_if_idle(group, group.cluster.config.idle_limit)?;
    }
    Ok(())
}

fn drop_lapsed_advances(group: &Group) {
    if group.lock().drop_lapsed_advances(group.now()) {
        group.wake_threads();
    }
}

/// A client that has stopped leasing must not keep its partitions from the other members.
fn leave_if_idle(group: &Group, limit: Duration) -> Result<()> {
    let state = &mut *group.lock();
    if state.leases_under_way > 0 || state.leased_at.elapsed() < limit {
        return Ok(());
    }
    state.leased_at = Instant::now();
    for owned in state.owned.values_mut() {
        if owned.partition.is_in_use(group.now())? {
            group.wake_threads();
            return Ok(());
        }
    }
    group.leave(state, None);
    Ok(())
}

fn fetch(group: &Group, consumer: &BaseConsumer<Rebalancer>) -> Result<()> {
    let (mut records, mut bytes) = (Vec::new(), 0);
    let mut is_drained = false;
    // A rebalance also ends the batch, so no record outlives the assignment that brought it.
    while records.len() < BATCH_RECORDS && bytes < BATCH_BYTES {
        match consumer.poll(if records.is_empty() { POLL } else { Duration::ZERO }) {
            Some(Ok(message)) => {
                let record = record::fetched(&group.address.topic, &message);
                bytes += record.size();
                records.push((message.partition(), record));
                continue;
            }
            Some(Err(KafkaError::PartitionEOF(_))) => is_drained = true,
            Some(Err(error)) => {
                let topic = &group.address.topic;
                let doing = format!("read {topic:?}");
                let (error, deadline) = (
                    errors::from_kafka(&doing, &error),
                    Deadline::after(group.cluster.config.timeout),
                );
                let error = group.cluster.verified(topic, &doing, error, &deadline);
                if !error.retryable() {
                    return Err(error);
                }
                tracing::debug!("{error}");
                if let Some(joining) = &mut group.lock().joining {
                    joining.last_error = Some(error);
                }
            }
            None => is_drained = records.is_empty(),
        }
        break;
    }
    // The position also passes transaction markers, which bring no record.
    let positions = if is_drained { consumer.position().ok() } else { None };
    take_in(group, records, positions.as_ref())
}

fn take_in(
    group: &Group,
    records: Vec<(i32, Fetched)>,
    positions: Option<&TopicPartitionList>,
) -> Result<()> {
    let state = &mut *group.lock();
    let mut has_news = !records.is_empty();
    for (number, record) in records {
        let Some(owned) = state.owned.get_mut(&number) else { continue };
        let offset = record.offset;
        if owned.receive(&state.settings, record) {
            let topic = &group.address.topic;
            tracing::warn!(
                "partition {number} of {topic:?} was truncated, so it replays from offset {offset}"
            );
        }
    }
    for element in positions.iter().flat_map(|list| list.elements()) {
        if let (Some(owned), rdkafka::Offset::Offset(position)) =
            (state.owned.get_mut(&element.partition()), element.offset())
            && position as Offset > owned.partition.fetched_to
        {
            owned.partition.fetched_to = position as Offset;
            has_news = true;
        }
    }
    if has_news {
        state.owned.values_mut().try_for_each(|owned| owned.partition.admit(group.now()))?;
        group.notifier.notify();
        let has_work =
            |owned: &Owned| owned.is_uncommitted() || owned.partition.has_untried_letter();
        if state.owned.values().any(has_work) {
            group.wake_threads();
        }
    }
    Ok(())
}

fn throttle(group: &Group, consumer: &BaseConsumer<Rebalancer>) -> Result<()> {
    let must_pause = |owned: &Owned| !owned.is_paused && owned.partition.is_full();
    let is_clogged = |state: &mut State| !state.is_leaving && state.owned.values().any(must_pause);
    let mut state = group.wait_while(group.lock(), GRACE, is_clogged);
    let (mut pause, mut resume) = (Vec::new(), Vec::new());
    for (&number, owned) in &mut state.owned {
        if must_pause(owned) || (owned.is_paused && !owned.partition.has_backlog()) {
            owned.is_paused = !owned.is_paused;
            if owned.is_paused { pause.push(number) } else { resume.push(number) }
        }
    }
    drop(state);
    let failed = |error| errors::from_kafka("pause or resume", &error);
    if !pause.is_empty() {
        consumer.pause(&group.list(&pause)).map_err(failed)?;
    }
    if !resume.is_empty() {
        consumer.resume(&group.list(&resume)).map_err(failed)?;
    }
    Ok(())
}

impl ClientContext for Rebalancer {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, line: &str) {
        errors::log(level, facility, line);
    }
}

impl ConsumerContext for Rebalancer {
    fn rebalance(
        &self,
        consumer: &BaseConsumer<Self>,
        event: RDKafkaRespErr,
        list: &mut TopicPartitionList,
    ) {
        let numbers: Vec<_> = list.elements().iter().map(|element| element.partition()).collect();
        let followed = match event {
            RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS => self.assign(consumer, &numbers),
            _ => self.revoke(consumer, &numbers),
        };
        let group = &self.0;
        let mut state = group.lock();
        let share = (WINDOW_BYTES / state.owned.len().max(1)).max(LEAST_WINDOW_BYTES);
        state.owned.values_mut().for_each(|owned| owned.partition.byte_budget = share);
        if let Err(error) = followed {
            group.leave(&mut state, Some(error));
        }
        group.wake_threads();
        group.notifier.notify();
    }
}

fn refused(error: KafkaError) -> Error {
    errors::from_kafka("follow a rebalance", &error)
}

impl Rebalancer {
    fn assign(&self, consumer: &BaseConsumer<Self>, numbers: &[i32]) -> Result<()> {
        let group = &self.0;
        // Starting without the metadata would repeat confirmed work.
        let stored = loop {
            if group.lock().is_leaving {
                break Err(Error::closed());
            }
            let deadline = Deadline::after(group.cluster.config.timeout);
            match group.stored_progress(numbers, |warning| tracing::warn!("{warning}"), &deadline) {
                Err(error) if error.retryable() => {
                    tracing::warn!("{error}");
                    drop(group.wait_while(group.lock(), GRACE, |state| !state.is_leaving));
                }
                stored => break stored,
            }
        };
        // librdkafka waits for an answer even from a member that is about to leave.
        let list = match &stored {
            Ok(stored) => {
                group.list_at(stored.iter().map(|(&number, (progress, _))| (number, progress)))
            }
            Err(_) => group.list(numbers),
        };
        let assigned = match consumer.rebalance_protocol() {
            RebalanceProtocol::Cooperative => consumer.incremental_assign(&list),
            _ => consumer.assign(&list),
        };
        let stored = stored?;
        // A partition that was paused during an earlier assignment would still be paused.
        assigned.and_then(|()| consumer.resume(&list)).map_err(refused)?;
        let mut state = group.lock();
        if !state.is_leaving {
            (state.has_joined, state.joining) = (true, None);
            for (number, (progress, _)) in stored {
                let owned = Owned::new(Partition::new(number, &state.settings, progress));
                state.owned.insert(number, owned);
            }
        }
        Ok(())
    }

    fn revoke(&self, consumer: &BaseConsumer<Self>, numbers: &[i32]) -> Result<()> {
        let group = &self.0;
        let mut state = group.lock();
        for (_, owned) in state.owned.iter_mut().filter(|(number, _)| numbers.contains(number)) {
            owned.depart();
        }
        group.wake_threads();
        if consumer.assignment_lost() {
            group.expect_assignment(&mut state);
        } else {
            // The last commit must be stored before the next owner reads the offsets. Arriving
            // later, it could also overwrite that owner's commit.
            let is_untried = |owned: &Owned| owned.is_departing && owned.has_untried_work();
            state = group.wait_while(state, group.cluster.config.timeout, |state| {
                !state.is_leaving && state.owned.values().any(is_untried)
            });
        }
        state.owned.retain(|_, owned| !owned.is_departing);
        drop(state);
        match consumer.rebalance_protocol() {
            RebalanceProtocol::Cooperative => consumer.incremental_unassign(&group.list(numbers)),
            _ => consumer.unassign(),
        }
        .map_err(refused)
    }
}
