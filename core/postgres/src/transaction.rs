//! A transaction of the rules: one round trip to lock and read, and one to write and commit.

use std::collections::{BTreeMap, BTreeSet};

use crate::PostgresStore;
use crate::connection::{BEGIN, Connection};
use crate::failure::{Attempt, PgFailure};
use crate::statement::{Statement, column, only};
use crate::view::PostgresView;
use crate::writes::Writes;
use ackline_backend::{Deadline, Decide, Scope, Write};
use ackline_rules::Result;

/// What the scopes cover of one topic.
#[derive(Default)]
pub struct TopicScope<'a> {
    pub whole: bool,
    log: bool,
    pub subscriptions: BTreeSet<&'a str>,
}

/// In the order in which locks are taken.
pub type TopicScopes<'a> = BTreeMap<&'a str, TopicScope<'a>>;

enum TransactionEnd {
    Committed {
        woken: Vec<String>,
    },
    /// Nothing was decided: these topics' staged messages must enter the log first.
    Staged(Vec<String>),
}

impl PostgresStore {
    pub(super) fn run_transaction(
        &self,
        scopes: &[Scope],
        write: Write,
        mut deadline: Deadline,
        decide: &mut Decide,
    ) -> Result<()> {
        let by_topic = group_by_topic(scopes);
        let mut checks_staged = true;
        loop {
            let attempt = |connection: &mut Connection| {
                self.attempt(connection, &by_topic, write, checks_staged, decide)
            };
            match self.run(&deadline, attempt)? {
                TransactionEnd::Committed { woken } => {
                    woken.iter().for_each(|topic| self.local().notifiers.notify(topic));
                    return Ok(());
                }
                TransactionEnd::Staged(topics) => {
                    topics.iter().try_for_each(|topic| self.promote(topic, &mut deadline))?
                }
            }
            // What is staged from here on came after this call began.
            checks_staged = false;
        }
    }

    fn attempt(
        &self,
        connection: &mut Connection,
        by_topic: &TopicScopes,
        write: Write,
        checks_staged: bool,
        decide: &mut Decide,
    ) -> Attempt<TransactionEnd> {
        let schema = &self.target.schema;
        let opening = vec![Statement::new(BEGIN), self.lock_scopes(connection, by_topic, write)?];
        let mut view =
            match PostgresView::begin(connection, schema, opening, by_topic, self.clock()) {
                Ok(view) => view,
                Err(failure) => {
                    roll_back(connection);
                    return Err(failure.harmless());
                }
            };
        if checks_staged && !view.staged.is_empty() {
            let topics = view.staged;
            roll_back(connection);
            return Ok(TransactionEnd::Staged(topics));
        }

        let changes = decide(&mut view);
        let (now, reported, failure) = view.finish();
        if let Some(failure) = failure {
            return Err(failure.harmless());
        }
        let changes = changes.inspect_err(|_| roll_back(connection))?;

        let mut writes = Writes::new(schema, now);
        reported.iter().for_each(|(id, acks)| writes.forget_acks(*id, acks));
        changes.iter().for_each(|topic| writes.change_topic(topic));
        let Writes { mut statements, trims, .. } = writes;
        if statements.is_empty() {
            // The call may have found its work done by a commit that was never synced.
            if write == Write::Durable && write.is_synced(self.settings.durability) {
                let sync = [schema.scalar_call("await_disk"), Statement::new("COMMIT")];
                connection.pipeline(&sync).map_err(PgFailure::harmless)?;
            } else {
                roll_back(connection);
            }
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
        Ok(TransactionEnd::Committed { woken: woken.map(|topic| topic.topic.clone()).collect() })
    }

    /// `sql/locks.sql` explains the kinds and their order.
    fn lock_scopes<'a>(
        &self,
        connection: &mut Connection,
        by_topic: &TopicScopes<'a>,
        write: Write,
    ) -> Attempt<Statement<'a>> {
        let mut locks = Vec::new();
        for (&topic, scope) in by_topic {
            if scope.whole || !scope.subscriptions.is_empty() {
                locks.push(("topic", topic, "", scope.whole));
            }
            if scope.whole || scope.log {
                locks.push(("log", topic, "", true));
            }
            locks.extend(
                scope.subscriptions.iter().map(|&name| ("subscription", topic, name, true)),
            );
        }
        let call = self.target.schema.scalar_call("lock_scopes");
        Ok(self
            .with_settings(connection, call, write)?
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

fn group_by_topic<'a>(scopes: &[Scope<'a>]) -> TopicScopes<'a> {
    let mut by_topic = TopicScopes::new();
    for &scope in scopes {
        match scope {
            Scope::Whole { topic } => by_topic.entry(topic).or_default().whole = true,
            Scope::Log { topic } => by_topic.entry(topic).or_default().log = true,
            Scope::Subscription { topic, subscription } => {
                by_topic.entry(topic).or_default().subscriptions.insert(subscription);
            }
        }
    }
    by_topic
}
