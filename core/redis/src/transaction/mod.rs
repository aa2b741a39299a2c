//! Transactions: read, decide in Rust, and write back if no version has changed.
//!
//! Every read checks the versions too, so the rules never see torn state and a transaction that
//! only reads needs no last round trip. An attempt stays on one connection, so it cannot read from
//! one primary and write to the next.
//!
//! The first attempt takes no lock. Later ones take short locks that other calls wait for, so that
//! a busy topic cannot starve them. Safety never rests on a lock.

mod guard;
mod query;
mod view;
mod writes;

use std::time::{Duration, Instant};

use self::guard::Guard;
use self::view::RedisView;
use super::RedisStore;
use super::net::{Attempt, Connection, RedisFailure};
use super::reply::Reply;
use super::script::{self, Inputs};
use ackline_backend::pool::Pooled;
use ackline_backend::{Deadline, Decide, Scope};
use ackline_rules::delivery::view::{Changes, TopicChanges};
use ackline_rules::{Error, ErrorCode, Result};

/// A client that dies with a lock holds others up for this long, or longer if it was slow.
const SHORTEST_LOCK: Duration = Duration::from_millis(250);
/// `holds_up` in the scripts knows this too.
const LONGEST_LOCK: Duration = Duration::from_secs(10);

pub fn run(
    store: &RedisStore,
    scopes: &[Scope],
    deadline: &Deadline,
    decide: &mut Decide,
) -> Result<()> {
    let key = scopes
        .first()
        .map_or_else(|| store.keys.format(), |scope| store.keys.topic(topic_of(scope)).hash);
    if store.is_cluster() && scopes.iter().any(|scope| topic_of(scope) != topic_of(&scopes[0])) {
        let message = "a Redis Cluster cannot change two topics at once; publish first, then ack";
        return Err(Error::new(ErrorCode::Unsupported, message));
    }
    let mut guard = Guard::new(store, scopes);
    store.local().servers.run(&key, deadline, |connection| {
        let started = Instant::now();
        let outcome = attempt(store, &mut guard, connection, decide);
        if matches!(outcome, Err(RedisFailure::Locked | RedisFailure::Conflict)) {
            guard.lock_for_at_least((started.elapsed() * 4).clamp(SHORTEST_LOCK, LONGEST_LOCK));
        }
        outcome
    })
}

fn attempt(
    store: &RedisStore,
    guard: &mut Guard,
    connection: &mut Connection,
    decide: &mut Decide,
) -> Attempt<()> {
    let mut view = RedisView::begin(store, guard, connection)?;
    let decision = decide(&mut view);
    let seen = view.end()?;
    let changes = match decision {
        Ok(changes) if !changes.is_empty() => changes,
        decision => {
            release(guard, connection);
            return Ok(decision.map(drop)?);
        }
    };

    guard.note(&changes);
    let mut inputs = Inputs::default();
    guard.write_commit_checks(&seen, &changes, &mut inputs);
    writes::write(store, guard.scopes(), &seen, &changes, &mut inputs)?;
    let script = if publishes(&changes) { &script::COMMIT_PUBLISH } else { &script::COMMIT };
    let outcome = script.run(connection, &inputs);
    if matches!(outcome, Err(RedisFailure::Final(_))) {
        release(guard, connection);
    }
    passed(outcome?).map(drop)
}

/// The rest of the reply of a script whose checks all passed.
fn passed(mut reply: Reply) -> Attempt<Reply> {
    match &reply.bytes()?[..] {
        b"done" => Ok(reply),
        b"locked" => Err(RedisFailure::Locked),
        _ => Err(RedisFailure::Conflict),
    }
}

fn release(guard: &Guard, connection: &mut Connection) {
    if let Some(inputs) = guard.release_only().filter(|_| connection.is_reusable()) {
        // Locks expire anyway.
        let _ = script::COMMIT.run(connection, &inputs);
    }
}

fn publishes(changes: &Changes) -> bool {
    changes.iter().any(|topic| !topic.append.is_empty())
}

/// Whether a plain append in between would spoil these changes.
fn needs_the_head(changes: &TopicChanges) -> bool {
    changes.delete || !changes.append.is_empty()
}

fn topic_of<'a>(scope: &Scope<'a>) -> &'a str {
    let (Scope::Whole { topic } | Scope::Log { topic } | Scope::Subscription { topic, .. }) =
        *scope;
    topic
}
