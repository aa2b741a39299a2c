//! What one transaction of the rules has read.

use std::collections::HashMap;

use crate::snapshot::{Snapshot, Subscription};
use crate::statement::{Statement, bigint};
use crate::writes::run_changes;
use ackline_rules::delivery::rows::{Run, Token, TopicRow};
use ackline_rules::delivery::view::SubscriptionChanges;
use ackline_rules::time::Micros;
use ackline_rules::{Error, ErrorCode, Result};

#[derive(Default)]
pub struct Seen {
    pub now: Micros,
    topics: HashMap<String, Topic>,
    /// How many members each run had when the rules first read it.
    run_sizes: HashMap<Token, u64>,
}

#[derive(Default)]
pub struct Topic {
    pub found: Option<(i64, TopicRow)>,
    /// Known when the whole topic is in scope.
    pub names: Option<Vec<String>>,
    pub subscriptions: HashMap<String, Option<Subscription>>,
}

impl Seen {
    pub fn of_one(topic: &str, subscription: &str, snapshot: Snapshot) -> Self {
        let mut seen = Self::default();
        seen.add(topic, Some(subscription), snapshot);
        seen
    }

    pub fn add(&mut self, topic: &str, subscription: Option<&str>, snapshot: Snapshot) {
        let known = self.topics.entry(topic.to_owned()).or_default();
        (self.now, known.found) = (snapshot.now, snapshot.topic);
        known.subscriptions.extend(subscription.map(|it| (it.to_owned(), snapshot.subscription)));
    }

    pub fn note_runs(&mut self, runs: &[Run]) {
        for run in runs {
            self.run_sizes.entry(run.token).or_insert_with(|| run.members.count());
        }
    }

    pub fn topic(&self, topic: &str) -> Result<&Topic> {
        self.topics.get(topic).ok_or_else(out_of_scope)
    }

    pub fn topic_mut(&mut self, topic: &str) -> Result<&mut Topic> {
        self.topics.get_mut(topic).ok_or_else(out_of_scope)
    }

    pub fn topic_id(&self, topic: &str) -> Result<i64> {
        self.topic(topic)?.found.as_ref().map(|&(id, _)| id).ok_or_else(out_of_scope)
    }

    pub fn subscription(&self, topic: &str, name: &str) -> Result<&Subscription> {
        self.topic(topic)?.subscriptions.get(name).and_then(Option::as_ref).ok_or_else(out_of_scope)
    }

    /// Each subscription that was read, by its topic and name.
    pub fn addresses(&self) -> impl Iterator<Item = (&str, &str)> {
        self.topics
            .iter()
            .flat_map(|(topic, it)| it.subscriptions.keys().map(|it| (&**topic, &**it)))
    }

    /// Adds the arguments of `confirm` in `sql/snapshot.sql`. `taken` are changes that are wrong if
    /// a settling call has come in between.
    pub fn confirm<'a>(
        &self,
        call: Statement<'a>,
        topic: &'a str,
        name: &'a str,
        is_locked: bool,
        taken: Option<&SubscriptionChanges>,
    ) -> Result<Statement<'a>> {
        let Subscription { id, stamp, acks, notes, .. } = self.subscription(topic, name)?;
        let tokens = taken.map(run_changes).unwrap_or_default().into_keys();
        let runs: Vec<_> = tokens.filter_map(|it| self.run_sizes.get_key_value(&it)).collect();
        Ok(call
            .arg(topic)
            .arg(name)
            .arg(*id)
            .arg(*stamp)
            .arg((!is_locked).then_some(acks.len() as i32))
            .arg(taken.map(|_| notes.len() as i32))
            .each(&runs, |(token, _)| bigint(token.bits()))
            .each(&runs, |&(_, &size)| bigint(size)))
    }
}

pub fn out_of_scope() -> Error {
    Error::new(ErrorCode::Internal, "a transaction read outside its scope; please report this")
}
