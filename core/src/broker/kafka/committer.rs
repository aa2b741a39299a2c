//! The thread that stores progress. One commit is under way at a time, and covers every change
//! made before it began, so that callers share it.

use std::time::{Duration, Instant};

use rdkafka::consumer::BaseConsumer;
use rdkafka::error::RDKafkaErrorCode as Code;

use super::fetcher::Rebalancer;
use super::group::Group;
use super::owned::{Answer, Owned};
use super::raw;
use super::state::State;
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
    let commits = group.lock().begin_commit();
    let list = group.list_at(commits.iter().map(|each| (each.ticket.partition, &each.progress)));
    let began = Instant::now();
    let codes = if commits.is_empty() { Vec::new() } else { raw::commit(consumer, &list) };
    // librdkafka resends unseen. Refusing a second copy says nothing of the first, whose reply was lost.
    let was_sent_once = began.elapsed() < group.cluster.config.shortest_retry_pause;
    let mut failures = group.cluster.failures(&group.address.topic, "commit");
    let answer = |code: &Result<(), Code>| match *code {
        Ok(()) => Answer::Stored,
        Err(code) if was_sent_once && is_refusal(code) => Answer::Refused(failures(code)),
        Err(code) => Answer::Unknown(failures(code)),
    };
    let answers: Vec<_> = codes.iter().map(answer).collect();
    let mut state = group.lock();
    commits.iter().zip(answers).for_each(|(commit, answer)| state.end_commit(commit, answer));
    drop(state);
    group.notify();
    codes.iter().all(Result::is_ok)
}

/// The coordinator has moved on without this member, and stored nothing of this request.
fn is_refusal(code: Code) -> bool {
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
