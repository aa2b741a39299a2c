//! Reading a leased message.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::time::{SystemTime, UNIX_EPOCH};

use ackline::{Result, ToReceipt};

use crate::convert::Text;

/// A leased message. It belongs to its list.
// Converted during the lease, so that no reader below can fail or panic.
pub struct Message {
    core: ackline::Message,
    id: Text,
    receipt: Text,
    key: Option<Text>,
    headers: Vec<(Text, Option<Text>)>,
}

impl Message {
    pub(crate) fn new(core: ackline::Message) -> Result<Self> {
        let headers = core.raw_headers().into_iter();
        Ok(Self {
            id: Text::new(core.id().to_string()),
            receipt: Text::new(core.to_receipt()?.to_string()),
            key: core.raw_key().map(Text::new),
            headers: headers.map(|(name, value)| (Text::new(name), value.map(Text::new))).collect(),
            core,
        })
    }
}

fn microseconds(time: Option<SystemTime>) -> i64 {
    let since_epoch = time.and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    since_epoch.unwrap_or_default().as_micros() as i64
}

/// What the publish gave. The same at each delivery.
#[unsafe(no_mangle)]
pub extern "C" fn ackline_message_id(message: Option<&Message>) -> *const c_char {
    Text::lend(message.map(|message| &message.id), None)
}

/// Names this delivery to the settling calls. Copy it to keep it beyond the list.
#[unsafe(no_mangle)]
pub extern "C" fn ackline_message_receipt(message: Option<&Message>) -> *const c_char {
    Text::lend(message.map(|message| &message.receipt), None)
}

/// The bytes that were published. No NUL follows them.
#[unsafe(no_mangle)]
pub extern "C" fn ackline_message_payload(message: Option<&Message>) -> *const c_void {
    message.map_or(std::ptr::null(), |message| message.core.payload().as_ptr().cast())
}

#[unsafe(no_mangle)]
pub extern "C" fn ackline_message_payload_size(message: Option<&Message>) -> usize {
    message.map_or(0, |message| message.core.payload().len())
}

/// The key, or NULL if it has none. A NUL follows it, but another publisher's key may hold any
/// bytes, so `size` gets its length. `size` may be NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ackline_message_key(
    message: Option<&Message>,
    size: Option<&mut MaybeUninit<usize>>,
) -> *const c_char {
    Text::lend(message.and_then(|message| message.key.as_ref()), size)
}

#[unsafe(no_mangle)]
pub extern "C" fn ackline_message_header_count(message: Option<&Message>) -> usize {
    message.map_or(0, |message| message.headers.len())
}

/// A header's name, or NULL past the end. `size` is as for the key.
#[unsafe(no_mangle)]
pub extern "C" fn ackline_message_header_name(
    message: Option<&Message>,
    index: usize,
    size: Option<&mut MaybeUninit<usize>>,
) -> *const c_char {
    Text::lend(message.and_then(|message| Some(&message.headers.get(index)?.0)), size)
}

/// A header's value, or NULL past the end and for a Kafka header that has none. `size` is as for
/// the key.
#[unsafe(no_mangle)]
pub extern "C" fn ackline_message_header_value(
    message: Option<&Message>,
    index: usize,
    size: Option<&mut MaybeUninit<usize>>,
) -> *const c_char {
    Text::lend(message.and_then(|message| message.headers.get(index)?.1.as_ref()), size)
}

/// Which attempt this is, from 1.
#[unsafe(no_mangle)]
pub extern "C" fn ackline_message_attempt(message: Option<&Message>) -> u32 {
    message.map_or(0, |message| message.core.attempt())
}

/// Its place in the topic or partition, from 0. Always 0 on SQS.
#[unsafe(no_mangle)]
pub extern "C" fn ackline_message_offset(message: Option<&Message>) -> u64 {
    message.map_or(0, |message| message.core.offset())
}

/// Its Kafka partition, and 0 elsewhere.
#[unsafe(no_mangle)]
pub extern "C" fn ackline_message_partition(message: Option<&Message>) -> u32 {
    message.map_or(0, |message| message.core.partition())
}

/// Whether it is a Kafka record with no value, whose payload then reads as empty.
#[unsafe(no_mangle)]
pub extern "C" fn ackline_message_is_tombstone(message: Option<&Message>) -> bool {
    message.is_some_and(|message| message.core.is_tombstone())
}

/// When it was published, in microseconds since the Unix epoch by the back end's clock.
#[unsafe(no_mangle)]
pub extern "C" fn ackline_message_published_at(message: Option<&Message>) -> i64 {
    microseconds(message.map(|message| message.core.published_at()))
}

/// When the lease ends as it was first granted, in the same unit.
#[unsafe(no_mangle)]
pub extern "C" fn ackline_message_deadline(message: Option<&Message>) -> i64 {
    microseconds(message.and_then(|message| message.core.deadline()))
}
