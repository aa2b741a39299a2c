//! The delivery rules, written once for every log store.
//!
//! They do no I/O and read no clock: each is a function from a [`view::View`] to
//! [`view::Changes`]. Those about one subscription are methods of [`ledger::Ledger`].

pub mod clean_up;
pub mod expiry;
mod inspect;
mod keys;
pub mod lease;
pub mod ledger;
pub mod letters;
mod lines;
mod page;
mod position;
pub mod publish;
pub mod record;
pub mod rows;
pub mod settle;
pub mod subscription;
pub mod topic;
pub mod view;

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Result};

/// About how many messages one transaction handles when a call has more to do than it asked for.
const STEP: usize = 4096;

fn encode(value: &impl Serialize) -> Bytes {
    postcard::to_stdvec(value).expect("plain data always encodes").into()
}

/// `is_sound` lets damage that still decodes be refused, before sums of its numbers overflow.
fn decode<T: DeserializeOwned>(what: &str, bytes: &[u8], is_sound: fn(&T) -> bool) -> Result<T> {
    postcard::from_bytes(bytes).ok().filter(is_sound).ok_or_else(|| Error::damaged(what))
}

/// Whether Ackline could have stored these counts, offsets or times.
fn are_possible<T: Into<i128>>(numbers: impl IntoIterator<Item = T>) -> bool {
    numbers.into_iter().all(|number| (0..1 << 60).contains(&number.into()))
}
