//! The thread that stores progress. One commit is under way at a time, and covers every change
//! made before it began, so that callers share it.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use rdkafka::consumer::BaseConsumer;
use rdkafka::error::RDKafkaErrorCode as Code;

use super::fetcher::Rebalancer;
use super::group::{Commits, Group, Owned, State};
use super::{fault, letters, raw};
use crate::Result;
use crate::time::CENTURY;

const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// Tells one assignment of a partition from the next.
type Assignment = (i32, Arc<OnceLock<Commits>>);

pub fn run(group: &Group, consumer: &BaseConsumer<Rebalancer>) {
    let is_idle =
        |state: &mut State| !state.is_leaving && !state.owned.values().any(Owned::is_uncommitted);
    loop {
        let is_last = group.wait_while(group.lock(), CENTURY, is_idle).is_leaving;
        let buried = bury(group);
        let went_well = commit(group, consumer, &buried) && buried.is_ok();
        if is_last {
            return;
        }
        if !went_well {
            drop(group.wait_while(group.lock(), RETRY_PAUSE, |state| !state.is_leaving));
        }
    }
}

fn still_owned<'a>(state: &'a mut State, (number, mark): &Assignment) -> Option<&'a mut Owned> {
    state.owned.get_mut(number).filter(|owned| Arc::ptr_eq(&owned.final_commits, mark))
}

/// Sends the dead letters, which frees their offsets.
fn bury(group: &Group) -> Result<()> {
    let waiting = |(&number, owned): (&i32, &Owned)| {
        let dying = &owned.partition.dying;
        (!dying.is_empty()).then(|| ((number, owned.final_commits.clone()), dying.clone()))
    };
    let all: Vec<_> = group.lock().owned.iter().filter_map(waiting).collect();
    for (assignment, dying) in all {
        letters::send(&group.cluster, &group.address, assignment.0, &dying)?;
        if let Some(owned) = still_owned(&mut group.lock(), &assignment) {
            owned.partition.buried(group.now(), dying.len())?;
        }
        group.bell.ring();
    }
    Ok(())
}

/// Returns whether every partition's commit was accepted.
fn commit(group: &Group, consumer: &BaseConsumer<Rebalancer>, buried: &Result<()>) -> bool {
    let mut round = Vec::new();
    for (&number, owned) in
        group.lock().owned.iter_mut().filter(|(_, owned)| owned.is_uncommitted())
    {
        let version = owned.partition.version;
        // A reject is confirmed only once its letter is stored.
        if owned.partition.dying.is_empty() {
            let doubtful_before = std::mem::replace(&mut owned.commits.doubtful, version);
            round.push((
                (number, owned.final_commits.clone()),
                version,
                doubtful_before,
                owned.partition.progress(),
            ));
        } else if let Err(error) = buried {
            (owned.commits.tried, owned.commits.error) = (version, Some(error.clone()));
        }
    }
    let list = group.list_at(round.iter().map(|((number, _), _, _, progress)| (*number, progress)));
    let answers = if round.is_empty() { Vec::new() } else { raw::commit(consumer, &list) };
    let mut state = group.lock();
    for ((assignment, version, doubtful_before, _), answer) in round.iter().zip(&answers) {
        let Some(Owned { commits, .. }) = still_owned(&mut state, assignment) else { continue };
        commits.tried = *version;
        commits.error = answer.err().map(|code| fault::of_code("commit", code));
        match answer {
            Ok(()) => commits.confirmed = *version,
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
