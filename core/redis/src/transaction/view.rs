//! What the rules read. The first round trip brings all that most transactions need.

use std::collections::HashMap;
use std::ops::Range;

use bytes::Bytes;

use super::guard::Guard;
use super::query::{self, ReadAhead};
use super::{passed, topic_of};
use crate::RedisStore;
use crate::chunks::decode_entry;
use crate::layout::field::{self, *};
use crate::layout::{Indexed, check_format, decode_newest, decode_run};
use crate::net::{Attempt, Connection, RedisFailure};
use crate::reply::{Reply, decimal};
use crate::script::{self, Inputs};
use ackline_backend::Scope;
use ackline_rules::delivery::rows::{
    Chunk, Keyspace, Offset, Outline, Pair, Run, SubscriptionRow, Token, TopicRow,
};
use ackline_rules::delivery::view::{Scan, View};
use ackline_rules::time::Micros;
use ackline_rules::{Error, Result};

/// How many runs and open pairs of a subscription come with the first read.
const READ_AHEAD: usize = 24;
/// The most entries that one script returns.
const PAGE: usize = 10_000;

/// What the first read found.
pub struct Seen {
    pub now: Micros,
    /// The fields of each topic's hash.
    topics: HashMap<String, HashMap<String, Bytes>>,
}

impl Seen {
    pub fn field(&self, topic: &str, name: &str) -> Option<&Bytes> {
        self.topics.get(topic)?.get(name)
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

    fn head(&self, topic: &str) -> Result<Offset> {
        decimal(&self.required(topic, HEAD)?)
    }
}

pub struct RedisView<'a> {
    store: &'a RedisStore,
    guard: &'a Guard<'a>,
    connection: &'a mut Connection,
    seen: Seen,
    /// By the key of the map's values.
    read_ahead: HashMap<String, ReadAhead>,
    /// Why a read failed. It outranks whatever the rules made of that.
    failure: Option<RedisFailure>,
}

impl<'a> RedisView<'a> {
    pub fn begin(
        store: &'a RedisStore,
        guard: &'a Guard<'a>,
        connection: &'a mut Connection,
    ) -> Attempt<Self> {
        let mut inputs = Inputs::default();
        guard.write_begin_checks(&mut inputs);
        for scope in guard.scopes() {
            let keys = store.keys.topic(topic_of(scope));
            let names = fields_of(scope);
            query::command(
                &mut inputs,
                if names.is_empty() { "HGETALL" } else { "HMGET" },
                &keys.hash,
                &names,
            );
            if let Scope::Subscription { subscription, .. } = *scope {
                let first = [query::by_rank(0, READ_AHEAD)];
                query::ranges(&mut inputs, &keys.runs(subscription), &first);
                query::ranges(&mut inputs, &keys.keyspace(Keyspace::Open(subscription)), &first);
                // Kept pairs hold whole messages, so they are fetched only on demand.
                query::command(
                    &mut inputs,
                    "EXISTS",
                    &keys.keyspace(Keyspace::Kept(subscription)).index,
                    &[""; 0],
                );
            }
        }
        let (now, mut reply) = read(connection, &inputs)?;
        let (seen, read_ahead) = (Seen { now, topics: HashMap::new() }, HashMap::new());
        let mut view = Self { store, guard, connection, seen, read_ahead, failure: None };
        for scope in guard.scopes() {
            view.take_in(scope, &mut reply)?;
        }
        Ok(view)
    }

    pub fn end(self) -> Attempt<Seen> {
        self.failure.map_or(Ok(self.seen), Err)
    }

    fn take_in(&mut self, scope: &Scope, reply: &mut Reply) -> Result<()> {
        let fields = self.seen.topics.entry(topic_of(scope).to_owned()).or_default();
        let (names, mut values) = (fields_of(scope), reply.list()?);
        if names.is_empty() {
            fields.extend(values.each(|pair| Ok((pair.text()?, pair.bytes()?)))?);
        } else {
            for name in names {
                fields.extend(values.optional()?.map(|value| (name, value)));
            }
        }
        if let Some(format) = fields.get(FORMAT) {
            check_format(format)?;
        }
        if let Scope::Subscription { topic, subscription } = *scope {
            let keys = self.store.keys.topic(topic);
            for map in [keys.runs(subscription), keys.keyspace(Keyspace::Open(subscription))] {
                let pairs = query::pairs(&mut reply.list()?)?;
                self.read_ahead
                    .insert(map.values, ReadAhead { is_all: pairs.len() < READ_AHEAD, pairs });
            }
            let kept = ReadAhead { pairs: Vec::new(), is_all: reply.integer::<u8>()? == 0 };
            self.read_ahead.insert(keys.keyspace(Keyspace::Kept(subscription)).values, kept);
        }
        Ok(())
    }

    /// One round trip, with one answer for each query that `write_queries` adds.
    fn ask(&mut self, write_queries: impl FnOnce(&mut Inputs)) -> Result<Reply> {
        let mut inputs = Inputs::default();
        self.guard.write_read_checks(&self.seen, &mut inputs);
        write_queries(&mut inputs);
        let outcome = self.failure.clone().map_or_else(|| read(self.connection, &inputs), Err);
        outcome
            .map(|(_, reply)| reply)
            .map_err(|failure| self.failure.insert(failure).clone().into_error())
    }

    fn values(&mut self, map: &Indexed, keys: &[Vec<u8>]) -> Result<Vec<Option<Bytes>>> {
        if let Some(values) = self.read_ahead.get(&map.values).and_then(|ahead| ahead.get(keys)) {
            return Ok(values);
        }
        let mut values = Vec::with_capacity(keys.len());
        for page in keys.chunks(PAGE) {
            let answers = self.ask(|inputs| {
                for keys in page.chunks(Inputs::LONGEST_LIST) {
                    query::command(inputs, "HMGET", &map.values, keys);
                }
            })?;
            for answer in answers.each(Reply::list)? {
                values.extend(answer.each(Reply::optional)?);
            }
        }
        Ok(values)
    }
}

impl View for RedisView<'_> {
    fn now(&self) -> Micros {
        self.seen.now
    }

    fn topic(&mut self, topic: &str) -> Result<Option<TopicRow>> {
        if self.seen.field(topic, FORMAT).is_none() {
            return Ok(None);
        }
        let plain_from = decimal(&self.seen.required(topic, PLAIN_FROM)?)?;
        Ok(Some(TopicRow {
            head: self.seen.head(topic)?,
            plain_from,
            state: self.seen.required(topic, STATE)?,
        }))
    }

    fn subscription(&mut self, topic: &str, name: &str) -> Result<Option<SubscriptionRow>> {
        let Some(cursor) = self.seen.field(topic, &field::of(CURSOR_OF, name)) else {
            return Ok(None);
        };
        let required = |kind| self.seen.required(topic, &field::of(kind, name));
        let (cursor, gate) = (decimal(cursor)?, decimal(&required(GATE_OF)?)?);
        Ok(Some(SubscriptionRow { cursor, gate, state: required(STATE_OF)? }))
    }

    fn subscription_names(&mut self, topic: &str) -> Result<Vec<String>> {
        Ok(self.seen.subscriptions(topic).map(str::to_owned).collect())
    }

    fn runs(&mut self, topic: &str, subscription: &str, tokens: &[Token]) -> Result<Vec<Run>> {
        let mut tokens = tokens.to_vec();
        tokens.sort_unstable();
        tokens.dedup();
        let newest = self.seen.newest_run(topic, subscription)?;
        let newest = newest.filter(|run| tokens.contains(&run.token));
        tokens.retain(|&token| newest.as_ref().is_none_or(|run| run.token != token));
        let keys: Vec<_> =
            tokens.iter().map(|token| token.bits().to_string().into_bytes()).collect();
        let values = self.values(&self.store.keys.topic(topic).runs(subscription), &keys)?;
        tokens
            .into_iter()
            .zip(values)
            .filter_map(|(token, value)| Some(decode_run(token, &value?)))
            .chain(newest.map(Ok))
            .collect()
    }

    fn earliest_runs(&mut self, topic: &str, subscription: &str, limit: usize) -> Result<Vec<Run>> {
        let map = self.store.keys.topic(topic).runs(subscription);
        let (mut pairs, mut is_all) = match self.read_ahead.get(&map.values) {
            Some(ahead) => (ahead.pairs.iter().take(limit).cloned().collect(), ahead.is_all),
            None => (Vec::new(), false),
        };
        while !is_all && pairs.len() < limit {
            let count = PAGE.min(limit - pairs.len());
            let span = [query::by_rank(pairs.len(), count)];
            let page =
                query::pairs(&mut self.ask(|inputs| query::ranges(inputs, &map, &span))?.list()?)?;
            is_all = page.len() < count;
            pairs.extend(page);
        }
        let runs =
            pairs.iter().map(|(token, value)| decode_run(Token::from_bits(decimal(token)?), value));
        let mut runs = runs.collect::<Result<Vec<_>>>()?;
        if let Some(newest) = self.seen.newest_run(topic, subscription)? {
            runs.insert(runs.partition_point(|run| run.due <= newest.due), newest);
            runs.truncate(limit);
        }
        Ok(runs)
    }

    fn get(
        &mut self,
        topic: &str,
        keyspace: Keyspace,
        keys: &[Vec<u8>],
    ) -> Result<Vec<Option<Bytes>>> {
        self.values(&self.store.keys.topic(topic).keyspace(keyspace), keys)
    }

    fn scan(&mut self, topic: &str, keyspace: Keyspace, scans: &[Scan]) -> Result<Vec<Vec<Pair>>> {
        let map = self.store.keys.topic(topic).keyspace(keyspace);
        let mut answers = vec![Vec::new(); scans.len()];
        let mut rest: Vec<(usize, Scan)> = Vec::new();
        for (place, scan) in scans.iter().enumerate().filter(|(_, scan)| scan.limit > 0) {
            match self.read_ahead.get(&map.values).and_then(|ahead| ahead.scan(scan)) {
                Some(pairs) => answers[place] = pairs,
                None => rest.push((place, scan.clone())),
            }
        }
        while !rest.is_empty() {
            // Each scan gets an equal share of the page, and those that fill theirs go on in the next.
            let batch = rest.split_off(rest.len().saturating_sub(PAGE));
            let share = PAGE / batch.len();
            let span = |(_, scan): &(_, Scan)| {
                query::by_key(&scan.from, &scan.until, scan.limit.min(share))
            };
            let spans: Vec<_> = batch.iter().map(span).collect();
            let mut reply = self.ask(|inputs| query::ranges(inputs, &map, &spans))?.list()?;
            for (place, scan) in batch {
                let pairs = query::pairs(&mut reply)?;
                if pairs.len() == share && scan.limit > share {
                    let from = [&pairs[share - 1].0[..], &[0]].concat();
                    rest.push((place, Scan { from, limit: scan.limit - share, ..scan }));
                }
                answers[place].extend(pairs);
            }
        }
        Ok(answers)
    }

    fn read_log(
        &mut self,
        topic: &str,
        ranges: &[Range<Offset>],
        max_bytes: usize,
    ) -> Result<Vec<Chunk>> {
        let head = self.seen.head(topic)?;
        let ranges = ranges.iter().map(|range| range.start..range.end.min(head));
        let ranges: Vec<_> = ranges.filter(|range| !range.is_empty()).collect();
        let Some(next) = ranges.last().map(|range| range.end) else { return Ok(Vec::new()) };

        let store = self.store;
        let log = store.keys.topic(topic).log();
        let reading = store.local().cache.start(&log.values);
        let mut reply = self.ask(|inputs| {
            inputs.arg("chunks").key(&log.index).key(&log.values);
            inputs.arg(max_bytes.max(1)).arg(reading.cached_entry()).arg(ranges.len());
            for range in &ranges {
                inputs.arg(range.start).arg(range.end);
            }
        })?;
        reading.finish(reply.list()?, next)
    }

    fn outline_log(&mut self, topic: &str, mut from: Offset, limit: usize) -> Result<Vec<Outline>> {
        let (head, log) = (self.seen.head(topic)?, self.store.keys.topic(topic).log());
        let mut outlines = Vec::new();
        while from < head && outlines.len() < limit {
            let count = PAGE.min(limit - outlines.len());
            let span = query::by_score(from, count);
            let mut reply =
                self.ask(|inputs| query::command(inputs, "ZRANGE", &log.index, &span))?;
            let page = reply.list()?.each(|page| Ok(decode_entry(&page.bytes()?)?.0))?;
            from = page.get(count - 1).map_or(head, |outline| outline.last + 1);
            outlines.extend(page.into_iter().filter(|outline| outline.first < head));
        }
        Ok(outlines)
    }
}

/// The server's time, and the answers.
fn read(connection: &mut Connection, inputs: &Inputs) -> Attempt<(Micros, Reply)> {
    let mut reply = passed(script::READ.run(connection, inputs).map_err(RedisFailure::harmless)?)?;
    Ok((reply.integer()?, reply))
}

/// The fields that a scope reads. None stands for all.
fn fields_of(scope: &Scope) -> Vec<String> {
    let row = [FORMAT, HEAD, PLAIN_FROM, STATE, WHOLE_VERSION].map(String::from).into_iter();
    match scope {
        Scope::Whole { .. } => Vec::new(),
        Scope::Log { .. } => row.chain([LOG_VERSION.into()]).collect(),
        Scope::Subscription { subscription, .. } => row
            .chain(
                [CURSOR_OF, GATE_OF, STATE_OF, VERSION_OF, NEWEST_OF]
                    .map(|kind| field::of(kind, subscription)),
            )
            .collect(),
    }
}
