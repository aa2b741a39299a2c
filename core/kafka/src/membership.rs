//! One membership of the consumer group, from joining to leaving, and the threads that it takes.
//!
//! A member that cannot go on leaves, so that another can have its partitions. The next lease joins
//! again, so no failure outlives its cause.

use std::sync::Arc;
use std::thread;
use std::time::Instant;

use ackline_backend::{Notifier, guard};
use ackline_rules::{Error, Result};
use rdkafka::consumer::{BaseConsumer, Consumer};

use crate::fetcher::{self, Rebalancer};
use crate::group::Group;
use crate::state::State;
use crate::{committer, errors, letter_producer};

/// Reports why the last membership ended, or else begins one if there is none.
pub fn ensure_started(group: &Arc<Group>, state: &mut State) -> Result<()> {
    if state.is_closed {
        return Err(Error::closed());
    }
    if let Some(error) = state.failure.take() {
        return Err(error);
    }
    if state.joined_at.is_none() {
        let shared = group.clone();
        let started =
            thread::Builder::new().name("ackline-kafka".into()).spawn(move || run(&shared));
        started.map_err(|error| {
            Error::unavailable(format!("cannot start a thread: {error}")).caused_by(error)
        })?;
        state.joined_at = Some(Instant::now());
        group.expect_assignment(state);
    }
    Ok(())
}

fn run(group: &Arc<Group>) {
    or_leave(group, || {
        let config = group.cluster.config.consumer(&group.address.subscription);
        let failed = |error| errors::from_kafka("join the group", &error);
        // Dropping it leaves the group, so that the others need not wait for the session to time out.
        let consumer: BaseConsumer<_> =
            config.create_with_context(Rebalancer(group.clone())).map_err(failed)?;
        consumer.subscribe(&[&group.address.topic]).map_err(failed)?;
        let consumer = &consumer;
        thread::scope(|scope| {
            // Most subscriptions never have a dead letter, so that thread starts with the first.
            let start_letter_producer = move || {
                scope.spawn(move || or_leave(group, || letter_producer::run(group)));
            };
            let commit = move || committer::run(group, consumer, start_letter_producer);
            or_leave(group, || {
                scope.spawn(move || or_leave(group, commit));
                fetcher::run(group, consumer)
            });
        });
        // librdkafka forgets to leave when it closes a cooperative member that has no partition.
        if consumer.assignment().is_ok_and(|partitions| partitions.count() == 0) {
            consumer.unsubscribe();
        }
        Ok(())
    });
    let mut state = group.lock();
    state.owned.clear();
    (state.joined_at, state.has_joined, state.is_leaving) = (None, false, false);
    group.wake_threads();
    group.notifier.notify();
}

fn or_leave(group: &Group, job: impl FnOnce() -> Result<()>) {
    if let Err(error) = guard(job) {
        group.leave(&mut group.lock(), Some(error));
    }
}
