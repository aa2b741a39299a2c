//! One partition's rows in memory, so that the delivery rules can run on it as on a log store.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use ackline_rules::delivery::ledger::Ledger;
use ackline_rules::delivery::letters::Letter;
use ackline_rules::delivery::rows::{
    Chunk, Delays, Keyspace, Note, Offset, Outline, Pair, Run, SubscriptionRow, Token, TopicRow,
};
use ackline_rules::delivery::subscription::SubscriptionState;
use ackline_rules::delivery::topic::TopicState;
use ackline_rules::delivery::view::{Scan, SubscriptionChanges, View};
use ackline_rules::open_offsets::OpenOffsets;
use ackline_rules::time::{Micros, NEVER};
use ackline_rules::{MessageId, Result};
use bytes::Bytes;

use crate::record::Fetched;

/// An unsettled record.
pub struct OpenRecord {
    pub record: Fetched,
    pub attempts: u32,
}

pub struct Table {
    /// Settled records are removed, so this is also what the commit must not pass.
    pub log: OpenOffsets<OpenRecord>,
    pub subscription: SubscriptionRow,
    topic: TopicRow,
    runs: BTreeMap<Token, Run>,
    runs_by_due: BTreeSet<(Micros, Token)>,
    pairs: BTreeMap<Vec<u8>, Bytes>,
    now: Micros,
}

impl Table {
    pub fn new(settings: &SubscriptionState, start: Offset) -> Self {
        Self {
            log: OpenOffsets { open: BTreeMap::new(), end: start },
            subscription: settings.row(start),
            topic: TopicState { dense_from: Offset::MAX, ..TopicState::initial() }
                .row(start, Delays::default()),
            runs: BTreeMap::new(),
            runs_by_due: BTreeSet::new(),
            pairs: BTreeMap::new(),
            now: 0,
        }
    }

    /// Runs a rule. The dead letters that it makes are returned, not kept.
    pub fn decide<T>(
        &mut self,
        now: Micros,
        rule: impl FnOnce(&mut Ledger) -> Result<T>,
    ) -> Result<(T, Vec<Letter>)> {
        self.now = now;
        let mut ledger = Ledger::open(self, "partition", "group")?;
        let answer = rule(&mut ledger)?;
        let letters = ledger.finish()?.subscriptions.pop().map(|changes| self.apply(changes));
        Ok((answer, letters.transpose()?.unwrap_or_default()))
    }

    /// When a lease could next get something without a new record or a settling call.
    pub fn next_work(&self) -> Result<Micros> {
        let state = SubscriptionState::of(&self.subscription)?;
        if self.subscription.cursor < self.log.end || state.parked.retries + state.parked.fresh > 0
        {
            return Ok(0);
        }
        Ok(self.runs_by_due.first().map_or(NEVER, |(due, _)| *due).min(state.next_timer))
    }

    fn apply(&mut self, changes: SubscriptionChanges) -> Result<Vec<Letter>> {
        if let Some(row) = changes.row {
            self.subscription = row;
        }
        // Nothing can have settled a run since the rules read it, so a renewed one is put whole.
        let runs = [changes.put_runs, changes.renew_runs].concat();
        for token in changes.delete_runs.into_iter().chain(runs.iter().map(|run| run.token)) {
            if let Some(run) = self.runs.remove(&token) {
                self.runs_by_due.remove(&(run.due, token));
            }
        }
        self.runs_by_due.extend(runs.iter().map(|run| (run.due, run.token)));
        self.runs.extend(runs.into_iter().map(|run| (run.token, run)));
        changes.open.delete.iter().for_each(|key| drop(self.pairs.remove(key)));
        self.pairs.extend(changes.open.put);
        changes.kept.put.iter().map(|(_, letter)| Letter::parse(letter)).collect()
    }
}

impl Fetched {
    pub fn chunk(&self) -> Chunk {
        Chunk { outline: self.outline(), body: self.body.clone() }
    }

    fn outline(&self) -> Outline {
        Outline { first: self.offset, last: self.offset, count: 1, published_at: self.published_at }
    }
}

impl View for Table {
    fn now(&self) -> Micros {
        self.now
    }

    fn stores_letters_later(&self) -> bool {
        true
    }

    fn topic(&mut self, _: &str) -> Result<Option<TopicRow>> {
        Ok(Some(TopicRow { head: self.log.end, ..self.topic.clone() }))
    }

    fn subscription(&mut self, _: &str, _: &str) -> Result<Option<SubscriptionRow>> {
        Ok(Some(self.subscription.clone()))
    }

    fn subscription_names(&mut self, _: &str) -> Result<Vec<String>> {
        Ok(vec!["group".to_owned()])
    }

    fn runs(&mut self, _: &str, _: &str, tokens: &[Token]) -> Result<Vec<Run>> {
        Ok(tokens.iter().filter_map(|token| self.runs.get(token).cloned()).collect())
    }

    fn earliest_runs(&mut self, _: &str, _: &str, limit: usize) -> Result<Vec<Run>> {
        Ok(self.runs_by_due.iter().take(limit).map(|(_, token)| self.runs[token].clone()).collect())
    }

    fn notes(&mut self, _: &str, _: &str) -> Result<Vec<Note>> {
        Ok(Vec::new())
    }

    fn first_uses(&mut self, _: &str, dedup_ids: &[&str]) -> Result<Vec<Option<MessageId>>> {
        Ok(vec![None; dedup_ids.len()])
    }

    // The keys of different keyspaces have different prefixes, so one map serves them all.
    fn get(&mut self, _: &str, _: Keyspace, keys: &[Vec<u8>]) -> Result<Vec<Option<Bytes>>> {
        Ok(keys.iter().map(|key| self.pairs.get(key).cloned()).collect())
    }

    // Only dead letters are read up to a size, and a table keeps none.
    fn scan(&mut self, _: &str, _: Keyspace, scans: &[Scan], _: usize) -> Result<Vec<Vec<Pair>>> {
        let scan = |Scan { from, until, limit }: &Scan| {
            let pairs = self.pairs.range::<Vec<u8>, _>(from..).take_while(|(key, _)| *key < until);
            pairs.take(*limit).map(|(key, value)| (key.clone(), value.clone())).collect()
        };
        Ok(scans.iter().map(scan).collect())
    }

    fn read_log(
        &mut self,
        _: &str,
        ranges: &[Range<Offset>],
        max_bytes: usize,
    ) -> Result<Vec<Chunk>> {
        let mut bytes = 0;
        let held = ranges.iter().flat_map(|range| self.log.open.range(range.clone()));
        let chunks = held.map(|(_, held)| held.record.chunk()).take_while(|chunk| {
            let has_room = bytes < max_bytes;
            bytes += chunk.body.len();
            has_room
        });
        Ok(chunks.collect())
    }

    fn outline_log(&mut self, _: &str, from: Offset, limit: usize) -> Result<Vec<Outline>> {
        Ok(self.log.open.range(from..).take(limit).map(|(_, held)| held.record.outline()).collect())
    }
}
