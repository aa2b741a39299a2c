//! Between SQS's messages and Ackline's.
//!
//! Text travels as the body and headers as attributes. Whatever SQS cannot carry that way goes
//! into one attribute, `ackline`, which holds an [`Envelope`] as JSON.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use aws_sdk_sqs::types::{Message, MessageAttributeValue, MessageSystemAttributeName as System};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use crate::broker::{Dead, Received, unsupported};
use crate::delivery::record::{Parts, Stored};
use crate::message::{Native, Provenance};
use crate::time::Micros;
use crate::{Error, ErrorCode, MessageId, Outgoing, Result, process};

pub const MESSAGE_BYTES: usize = 1 << 20;
const MOST_ATTRIBUTES: usize = 10;
const LONGEST_DELAY: Duration = Duration::from_secs(900);
const ENVELOPE: &str = "ackline";
const VERSION: u32 = 1;

/// Starts the name of a FIFO group that is not a key.
const OWN_GROUP: &str = "ackline-";

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Envelope {
    version: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    body: Option<Encoding>,
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<String>,
    /// Each one's data type, and its value in base64.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    attributes: BTreeMap<String, (String, String)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    origin: Option<Origin>,
    #[serde(skip_serializing_if = "Option::is_none")]
    death: Option<Death>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Encoding {
    Base64,
    Empty,
}

/// Keeps a copy's identity.
#[derive(PartialEq, Serialize, Deserialize)]
struct Origin {
    id: String,
    published_at_us: Micros,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Death {
    pub queue: String,
    pub attempt: u32,
    pub reason: Option<String>,
}

#[derive(Clone, Default)]
struct Content {
    payload: Bytes,
    key: Option<String>,
    /// Each one's data type and value.
    attributes: BTreeMap<String, (String, Bytes)>,
}

/// A received message.
pub struct Parcel {
    pub id: MessageId,
    /// SQS's own id, which differs from `id` in a copy.
    pub sqs_id: MessageId,
    pub handle: String,
    pub group: Option<String>,
    pub receives: u32,
    pub published_at: Micros,
    pub death: Option<Death>,
    sent_at: Micros,
    content: Content,
}

/// A message ready to send.
pub struct Posting {
    pub body: String,
    pub attributes: HashMap<String, MessageAttributeValue>,
    pub group: Option<String>,
    pub dedup_id: Option<String>,
    pub delay: Option<i32>,
}

/// SQS's ids are UUIDs, which become the same digits without hyphens.
pub fn message_id(sqs_id: &str) -> MessageId {
    sqs_id
        .replace('-', "")
        .parse()
        .unwrap_or_else(|_| MessageId(xxh3_128(sqs_id.as_bytes()).to_be_bytes()))
}

fn as_sqs_text(bytes: &[u8]) -> Option<&str> {
    let is_allowed = |c| matches!(c, '\t' | '\n' | '\r' | ' '..='\u{fffd}' | '\u{10000}'..);
    std::str::from_utf8(bytes).ok().filter(|text| !text.is_empty() && text.chars().all(is_allowed))
}

fn is_attribute_name(name: &str) -> bool {
    let is_legal = |part: &str| {
        !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
    };
    let is_reserved =
        ["aws.", "amazon."].iter().any(|prefix| name.to_ascii_lowercase().starts_with(prefix));
    name.len() <= 256 && name.split('.').all(is_legal) && !is_reserved && name != ENVELOPE
}

/// A FIFO group or deduplication id for any text: itself where SQS allows that.
fn fifo_name(text: &str) -> String {
    let is_legal =
        (1..=128).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_graphic());
    if is_legal && !text.starts_with(OWN_GROUP) {
        text.to_owned()
    } else {
        format!("{OWN_GROUP}{:x}", xxh3_128(text.as_bytes()))
    }
}

fn unique_fifo_name() -> String {
    format!("{OWN_GROUP}{:x}-{:x}", process::random(), process::random())
}

fn attribute(kind: &str, value: &[u8]) -> Option<MessageAttributeValue> {
    let builder = MessageAttributeValue::builder().data_type(kind);
    let builder = match kind.starts_with("Binary") {
        true => builder.binary_value(value.to_vec().into()),
        false => builder.string_value(as_sqs_text(value)?),
    };
    builder.build().ok()
}

impl Posting {
    pub fn of_outgoing(item: &Outgoing, is_fifo: bool) -> Result<Self> {
        if item.delay > if is_fifo { Duration::ZERO } else { LONGEST_DELAY } {
            return Err(unsupported(
                "SQS delays a message by at most 900 seconds, and only on a standard queue",
            ));
        }
        if item.dedup_id.is_some() && !is_fifo {
            return Err(unsupported(
                "SQS deduplicates only on a FIFO queue, whose name ends in .fifo",
            ));
        }
        let headers = item
            .headers
            .iter()
            .map(|(name, value)| (name.clone(), ("String".to_owned(), value.clone().into())));
        let content = Content {
            payload: item.payload.clone(),
            key: item.key.clone(),
            attributes: headers.collect(),
        };
        let mut posting = Self::new(&content, Envelope::default(), is_fifo);
        posting.delay = (!item.delay.is_zero()).then(|| item.delay.as_secs_f64().ceil() as i32);
        posting.dedup_id = item.dedup_id.as_deref().map(fifo_name).or(posting.dedup_id);
        if posting.size() > MESSAGE_BYTES {
            let message = format!(
                "a message has {} bytes as SQS carries it (binary data grows by a third) and the limit is {MESSAGE_BYTES}; store the data elsewhere and publish a reference to it",
                posting.size()
            );
            return Err(Error::new(ErrorCode::TooLarge, message));
        }
        Ok(posting)
    }

    /// A copy of `parcel`: a dead letter, or with no `death` a redriven one. One that is nearly
    /// too large gives up its story rather than be refused.
    pub fn copy_of(parcel: &Parcel, death: Option<Death>, is_fifo: bool) -> Self {
        let origin =
            Some(Origin { id: parcel.id.to_string(), published_at_us: parcel.published_at });
        let posting =
            Self::new(&parcel.content, Envelope { origin, death, ..Envelope::default() }, is_fifo);
        if posting.size() <= MESSAGE_BYTES {
            posting
        } else {
            Self::new(&parcel.content, Envelope::default(), is_fifo)
        }
    }

    fn new(content: &Content, mut envelope: Envelope, is_fifo: bool) -> Self {
        let body;
        (body, envelope.body) = match as_sqs_text(&content.payload) {
            Some(text) => (text.to_owned(), None),
            None if content.payload.is_empty() => ("-".to_owned(), Some(Encoding::Empty)),
            None => (BASE64.encode(&content.payload), Some(Encoding::Base64)),
        };
        // Dead letters that shared a group would hide each other from a listing.
        let group_key = content.key.as_deref().filter(|_| envelope.death.is_none());
        let group = is_fifo.then(|| group_key.map_or_else(unique_fifo_name, fifo_name));
        envelope.key = content.key.clone().filter(|key| group.as_ref() != Some(key));

        let native = |(name, (kind, value)): (&String, &(String, Bytes))| {
            Some((name.clone(), attribute(kind, value).filter(|_| is_attribute_name(name))?))
        };
        let mut attributes: Vec<_> =
            content.attributes.iter().filter_map(native).take(MOST_ATTRIBUTES).collect();
        if envelope != Envelope::default() || attributes.len() < content.attributes.len() {
            attributes.truncate(MOST_ATTRIBUTES - 1);
            let left_out = content
                .attributes
                .iter()
                .filter(|(name, _)| attributes.iter().all(|(taken, _)| taken != *name));
            envelope.attributes = left_out
                .map(|(name, (kind, value))| (name.clone(), (kind.clone(), BASE64.encode(value))))
                .collect();
            let json = serde_json::to_string(&Envelope { version: VERSION, ..envelope })
                .expect("plain data always encodes");
            // The only characters that JSON leaves bare and SQS refuses.
            let json = json.replace('\u{fffe}', "\\ufffe").replace('\u{ffff}', "\\uffff");
            attributes.extend(
                attribute("String", json.as_bytes()).map(|value| (ENVELOPE.to_owned(), value)),
            );
        }
        Self {
            body,
            attributes: attributes.into_iter().collect(),
            group,
            dedup_id: is_fifo.then(unique_fifo_name),
            delay: None,
        }
    }

    /// As SQS counts it.
    pub fn size(&self) -> usize {
        let size = |(name, value): (&String, &MessageAttributeValue)| {
            name.len() + value.data_type.len() + value_of(value).len()
        };
        self.body.len() + self.attributes.iter().map(size).sum::<usize>()
    }
}

fn value_of(attribute: &MessageAttributeValue) -> &[u8] {
    let binary = || attribute.binary_value().map(AsRef::as_ref);
    attribute.string_value().map(str::as_bytes).or_else(binary).unwrap_or_default()
}

impl Parcel {
    pub fn parse(message: Message) -> Result<Self> {
        let system = message.attributes.unwrap_or_default();
        let number = |name| system.get(&name).and_then(|text| text.parse::<u32>().ok());
        let sent_at = system
            .get(&System::SentTimestamp)
            .and_then(|text| text.parse::<Micros>().ok())
            .unwrap_or(0)
            .saturating_mul(1000);
        let group = system.get(&System::MessageGroupId).cloned();
        let attributes = message.message_attributes.unwrap_or_default().into_iter();
        let mut content = Content {
            payload: message.body.unwrap_or_default().into(),
            key: group.clone().filter(|group| !group.starts_with(OWN_GROUP)),
            attributes: attributes
                .map(|(name, value)| {
                    (name, (value.data_type.clone(), Bytes::copy_from_slice(value_of(&value))))
                })
                .collect(),
        };
        let Envelope { origin, death, .. } = content.open_envelope()?;
        let receives = number(System::ApproximateReceiveCount).unwrap_or(1);
        // A letter that the queue's own policy moved names its source and nothing more.
        let source =
            system.get(&System::DeadLetterQueueSourceArn).and_then(|arn| arn.rsplit(':').next());
        let moved = source.map(|queue| Death { queue: queue.to_owned(), attempt: 0, reason: None });
        let sqs_id = message_id(&message.message_id.unwrap_or_default());
        let (id, published_at) = origin
            .map_or((sqs_id, sent_at), |origin| (message_id(&origin.id), origin.published_at_us));
        let handle = message.receipt_handle.unwrap_or_default();
        Ok(Self {
            id,
            sqs_id,
            handle,
            group,
            receives,
            published_at,
            death: death.or(moved),
            sent_at,
            content,
        })
    }

    pub fn size(&self) -> usize {
        self.content.payload.len()
    }

    pub fn to_received(&self, attempt: u32) -> Result<Received> {
        let Content { payload, key, attributes } = &self.content;
        let is_text = |kind: &str| !kind.starts_with("Binary");
        let headers: Vec<_> = attributes
            .iter()
            .filter(|(_, (kind, _))| is_text(kind))
            .filter_map(|(name, (_, value))| {
                Some((name.as_str(), std::str::from_utf8(value).ok()?))
            })
            .collect();
        let native = (headers.len() < attributes.len()).then(|| Native {
            key: key.clone().map(Bytes::from),
            headers: attributes
                .iter()
                .map(|(name, (_, value))| (name.clone().into(), Some(value.clone())))
                .collect(),
            is_tombstone: false,
        });
        let record =
            Parts { delay: 0, key: key.as_deref(), headers: headers.iter().copied(), payload }
                .into_record(self.id)?;
        let stored = Stored { offset: 0, published_at: self.published_at, record };
        Ok(Received {
            stored,
            provenance: Provenance { partition: 0, native: native.map(Arc::new) },
            attempt,
        })
    }

    pub fn to_dead_letter(&self) -> Result<Dead> {
        let (attempt, reason) =
            self.death.clone().map_or((0, None), |death| (death.attempt, death.reason));
        Ok(Dead { message: self.to_received(attempt)?, reason, dead_at: self.sent_at })
    }
}

impl Content {
    /// Applies the envelope. An attribute of that name that makes no sense is another program's.
    fn open_envelope(&mut self) -> Result<Envelope> {
        let json = self
            .attributes
            .get(ENVELOPE)
            .and_then(|(_, json)| serde_json::from_slice::<serde_json::Value>(json).ok());
        let version = json.as_ref().and_then(|json| json["version"].as_u64()).unwrap_or(0);
        if version > VERSION.into() {
            return Err(Error::new(
                ErrorCode::Incompatible,
                "the queue holds a message from a newer release of Ackline; upgrade this one",
            ));
        }
        let open = |json| {
            let envelope: Envelope = serde_json::from_value(json).ok().filter(|_| version > 0)?;
            let mut opened = self.clone();
            opened.attributes.remove(ENVELOPE);
            for (name, (kind, value)) in &envelope.attributes {
                opened
                    .attributes
                    .insert(name.clone(), (kind.clone(), BASE64.decode(value).ok()?.into()));
            }
            opened.payload = match envelope.body {
                None => opened.payload,
                Some(Encoding::Empty) => Bytes::new(),
                Some(Encoding::Base64) => BASE64.decode(&opened.payload).ok()?.into(),
            };
            opened.key =
                envelope.key.clone().filter(|key| key.len() < u16::MAX.into()).or(opened.key);
            Some((opened, envelope))
        };
        let Some((opened, envelope)) = json.and_then(open) else { return Ok(Envelope::default()) };
        *self = opened;
        Ok(envelope)
    }
}
