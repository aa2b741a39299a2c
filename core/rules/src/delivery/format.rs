//! The stored format's version, and how the rules encode their own values.
//!
//! ```text
//! value    0x80 0x00, version:u8, size:varint, fields, checksum:4 bytes
//! ```
//!
//! The fields are a Protocol Buffers message, so a later release can add one and an earlier one
//! skips it. No value of [format 1](super::format1) starts with those two bytes.

use bytes::{Buf, BufMut, Bytes};
use prost::Message;
use xxhash_rust::xxh3::xxh3_64;

use crate::{Error, ErrorCode, Result};

/// The format that this release writes.
///
/// A store keeps two numbers: the newest format that has written to it, and the oldest that still
/// may. A release that only adds what older ones can ignore or drop raises just the first.
pub const VERSION: u32 = 2;

const MARK: [u8; 2] = [0x80, 0x00];

/// The refusal of a store that only releases from format `oldest_writer` on may use.
pub fn too_new(store: &str, oldest_writer: impl std::fmt::Display) -> Error {
    let message = format!(
        "{store} has format {oldest_writer}, from a newer release, and this one knows formats up \
         to {VERSION}; upgrade Ackline"
    );
    Error::new(ErrorCode::Incompatible, message)
}

pub(super) fn is_tagged(bytes: &[u8]) -> bool {
    bytes.starts_with(&MARK)
}

pub(super) fn encode(value: &impl Message) -> Bytes {
    let mut out = Vec::new();
    encode_into(&mut out, value);
    out.into()
}

pub(super) fn encode_into(out: &mut Vec<u8>, value: &impl Message) {
    let start = out.len();
    out.put_slice(&MARK);
    out.put_u8(VERSION as u8);
    value.encode_length_delimited(out).expect("a vector has room for anything");
    out.put_u32(xxh3_64(&out[start..]) as u32);
}

pub(super) fn decode<T: Message + Default>(
    what: &str,
    mut bytes: &[u8],
    is_sound: fn(&T) -> bool,
) -> Result<T> {
    let value = take(what, &mut bytes)?;
    Some(value).filter(|it| bytes.is_empty() && is_sound(it)).ok_or_else(|| Error::damaged(what))
}

/// Decodes the value at the start of `bytes`, and moves past it.
pub(super) fn take<T: Message + Default>(what: &str, bytes: &mut &[u8]) -> Result<T> {
    let whole = *bytes;
    let mut checked = || {
        *bytes = bytes.strip_prefix(&MARK)?;
        let version = bytes.try_get_u8().ok()?;
        let size = prost::decode_length_delimiter(&mut *bytes).ok()?;
        let fields = bytes.split_off(..size)?;
        let sum = xxh3_64(&whole[..whole.len() - bytes.len()]) as u32;
        (bytes.try_get_u32().ok()? == sum).then_some((version, fields))
    };
    match checked().ok_or_else(|| Error::damaged(what))? {
        (version, _) if u32::from(version) > VERSION => {
            Err(too_new(&format!("the stored {what}"), version))
        }
        (_, fields) => T::decode(fields).map_err(|_| Error::damaged(what)),
    }
}

/// Numbers that lie close together take fewer bytes as the difference of each from the last.
pub(super) fn differences(numbers: impl Iterator<Item = u64>) -> Vec<i64> {
    let step = |last: &mut u64, number: u64| {
        Some(number.wrapping_sub(std::mem::replace(last, number)) as i64)
    };
    numbers.scan(0, step).collect()
}

/// Undoes [`differences`].
pub(super) fn sums(differences: &[i64]) -> impl Iterator<Item = u64> + '_ {
    differences.iter().scan(0, |sum: &mut u64, &difference| {
        *sum = sum.wrapping_add_signed(difference);
        Some(*sum)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(PartialEq, Message)]
    struct Today {
        #[prost(uint64, tag = "1")]
        count: u64,
    }

    #[derive(PartialEq, Message)]
    struct Later {
        #[prost(uint64, tag = "1")]
        count: u64,
        #[prost(string, tag = "2")]
        added: String,
    }

    #[test]
    fn releases_read_each_others_values_when_a_field_is_added() {
        let later = encode(&Later { count: 7, added: "new".into() });
        assert_eq!(decode("value", &later, |_| true), Ok(Today { count: 7 }));
        let today = encode(&Today { count: 7 });
        assert_eq!(decode("value", &today, |_| true), Ok(Later { count: 7, added: String::new() }));
    }

    #[test]
    fn a_changed_value_is_damaged_and_a_newer_one_is_incompatible() {
        let code = |bytes: &[u8]| decode::<Today>("value", bytes, |_| true).unwrap_err().code();
        let mut bytes = encode(&Today { count: 7 }).to_vec();
        for place in 0..bytes.len() {
            let mut changed = bytes.clone();
            changed[place] ^= 1;
            assert_eq!(code(&changed), ErrorCode::Storage);
        }
        bytes[MARK.len()] += 1;
        bytes.truncate(bytes.len() - 4);
        bytes.put_u32(xxh3_64(&bytes) as u32);
        assert_eq!(code(&bytes), ErrorCode::Incompatible);
    }
}
