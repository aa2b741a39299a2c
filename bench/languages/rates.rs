//! Prints the rates of batch publishing, batch draining and `consume`: URL DURABILITY COUNT.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use ackline::{Client, ConnectOptions, ConsumeOptions, Durability, LeaseOptions, SubscribeOptions};
use bytes::Bytes;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [url, durability, count] = arguments.as_slice() else {
        return Err("expected URL DURABILITY COUNT".into());
    };
    let durability = match durability.as_str() {
        "strict" => Durability::Strict,
        "standard" => Durability::Standard,
        "relaxed" => Durability::Relaxed,
        other => return Err(format!("unknown durability {other}").into()),
    };
    let client = Client::connect(ConnectOptions::new().url(url).durability(durability))?;
    rates(&client, "warm-up", count.parse()?)?;
    let [publish, drain, consume] = rates(&client, "measured", count.parse()?)?;
    println!("{publish} {drain} {consume}");
    Ok(())
}

fn rates(client: &Client, topic: &str, count: usize) -> Result<[f64; 3]> {
    client.subscribe(topic, "batches", SubscribeOptions::new())?;
    client.subscribe(topic, "consumer", SubscribeOptions::new())?;
    let mut random = vec![0; count * 256];
    getrandom::fill(&mut random).map_err(|error| error.to_string())?;
    let payloads: Vec<Bytes> = random.chunks(256).map(Bytes::copy_from_slice).collect();
    let rate = |began: Instant| count as f64 / began.elapsed().as_secs_f64();

    let began = Instant::now();
    for batch in payloads.chunks(100) {
        client.publish_batch(topic, batch.iter().cloned())?;
    }
    let mut rates = [rate(began); 3];

    for (result, work) in rates[1..].iter_mut().zip([drain, consume]) {
        let began = Instant::now();
        let arrived = work(client, topic)?;
        *result = rate(began);
        if arrived != payloads {
            return Err("not every message arrived once".into());
        }
    }
    Ok(rates)
}

fn drain(client: &Client, topic: &str) -> Result<Vec<Bytes>> {
    let mut arrived = Vec::new();
    loop {
        let messages = client.lease_topic(topic, "batches", LeaseOptions::new().limit(100))?;
        if messages.is_empty() {
            return Ok(arrived);
        }
        arrived.extend(messages.iter().map(|message| message.to_bytes()));
        client.ack_messages(&messages)?;
    }
}

fn consume(client: &Client, topic: &str) -> Result<Vec<Bytes>> {
    let arrived = Arc::new(Mutex::new(Vec::new()));
    let shared = arrived.clone();
    let options = ConsumeOptions::new().exit_on_empty(true);
    let consumer = client.consume(topic, "consumer", options, move |message| {
        shared.lock().unwrap().push(message.to_bytes());
        Ok(())
    })?;
    consumer.join(None)?;
    Ok(std::mem::take(&mut *arrived.lock().unwrap()))
}
