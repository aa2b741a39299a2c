//! The Rust program of across_languages.py: URL DURABILITY COUNT PASSES.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use ackline::{
    Client, ConnectOptions, ConsumeOptions, Durability, LeaseOptions, Message, SubscribeOptions,
};
use bytes::Bytes;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

struct Reader {
    payloads: Vec<Bytes>,
    arrived: AtomicUsize,
    matched: AtomicUsize,
}

impl Reader {
    fn read(&self, message: &Message) {
        let sent = &self.payloads[self.arrived.fetch_add(1, Relaxed)];
        self.matched.fetch_add(usize::from(message.payload() == sent), Relaxed);
    }
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [url, durability, count, passes] = arguments.as_slice() else {
        return Err("expected URL DURABILITY COUNT PASSES".into());
    };
    let durability = match durability.as_str() {
        "strict" => Durability::Strict,
        "standard" => Durability::Standard,
        "relaxed" => Durability::Relaxed,
        other => return Err(format!("unknown durability {other}").into()),
    };
    let mut random = vec![0; count.parse::<usize>()? * 256];
    getrandom::fill(&mut random).map_err(|error| error.to_string())?;
    let payloads = random.chunks(256).map(Bytes::copy_from_slice).collect();
    let reader = Arc::new(Reader { payloads, arrived: 0.into(), matched: 0.into() });
    let client = Client::connect(ConnectOptions::new().url(url).durability(durability))?;
    for number in 0..passes.parse::<u32>()? {
        let [publish, drain, consume] = rates(&client, &format!("pass-{number}"), &reader)?;
        println!("{publish} {drain} {consume}");
    }
    Ok(())
}

fn rates(client: &Client, topic: &str, reader: &Arc<Reader>) -> Result<[f64; 3]> {
    client.subscribe(topic, "batches", SubscribeOptions::new())?;
    client.subscribe(topic, "consumer", SubscribeOptions::new())?;
    let count = reader.payloads.len();
    let rate = |began: Instant| count as f64 / began.elapsed().as_secs_f64();

    let began = Instant::now();
    for batch in reader.payloads.chunks(100) {
        client.publish_batch(topic, batch.iter().cloned())?;
    }
    let mut rates = [rate(began); 3];

    for (result, work) in rates[1..].iter_mut().zip([drain, consume]) {
        let began = Instant::now();
        work(client, topic, reader.clone())?;
        *result = rate(began);
        if [reader.arrived.swap(0, Relaxed), reader.matched.swap(0, Relaxed)] != [count; 2] {
            return Err("not every message arrived once".into());
        }
    }
    Ok(rates)
}

fn drain(client: &Client, topic: &str, reader: Arc<Reader>) -> Result<()> {
    loop {
        let messages = client.lease_topic(topic, "batches", LeaseOptions::new().limit(100))?;
        if messages.is_empty() {
            return Ok(());
        }
        messages.iter().for_each(|message| reader.read(message));
        client.ack_messages(&messages)?;
    }
}

fn consume(client: &Client, topic: &str, reader: Arc<Reader>) -> Result<()> {
    let options = ConsumeOptions::new().exit_on_empty(true);
    let consumer = client.consume(topic, "consumer", options, move |message| {
        reader.read(&message);
        Ok(())
    })?;
    consumer.join(None)?;
    Ok(())
}
