//! The header that makes a copy of a record a dead letter: where it came from, and why it died.

use ackline_backend::Provenance;
use ackline_backend::{Dead, Received};
use ackline_rules::delivery::letters::Letter;
use ackline_rules::delivery::rows::Offset;
use ackline_rules::time::{Micros, NEVER};
use ackline_rules::{Error, ErrorCode, Result};
use serde::{Deserialize, Serialize};

use crate::record::{self, Fetched, KafkaRecord};

pub const HEADER: &[u8] = b"ackline.dead_letter";
const VERSION: u32 = 1;

/// The header's JSON.
#[derive(Default, Serialize, Deserialize)]
pub struct FailureRecord {
    pub version: u32,
    pub partition: i32,
    pub offset: Offset,
    pub published_at_us: Micros,
    pub attempt: u32,
    pub reason: Option<String>,
}

/// All that a later format is sure to have.
#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

/// The header's value.
pub fn encode(partition: i32, letter: &Letter) -> Vec<u8> {
    let failure = FailureRecord {
        version: VERSION,
        partition,
        offset: letter.message.offset,
        published_at_us: letter.message.published_at,
        attempt: letter.attempt,
        reason: letter.reason.clone(),
    };
    serde_json::to_vec(&failure).expect("plain data always encodes")
}

/// Reads a record of a dead-letter topic. One that another program put there is listed as itself,
/// with its `own` place and time.
pub fn read(
    mut copy: KafkaRecord,
    own: FailureRecord,
    own_topic: &str,
    source_topic: &str,
) -> Result<Dead> {
    let dead_at = own.published_at_us;
    let header = copy.headers.last().filter(|(name, _)| *name == HEADER);
    let json = header.and_then(|(_, json)| *json).unwrap_or_default();
    if serde_json::from_slice(json).is_ok_and(|Versioned { version }| version > VERSION) {
        let message = format!(
            "{own_topic:?} holds dead letters from a newer release of Ackline; upgrade this one"
        );
        return Err(Error::new(ErrorCode::Incompatible, message));
    }
    let (topic, failure) =
        match serde_json::from_slice(json).ok().filter(FailureRecord::is_possible) {
            Some(failure) => {
                copy.headers.pop();
                (source_topic, failure)
            }
            None => (own_topic, own),
        };
    let (body, native) = copy.convert(record::id(topic, failure.partition, failure.offset));
    let fetched =
        Fetched { offset: failure.offset, published_at: failure.published_at_us, body, native };
    let mut unpacked = Vec::new();
    fetched.chunk().unpack(|_| true, &mut unpacked);
    let stored = unpacked.pop().ok_or_else(|| Error::damaged("dead letter"))?;
    let provenance = Provenance { partition: failure.partition as u32, native: fetched.native };
    Ok(Dead {
        message: Received { stored, provenance, attempt: failure.attempt, lease: None },
        reason: failure.reason,
        detail: None,
        dead_at,
    })
}

impl FailureRecord {
    /// Whether Ackline could have written it. Other values would not fit the SDKs' types.
    fn is_possible(&self) -> bool {
        self.version == VERSION
            && self.partition >= 0
            && i64::try_from(self.offset).is_ok()
            && (0..=NEVER).contains(&self.published_at_us)
    }
}
