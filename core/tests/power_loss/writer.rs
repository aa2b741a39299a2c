//! A process that makes seeded calls, and notes in the journal what was asked and confirmed.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use ackline::{
    Client, ConnectOptions, LeaseOptions, Message, NackOptions, Outgoing, SubscribeOptions,
    TopicOptions,
};
use bytes::Bytes;
use fastrand::Rng;
use serde::{Deserialize, Serialize};

use super::journal::{Call, Event, Journal, LEVELS, Number};
use super::system_calls;

pub const TOPIC: &str = "work";
pub const SUBSCRIPTION: &str = "workers";
pub const COPIES: &str = "copies";
pub const DATABASE: &str = "queue.db";
/// No lease runs out while the test runs.
pub const VISIBILITY: Duration = Duration::from_secs(24 * 3600);
/// Each writer publishes numbers from a range of its own, this wide.
pub const NUMBERS: Number = 1_000_000;
const LARGEST: usize = 40_000;

#[derive(Serialize, Deserialize)]
pub struct Orders {
    pub folder: PathBuf,
    pub id: u64,
    pub level: usize,
    pub seed: u64,
    pub calls: usize,
    /// Publishes that an earlier writer began, to be made again under the same `dedup_id`s.
    pub retries: Vec<Range<Number>>,
    pub ending: Ending,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Ending {
    Close,
    Killed,
    KilledInPublish,
}

pub fn payload(number: Number) -> Bytes {
    static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let mut noise = vec![0; 2 * LARGEST];
        Rng::with_seed(0).fill(&mut noise);
        noise
    });
    let mut rng = Rng::with_seed(number);
    let largest = if rng.u8(..4) == 0 { LARGEST } else { 200 };
    [&number.to_be_bytes()[..], &NOISE[rng.usize(..LARGEST)..][..rng.usize(..largest)]]
        .concat()
        .into()
}

/// Fails unless the payload is whole.
pub fn number_of(message: &Message) -> Number {
    let number = Number::from_be_bytes(*message.payload().first_chunk().unwrap());
    assert!(message.payload() == payload(number), "the payload of {number} is damaged");
    number
}

pub fn set_up(client: &Client) {
    let options = TopicOptions::new().retention(Duration::ZERO).dedup_window(VISIBILITY);
    client.create_topic(TOPIC, options).unwrap();
    client.subscribe(TOPIC, SUBSCRIPTION, SubscribeOptions::new().max_attempts(0)).unwrap();
}

struct Writer {
    client: Client,
    journal: Journal,
    level: usize,
    rng: Rng,
    next: Number,
}

pub fn work(orders: Orders) {
    let Orders { folder, id, level, seed, calls, retries, ending } = orders;
    system_calls::watch(&folder.join("live"), Journal::open(&folder));
    let url = folder.join("live").join(DATABASE);
    let options = ConnectOptions::new().url(url.to_str().unwrap()).durability(LEVELS[level]);
    let client = Client::connect(options.timeout(Duration::from_secs(120))).unwrap();
    set_up(&client);
    let (journal, rng) = (Journal::open(&folder), Rng::with_seed(seed));
    let mut writer = Writer { client, journal, level, rng, next: id * NUMBERS };
    retries.into_iter().for_each(|numbers| writer.publish(numbers, true));
    (0..calls).for_each(|_| writer.take_a_turn());
    match ending {
        Ending::Close => return writer.client.close(),
        Ending::Killed => {}
        Ending::KilledInPublish => {
            system_calls::die_at_next_sync();
            let numbers = writer.fresh_numbers(2);
            writer.publish(numbers, true);
        }
    }
    system_calls::die();
}

impl Writer {
    fn note(&self, call: Call) {
        self.journal.append(&Event::Call(self.level, call), &[]);
    }

    fn fresh_numbers(&mut self, count: u64) -> Range<Number> {
        self.next += count;
        self.next - count..self.next
    }

    fn take_a_turn(&mut self) {
        match self.rng.u8(..20) {
            0..10 => {
                let count = if self.rng.bool() { 1 } else { self.rng.u64(2..20) };
                let (numbers, is_deduplicated) = (self.fresh_numbers(count), self.rng.u8(..4) == 0);
                self.publish(numbers, is_deduplicated);
            }
            10..18 => self.consume(),
            18 => self.note(Call::CleanedUp { messages: self.client.clean_up(TOPIC).unwrap() }),
            _ => {
                let seconds = self.rng.u64(..1000);
                let topic = format!("setting {} {}", self.next, self.rng.u64(..));
                let options = TopicOptions::new().retention(Duration::from_secs(seconds));
                self.client.create_topic(&topic, options).unwrap();
                self.note(Call::Configured { topic, seconds });
            }
        }
    }

    fn publish(&self, numbers: Range<Number>, is_deduplicated: bool) {
        let item = |number: Number| match Outgoing::new(payload(number)) {
            item if is_deduplicated => item.dedup_id(number.to_string()),
            item => item,
        };
        self.note(Call::Publishing(numbers.clone()));
        self.client.publish_batch(TOPIC, numbers.clone().map(item)).unwrap();
        self.note(Call::Published(numbers));
    }

    fn consume(&mut self) {
        let options = LeaseOptions::new().limit(self.rng.u32(1..30)).visibility(VISIBILITY);
        let mut messages = self.client.lease_topic(TOPIC, SUBSCRIPTION, options).unwrap();
        let fate = self.rng.u8(..8);
        for (index, message) in messages.iter().enumerate() {
            let (number, offset) = (number_of(message), message.offset());
            let receipt = message.receipt().unwrap().to_string();
            let is_kept = fate == 0 && index + 1 == messages.len();
            self.note(Call::Leased { number, offset, receipt, is_kept });
        }
        match (fate, messages.pop_if(|_| fate < 3)) {
            (1, Some(last)) => assert!(last.nack(NackOptions::new()).unwrap()),
            (2, Some(last)) => {
                self.note(Call::Forwarding(number_of(&last)));
                assert!(
                    self.client.ack_and_publish([&last], COPIES, [last.payload_bytes()]).unwrap()
                );
                self.note(Call::Forwarded(number_of(&last)));
            }
            _ => {}
        }
        let numbers: Vec<_> = messages.iter().map(number_of).collect();
        self.note(Call::Acking(numbers.clone()));
        assert!(!self.client.ack_messages(&messages).unwrap().contains(&false));
        self.note(Call::Acked(numbers));
    }
}
