//! The header that makes a copy of a record a dead letter: where it came from, and why it died.

use serde::{Deserialize, Serialize};

use super::record::{self, Fetched, Wire};
use crate::broker::{Dead, Received};
use crate::delivery::letters::Letter;
use crate::delivery::rows::Offset;
use crate::message::Provenance;
use crate::time::{Micros, NEVER};
use crate::{Error, ErrorCode, Result};

pub const HEADER: &[u8] = b"ackline.dead_letter";
const VERSION: u32 = 1;

/// The header's JSON.
#[derive(Default, Serialize, Deserialize)]
pub struct Story {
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
pub fn of(partition: i32, letter: &Letter) -> Vec<u8> {
    let story = Story {
        version: VERSION,
        partition,
        offset: letter.message.offset,
        published_at_us: letter.message.published_at,
        attempt: letter.attempt,
        reason: letter.reason.clone(),
    };
    serde_json::to_vec(&story).expect("plain data always encodes")
}

/// Reads a record of a dead-letter topic. One that another program put there is listed as itself,
/// with its `own` place and time.
pub fn read(mut wire: Wire, own: Story, own_topic: &str, source_topic: &str) -> Result<Dead> {
    let dead_at = own.published_at_us;
    let header = wire.headers.last().filter(|(name, _)| *name == HEADER);
    let json = header.and_then(|(_, json)| *json).unwrap_or_default();
    if serde_json::from_slice(json).is_ok_and(|Versioned { version }| version > VERSION) {
        let message = format!(
            "{own_topic:?} holds dead letters from a newer release of Ackline; upgrade this one"
        );
        return Err(Error::new(ErrorCode::Incompatible, message));
    }
    let (topic, story) = match serde_json::from_slice(json).ok().filter(Story::is_possible) {
        Some(story) => {
            wire.headers.pop();
            (source_topic, story)
        }
        None => (own_topic, own),
    };
    let (body, native) = wire.convert(record::id(topic, story.partition, story.offset));
    let fetched =
        Fetched { offset: story.offset, published_at: story.published_at_us, body, native };
    let mut unpacked = Vec::new();
    fetched.chunk().unpack(|_| true, &mut unpacked)?;
    let stored = unpacked.pop().ok_or_else(|| Error::damaged("dead letter"))?;
    let provenance = Provenance { partition: story.partition as u32, native: fetched.native };
    Ok(Dead {
        message: Received { stored, provenance, attempt: story.attempt },
        reason: story.reason,
        dead_at,
    })
}

impl Story {
    /// Whether Ackline could have written it. Other values would not fit the SDKs' types.
    fn is_possible(&self) -> bool {
        self.version == VERSION
            && self.partition >= 0
            && i64::try_from(self.offset).is_ok()
            && (0..=NEVER).contains(&self.published_at_us)
    }
}
