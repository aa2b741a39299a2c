//! Finding a message's offset from its id.
//!
//! An id begins with its publisher's time, and the log is in the order of the store's. So a message
//! is nearly always found next to that time. The clocks may differ, though, and a message that is
//! not there may be gone. Only an index can tell. It is made when a topic first needs it, and
//! brought up to date when a search has failed, so publishing pays nothing for it.

use std::collections::BTreeSet;

use super::STEP;
use super::blocks::BlockSet;
use super::keys::Space;
use super::ledger::{Edits, pair_changes};
use super::record::{MessageId, Stored};
use super::rows::{Chunk, Keyspace, Offset};
use super::topic::Topic;
use super::view::{Scan, TopicChanges, View};
use crate::Result;
use crate::limits::HALF_READ_BYTES;
use crate::time::Micros;

/// How far around its time a message is looked for: first this many offsets, and then this many.
const REACHES: [u64; 2] = [0, 2048];

/// The most chunks that are looked in for one group. One publish makes at most half as many.
const MOST_CHUNKS: usize = 256;

pub enum Located {
    At(Offset),
    /// The log does not have it.
    Nowhere,
    /// [`extend_index`] must go on first, as far as this offset.
    Unknown {
        until: Offset,
    },
}

impl MessageId {
    fn time(self) -> Micros {
        (u128::from_be_bytes(self.0) >> 72) as Micros
    }

    /// Its place among the messages that were published with it.
    fn place(self) -> u64 {
        u64::from(u128::from_be_bytes(self.0) as u16)
    }

    /// The same for 128 neighbours in one publish, so that a chunk has few items in the index.
    fn group(self) -> u64 {
        (self.time() as u64) << 8 | (self.place() >> 7) & 0xff
    }
}

/// `until` is what the first look answered. Only that one looks where the index does not reach.
pub fn locate(
    view: &mut dyn View,
    topic: &str,
    id: MessageId,
    until: Option<Offset>,
) -> Result<Located> {
    let topic = Topic::require(view, topic)?;
    let mut read = |scans: &[Scan]| view.scan(topic.name, Keyspace::Topic, scans, usize::MAX);
    let firsts = IdIndex::of(&topic).0.onward(&[((id.group(), 0), MOST_CHUNKS)], &mut read);
    for first in firsts?.concat() {
        if let Some(offset) = find_in(view, &topic, id, first..first + 1)? {
            return Ok(Located::At(offset));
        }
    }
    if topic.state.indexed_to >= until.unwrap_or(topic.head).min(topic.head) {
        return Ok(Located::Nowhere);
    }
    if until.is_none() {
        let first = topic.first_since(view, id.time())?;
        // An id that SQL made has a random place.
        let likely = Some(first + id.place()).filter(|&it| it < topic.head).unwrap_or(first);
        let near = |offset: Offset, reach| offset.saturating_sub(reach)..offset + reach + 1;
        let mut ranges = Vec::from(REACHES.map(|reach| near(likely, reach)));
        ranges.extend((likely - first > REACHES[1]).then(|| near(first, REACHES[1])));
        for range in ranges {
            if let Some(offset) = find_in(view, &topic, id, range)? {
                return Ok(Located::At(offset));
            }
        }
    }
    Ok(Located::Unknown { until: until.unwrap_or(topic.head) })
}

/// Looks through the whole of the chunks that overlap `range`, as far as one read goes.
fn find_in(
    view: &mut dyn View,
    topic: &Topic,
    id: MessageId,
    range: std::ops::Range<Offset>,
) -> Result<Option<Offset>> {
    let chunks = view.read_log(topic.name, &[range], HALF_READ_BYTES)?;
    let mut messages = chunks.iter().flat_map(Chunk::messages);
    Ok(messages.find(|message| message.record.id() == id).map(|message| message.offset))
}

/// Adds a bounded share of the log to the index. It needs the whole topic in scope.
pub fn extend_index(view: &mut dyn View, topic: &str) -> Result<TopicChanges> {
    let mut topic = Topic::require(view, topic)?;
    let mut index = IdIndex::of(&topic);
    let next = view.outline_log(topic.name, topic.state.indexed_to, 1)?.pop();
    let range = next.map(|chunk| chunk.first..topic.head.min(chunk.first + 2 * STEP as u64));
    let chunks = view.read_log(topic.name, range.as_slice(), HALF_READ_BYTES)?;
    for chunk in &chunks {
        groups(&chunk.messages())
            .into_iter()
            .for_each(|it| index.0.insert((it, chunk.outline.first)));
    }
    let mut edits = Edits::new();
    index.finish(view, &topic, &mut edits)?;
    topic.state.indexed_to = chunks.last().map_or(topic.head, |chunk| chunk.outline.last + 1);
    Ok(TopicChanges { pairs: pair_changes(edits), ..topic.changes() })
}

fn groups(messages: &[Stored]) -> BTreeSet<u64> {
    messages.iter().map(|message| message.record.id().group()).collect()
}

/// For each chunk below the topic's `indexed_to`: the groups of its ids, with its first offset.
pub(super) struct IdIndex(BlockSet);

impl IdIndex {
    pub fn of(topic: &Topic) -> Self {
        Self(BlockSet::new(Space::Ids, topic.state.indexed_to as usize))
    }

    /// Accounts for a chunk that is to keep only `survivors`.
    pub fn trim(&mut self, topic: &Topic, chunk: &Chunk, survivors: &[Stored]) {
        if chunk.outline.first < topic.state.indexed_to {
            for &group in groups(&chunk.messages()).difference(&groups(survivors)) {
                self.0.remove((group, chunk.outline.first));
            }
        }
    }

    pub fn finish(&mut self, view: &mut dyn View, topic: &Topic, edits: &mut Edits) -> Result<()> {
        self.0.finish(edits, &mut |scans| view.scan(topic.name, Keyspace::Topic, scans, usize::MAX))
    }
}
