//! Chunks as the scripts hand them over, and a cache that spares sending one again and again.
//!
//! A log's index holds an entry for each chunk, scored by its last offset:
//!
//! ```text
//! <first> <last> <seconds> <microseconds> <count> <size> <stamp>
//! <first> <last> <seconds> <microseconds> 1 <size> =<body>
//! ```
//!
//! The two times add up to when it was published. The first form has its body in the log's hash,
//! and its stamp makes the text unique to that body, even once offsets and times repeat. The second
//! spares a small message that was published alone the hash's memory and commands.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use bytes::Bytes;

use crate::reply::{Reply, decimal};
use ackline_backend::sync::lock;
use ackline_rules::delivery::rows::{Chunk, Offset, Outline};
use ackline_rules::time::{Micros, SECOND};
use ackline_rules::{Error, Result};

/// Only chunks of several messages are cached, and those are at most 64 KiB.
const CACHED_CHUNKS: usize = 128;

/// Reading outlines also reads the bodies in their entries, so those stay small.
const LARGEST_INLINE: usize = 512;
const NUMBERS: usize = 6;

/// How a chunk is stored, but for its offsets and time.
pub struct Placement {
    /// The entry from its count on.
    pub ending: Vec<u8>,
    /// What goes in the log's hash.
    pub body: Option<Bytes>,
}

impl Placement {
    /// `offsets` is how many it spans. Clean-up never rewrites a chunk that spans one, so a chunk
    /// keeps its form.
    pub fn new(offsets: u64, count: u32, body: &Bytes, stamp: &str) -> Self {
        let is_inline = offsets == 1 && body.len() <= LARGEST_INLINE;
        let numbers = format!(" {count} {} ", body.len());
        match is_inline {
            true => Self { ending: [numbers.as_bytes(), b"=", body].concat(), body: None },
            false => Self { ending: (numbers + stamp).into(), body: Some(body.clone()) },
        }
    }

    pub fn entry(&self, outline: &Outline) -> Bytes {
        let Outline { first, last, published_at, .. } = outline;
        [format!("{first} {last} 0 {published_at}").as_bytes(), &self.ending].concat().into()
    }
}

/// The outline, and the body if the entry holds it.
pub fn decode_entry(entry: &Bytes) -> Result<(Outline, Option<Bytes>)> {
    let mut parts = entry.splitn(NUMBERS + 1, |&byte| byte == b' ');
    let mut part = || parts.next().ok_or_else(|| Error::damaged("log"));
    let (first, last) = (decimal(part()?)?, decimal(part()?)?);
    let (seconds, micros): (Micros, Micros) = (decimal(part()?)?, decimal(part()?)?);
    let published_at = seconds.saturating_mul(SECOND).saturating_add(micros);
    let (count, _size) = (decimal(part()?)?, part()?);
    let body = part()?.strip_prefix(b"=").map(|body| entry.slice_ref(body));
    Ok((Outline { first, last, count, published_at }, body))
}

/// The chunk in which each reader stopped. The server says whether it is still the stored one, so
/// a stale entry costs nothing but memory.
#[derive(Default)]
pub struct ChunkCache(Mutex<HashMap<String, Arc<Cached>>>);

struct Cached {
    entry: Bytes,
    body: Bytes,
}

impl ChunkCache {
    /// `reader` is any text that tells the readers of different logs and places apart.
    pub fn start<'a>(&'a self, reader: &'a str) -> Reading<'a> {
        Reading { cache: self, reader, cached: lock(&self.0).get(reader).cloned() }
    }
}

pub struct Reading<'a> {
    cache: &'a ChunkCache,
    reader: &'a str,
    cached: Option<Arc<Cached>>,
}

impl Reading<'_> {
    /// Tells a script which body to leave out.
    pub fn cached_entry(&self) -> &[u8] {
        self.cached.as_ref().map_or(&[], |cached| &cached.entry)
    }

    /// Decodes what `read_chunks` added. The reader is expected to go on from `next`.
    pub fn finish(&self, mut reply: Reply, next: Offset) -> Result<Vec<Chunk>> {
        let mut chunks = Vec::with_capacity(reply.remaining());
        while reply.remaining() > 0 {
            let entry = reply.bytes()?;
            let (outline, inline) = decode_entry(&entry)?;
            let body = match (inline, &self.cached) {
                (Some(body), _) => body,
                (None, Some(cached)) if cached.entry == entry => cached.body.clone(),
                (None, _) => {
                    let body = reply.bytes()?;
                    if outline.last >= next {
                        self.keep(Cached { entry, body: body.clone() });
                    }
                    body
                }
            };
            chunks.push(Chunk { outline, body });
        }
        Ok(chunks)
    }

    fn keep(&self, chunk: Cached) {
        let mut cache = lock(&self.cache.0);
        if cache.len() >= CACHED_CHUNKS && !cache.contains_key(self.reader) {
            cache.clear();
        }
        cache.insert(self.reader.to_owned(), Arc::new(chunk));
    }
}
