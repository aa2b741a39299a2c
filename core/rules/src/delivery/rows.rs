//! The rows that every log store keeps. Fields named `state` or `body` are opaque to it.

use std::collections::HashSet;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::time::Micros;

pub type Offset = u64;

/// Names one lease call. Its top bit is clear, because the stores hold it as a signed number.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Token(u64);

impl Token {
    /// Set if the delivery began as a member of a [`Run`].
    const IN_RUN: u64 = 0b01;
    /// Always set, so that no token is 0, which stands for none.
    const NOT_ZERO: u64 = 0b10;

    /// A token for the members of a new run, made from 64 random bits.
    pub fn for_run(random: u64) -> Self {
        Self(random >> 1 | Self::NOT_ZERO | Self::IN_RUN)
    }

    /// The same lease's token for a message that is not in its run.
    pub fn outside_run(self) -> Self {
        Self(self.0 & !Self::IN_RUN)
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
    /// Whether the delivery began as a member of a [`Run`]. Others never need looking for there.
    pub fn began_in_run(self) -> bool {
        self.token.0 & Token::IN_RUN != 0
    }

    /// The number under which an application's transaction pins this delivery.
    pub fn pin(self) -> u64 {
        self.token.0 ^ self.offset
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TopicRow {
    /// The offset that the next message gets. Only appending moves it.
    pub head: Offset,
    /// From here to `head`, every offset holds a message and none is delayed.
    pub plain_from: Offset,
    pub state: Bytes,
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

/// Consecutive offsets leased together, each on its first attempt.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Run {
    pub token: Token,
    pub first: Offset,
    /// Offset `first + i` is unsettled while bit `i % 8` of byte `i / 8` is set, counting from the
    /// lowest bit. A run with no bit set is deleted.
    pub open: Vec<u8>,
    pub due: Micros,
    /// The host and process that leased it.
    pub holder: String,
}

impl Run {
    /// The `open` bits of a new run of `count` offsets.
    pub fn all_open(count: u32) -> Vec<u8> {
        let mut open = vec![u8::MAX; count as usize / 8];
        if !count.is_multiple_of(8) {
            open.push((1 << (count % 8)) - 1);
        }
        open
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

    pub fn is_settled(&self) -> bool {
        self.open.iter().all(|&byte| byte == 0)
    }

    pub fn open_count(&self) -> u64 {
        self.open.iter().map(|byte| u64::from(byte.count_ones())).sum()
    }

    pub fn members(&self) -> impl Iterator<Item = Offset> + '_ {
        let end = self.first + self.open.len() as u64 * 8;
        (self.first..end).filter(|&offset| self.holds(offset))
    }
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
