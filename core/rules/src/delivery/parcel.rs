//! Parcels: the messages of one publish, as a row of an outbox holds them.

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use bytes::Bytes;

use super::format;
use super::record::{MessageId, Record};
use crate::time::{Micros, micros, system_time};
use crate::{Error, Outgoing, Result};

/// A parcel takes no more messages once it has this many, or this many bytes.
const MESSAGES: usize = 100;
const BYTES: usize = 256 << 10;

pub struct Parcel {
    pub first_id: MessageId,
    pub messages: usize,
    /// Base64, because every driver can pass text.
    pub body: String,
}

#[derive(prost::Message)]
struct Contents {
    #[prost(string, tag = "1")]
    topic: String,
    #[prost(message, repeated, tag = "2")]
    items: Vec<Item>,
}

#[derive(prost::Message)]
struct Item {
    #[prost(bytes = "bytes", tag = "1")]
    record: Bytes,
    #[prost(string, optional, tag = "2")]
    dedup_id: Option<String>,
    /// A time, so that waiting in the outbox does not lengthen a delay.
    #[prost(int64, optional, tag = "3")]
    due_at: Option<Micros>,
}

pub fn pack(topic: &str, items: &[Outgoing], ids: &[MessageId], now: Micros) -> Vec<Parcel> {
    let (mut parcels, mut packed, mut bytes) = (Vec::new(), Vec::new(), 0);
    for (place, (item, &id)) in items.iter().zip(ids).enumerate() {
        let (record, delay) = (Record::of(item, id), micros(item.delay_from(now)));
        bytes += record.size();
        packed.push(Item {
            record: Bytes::copy_from_slice(record.as_bytes()),
            dedup_id: item.dedup_id.clone(),
            due_at: (delay > 0).then_some(now + delay),
        });
        if packed.len() == MESSAGES || bytes >= BYTES || place + 1 == items.len() {
            let (first_id, messages) = (ids[place + 1 - packed.len()], packed.len());
            let contents = Contents { topic: topic.to_owned(), items: std::mem::take(&mut packed) };
            parcels.push(Parcel {
                first_id,
                messages,
                body: BASE64.encode(format::encode(&contents)),
            });
            bytes = 0;
        }
    }
    parcels
}

/// The topic and the messages, each with the id that its publish returned.
pub fn unpack(body: &str) -> Result<(String, Vec<Outgoing>)> {
    let damaged = || Error::damaged("outbox row");
    let bytes = BASE64.decode(body).map_err(|_| damaged())?;
    let Contents { topic, items } = format::decode("outbox row", &bytes, |_| true)?;
    let outgoing = |Item { record, dedup_id, due_at }| {
        let record = Record::read(record, || MessageId([0; 16]));
        let mut item = Outgoing::new(record.shared_payload()).priority(record.priority());
        item.headers = record.headers().map(|(name, value)| (name.into(), value.into())).collect();
        (item.key, item.tenant) = (record.key().map(Into::into), record.tenant().map(Into::into));
        (item.id, item.dedup_id, item.at) = (Some(record.id()), dedup_id, due_at.map(system_time));
        record.damage().is_none().then_some(item).ok_or_else(damaged)
    };
    Ok((topic, items.into_iter().map(outgoing).collect::<Result<_>>()?))
}
