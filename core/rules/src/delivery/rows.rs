//! The rows that every log store keeps. Fields named `state` or `body` are opaque to it.

use std::collections::HashSet;

use bytes::Bytes;

use super::record::MessageId;
use crate::time::{Micros, SECOND};

pub type Offset = u64;

/// Names a [`Run`]. Its top bit is clear, because the stores hold it as a signed number. Its two
/// lowest bits are its [`RunKind`], so that a call can settle a delivery without reading anything.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Token(u64);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RunKind {
    /// First attempts straight from the log. The run is all that is stored about them.
    Plain = 0b11,
    /// Each member has an entry, which the rules remove once they hear of its ack.
    Parked = 0b01,
    /// The same on an ordered subscription, where an ack may free a key.
    Ordered = 0b00,
}

impl Token {
    const KIND: u64 = 0b11;
    /// Always set in a new token, so that none is 0, which stands for no token.
    const NOT_ZERO: u64 = 0b100;
    /// Its deliveries count toward a cap, so even an ack gives other workers something to do.
    const COUNTED: u64 = 0b1000;

    /// A token for a plain run, made from 64 random bits.
    pub fn for_run(random: u64) -> Self {
        Self(random >> 1 | Self::NOT_ZERO | RunKind::Plain as u64).counted(false)
    }

    pub fn counted(self, is_counted: bool) -> Self {
        Self(self.0 & !Self::COUNTED | if is_counted { Self::COUNTED } else { 0 })
    }

    pub fn is_counted(self) -> bool {
        self.0 & Self::COUNTED != 0
    }

    /// The token of the same lease's run with this number. It differs in its kind and in bits
    /// 30 to 43, which are above those in which offsets do, so that no two share a [pin](Delivery::pin).
    pub fn sibling(self, number: usize, kind: RunKind) -> Self {
        Self((self.0 & !Self::KIND ^ (number as u64) << 30) | Self::NOT_ZERO | kind as u64)
    }

    /// `None` for a delivery that format 1 stored without a run.
    pub fn kind(self) -> Option<RunKind> {
        let kinds = [RunKind::Plain, RunKind::Parked, RunKind::Ordered];
        kinds.into_iter().find(|&kind| self.0 & Self::KIND == kind as u64)
    }

    pub const fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    pub const fn bits(self) -> u64 {
        self.0
    }
}

/// One hand-out of one message.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Delivery {
    pub token: Token,
    pub offset: Offset,
}

impl Delivery {
    /// The number under which an application's transaction pins this delivery.
    pub fn pin(self) -> u64 {
        self.token.0 ^ self.offset
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TopicRow {
    /// The offset that the next message gets. Only appending moves it.
    pub head: Offset,
    /// From here to `head`, every offset holds a message.
    pub plain_from: Offset,
    /// Only appending changes it: a store ignores it in a row that it is given to write.
    pub delays: Delays,
    /// No message at or after this offset has a priority. It is kept and rounded as `delays` are.
    pub priority_end: Offset,
    pub dedup_window: Micros,
    /// Whether messages can grow too old to be leased.
    pub has_max_age: bool,
    pub state: Bytes,
}

/// Bounds on a topic's publish delays. A store may round both up, so that it seldom writes them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Delays {
    /// No message at or after this offset was published with a delay.
    pub end: Offset,
    /// Every delay is over by this time.
    pub until: Micros,
}

impl Delays {
    /// How far a store rounds them up.
    pub const SPARE: Self = Self { end: 256, until: SECOND };

    /// Whether some message from `offset` on may still be delayed.
    pub fn reach(self, offset: Offset, now: Micros) -> bool {
        offset < self.end && now < self.until
    }
}

/// What one publish adds to a topic.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Append {
    pub chunks: Vec<NewChunk>,
    /// The longest delay of any of its messages, or 0.
    pub longest_delay: Micros,
    /// Whether any of its messages has a priority.
    pub has_priority: bool,
    /// Each `dedup_id`, none twice, with the id of its message.
    pub dedup_ids: Vec<(String, MessageId)>,
}

impl Append {
    pub fn is_empty(&self) -> bool {
        self.chunks.is_empty()
    }

    /// How many messages it has.
    pub fn count(&self) -> u64 {
        self.chunks.iter().map(|chunk| u64::from(chunk.count)).sum()
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SubscriptionRow {
    /// The first offset that no lease has looked at.
    pub cursor: Offset,
    /// From this time on, a lease needs the rules. 0 means always.
    pub gate: Micros,
    pub state: Bytes,
}

/// Messages that wait for their offsets: 1 to 128 of them.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NewChunk {
    pub count: u32,
    pub body: Bytes,
    /// Unless it is empty, the store keeps it as [`pairs`](super::labels::pairs) says.
    pub label: Bytes,
}

/// The messages published at offsets `first..=last`, less those cleaned up since.
///
/// `first`, `last` and `published_at` never change, and chunks never overlap.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Chunk {
    pub outline: Outline,
    pub body: Bytes,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Outline {
    pub first: Offset,
    pub last: Offset,
    /// How many messages are left in it: at least one.
    pub count: u32,
    pub published_at: Micros,
}

/// Messages that were leased together. A delivery is live while it is a member of its run.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Run {
    pub token: Token,
    /// A run with none left is deleted.
    pub members: Members,
    /// No member's lease ends before this time, unless a [`Note`] says so.
    pub due: Micros,
    /// The host and process that leased it.
    pub holder: String,
    /// Usually empty.
    pub state: Bytes,
}

/// A set of offsets that lie close together.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Members {
    pub first: Offset,
    /// Offset `first + i` is a member while bit `i % 8` of byte `i / 8` is set, counting from the
    /// lowest bit.
    pub open: Vec<u8>,
}

impl Members {
    /// The most offsets that the bits cover.
    pub const SPAN: u64 = 1 << 15;

    pub fn consecutive(first: Offset, count: u32) -> Self {
        let mut open = vec![u8::MAX; count as usize / 8];
        if !count.is_multiple_of(8) {
            open.push((1 << (count % 8)) - 1);
        }
        Self { first, open }
    }

    pub fn add(&mut self, offset: Offset) {
        let index = (offset - self.first) as usize;
        self.open.resize(self.open.len().max(index / 8 + 1), 0);
        self.open[index / 8] |= 1 << (index % 8);
    }

    /// Clears one member, and says whether it was open.
    pub fn clear(&mut self, offset: Offset) -> bool {
        let was_open = self.holds(offset);
        if was_open {
            let index = offset - self.first;
            self.open[index as usize / 8] &= !(1 << (index % 8));
        }
        was_open
    }

    pub fn holds(&self, offset: Offset) -> bool {
        let Some(index) = offset.checked_sub(self.first) else {
            return false;
        };
        let byte = usize::try_from(index / 8).ok().and_then(|at| self.open.get(at));
        byte.is_some_and(|byte| byte & (1 << (index % 8)) != 0)
    }

    pub fn is_empty(&self) -> bool {
        self.open.iter().all(|&byte| byte == 0)
    }

    pub fn count(&self) -> u64 {
        self.open.iter().map(|byte| u64::from(byte.count_ones())).sum()
    }

    pub fn iter(&self) -> impl Iterator<Item = Offset> + '_ {
        let bytes = (self.first..).step_by(8).zip(&self.open).filter(|(_, byte)| **byte != 0);
        bytes.flat_map(|(first, byte)| {
            (0..8).filter(move |bit| byte & (1 << bit) != 0).map(move |bit| first + bit)
        })
    }
}

/// What one settling call asks of one run.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RunSettlement {
    pub token: Token,
    /// The offsets to clear if they are members. They ascend, and there may be none.
    pub clear: Vec<Offset>,
    /// The body of a [`Note`] to leave, if the run exists.
    pub note: Option<Bytes>,
}

/// A settling call that a store has confirmed, and that the rules have yet to apply.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Note {
    /// Names it within its subscription, for as long as it is stored.
    pub id: u64,
    pub at: Micros,
    pub token: Token,
    /// The run's members just before the call.
    pub members: Members,
    pub body: Bytes,
}

/// A key and its value. Keys are 1 to 1,100 bytes and sort bytewise; values may be empty.
pub type Pair = (Vec<u8>, Bytes);

/// One of a topic's ordered maps of [`Pair`]s.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Keyspace<'a> {
    /// The topic's own.
    Topic,
    /// A subscription's unsettled messages.
    Open(&'a str),
    /// What a subscription keeps across a seek: dead letters and redriven copies.
    Kept(&'a str),
}

/// Acks made in applications' own transactions, which only PostgreSQL allows.
#[derive(Debug, Default)]
pub struct Outside {
    /// Committed, but not yet applied to the rows.
    pub acked: Vec<Delivery>,
    /// The [`Delivery::pin`] of each ack whose transaction is still open. Extra numbers do no harm.
    pub pinned: HashSet<u64>,
}
