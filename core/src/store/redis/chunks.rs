//! Chunks as the scripts hand them over, and a cache that spares sending one again and again.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use bytes::Bytes;

use super::reply::{Reply, decimal};
use crate::delivery::rows::{Chunk, Offset, Outline};
use crate::sync::lock;
use crate::{Error, Result};

/// Only chunks of several messages are cached, and those are at most 64 KiB.
const CACHED_CHUNKS: usize = 128;

/// The stamp makes the text unique to one body, even once offsets and times repeat.
pub fn encode_outline(chunk: &Chunk, stamp: &str) -> Bytes {
    let Outline { first, last, count, published_at } = chunk.outline;
    format!("{first} {last} {count} {published_at} {} {stamp}", chunk.body.len()).into()
}

pub fn decode_outline(text: &[u8]) -> Result<Outline> {
    let mut parts = text.split(|&byte| byte == b' ');
    let mut part = || parts.next().ok_or_else(|| Error::damaged("log"));
    Ok(Outline {
        first: decimal(part()?)?,
        last: decimal(part()?)?,
        count: decimal(part()?)?,
        published_at: decimal(part()?)?,
    })
}

/// The chunk in which each reader stopped. The server says whether it is still the stored one, so
/// a stale entry costs nothing but memory.
#[derive(Default)]
pub struct ChunkCache(Mutex<HashMap<String, Arc<Cached>>>);

struct Cached {
    outline: Vec<u8>,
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
    pub fn cached_outline(&self) -> &[u8] {
        self.cached.as_ref().map_or(&[], |cached| &cached.outline)
    }

    /// Decodes the answer of `finish_reading`. The reader is expected to go on from `next`.
    pub fn finish(&self, mut reply: Reply, next: Offset) -> Result<Vec<Chunk>> {
        let (outlines, mut bodies) = (reply.bytes()?, reply.list()?);
        let mut chunks = Vec::with_capacity(bodies.remaining() + 1);
        for text in outlines.split(|&byte| byte == b'\n').filter(|text| !text.is_empty()) {
            let outline = decode_outline(text)?;
            let body = match &self.cached {
                Some(cached) if cached.outline == text => cached.body.clone(),
                _ => {
                    let body = bodies.bytes()?;
                    if outline.last >= next {
                        self.keep(Cached { outline: text.to_vec(), body: body.clone() });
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
