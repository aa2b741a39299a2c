//! What one attempt has read of its topics' hashes, and what came with that.

use std::collections::HashMap;

use bytes::Bytes;

use crate::layout::field::{self, *};
use crate::layout::{check_format, decode_newest, decode_note, decode_run};
use crate::net::{Attempt, RedisFailure};
use crate::reply::{Reply, decimal};
use ackline_backend::read_ahead::ReadAhead;
use ackline_rules::delivery::rows::{Delays, Note, Offset, Run, SubscriptionRow, Token, TopicRow};
use ackline_rules::time::Micros;
use ackline_rules::{Error, Result};

pub struct Seen {
    pub now: Micros,
    /// The fields of each topic's hash.
    topics: HashMap<String, HashMap<String, Bytes>>,
    /// By topic and subscription.
    snapshots: HashMap<(String, String), Snapshot>,
    /// Whether the rules have looked at any subscription.
    pub needs_subscriptions: bool,
}

pub struct Snapshot {
    pub notes: Vec<Note>,
    pub ahead: ReadAhead,
}

impl Seen {
    pub fn at(now: Micros) -> Self {
        Self { now, topics: HashMap::new(), snapshots: HashMap::new(), needs_subscriptions: false }
    }

    /// Keeps the first value of each field, so that the head stays where the rules saw it.
    pub fn add_fields(&mut self, topic: &str, fields: Vec<(String, Bytes)>) -> Attempt<()> {
        let known = self.topics.entry(topic.to_owned()).or_default();
        fields.into_iter().for_each(|(name, value)| _ = known.entry(name).or_insert(value));
        match known.contains_key(MIGRATING) {
            true => Err(RedisFailure::Unmigrated),
            false => known.get(FORMAT).map_or(Ok(()), |format| check_format(format)),
        }
    }

    /// Takes in what `snapshot.lua` answers.
    pub fn add_snapshot(
        &mut self,
        topic: &str,
        name: &str,
        mut reply: Reply,
        most_runs: usize,
    ) -> Attempt<()> {
        let names = TOPIC_FIELDS.map(String::from).into_iter();
        let names = names.chain(SUBSCRIPTION_FIELDS.map(|kind| field::of(kind, name)));
        self.add_fields(topic, present(names, reply.list()?)?)?;

        let notes = reply.list()?.each(Reply::bytes)?;
        let notes = (0..).zip(&notes).map(|(id, it)| decode_note(id, it)).collect::<Result<_>>()?;
        let mut runs = runs(&mut reply)?;
        let has_all_runs = runs.len() < most_runs;
        // Beyond the last of the others, the newest run's place among them is unknown.
        let horizon = runs.last().filter(|_| !has_all_runs).map_or(Micros::MAX, |run| run.due);
        runs.extend(self.newest_run(topic, name)?.filter(|run| run.due <= horizon));
        let pair = |pairs: &mut Reply| Ok((pairs.bytes()?.into(), pairs.bytes()?));
        let open = reply.optional_list()?.map(|pairs| pairs.each(pair)).transpose()?;
        let snapshot = Snapshot { notes, ahead: ReadAhead::new(runs, has_all_runs, open) };
        self.snapshots.insert((topic.to_owned(), name.to_owned()), snapshot);
        Ok(())
    }

    pub fn snapshot(&self, topic: &str, name: &str) -> Option<&Snapshot> {
        self.snapshots.get(&(topic.to_owned(), name.to_owned()))
    }

    pub fn field(&self, topic: &str, name: &str) -> Option<&Bytes> {
        self.topics.get(topic)?.get(name)
    }

    pub fn topic(&self, topic: &str) -> Result<Option<TopicRow>> {
        if self.field(topic, FORMAT).is_none() {
            return Ok(None);
        }
        let or_zero = |name| self.field(topic, name).map_or(Ok(0), |text| decimal::<i64>(text));
        Ok(Some(TopicRow {
            head: self.head(topic)?,
            plain_from: decimal(&self.required(topic, PLAIN_FROM)?)?,
            delays: Delays { end: or_zero(DELAYED_END)? as Offset, until: or_zero(DELAYED_UNTIL)? },
            priority_end: or_zero(PRIORITY_END)? as Offset,
            dedup_window: decimal(&self.required(topic, DEDUP_WINDOW)?)?,
            has_max_age: or_zero(HAS_MAX_AGE)? == 1,
            state: self.required(topic, STATE)?,
        }))
    }

    pub fn head(&self, topic: &str) -> Result<Offset> {
        decimal(&self.required(topic, HEAD)?)
    }

    pub fn subscription(&self, topic: &str, name: &str) -> Result<Option<SubscriptionRow>> {
        let Some(cursor) = self.field(topic, &field::of(CURSOR_OF, name)) else { return Ok(None) };
        let required = |kind| self.required(topic, &field::of(kind, name));
        let (cursor, gate) = (decimal(cursor)?, decimal(&required(GATE_OF)?)?);
        Ok(Some(SubscriptionRow { cursor, gate, state: required(STATE_OF)? }))
    }

    pub fn subscriptions(&self, topic: &str) -> impl Iterator<Item = &str> {
        let names = self.topics.get(topic).into_iter().flat_map(HashMap::keys);
        names.filter_map(|name| name.strip_prefix(CURSOR_OF))
    }

    pub fn newest_run(&self, topic: &str, subscription: &str) -> Result<Option<Run>> {
        let stored = self.field(topic, &field::of(NEWEST_OF, subscription));
        stored.map_or(Ok(None), |stored| decode_newest(stored))
    }

    fn required(&self, topic: &str, name: &str) -> Result<Bytes> {
        self.field(topic, name).cloned().ok_or_else(|| Error::damaged("topic"))
    }
}

/// Those of `names` that an `HMGET` found.
pub fn present(
    names: impl IntoIterator<Item = String>,
    values: Reply,
) -> Result<Vec<(String, Bytes)>> {
    let values = values.each(Reply::optional)?;
    Ok(names.into_iter().zip(values).filter_map(|(name, value)| Some((name, value?))).collect())
}

/// Reads a list of tokens, and the list of their runs.
pub fn runs(reply: &mut Reply) -> Result<Vec<Run>> {
    let (tokens, mut values) = (reply.list()?, reply.list()?);
    tokens.each(|tokens| decode_run(Token::from_bits(decimal(&tokens.bytes()?)?), &values.bytes()?))
}
