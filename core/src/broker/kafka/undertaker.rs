//! The thread that sends dead letters. Until one has arrived its offset stays open, so a
//! dead-letter topic that refuses it holds up nothing but its key.

use std::time::Duration;

use super::group::Group;
use super::letters;
use super::owned::Owned;
use super::state::State;
use crate::Result;
use crate::sync::lock;
use crate::time::CENTURY;

const RETRY_PAUSE: Duration = Duration::from_secs(1);

pub fn run(group: &Group) -> Result<()> {
    let mut pause = CENTURY;
    loop {
        let is_idle = |state: &mut State| !state.is_leaving && !state.has_unsent_letter();
        if group.wait_while(group.lock(), pause, is_idle).is_leaving {
            return Ok(());
        }
        pause = if bury(group)? { CENTURY } else { RETRY_PAUSE };
    }
}

/// Returns whether every letter arrived.
fn bury(group: &Group) -> Result<bool> {
    let waiting = |owned: &Owned| {
        let dying: Vec<_> = owned.partition.dying.values().cloned().collect();
        (!dying.is_empty()).then(|| (owned.ticket(), dying))
    };
    let all: Vec<_> = group.lock().owned.values().filter_map(waiting).collect();
    let mut failure = None;
    for (ticket, dying) in all {
        let answers = letters::send(&group.cluster, &group.address, ticket.partition, &dying)
            .unwrap_or_else(|error| vec![Err(error); dying.len()]);
        let mut state = group.lock();
        let mut arrived = Vec::new();
        for (dying, answer) in dying.iter().zip(answers) {
            match answer {
                Ok(()) => arrived.push(dying.letter.message.offset),
                Err(error) => {
                    let is_news = lock(&dying.failure).replace(error.clone()).is_none();
                    failure = Some((error, is_news));
                }
            }
        }
        if let Some(owned) = state.holder_of(&ticket) {
            owned.partition.buried(group.now(), &arrived)?;
        }
        group.notify();
        group.bell.ring();
    }
    if let Some((error, true)) = &failure {
        tracing::warn!("a dead letter stays unsettled until it can be stored: {error}");
    }
    Ok(failure.is_none())
}
