//! A topic on its way from one store to another.
//!
//! Until the copy is whole, the topic's state is a [`Mark`], which every rule refuses.

use bytes::{Buf, Bytes};

use super::publish::dedup_digest;
use super::record::MessageId;
use super::rows::{Chunk, Delays, Offset, TopicRow};
use crate::time::Micros;
use crate::{Error, Result};

/// No topic's settings begin like this, so a release that knows no marks refuses the topic too.
const MARK: &[u8] = b"unfinished copy ";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Mark {
    /// Random. Only this run of the copy may write to the topic.
    pub run: u64,
    /// The source's digest, once all the rows of all its topics are in the target.
    pub verified: Option<u64>,
}

impl Mark {
    pub fn of(row: &TopicRow) -> Option<Self> {
        let mut numbers = row.state.strip_prefix(MARK)?;
        Some(Self { run: numbers.try_get_u64().ok()?, verified: numbers.try_get_u64().ok() })
    }

    /// The row that stands in for `source`. Its log begins empty, at the source's head, so a
    /// publish that comes too early takes no offset of the copy's.
    pub fn on(self, source: &TopicRow) -> TopicRow {
        let numbers = [self.run].into_iter().chain(self.verified).flat_map(u64::to_be_bytes);
        let state = Bytes::from_iter(MARK.iter().copied().chain(numbers));
        TopicRow { plain_from: source.head, state, ..source.clone() }
    }
}

pub fn refuse_unfinished(topic: &str, row: &TopicRow) -> Result<()> {
    match Mark::of(row) {
        None => Ok(()),
        Some(_) => Err(Error::unavailable(format!(
            "topic {topic:?} is an unfinished copy; wait for `ackline copy`, run that again, or \
             delete the topic"
        ))),
    }
}

/// Rows that otherwise only appending makes, with the offsets and times that another store gave.
#[derive(Debug, Default)]
pub struct Copied {
    /// The topic's `delays` and `priority_end`.
    pub bounds: Option<(Delays, Offset)>,
    /// They lie below `plain_from`, so the head stays.
    pub chunks: Vec<Chunk>,
    /// No key appears twice. A store passes over those that it cannot keep.
    pub dedup_uses: Vec<DedupUse>,
}

#[derive(Debug, Clone)]
pub struct DedupUse {
    pub key: DedupKey,
    pub message: MessageId,
    pub at: Micros,
}

/// What a store has left of a `dedup_id`.
#[derive(Debug, Clone)]
pub enum DedupKey {
    Whole(String),
    /// Its first bytes, then its digest.
    Shortened(Vec<u8>),
    Digest([u8; 16]),
    /// The digest of the topic's name and the id together.
    TopicDigest([u8; 16]),
}

impl DedupKey {
    /// The [`dedup_digest`] of the id alone.
    pub fn digest(&self) -> Option<[u8; 16]> {
        match self {
            Self::Whole(dedup_id) => Some(dedup_digest(dedup_id)),
            Self::Shortened(key) => key.last_chunk().copied(),
            Self::Digest(digest) => Some(*digest),
            Self::TopicDigest(_) => None,
        }
    }
}
