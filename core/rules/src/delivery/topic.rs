//! A topic's settings, and reading its log.

use std::ops::Range;

use bytes::Bytes;

use super::chunk::picked;
use super::copying::refuse_unfinished;
use super::ledger::Ledger;
use super::record::Stored;
use super::rows::{Delays, Keyspace, Offset, Pair, SubscriptionRow, TopicRow};
use super::view::{Scan, TopicChanges, View};
use super::{are_possible, format};
use crate::time::{Micros, NEVER, duration, micros, since_epoch};
use crate::{Error, ErrorCode, Position, Result, TopicInfo, TopicOptions};

/// How many chunks one step of a search by time looks at.
const PROBE_CHUNKS: usize = 32;

/// What a [`TopicRow`] holds as its state. No bytes at all mean [`TopicState::initial`].
#[derive(Clone, PartialEq, Eq, prost::Message)]
pub struct TopicState {
    #[prost(int64, tag = "1")]
    pub retention: Micros,
    #[prost(int64, optional, tag = "2")]
    pub max_age: Option<Micros>,
    #[prost(int64, tag = "3")]
    pub dedup_window: Micros,
    /// No message at or after this offset has been deleted.
    #[prost(uint64, tag = "4")]
    pub dense_from: Offset,
    /// Clean-up has been through everything below this offset at least once.
    #[prost(uint64, tag = "5")]
    pub swept_to: Offset,
    /// Where it next looks again at what it had to leave there.
    #[prost(uint64, tag = "6")]
    pub revisit_from: Offset,
    #[prost(uint64, tag = "7")]
    pub schedules: u64,
    /// No schedule is due before this time.
    #[prost(int64, optional, tag = "8")]
    pub next_schedule: Option<Micros>,
    /// The [index of ids](super::locate) covers the chunks below this offset.
    #[prost(uint64, tag = "9")]
    pub indexed_to: Offset,
}

impl TopicState {
    pub fn initial() -> Self {
        Self {
            retention: micros(TopicOptions::DEFAULT_RETENTION),
            dedup_window: micros(TopicOptions::DEFAULT_DEDUP_WINDOW),
            ..Self::default()
        }
    }

    pub fn row(&self, head: Offset, delays: Delays) -> TopicRow {
        TopicRow {
            head,
            plain_from: self.dense_from,
            delays,
            priority_end: 0,
            dedup_window: self.dedup_window,
            has_max_age: self.max_age.is_some(),
            state: format::encode(self),
        }
    }

    pub(super) fn is_sound(&self) -> bool {
        are_possible([self.retention, self.dedup_window])
            && are_possible(self.max_age.into_iter().chain(self.next_schedule))
            && are_possible([self.swept_to, self.revisit_from, self.schedules, self.indexed_to])
    }
}

impl TopicRow {
    /// The row of a topic that a publish creates.
    pub fn initial() -> Self {
        Self { state: Bytes::new(), ..TopicState::initial().row(0, Delays::default()) }
    }
}

#[derive(Debug, Clone)]
pub struct Topic<'a> {
    pub name: &'a str,
    pub head: Offset,
    pub delays: Delays,
    pub priority_end: Offset,
    pub state: TopicState,
    /// `None` until the topic is stored.
    stored: Option<TopicState>,
}

impl<'a> Topic<'a> {
    pub fn find(view: &mut dyn View, name: &'a str) -> Result<Option<Self>> {
        let Some(row) = view.topic(name)? else { return Ok(None) };
        refuse_unfinished(name, &row)?;
        let state = match row.state.is_empty() {
            true => TopicState::initial(),
            false => format::decode("topic", &row.state, TopicState::is_sound)?,
        };
        let stored = Some(state.clone());
        let TopicRow { head, delays, priority_end, .. } = row;
        Ok(Some(Self { name, head, delays, priority_end, state, stored }))
    }

    pub fn require(view: &mut dyn View, name: &'a str) -> Result<Self> {
        Self::find(view, name)?.ok_or_else(|| {
            let message =
                format!("there is no topic {name:?}; check its name, or subscribe to create it");
            Error::new(ErrorCode::NotFound, message)
        })
    }

    pub fn find_or_new(view: &mut dyn View, name: &'a str) -> Result<Self> {
        let (delays, state) = (Delays::default(), TopicState::initial());
        let new = || Self { name, head: 0, delays, priority_end: 0, state, stored: None };
        Ok(Self::find(view, name)?.unwrap_or_else(new))
    }

    pub fn exists(&self) -> bool {
        self.stored.is_some()
    }

    pub fn configure(&mut self, options: &TopicOptions) {
        let state = &mut self.state;
        state.retention = options.retention.map_or(state.retention, micros);
        state.max_age = options.max_age.map_or(state.max_age, |age| age.map(micros));
        state.dedup_window = options.dedup_window.map_or(state.dedup_window, micros);
    }

    pub fn info(&self) -> TopicInfo {
        TopicInfo {
            name: self.name.to_owned(),
            retention: duration(self.state.retention),
            max_age: self.state.max_age.map(duration),
            dedup_window: duration(self.state.dedup_window),
            next_offset: self.head,
        }
    }

    pub fn row(&self) -> TopicRow {
        TopicRow { priority_end: self.priority_end, ..self.state.row(self.head, self.delays) }
    }

    /// Makes a subscription's leases go by the rules once a schedule is due.
    pub(super) fn gated(&self, row: SubscriptionRow) -> SubscriptionRow {
        SubscriptionRow { gate: row.gate.min(self.state.next_schedule.unwrap_or(NEVER)), ..row }
    }

    /// Changes that store the row if it is new or altered, and nothing else yet.
    pub fn changes(&self) -> TopicChanges {
        let row = (self.stored.as_ref() != Some(&self.state)).then(|| self.row());
        TopicChanges { topic: self.name.to_owned(), row, ..TopicChanges::default() }
    }

    /// Adds to `changes` what `visit` does to each. It needs the whole topic in scope.
    pub(super) fn each_subscription(
        &self,
        view: &mut dyn View,
        changes: &mut TopicChanges,
        mut visit: impl FnMut(&mut Ledger) -> Result<()>,
    ) -> Result<()> {
        for name in view.subscription_names(self.name)? {
            let mut ledger = Ledger::open(view, self.name, &name)?;
            visit(&mut ledger)?;
            changes.absorb(ledger.finish()?);
        }
        Ok(())
    }

    pub(super) fn scan(
        &self,
        view: &mut dyn View,
        keyspace: Keyspace,
        scan: Scan,
    ) -> Result<Vec<Pair>> {
        Ok(view.scan(self.name, keyspace, &[scan], usize::MAX)?.pop().unwrap_or_default())
    }

    /// The first messages of `range`: about `max_bytes` of them, and all that end before the
    /// offset returned with them.
    pub(super) fn read(
        &self,
        view: &mut dyn View,
        range: Range<Offset>,
        max_bytes: usize,
    ) -> Result<(Vec<Stored>, Offset)> {
        let mut messages = Vec::new();
        if range.is_empty() {
            return Ok((messages, range.end));
        }
        let chunks = view.read_log(self.name, std::slice::from_ref(&range), max_bytes)?;
        for chunk in &chunks {
            chunk.unpack(|offset| range.contains(&offset), &mut messages);
        }
        let cut_short = chunks.iter().map(|chunk| chunk.body.len()).sum::<usize>() >= max_bytes;
        let last = chunks.last().filter(|_| cut_short);
        Ok((messages, last.map_or(range.end, |chunk| range.end.min(chunk.outline.last + 1))))
    }

    /// Reads on from `from`, across deleted stretches: 1 to `limit` messages unless it reaches the
    /// head. Returns them with the offset to go on from.
    pub(super) fn read_on(
        &self,
        view: &mut dyn View,
        mut from: Offset,
        limit: usize,
        max_bytes: usize,
    ) -> Result<(Vec<Stored>, Offset)> {
        loop {
            let mut until = from + limit as u64;
            if from < self.state.dense_from {
                let next = view.outline_log(self.name, from, 1)?.pop();
                from = next.map_or(self.head, |chunk| chunk.first.max(from));
                until = next.map_or(from, |chunk| (chunk.last + 1).max(from + limit as u64));
            }
            let range = from.min(self.head)..until.min(self.head);
            let (mut messages, mut next) = self.read(view, range, max_bytes)?;
            if let Some(first_left) = messages.get(limit) {
                next = first_left.offset;
                messages.truncate(limit);
            }
            if !messages.is_empty() || next >= self.head {
                return Ok((messages, next));
            }
            from = next;
        }
    }

    /// The messages that the log has at `offsets`, which ascend, up to about `max_bytes`.
    pub(super) fn pick(
        &self,
        view: &mut dyn View,
        offsets: &[Offset],
        max_bytes: usize,
    ) -> Result<Vec<Stored>> {
        match offsets.is_empty() {
            true => Ok(Vec::new()),
            false => Ok(picked(&view.pick(self.name, offsets, max_bytes)?, offsets)),
        }
    }

    /// How many messages `range` holds. Only a stretch with deletions costs any reading.
    pub(super) fn count(&self, view: &mut dyn View, range: Range<Offset>) -> Result<u64> {
        let mut count = range.end.saturating_sub(range.start.max(self.state.dense_from));
        let (mut from, until) = (range.start, range.end.min(self.state.dense_from));
        while from < until {
            let outlines = view.outline_log(self.name, from, 256)?;
            for chunk in outlines.iter().take_while(|chunk| chunk.first < until) {
                let part = from.max(chunk.first)..until.min(chunk.last + 1);
                count += match part == (chunk.first..chunk.last + 1) {
                    true => u64::from(chunk.count),
                    false => self.read(view, part, usize::MAX)?.0.len() as u64,
                };
            }
            from = outlines.last().map_or(until, |chunk| chunk.last + 1);
        }
        Ok(count)
    }

    pub(super) fn offset_of(&self, view: &mut dyn View, position: Position) -> Result<Offset> {
        match position {
            Position::Earliest => Ok(0),
            Position::Latest => Ok(self.head),
            Position::Offset(offset) if offset <= self.head => Ok(offset),
            Position::Offset(offset) => Err(self.past_the_end(offset)),
            Position::Time(time) => self.first_since(view, since_epoch(time)),
        }
    }

    pub(super) fn past_the_end(&self, offset: Offset) -> Error {
        let Self { name, head, .. } = self;
        Error::invalid(format!(
            "offset {offset} is past the end of topic {name:?}, whose next message gets {head}"
        ))
    }

    /// The first offset that was published at or after `time`.
    pub(super) fn first_since(&self, view: &mut dyn View, time: Micros) -> Result<Offset> {
        // Publishing mostly goes at a steady pace, so two probes in three go where that would put
        // the time. The third halves the range, which bounds the work whatever the pace was.
        let (mut low, mut high) = (0, self.head);
        let (mut low_time, mut high_time) = (None::<Micros>, None::<Micros>);
        let mut chunk_span = 0;
        for probe in 0.. {
            if low >= high {
                break;
            }
            let middle = match (low_time, high_time) {
                (None, _) => low,
                (_, None) => high - 1,
                (Some(from), Some(to)) if probe % 3 != 1 && from < to => {
                    let share = (time - from) as f64 / (to - from) as f64;
                    low + ((high - low) as f64 * share) as u64
                }
                _ => low.midpoint(high),
            };
            // Starting a little early lets one read see both sides of the time.
            let from =
                middle.min(high - 1).saturating_sub(PROBE_CHUNKS as u64 / 2 * chunk_span).max(low);
            let chunks = view.outline_log(self.name, from, PROBE_CHUNKS)?;
            chunk_span = chunks.iter().map(|it| it.last + 1 - it.first).min().unwrap_or(0);
            let (before, since) =
                chunks.split_at(chunks.partition_point(|it| it.published_at < time));
            match (before.last(), since.first()) {
                (Some(last), Some(_)) => return Ok(last.last + 1),
                (Some(last), None) => (low, low_time) = (last.last + 1, Some(last.published_at)),
                (None, first) => {
                    (high, high_time) = (from, first.map(|it| it.published_at).or(Some(time)))
                }
            }
        }
        Ok(low.min(self.head))
    }
}
