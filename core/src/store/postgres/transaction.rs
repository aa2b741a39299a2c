//! A transaction of the rules: one round trip to lock and read, and one to write and commit.

use std::collections::{BTreeMap, BTreeSet};

use super::Postgres;
use super::connection::{BEGIN, Connection};
use super::failure::Failure;
use super::statement::{Statement, column, only};
use super::view::Reader;
use super::writes::Writes;
use crate::Result;
use crate::store::{Decide, Scope, Write};

/// What the scopes cover of one topic.
#[derive(Default)]
pub struct Reach<'a> {
    pub whole: bool,
    log: bool,
    pub subscriptions: BTreeSet<&'a str>,
}

/// In the order in which locks are taken.
pub type Reaches<'a> = BTreeMap<&'a str, Reach<'a>>;

enum Outcome {
    Committed {
        woken: Vec<String>,
    },
    /// Nothing was decided: these topics' staged messages must enter the log first.
    Staged(Vec<String>),
}

impl Postgres {
    pub(super) fn run_transaction(
        &self,
        scopes: &[Scope],
        write: Write,
        decide: &mut Decide,
    ) -> Result<()> {
        let reaches = reaches(scopes);
        let mut mind_staged = true;
        loop {
            let attempt = |connection: &mut Connection| {
                self.attempt(connection, &reaches, write, mind_staged, decide)
            };
            match self.local().pool.run(attempt)? {
                Outcome::Committed { woken } => {
                    woken.iter().for_each(|topic| self.local().bells.ring(topic));
                    return Ok(());
                }
                Outcome::Staged(topics) => {
                    topics.iter().try_for_each(|topic| self.promote(topic))?
                }
            }
            // What is staged from here on came after this call began.
            mind_staged = false;
        }
    }

    fn attempt(
        &self,
        connection: &mut Connection,
        reaches: &Reaches,
        write: Write,
        mind_staged: bool,
        decide: &mut Decide,
    ) -> Result<Outcome, Failure> {
        let schema = &self.target.schema;
        let opening = vec![Statement::new(BEGIN), self.lock_scopes(connection, reaches, write)?];
        let mut reader = match Reader::begin(connection, schema, opening, reaches, self.clock()) {
            Ok(reader) => reader,
            Err(failure) => {
                roll_back(connection);
                return Err(failure.harmless());
            }
        };
        if mind_staged && !reader.staged.is_empty() {
            let topics = reader.staged;
            roll_back(connection);
            return Ok(Outcome::Staged(topics));
        }

        let changes = decide(&mut reader);
        let (now, reported, failure) = reader.finish();
        if let Some(failure) = failure {
            return Err(failure.harmless());
        }
        let changes = changes.inspect_err(|_| roll_back(connection))?;

        let mut writes = Writes::new(schema, now);
        reported.iter().for_each(|(id, acks)| writes.forget_acks(*id, acks));
        changes.iter().for_each(|topic| writes.change_topic(topic));
        let Writes { mut statements, trims, .. } = writes;
        if statements.is_empty() && write == Write::Precious && self.is_durable(write) {
            statements.push(schema.scalar_call("await_disk"));
        }
        if statements.is_empty() {
            roll_back(connection);
        } else {
            statements.push(Statement::new("COMMIT"));
            let answers = connection.pipeline(&statements)?;
            let calls_for_vacuum =
                |rows| only(rows).and_then(|row| column(row, 0)).unwrap_or(false);
            if trims.iter().any(|&place| calls_for_vacuum(&answers[place])) {
                self.local().vacuum.request(&self.target);
            }
        }
        let woken = changes.iter().filter(|topic| Writes::wakes(topic));
        Ok(Outcome::Committed { woken: woken.map(|topic| topic.topic.clone()).collect() })
    }

    /// `sql/locks.sql` explains the kinds and their order.
    fn lock_scopes<'a>(
        &self,
        connection: &mut Connection,
        reaches: &Reaches<'a>,
        write: Write,
    ) -> Result<Statement<'a>, Failure> {
        let mut locks = Vec::new();
        for (&topic, reach) in reaches {
            if reach.whole || !reach.subscriptions.is_empty() {
                locks.push(("topic", topic, "", reach.whole));
            }
            if reach.whole || reach.log {
                locks.push(("log", topic, "", true));
            }
            locks.extend(
                reach.subscriptions.iter().map(|&name| ("subscription", topic, name, true)),
            );
        }
        let call = self.target.schema.scalar_call("lock_scopes");
        Ok(self
            .entry(connection, call, write)?
            .each(&locks, |lock| lock.0)
            .each(&locks, |lock| lock.1)
            .each(&locks, |lock| lock.2)
            .each(&locks, |lock| lock.3))
    }
}

/// If this fails the connection is closed, which rolls back too.
fn roll_back(connection: &mut Connection) {
    let _ = connection.script("ROLLBACK");
}

fn reaches<'a>(scopes: &[Scope<'a>]) -> Reaches<'a> {
    let mut reaches = Reaches::new();
    for &scope in scopes {
        match scope {
            Scope::Whole { topic } => reaches.entry(topic).or_default().whole = true,
            Scope::Log { topic } => reaches.entry(topic).or_default().log = true,
            Scope::Subscription { topic, subscription } => {
                reaches.entry(topic).or_default().subscriptions.insert(subscription);
            }
        }
    }
    reaches
}
