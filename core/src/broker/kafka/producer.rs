//! Sending records and waiting for the broker's word on each.

use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::{DeliveryResult, Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, ProducerContext, ThreadedProducer};
use rdkafka::{ClientContext, Message as _};

use super::fault::{self, Witness};
use super::record::Wire;
use crate::delivery::rows::Offset;
use crate::sync::{lock, wait_while};

pub type Producer = ThreadedProducer<Reports>;

/// A record's partition and offset.
pub type Place = (i32, Offset);

/// librdkafka looks for records that have timed out once a second.
const REPORT_LAG: Duration = Duration::from_secs(2);

/// The most that Kafka's format and a codec's framing add to a batch, a record and a header.
const BATCH_OVERHEAD: usize = 128;
const RECORD_OVERHEAD: usize = 36;
const HEADER_OVERHEAD: usize = 10;

#[derive(Default)]
pub struct Reports {
    pub witness: Witness,
}

pub struct Batch {
    /// Each record's answer, and how many are still to come.
    answers: Mutex<(Vec<Result<Place, Code>>, usize)>,
    complete: Condvar,
}

impl Batch {
    fn answer(&self, index: usize, answer: Result<Place, &KafkaError>) {
        let (answers, missing) = &mut *lock(&self.answers);
        answers[index] = answer.map_err(|error| error.rdkafka_error_code().unwrap_or(Code::Fail));
        *missing -= 1;
        if *missing == 0 {
            self.complete.notify_one();
        }
    }
}

impl ClientContext for Reports {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, line: &str) {
        fault::log(level, facility, line);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.witness.note(&error, reason);
    }
}

impl ProducerContext for Reports {
    type DeliveryOpaque = Box<(Arc<Batch>, usize)>;

    fn delivery(&self, report: &DeliveryResult, ticket: Self::DeliveryOpaque) {
        let (batch, index) = *ticket;
        let place =
            report.as_ref().map(|record| (record.partition(), record.offset().max(0) as Offset));
        batch.answer(index, place.map_err(|(error, _)| error));
    }
}

/// A broker refuses a batch above its topic's `batch_limit` as a whole. So the records go in turns
/// that cannot exceed it, and only one that is too large by itself fails.
pub fn send<'a>(
    producer: &Producer,
    topic: &str,
    records: impl ExactSizeIterator<Item = Wire<'a>>,
    batch_limit: usize,
    timeout: Duration,
) -> Vec<Result<Place, Code>> {
    let mut places = Vec::with_capacity(records.len());
    let (mut records, mut outage) = (records.peekable(), None);
    while let Some(first) = records.next() {
        let mut bytes = BATCH_OVERHEAD + packed_size(&first);
        let mut turn = vec![first];
        turn.extend(std::iter::from_fn(|| {
            records.next_if(|record| {
                bytes += packed_size(record);
                bytes <= batch_limit
            })
        }));
        let answers = match outage {
            // The turns that remain would each wait out the timeout, or overtake what failed.
            Some(code) => vec![Err(code); turn.len()],
            None => send_together(producer, topic, turn, timeout),
        };
        let mut codes = answers.iter().filter_map(|answer| answer.err());
        outage = codes.find(|&code| fault::of_code("publish", code).retryable());
        places.extend(answers);
    }
    places
}

/// No less than the record takes in a batch, even if compressing it does no good.
fn packed_size(Wire { key, value, headers }: &Wire) -> usize {
    let length = |bytes: &Option<&[u8]>| bytes.map_or(0, <[u8]>::len);
    let headers = headers.iter().map(|(name, value)| HEADER_OVERHEAD + name.len() + length(value));
    let bytes = RECORD_OVERHEAD + length(key) + length(value) + headers.sum::<usize>();
    bytes + bytes / 64
}

fn send_together(
    producer: &Producer,
    topic: &str,
    records: Vec<Wire>,
    timeout: Duration,
) -> Vec<Result<Place, Code>> {
    let answers = Mutex::new((vec![Err(Code::MessageTimedOut); records.len()], records.len()));
    let batch = Arc::new(Batch { answers, complete: Condvar::new() });
    for (index, Wire { key, value, headers }) in records.into_iter().enumerate() {
        let mut record = BaseRecord::with_opaque_to(topic, Box::new((batch.clone(), index)));
        (record.key, record.payload) = (key, value);
        let add = |all: OwnedHeaders, &(name, value): &(&[u8], Option<&[u8]>)| {
            all.insert(Header { key: &String::from_utf8_lossy(name), value })
        };
        record.headers =
            (!headers.is_empty()).then(|| headers.iter().fold(OwnedHeaders::new(), add));
        if let Err((error, _)) = producer.send(record) {
            batch.answer(index, Err(&error));
        }
    }
    let answers =
        wait_while(&batch.complete, lock(&batch.answers), timeout + REPORT_LAG, |(_, missing)| {
            *missing > 0
        });
    answers.0.clone()
}
