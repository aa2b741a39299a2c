//! Batches packed into one buffer, for hosts where each value that crosses is costly.
//!
//! Numbers are little-endian. A `blob` is a `u32` length and that many bytes; a length of
//! `u32::MAX` means none. Text is UTF-8. Times are `f64` microseconds since the Unix epoch, 0 for
//! none. `headers` is a blob holding a name blob and a value blob for each header.
//!
//! ```text
//! outgoing  count:u32, then for each: delay:f64 (seconds) key:blob dedup_id:blob headers payload:blob
//! messages  count:u32 topic:blob subscription:blob receipt_prefix:blob, then for each:
//!           size:u32 (of the rest) offset:f64 published_at:f64 deadline:f64 dead_at:f64
//!           attempt:u32 partition:u32 id:blob receipt_suffix:blob key:blob headers payload:blob
//!           reason:blob native:blob
//! native    is_tombstone:u8 key:blob headers (a value may be none)
//! turn      step:u32 (0 idle, 1 run, 2 continue, 3 cancel, 4 end) count:u32 forget:u32 for each,
//!           then an input if the step is run
//! input     0:u32 and one message as above, or 1:u32 handle:u32, or 2:u32 count:u32 and its inputs
//! ```
//!
//! A receipt is the prefix followed by the suffix. Ids and receipts are ASCII. `native` is there
//! only for a broker's message that is a tombstone, or whose key or headers are not all text.

use bytes::{Buf, BufMut, Bytes};

use super::{Input, Step, Turn};
use crate::receipt::Address;
use crate::time::since_epoch;
use crate::{DeadLetter, Error, ErrorCode, Message, MessageId, Outgoing, Receipt, Result};

const NONE: u32 = u32::MAX;

/// Unpacks what a facade packed. The payloads share `packed`.
pub fn outgoing(mut packed: Bytes) -> Result<Vec<Outgoing>> {
    let count = packed.try_get_u32_le().map_err(|_| malformed())?;
    (0..count).map(|_| take_outgoing(&mut packed)).collect()
}

/// Parses receipts that are each followed by a newline. An empty one is a message that has none.
pub fn receipts(lines: &str) -> Result<Vec<Receipt>> {
    super::receipts(lines.split_terminator('\n'))
}

/// Each id followed by a newline.
pub fn ids(ids: &[MessageId]) -> String {
    ids.iter().map(|id| format!("{id}\n")).collect()
}

/// Packs messages of one subscription.
pub fn messages(messages: &[Message]) -> Vec<u8> {
    pack(messages.iter().map(|message| (message, None)))
}

/// Packs dead letters of one subscription, in the layout of messages.
pub fn dead_letters(letters: &[DeadLetter]) -> Vec<u8> {
    pack(letters.iter().map(|letter| (&letter.message, Some(letter))))
}

/// Appends a worker's turn. Its messages share the consumer's [`header`](super::Consumer::header).
pub fn turn(turn: &Turn, out: &mut Vec<u8>) {
    out.put_u32_le(match turn.step {
        Step::Idle => 0,
        Step::Run(_) => 1,
        Step::Continue => 2,
        Step::Cancel => 3,
        Step::End => 4,
    });
    out.put_u32_le(turn.forget.len() as u32);
    turn.forget.iter().for_each(|&handle| out.put_u32_le(handle));
    if let Step::Run(input) = &turn.step {
        put_input(out, input);
    }
}

fn put_input(out: &mut Vec<u8>, input: &Input) {
    match input {
        Input::Message(message) => {
            out.put_u32_le(0);
            put_sized(out, |out| put_message(out, message, None));
        }
        Input::Value(handle) => {
            out.put_u32_le(1);
            out.put_u32_le(*handle);
        }
        Input::List(inputs) => {
            out.put_u32_le(2);
            out.put_u32_le(inputs.len() as u32);
            inputs.iter().for_each(|input| put_input(out, input));
        }
    }
}

pub(super) fn put_header(out: &mut Vec<u8>, count: usize, address: Option<&Address>) {
    out.put_u32_le(count as u32);
    put_blob(out, address.map(|address| &address.topic));
    put_blob(out, address.map(|address| &address.subscription));
    put_blob(out, address.map(|address| address.receipt_prefix()));
}

fn pack<'a>(
    all: impl ExactSizeIterator<Item = (&'a Message, Option<&'a DeadLetter>)> + Clone,
) -> Vec<u8> {
    const FIXED_PART: usize = 136;
    let sizes = all.clone().map(|(message, _)| FIXED_PART + message.stored.record.len());
    let mut out = Vec::with_capacity(sizes.sum::<usize>() + 256);
    let address = all.clone().next().map(|(message, _)| &*message.origin.address);
    put_header(&mut out, all.len(), address);
    for (message, letter) in all {
        put_sized(&mut out, |out| put_message(out, message, letter));
    }
    out
}

fn put_message(out: &mut Vec<u8>, message: &Message, letter: Option<&DeadLetter>) {
    out.put_f64_le(message.offset() as f64);
    out.put_f64_le(message.stored.published_at as f64);
    out.put_f64_le(message.lease.map_or(0, |lease| lease.deadline) as f64);
    out.put_f64_le(letter.map_or(0, |letter| since_epoch(letter.dead_at)) as f64);
    out.put_u32_le(message.attempt());
    out.put_u32_le(message.partition());
    put_blob(out, Some(message.id().digits()));
    put_blob(out, message.delivery().map(|delivery| delivery.digits()));
    put_blob(out, message.key());
    put_sized(out, |out| {
        for (name, value) in message.stored.record.headers() {
            put_blob(out, Some(name));
            put_blob(out, Some(value));
        }
    });
    put_blob(out, Some(message.payload()));
    put_blob(out, letter.and_then(|letter| letter.reason.as_ref()));
    match &message.provenance.native {
        None => out.put_u32_le(NONE),
        Some(native) => put_sized(out, |out| {
            out.put_u8(native.is_tombstone.into());
            put_blob(out, native.key.as_ref());
            put_sized(out, |out| {
                for (name, value) in &native.headers {
                    put_blob(out, Some(name));
                    put_blob(out, value.as_ref());
                }
            });
        }),
    }
}

fn put_blob(out: &mut Vec<u8>, blob: Option<impl AsRef<[u8]>>) {
    let blob = blob.as_ref().map(AsRef::as_ref);
    out.put_u32_le(blob.map_or(NONE, |blob| blob.len() as u32));
    out.put_slice(blob.unwrap_or_default());
}

fn put_sized(out: &mut Vec<u8>, put: impl FnOnce(&mut Vec<u8>)) {
    out.put_u32_le(0);
    let start = out.len();
    put(out);
    let size = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&size.to_le_bytes());
}

fn take_outgoing(packed: &mut Bytes) -> Result<Outgoing> {
    let delay = super::duration("delay", packed.try_get_f64_le().map_err(|_| malformed())?)?;
    let key = take_text(packed, "key")?;
    let dedup_id = take_text(packed, "dedup_id")?;
    let mut pairs = take_blob(packed)?.unwrap_or_default();
    let payload = take_blob(packed)?.ok_or_else(malformed)?;
    let mut item = Outgoing { payload, key, delay, dedup_id, ..Outgoing::default() };
    while !pairs.is_empty() {
        let name = take_text(&mut pairs, "a header")?.ok_or_else(malformed)?;
        item = item.header(name, take_text(&mut pairs, "a header")?.ok_or_else(malformed)?);
    }
    Ok(item)
}

fn take_blob(packed: &mut Bytes) -> Result<Option<Bytes>> {
    match packed.try_get_u32_le().map_err(|_| malformed())? {
        NONE => Ok(None),
        length if length as usize <= packed.len() => Ok(Some(packed.split_to(length as usize))),
        _ => Err(malformed()),
    }
}

fn take_text(packed: &mut Bytes, name: &str) -> Result<Option<String>> {
    let text = take_blob(packed)?.map(|blob| String::from_utf8(blob.to_vec()));
    text.transpose().map_err(|_| super::lone_surrogate(name))
}

fn malformed() -> Error {
    Error::new(ErrorCode::Internal, "the SDK packed a batch wrongly; please report this")
}
