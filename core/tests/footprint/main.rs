//! How many threads the process has under many overlapping calls, and with many idle consumers.

#![cfg(target_os = "linux")]

use std::collections::HashSet;
use std::sync::{Mutex, MutexGuard, mpsc};
use std::time::{Duration, Instant};

use ackline::{
    ConnectOptions, ConsumeOptions, Durability, LeaseOptions, NackOptions, SubscribeOptions, aio,
};
use tokio::task::JoinSet;

const MOST_THREADS: usize = 64;
const CALLS: usize = 20_000;
const CONSUMERS: usize = 1_000;
const PATIENCE: Duration = Duration::from_secs(120);

/// The count is the whole process's, so the tests take turns.
fn take_turn() -> (MutexGuard<'static, ()>, tempfile::TempDir, ConnectOptions) {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    let folder = tempfile::tempdir().unwrap();
    let url = folder.path().join("queue.db").to_str().unwrap().to_owned();
    (turn, folder, ConnectOptions::new().url(url).durability(Durability::Relaxed).timeout(PATIENCE))
}

fn threads() -> usize {
    std::fs::read_dir("/proc/self/task").unwrap().count()
}

fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(work)
}

/// Makes the calls all at once, and checks the count of threads while they run.
async fn overlap<T: Send + 'static>(
    calls: impl IntoIterator<Item = impl Future<Output = ackline::Result<T>> + Send + 'static>,
) -> Vec<T> {
    let (mut running, mut results) = (JoinSet::from_iter(calls), Vec::new());
    while let Some(result) = running.join_next().await {
        if results.len() % 500 == 0 {
            assert!(threads() <= MOST_THREADS, "{} threads", threads());
        }
        results.push(result.unwrap().unwrap());
    }
    results
}

#[test]
fn overlapping_calls_of_every_kind_share_a_few_threads() {
    let (_turn, _folder, options) = take_turn();
    block_on(async {
        let client = aio::Client::connect(options).await.unwrap();
        client.subscribe("t", "s", SubscribeOptions::new()).await.unwrap();
        let clients = || std::iter::repeat_n(client.clone(), CALLS);
        overlap(clients().map(async |client| client.publish("t", "x").await)).await;
        let one = || LeaseOptions::new().limit(1).visibility(PATIENCE * 2);
        let leased = overlap(
            clients().map(|client| async move { client.lease_topic("t", "s", one()).await }),
        );
        let messages = leased.await.concat();
        assert_eq!(messages.len(), CALLS);

        let each = || messages.iter().cloned();
        let extended = overlap(each().map(async |message| message.extend(PATIENCE).await)).await;
        let nack = async |message: aio::Message| {
            let options = NackOptions::new().delay(PATIENCE).reason(message.offset().to_string());
            message.nack(options).await
        };
        let nacked = overlap(each().map(nack)).await;
        assert!(extended.iter().chain(&nacked).all(|&ours| ours));
        let listed =
            overlap(clients().map(async |client| client.list_subscriptions("t").await)).await;
        assert_eq!(listed.concat().len(), CALLS);
        assert_eq!(client.stats("t", "s").await.unwrap().delayed, CALLS as u64);
    });
}

#[test]
fn waiting_leases_hold_no_threads() {
    let (_turn, _folder, options) = take_turn();
    block_on(async {
        let client = aio::Client::connect(options).await.unwrap();
        client.subscribe("t", "s", SubscribeOptions::new()).await.unwrap();
        let options = || LeaseOptions::new().limit(1).wait(PATIENCE).visibility(PATIENCE);
        let leases = std::iter::repeat_n(client.clone(), CALLS)
            .map(|client| async move { client.lease_topic("t", "s", options()).await });
        // It can run only if the leases that came before it have let go of their threads.
        let publish = async {
            tokio::time::sleep(Duration::from_millis(500)).await;
            assert!(threads() <= MOST_THREADS, "{} threads", threads());
            for _ in 0..2 {
                client.publish_batch("t", vec!["x"; CALLS / 2]).await.unwrap();
            }
        };
        assert_eq!(tokio::join!(overlap(leases), publish).0.concat().len(), CALLS);
    });
}

#[test]
fn idle_consumers_hold_no_threads_before_or_after_their_work() {
    let (_turn, _folder, options) = take_turn();
    let client = ackline::Client::connect(options).unwrap();
    let (sender, handled) = mpsc::channel();
    let topics: Vec<_> = (0..CONSUMERS).map(|number| format!("t{number}")).collect();
    for topic in &topics {
        client.subscribe(topic, "s", SubscribeOptions::new()).unwrap();
        let sender = sender.clone();
        let handler = move |message: ackline::Message| Ok(sender.send(message.topic().to_owned())?);
        client.consume(topic, "s", ConsumeOptions::new(), handler).unwrap();
    }
    assert!(threads() <= MOST_THREADS, "{} threads", threads());

    // The second round reaches workers whose threads have ended.
    for _ in 0..2 {
        topics.iter().for_each(|topic| _ = client.publish(topic, "x").unwrap());
        let heard: HashSet<_> =
            topics.iter().map(|_| handled.recv_timeout(PATIENCE).unwrap()).collect();
        assert_eq!(heard.len(), CONSUMERS);
        let began = Instant::now();
        while threads() > MOST_THREADS {
            assert!(began.elapsed() < PATIENCE, "{} threads", threads());
            std::thread::sleep(Duration::from_millis(20));
        }
    }
    client.close();
    drop(sender);
    assert_eq!(handled.recv_timeout(PATIENCE), Err(mpsc::RecvTimeoutError::Disconnected));
}

#[test]
fn a_lone_worker_keeps_its_thread_through_a_pause() {
    let (_turn, _folder, options) = take_turn();
    let client = ackline::Client::connect(options).unwrap();
    client.subscribe("t", "s", SubscribeOptions::new()).unwrap();
    let (sender, handled) = mpsc::channel();
    let handler = move |_| Ok(sender.send(std::thread::current().id())?);
    client.consume("t", "s", ConsumeOptions::new(), handler).unwrap();
    let threads = [0, 1500].map(|pause| {
        std::thread::sleep(Duration::from_millis(pause));
        client.publish("t", "x").unwrap();
        handled.recv_timeout(PATIENCE).unwrap()
    });
    assert_eq!(threads[0], threads[1]);
    client.close();
}
