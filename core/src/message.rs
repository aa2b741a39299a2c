//! A message as a subscription receives it.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;

use crate::broker::Received;
use crate::delivery::record::{MessageId, Stored};
use crate::delivery::rows::{Delivery, Token};
use crate::receipt::{self, Address};
use crate::time::{Micros, system_time};
use crate::{Client, Error, Headers, NackOptions, Receipt, Result, ToReceipt};

/// What the messages of one call share.
pub(crate) struct Origin {
    pub client: Client,
    pub address: Arc<Address>,
}

#[derive(Debug, Clone, Copy)]
pub struct Lease {
    pub token: Token,
    pub deadline: Micros,
}

/// A header as a broker holds it: any bytes for a name, and maybe no value.
pub type RawHeader = (Bytes, Option<Bytes>);

/// What only a broker's message can have.
#[derive(Debug, Clone, Default)]
pub struct Provenance {
    pub partition: u32,
    /// Present only if the record cannot say it all.
    pub native: Option<Arc<Native>>,
}

#[derive(Debug)]
pub struct Native {
    pub key: Option<Bytes>,
    pub headers: Vec<RawHeader>,
    pub is_tombstone: bool,
}

/// A leased message, or one that was only read. Cloning copies no payload.
#[derive(Clone)]
pub struct Message {
    pub(crate) origin: Arc<Origin>,
    pub(crate) stored: Stored,
    pub(crate) provenance: Provenance,
    pub(crate) attempt: u32,
    pub(crate) lease: Option<Lease>,
}

impl Message {
    /// One that is not leased, from a log store.
    pub(crate) fn new(origin: &Arc<Origin>, stored: Stored, attempt: u32) -> Self {
        let provenance = Provenance::default();
        Self { origin: origin.clone(), stored, provenance, attempt, lease: None }
    }

    /// One that is not leased, from a broker.
    pub(crate) fn received(origin: &Arc<Origin>, received: Received) -> Self {
        let Received { stored, provenance, attempt } = received;
        Self { provenance, ..Self::new(origin, stored, attempt) }
    }

    /// What `publish` returned. The same at each delivery.
    pub fn id(&self) -> MessageId {
        self.stored.record.id()
    }

    /// The topic it was published to.
    pub fn topic(&self) -> &str {
        &self.origin.address.topic
    }

    /// The subscription that received it.
    pub fn subscription(&self) -> &str {
        &self.origin.address.subscription
    }

    /// Its Kafka partition, and 0 elsewhere.
    pub fn partition(&self) -> u32 {
        self.provenance.partition
    }

    /// Its place in the topic or partition, from 0. Always 0 on SQS.
    pub fn offset(&self) -> u64 {
        self.stored.offset
    }

    /// The key it was published with, if that is text.
    pub fn key(&self) -> Option<&str> {
        match &self.provenance.native {
            Some(native) => std::str::from_utf8(native.key.as_ref()?).ok(),
            None => self.stored.record.key(),
        }
    }

    /// The key as bytes. Other Kafka clients may write keys that are not text.
    pub fn raw_key(&self) -> Option<&[u8]> {
        match &self.provenance.native {
            Some(native) => native.key.as_deref(),
            None => self.key().map(str::as_bytes),
        }
    }

    /// Every header in order, including a broker's repeated, binary and null ones.
    pub fn raw_headers(&self) -> Vec<RawHeader> {
        let copy = |text: &str| Bytes::copy_from_slice(text.as_bytes());
        match &self.provenance.native {
            Some(native) => native.headers.clone(),
            None => self
                .stored
                .record
                .headers()
                .map(|(name, value)| (copy(name), Some(copy(value))))
                .collect(),
        }
    }

    /// Whether it is a Kafka record with no value, whose payload then reads as empty.
    pub fn is_tombstone(&self) -> bool {
        self.provenance.native.as_ref().is_some_and(|native| native.is_tombstone)
    }

    /// The headers that are text, decoded on each call. Of a repeated one, the last.
    pub fn headers(&self) -> Headers {
        let pairs = self.stored.record.headers();
        pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
    }

    /// The bytes that were published.
    pub fn payload(&self) -> &[u8] {
        self.stored.record.payload()
    }

    /// The payload as a buffer that can outlive the message.
    pub fn payload_bytes(&self) -> Bytes {
        self.stored.record.shared_payload()
    }

    /// The payload as text, or `invalid_argument` if it is not UTF-8.
    pub fn text(&self) -> Result<&str> {
        std::str::from_utf8(self.payload()).map_err(|error| {
            Error::invalid(format!("the payload is not UTF-8 text ({error}); read it as bytes"))
        })
    }

    /// When it was published, by the store's clock.
    pub fn published_at(&self) -> SystemTime {
        system_time(self.stored.published_at)
    }

    /// Which attempt this is, from 1. For a message that was only read, what a lease would show.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// When the lease ends as it was first granted, by the store's clock.
    pub fn deadline(&self) -> Option<SystemTime> {
        self.lease.map(|lease| system_time(lease.deadline))
    }

    /// Names this delivery. `None` for a message that was only read.
    pub fn receipt(&self) -> Option<Receipt> {
        Some(Receipt { address: self.origin.address.clone(), delivery: self.delivery()? })
    }

    pub(crate) fn delivery(&self) -> Option<Delivery> {
        self.lease.map(|lease| Delivery { token: lease.token, offset: self.offset() })
    }

    /// Whether the consumer that held it has lost its lease, so that somebody else may have it.
    /// Long work can look now and then, and give up. It asks nothing of the back end.
    pub fn lease_lost(&self) -> bool {
        self.receipt().is_some_and(|receipt| self.origin.client.holders().is_lost(&receipt))
    }

    /// See [`Client::ack_message`].
    pub fn ack(&self) -> Result<bool> {
        self.origin.client.ack_message(self)
    }

    /// See [`Client::nack_message`].
    pub fn nack(&self, options: NackOptions) -> Result<bool> {
        self.origin.client.nack_message(self, options)
    }

    /// See [`Client::reject_message`].
    pub fn reject(&self, reason: Option<&str>) -> Result<bool> {
        self.origin.client.reject_message(self, reason)
    }

    /// See [`Client::extend_message`].
    pub fn extend(&self, visibility: Duration) -> Result<bool> {
        self.origin.client.extend_message(self, visibility)
    }

    /// See [`Client::release_message`].
    pub fn release(&self) -> Result<bool> {
        self.origin.client.release_message(self)
    }
}

impl ToReceipt for Message {
    fn to_receipt(&self) -> Result<Receipt> {
        self.receipt().ok_or_else(receipt::missing)
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Message")
            .field("id", &self.id())
            .field("topic", &self.topic())
            .field("subscription", &self.subscription())
            .field("offset", &self.offset())
            .field("attempt", &self.attempt)
            .finish_non_exhaustive()
    }
}

/// A message that one subscription gave up on. It reads like the [`Message`] it holds.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct DeadLetter {
    /// The subscription's own copy. Its `attempt` is the last one made.
    pub message: Message,
    /// Why the last attempt failed.
    pub reason: Option<String>,
    /// When it became a dead letter.
    pub dead_at: SystemTime,
}

impl std::ops::Deref for DeadLetter {
    type Target = Message;

    fn deref(&self) -> &Message {
        &self.message
    }
}
