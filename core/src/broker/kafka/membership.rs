//! One stay in the consumer group, from joining to leaving, and the threads that it takes.
//!
//! A member that cannot go on leaves, so that another can have its partitions. The next lease joins
//! again, so no failure outlives its cause.

use std::sync::Arc;
use std::thread;
use std::time::Instant;

use rdkafka::consumer::{BaseConsumer, Consumer};

use super::fetcher::{self, Rebalancer};
use super::group::Group;
use super::state::State;
use super::{committer, fault, undertaker};
use crate::bridge::guard;
use crate::{Error, ErrorCode, Result};

/// Reports why the last stay ended, or else begins one if there is none.
pub fn attend(group: &Arc<Group>, state: &mut State) -> Result<()> {
    if state.is_closed {
        return Err(Error::closed());
    }
    if let Some(error) = state.failure.take() {
        return Err(error);
    }
    if state.joined_at.is_none() {
        let shared = group.clone();
        let started =
            thread::Builder::new().name("ackline-kafka".into()).spawn(move || stay(&shared));
        started.map_err(|error| {
            Error::new(ErrorCode::Unavailable, format!("cannot start a thread: {error}"))
        })?;
        state.joined_at = Some(Instant::now());
        group.expect_assignment(state);
    }
    Ok(())
}

fn stay(group: &Arc<Group>) {
    or_leave(group, || {
        let config = group.cluster.config.consumer(&group.address.subscription);
        let failed = |error| fault::of("join the group", &error);
        // Dropping it leaves the group, so that the others need not wait for the session to time out.
        let consumer: BaseConsumer<_> =
            config.create_with_context(Rebalancer(group.clone())).map_err(failed)?;
        consumer.subscribe(&[&group.address.topic]).map_err(failed)?;
        thread::scope(|scope| {
            or_leave(group, || {
                scope.spawn(|| or_leave(group, || committer::run(group, &consumer)));
                scope.spawn(|| or_leave(group, || undertaker::run(group)));
                fetcher::run(group, &consumer)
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
    group.notify();
    group.bell.ring();
}

fn or_leave(group: &Group, job: impl FnOnce() -> Result<()>) {
    if let Err(error) = guard(job) {
        group.leave(&mut group.lock(), Some(error));
    }
}
