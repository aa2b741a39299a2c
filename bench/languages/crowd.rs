//! The Rust program of footprint/threads.py: URL WORK COUNT.

use std::thread;
use std::time::Duration;

use ackline::{
    Client, ConnectOptions, ConsumeOptions, Durability, LeaseOptions, SubscribeOptions, aio,
};
use futures_lite::future::{block_on, poll_once};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const WAIT: Duration = Duration::from_secs(1);

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [url, work, count] = arguments.as_slice() else {
        return Err("expected URL WORK COUNT".into());
    };
    let options = ConnectOptions::new().url(url).durability(Durability::Relaxed);
    let options = options.timeout(Duration::from_secs(120));
    match work.as_str() {
        "calls" => block_on(calls(options, count.parse()?)),
        _ => consumers(options, count.parse()?),
    }
}

async fn calls(options: ConnectOptions, count: usize) -> Result<()> {
    let client = aio::Client::connect(options).await?;
    client.subscribe("busy", "reader", SubscribeOptions::new()).await?;
    client.subscribe("empty", "reader", SubscribeOptions::new()).await?;
    let mut running = Vec::new();
    for number in 0..count {
        // A call starts when it is first polled.
        let mut future = Box::pin(call(&client, number));
        match poll_once(&mut future).await {
            Some(result) => result?,
            None => running.push(future),
        }
    }
    for future in running {
        future.await?;
    }
    Ok(())
}

async fn call(client: &aio::Client, number: usize) -> ackline::Result<()> {
    let one = LeaseOptions::new().limit(1);
    match number % 4 {
        0 => client.publish("busy", "x").await.map(drop),
        1 => client.lease_topic("busy", "reader", one).await.map(drop),
        2 => client.lease_topic("empty", "reader", one.wait(WAIT)).await.map(drop),
        _ => client.stats("empty", "reader").await.map(drop),
    }
}

fn consumers(options: ConnectOptions, count: usize) -> Result<()> {
    let client = Client::connect(options)?;
    let mut running = Vec::new();
    for number in 0..count {
        let (topic, name) = (format!("topic-{}", number % 10), format!("reader-{number}"));
        client.subscribe(&topic, &name, SubscribeOptions::new())?;
        running.push(client.consume(&topic, &name, ConsumeOptions::new(), |_| Ok(()))?);
    }
    thread::sleep(WAIT);
    Ok(())
}
