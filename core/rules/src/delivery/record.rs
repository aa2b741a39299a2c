//! How messages are laid out inside a chunk's body.
//!
//! Numbers are big-endian.
//!
//! ```text
//! body     for each message: index:u8 (its offset less the chunk's first) size:u32 record
//! record   id:16 bytes, delay:i64 (microseconds), key size:u16 (0xffff for no key),
//!          headers size:u32, key, headers, payload
//! headers  for each: size:u32 name size:u32 value
//! ```

use std::fmt;
use std::str::FromStr;

use bytes::{Buf, BufMut, Bytes};

use super::rows::{Chunk, NewChunk, Offset, Outline};
use crate::time::{Micros, NEVER, micros};
use crate::{Error, Outgoing, Result};

const CHUNK_MESSAGES: u32 = 128;
/// Bounds what leasing one message reads. A larger message has a chunk to itself.
const CHUNK_BYTES: usize = 64 << 10;
const ENVELOPE: usize = 5;
const FIXED_PART: usize = 30;
const NO_KEY: u16 = u16::MAX;

/// Names a message for good. Its text is 32 hexadecimal digits.
///
/// The first 7 bytes are the publisher's clock in microseconds and the rest are random.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct MessageId(#[doc(hidden)] pub [u8; 16]);

impl MessageId {
    #[doc(hidden)]
    pub fn digits(self) -> [u8; 32] {
        crate::receipt::hex_digits(self.0)
    }
}

impl fmt::Display for MessageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(str::from_utf8(&self.digits()).expect("digits are ASCII"))
    }
}

impl fmt::Debug for MessageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for MessageId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut bytes = [0; 16];
        match hex::decode_to_slice(text, &mut bytes) {
            Ok(()) => Ok(Self(bytes)),
            Err(_) => {
                Err(Error::invalid(format!("{text:?} is not a message id; pass a message's `id`")))
            }
        }
    }
}

/// One encoded message, checked once and then read in place.
#[derive(Debug, Clone)]
pub struct Record {
    bytes: Bytes,
    headers_at: u32,
    payload_at: u32,
}

impl Record {
    pub fn parse(bytes: Bytes) -> Result<Self> {
        let check = || {
            let mut sizes = bytes.get(24..FIXED_PART)?;
            let key_size = Some(sizes.get_u16()).filter(|&size| size != NO_KEY).unwrap_or(0);
            let headers_at = FIXED_PART + usize::from(key_size);
            let payload_at = headers_at.checked_add(sizes.get_u32() as usize)?;
            std::str::from_utf8(bytes.get(FIXED_PART..headers_at)?).ok()?;
            let mut headers = bytes.get(headers_at..payload_at)?;
            while !headers.is_empty() {
                take_header(&mut headers)?;
            }
            Some((headers_at as u32, payload_at as u32))
        };
        let (headers_at, payload_at) = check().ok_or_else(|| Error::damaged("message"))?;
        Ok(Self { bytes, headers_at, payload_at })
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// In bytes, as stored.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn id(&self) -> MessageId {
        MessageId(self.as_bytes().get_u128().to_be_bytes())
    }

    pub fn delay(&self) -> Micros {
        (&self.bytes[16..]).get_i64()
    }

    pub fn key(&self) -> Option<&str> {
        let has_key = (&self.bytes[24..]).get_u16() != NO_KEY;
        has_key
            .then(|| std::str::from_utf8(&self.bytes[FIXED_PART..self.headers_at as usize]).ok())?
    }

    pub fn headers(&self) -> impl Iterator<Item = (&str, &str)> {
        let mut rest = &self.bytes[self.headers_at as usize..self.payload_at as usize];
        std::iter::from_fn(move || take_header(&mut rest))
    }

    pub fn payload(&self) -> &[u8] {
        &self.bytes[self.payload_at as usize..]
    }

    pub fn shared_payload(&self) -> Bytes {
        self.bytes.slice(self.payload_at as usize..)
    }
}

fn take_sized<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let size = rest.try_get_u32().ok()?;
    rest.split_off(..size as usize)
}

fn take_header<'a>(rest: &mut &'a [u8]) -> Option<(&'a str, &'a str)> {
    let mut text = || std::str::from_utf8(take_sized(rest)?).ok();
    Some((text()?, text()?))
}

/// A record with its place in the log.
#[derive(Debug, Clone)]
pub struct Stored {
    pub offset: Offset,
    pub published_at: Micros,
    pub record: Record,
}

impl Stored {
    /// When its publish delay ends, if that is after `now`.
    pub fn delayed_until(&self, now: Micros) -> Option<Micros> {
        let delay = self.record.delay();
        Some(self.published_at.saturating_add(delay).min(NEVER))
            .filter(|&due| delay > 0 && due > now)
    }
}

/// Packs messages into as few chunks as hold them.
pub fn pack<'a>(items: impl Iterator<Item = (MessageId, &'a Outgoing)> + Clone) -> Vec<NewChunk> {
    let mut unpacked: usize = items.clone().map(|(_, item)| parts(item).packed_size()).sum();
    let mut chunks: Vec<(u32, Vec<u8>)> = Vec::new();
    for (id, item) in items {
        let size = parts(item).packed_size();
        let fits = |(count, body): &(u32, Vec<u8>)| {
            *count < CHUNK_MESSAGES && body.len() + size <= CHUNK_BYTES
        };
        if !chunks.last().is_some_and(fits) {
            chunks.push((0, Vec::with_capacity(unpacked.min(CHUNK_BYTES).max(size))));
        }
        let (count, body) = chunks.last_mut().expect("a chunk was just made");
        parts(item).put(body, *count as u8, id);
        *count += 1;
        unpacked -= size;
    }
    chunks.into_iter().map(|(count, body)| NewChunk { count, body: body.into() }).collect()
}

/// What a record is made from.
pub struct Parts<'a, Headers> {
    pub delay: Micros,
    /// Shorter than 65,535 bytes.
    pub key: Option<&'a str>,
    pub headers: Headers,
    pub payload: &'a [u8],
}

fn parts(item: &Outgoing) -> Parts<'_, impl Iterator<Item = (&str, &str)> + Clone> {
    let headers = item.headers.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    Parts { delay: micros(item.delay), key: item.key.as_deref(), headers, payload: &item.payload }
}

impl<'a, Headers: Iterator<Item = (&'a str, &'a str)> + Clone> Parts<'a, Headers> {
    /// The body of a chunk that holds this record alone.
    pub fn into_body(self, id: MessageId) -> Bytes {
        let mut body = Vec::with_capacity(self.packed_size());
        self.put(&mut body, 0, id);
        body.into()
    }

    pub fn into_record(self, id: MessageId) -> Result<Record> {
        Record::parse(self.into_body(id).slice(ENVELOPE..))
    }

    fn headers_size(&self) -> usize {
        self.headers.clone().map(|(name, value)| 8 + name.len() + value.len()).sum()
    }

    fn packed_size(&self) -> usize {
        ENVELOPE
            + FIXED_PART
            + self.key.map_or(0, str::len)
            + self.headers_size()
            + self.payload.len()
    }

    fn put(self, out: &mut Vec<u8>, index: u8, id: MessageId) {
        out.put_u8(index);
        out.put_u32((self.packed_size() - ENVELOPE) as u32);
        out.put_slice(&id.0);
        out.put_i64(self.delay);
        out.put_u16(self.key.map_or(NO_KEY, |key| key.len() as u16));
        out.put_u32(self.headers_size() as u32);
        out.put_slice(self.key.unwrap_or_default().as_bytes());
        for text in self.headers.flat_map(|(name, value)| [name, value]) {
            out.put_u32(text.len() as u32);
            out.put_slice(text.as_bytes());
        }
        out.put_slice(self.payload);
    }
}

impl Chunk {
    /// Its messages at the offsets that `wanted` accepts, in order.
    pub fn unpack(
        &self,
        mut wanted: impl FnMut(Offset) -> bool,
        out: &mut Vec<Stored>,
    ) -> Result<()> {
        let Outline { first, published_at, .. } = self.outline;
        let mut rest = &self.body[..];
        while let Ok(index) = rest.try_get_u8() {
            let bytes = take_sized(&mut rest).ok_or_else(|| Error::damaged("log"))?;
            let offset = first + u64::from(index);
            if wanted(offset) {
                let record = Record::parse(self.body.slice_ref(bytes))?;
                out.push(Stored { offset, published_at, record });
            }
        }
        Ok(())
    }

    /// The same chunk holding only `survivors`, which came from it.
    pub fn keeping(&self, survivors: &[Stored]) -> Self {
        let mut body = Vec::new();
        for stored in survivors {
            body.put_u8((stored.offset - self.outline.first) as u8);
            body.put_u32(stored.record.size() as u32);
            body.put_slice(stored.record.as_bytes());
        }
        let outline = Outline { count: survivors.len() as u32, ..self.outline };
        Self { outline, body: body.into() }
    }
}
