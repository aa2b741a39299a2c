//! The thread that stores progress. One commit is under way at a time, and covers every change
//! made before it began, so that callers share it.

use std::time::Duration;

use rdkafka::consumer::BaseConsumer;
use rdkafka::error::RDKafkaErrorCode as Code;

use super::fetcher::Rebalancer;
use super::group::{Group, Owned, State};
use super::{fault, raw};
use crate::Result;
use crate::time::CENTURY;

const RETRY_PAUSE: Duration = Duration::from_millis(100);

pub fn run(group: &Group, consumer: &BaseConsumer<Rebalancer>) -> Result<()> {
    let is_idle =
        |state: &mut State| !state.is_leaving && !state.owned.values().any(Owned::is_uncommitted);
    loop {
        let is_last = group.wait_while(group.lock(), CENTURY, is_idle).is_leaving;
        let went_well = commit(group, consumer);
        if is_last {
            return Ok(());
        }
        if !went_well {
            drop(group.wait_while(group.lock(), RETRY_PAUSE, |state| !state.is_leaving));
        }
    }
}

/// Returns whether every partition's commit was accepted.
fn commit(group: &Group, consumer: &BaseConsumer<Rebalancer>) -> bool {
    let mut round = Vec::new();
    for (&number, owned) in
        group.lock().owned.iter_mut().filter(|(_, owned)| owned.is_uncommitted())
    {
        let ticket = owned.ticket(number);
        let doubtful_before = std::mem::replace(&mut owned.commits.doubtful, ticket.version);
        round.push((ticket, doubtful_before, owned.partition.progress()));
    }
    let list =
        group.list_at(round.iter().map(|(ticket, _, progress)| (ticket.partition, progress)));
    let answers = if round.is_empty() { Vec::new() } else { raw::commit(consumer, &list) };
    let mut state = group.lock();
    for ((ticket, doubtful_before, _), answer) in round.iter().zip(&answers) {
        let Some(Owned { commits, .. }) = state.holder_of(ticket) else { continue };
        commits.tried = ticket.version;
        commits.error = answer.err().map(|code| fault::of_code("commit", code));
        match answer {
            Ok(()) => commits.confirmed = ticket.version,
            Err(code) if is_plain_refusal(*code) => commits.doubtful = *doubtful_before,
            Err(_) => {}
        }
    }
    drop(state);
    group.notify();
    answers.iter().all(Result::is_ok)
}

/// The coordinator has moved on without this member, and stored nothing.
fn is_plain_refusal(code: Code) -> bool {
    use Code::{
        AssignmentLost, IllegalGeneration, RebalanceInProgress, StaleMemberEpoch, UnknownMemberId,
    };
    matches!(
        code,
        AssignmentLost
            | IllegalGeneration
            | RebalanceInProgress
            | StaleMemberEpoch
            | UnknownMemberId
    )
}
