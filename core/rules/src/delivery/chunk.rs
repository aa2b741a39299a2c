//! How [records](super::record) are packed into a chunk's body.
//!
//! ```text
//! body     for each message: index:u8 (its offset less the chunk's first) size:u32 record
//! ```

use bytes::{Buf, BufMut, Bytes};

use super::labels;
use super::record::{Damage, MessageId, Parts, Record, Stored, parts, take_sized};
use super::rows::{Chunk, NewChunk, Offset, Outline};
use crate::time::Micros;
use crate::{Error, Outgoing, Result};

pub(super) const CHUNK_MESSAGES: u32 = 128;
/// Bounds what leasing one message reads. A larger message has a chunk to itself.
const CHUNK_BYTES: usize = 64 << 10;
/// The same for messages whose delays differ, which are leased at different times.
const MIXED_CHUNK_BYTES: usize = 2 << 10;
const FRAME: usize = 5;

/// Packs messages into as few chunks as hold them.
pub fn pack<'a>(items: impl Iterator<Item = (MessageId, &'a Outgoing)> + Clone) -> Vec<NewChunk> {
    let mut unpacked: usize = items.clone().map(|(_, item)| FRAME + parts(item).size()).sum();
    // Each one's tenants and priorities, and its body.
    let mut chunks: Vec<(Vec<_>, Vec<u8>)> = Vec::new();
    // The delay of the last chunk's messages, if they share one.
    let mut shared_delay = None;
    for (id, item) in items {
        let size = FRAME + parts(item).size();
        shared_delay = shared_delay.filter(|&delay| delay == item.delay);
        let most_bytes = if shared_delay.is_some() { CHUNK_BYTES } else { MIXED_CHUNK_BYTES };
        let fits = |(lanes, body): &(Vec<_>, Vec<u8>)| {
            lanes.len() < CHUNK_MESSAGES as usize && body.len() + size <= most_bytes
        };
        if !chunks.last().is_some_and(fits) {
            chunks.push((Vec::new(), Vec::with_capacity(unpacked.min(CHUNK_BYTES).max(size))));
            shared_delay = Some(item.delay);
        }
        let (lanes, body) = chunks.last_mut().expect("a chunk was just made");
        parts(item).put_framed(body, lanes.len() as u8, id);
        lanes.push((item.tenant.as_deref().unwrap_or_default(), item.priority));
        unpacked -= size;
    }
    let chunk = |(lanes, body): (Vec<_>, Vec<u8>)| NewChunk {
        count: lanes.len() as u32,
        body: body.into(),
        label: labels::encode(&lanes).into(),
    };
    chunks.into_iter().map(chunk).collect()
}

impl<'a, Headers: Iterator<Item = (&'a str, &'a str)> + Clone> Parts<'a, Headers> {
    /// The body of a chunk that holds this record alone.
    pub fn into_body(self, id: MessageId) -> Bytes {
        let mut body = Vec::with_capacity(FRAME + self.size());
        self.put_framed(&mut body, 0, id);
        body.into()
    }

    fn put_framed(self, out: &mut Vec<u8>, index: u8, id: MessageId) {
        out.put_u8(index);
        out.put_u32(self.size() as u32);
        self.put(out, id, None);
    }
}

/// Undoes [`Parts::into_body`].
pub fn only_record(body: &Bytes) -> Record {
    Record::read(body.slice(FRAME..), || MessageId([0; 16]))
}

/// The messages that `chunks` have at `offsets`, which ascend.
pub fn picked(chunks: &[Chunk], offsets: &[Offset]) -> Vec<Stored> {
    let mut messages = Vec::with_capacity(offsets.len());
    for chunk in chunks {
        let Outline { first, last, .. } = chunk.outline;
        let wanted = &offsets[offsets.partition_point(|&offset| offset < first)..];
        let wanted = &wanted[..wanted.partition_point(|&offset| offset <= last)];
        chunk.unpack(|offset| wanted.binary_search(&offset).is_ok(), &mut messages);
    }
    messages
}

/// Like [`picked`] for messages that must be there, so one that its chunk lacks comes as damaged.
/// The answer ends with the last of `chunks`, and fails if an offset before that is in none.
pub(super) fn expected(chunks: &[Chunk], offsets: &[Offset]) -> Result<Vec<Stored>> {
    let end = chunks.last().ok_or_else(|| Error::damaged("log"))?.outline.last;
    let mut found = picked(chunks, offsets).into_iter().peekable();
    let message = |&offset: &Offset| {
        found.next_if(|message| message.offset == offset).or_else(|| {
            let Outline { first, published_at, .. } =
                chunks.iter().find(|chunk| chunk.outline.last >= offset)?.outline;
            (first <= offset).then(|| lost(offset, published_at))
        })
    };
    let reached = offsets.iter().take_while(|&&offset| offset <= end);
    reached.map(message).collect::<Option<_>>().ok_or_else(|| Error::damaged("log"))
}

fn lost(offset: Offset, published_at: Micros) -> Stored {
    let record = Record::stand_in(spare_id(published_at, offset), &[], Damage::Framing);
    Stored { offset, published_at, record }
}

/// The id of a damaged message that has lost its own. It is the same at every reading.
pub(super) fn spare_id(published_at: Micros, offset: Offset) -> MessageId {
    MessageId(((published_at as u128) << 72 | u128::from(offset)).to_be_bytes())
}

impl Chunk {
    pub fn messages(&self) -> Vec<Stored> {
        let mut messages = Vec::new();
        self.unpack(|_| true, &mut messages);
        messages
    }

    /// Adds its messages at the offsets that `wanted` accepts, in order. One that cannot be read
    /// comes as a record that tells its [`damage`](Record::damage).
    pub fn unpack(&self, mut wanted: impl FnMut(Offset) -> bool, out: &mut Vec<Stored>) {
        let Outline { first, last, published_at, .. } = self.outline;
        let (frames, is_whole) = self.frames();
        for &(offset, bytes) in frames.iter().filter(|(offset, _)| wanted(*offset)) {
            let record =
                Record::read(self.body.slice_ref(bytes), || spare_id(published_at, offset));
            out.push(Stored { offset, published_at, record });
        }
        if !is_whole {
            let from = frames.last().map_or(first, |(offset, _)| offset + 1);
            let rest = (from..=last).take(CHUNK_MESSAGES as usize).filter(|&offset| wanted(offset));
            out.extend(rest.map(|offset| lost(offset, published_at)));
        }
    }

    /// Each record with its offset, up to any damage, and whether that is all of them.
    fn frames(&self) -> (Vec<(Offset, &[u8])>, bool) {
        let Outline { first, last, count, .. } = self.outline;
        let count = count.min(CHUNK_MESSAGES) as usize;
        let has_gaps = first + count as u64 != last + 1;
        let (mut frames, mut rest) = (Vec::<(Offset, _)>::with_capacity(count), &self.body[..]);
        while frames.len() < count
            && let Ok(index) = rest.try_get_u8()
            && let Some(bytes) = take_sized(&mut rest)
        {
            // A changed length can end exactly where a later frame begins.
            if !has_gaps && usize::from(index) != frames.len() && self.ends_in_damage(&frames) {
                break;
            }
            // No checksum covers the index, so it is relied on only where it has to be.
            let offset = first + if has_gaps { index.into() } else { frames.len() as u64 };
            if offset > last || frames.pop_if(|(before, _)| *before >= offset).is_some() {
                break;
            }
            frames.push((offset, bytes));
        }
        let is_whole = frames.len() == count;
        (frames, is_whole)
    }

    fn ends_in_damage(&self, frames: &[(Offset, &[u8])]) -> bool {
        let read = |bytes| Record::read(self.body.slice_ref(bytes), || MessageId([0; 16]));
        frames.last().is_some_and(|(_, bytes)| read(bytes).damage().is_some())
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

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_message_with_a_delay_of_its_own_has_few_neighbours() {
        let item = |number| Outgoing::new(vec![0; 256]).delay(Duration::from_secs(number));
        let items: Vec<_> = (0..200).map(|number| item(u64::from(number == 50))).collect();
        let chunks = pack(std::iter::repeat(MessageId([1; 16])).zip(&items));
        assert_eq!(chunks.iter().map(|chunk| chunk.count).collect::<Vec<_>>(), [50, 7, 128, 15]);
    }

    #[test]
    fn no_change_of_one_byte_alters_a_message_unnoticed_or_makes_one_vanish() {
        let items = [
            Outgoing::new("pay 300").key("ann").header("currency", "EUR"),
            Outgoing::new("").delay(Duration::from_secs(5)),
            Outgoing::new("pay 400").tenant("acme").priority(2),
        ];
        let ids = (1..).map(|number| MessageId([number; 16]));
        let NewChunk { count, body, .. } = pack(ids.zip(&items)).remove(0);
        let outline = Outline { first: 10, last: 12, count, published_at: 1 };
        let sound = Chunk { outline, body: body.clone() }.messages();
        for (place, flip) in (0..body.len()).flat_map(|place| (1..=255).map(move |it| (place, it)))
        {
            let mut changed = body.to_vec();
            changed[place] ^= flip;
            let found = Chunk { outline, body: changed.into() }.messages();
            assert_eq!(found.len(), 3);
            for (found, sound) in found.iter().zip(&sound) {
                let is_same = found.record.as_bytes() == sound.record.as_bytes();
                assert!(is_same || found.record.damage().is_some(), "byte {place} ^ {flip}");
                assert_eq!(found.offset, sound.offset);
            }
        }
    }
}
