//! Makes every kind of call on one topic of the formats' scenario, whatever state it is in.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use ackline::{Client, ErrorCode, LeaseOptions, NackOptions, Outgoing, Position, Result};
use ackline_bridge::wire;
use ackline_engine::hooks::ManualClock;

use crate::scenario::{moment, secs};
use ackline_fuzzing::frugally;

/// A call may fail, but must not panic, allocate wildly or go on for ever.
pub fn exercise(client: Client, clock: ManualClock, topic: String) {
    let (running, ended) = mpsc::channel::<()>();
    let calls = std::thread::spawn(move || {
        let _running = running;
        frugally(|| make_calls(&client, &clock, &topic));
        client.close();
    });
    let waited = ended.recv_timeout(Duration::from_secs(120));
    assert_eq!(waited, Err(RecvTimeoutError::Disconnected), "a call does not return");
    calls.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
}

#[track_caller]
fn tolerate<T: Default>(outcome: Result<T>) -> T {
    outcome.unwrap_or_else(|error| {
        assert_ne!(error.code(), ErrorCode::Internal, "{error}");
        T::default()
    })
}

fn make_calls(client: &Client, clock: &ManualClock, topic: &str) {
    let subscriptions = tolerate(client.list_subscriptions(topic));
    for round in 0..2 {
        for name in subscriptions.iter().map(|subscription| &subscription.name) {
            tolerate(client.stats(topic, name));
            tolerate(client.pending(topic, name, 8));
            wire::messages(&tolerate(client.read_topic(topic, name, 8)));
            wire::dead_letters(&tolerate(client.dead_letters(topic, name, 8, None)));
            tolerate(client.redrive(topic, name, None));
            let leased = tolerate(client.lease_topic(topic, name, LeaseOptions::new().limit(8)));
            wire::messages(&leased);
            for (index, message) in leased.iter().enumerate() {
                tolerate(match (index + round) % 5 {
                    0 => message.ack(),
                    1 => message.release(),
                    2 => message.nack(NackOptions::new().delay(secs(5))),
                    3 => message.reject(None),
                    _ => message.extend(secs(5)),
                });
            }
        }
        let items =
            [Outgoing::new("a").key("a").dedup_id("older"), Outgoing::new("b").delay(secs(1))];
        tolerate(client.publish_batch(topic, items));
        tolerate(client.publish_batch(topic, ["plain"]));
        clock.advance(secs(2000));
        tolerate(client.clean_up(topic));
    }
    for name in subscriptions.iter().map(|subscription| &subscription.name) {
        tolerate(client.ack_topic(topic, name, 2));
        tolerate(client.seek(topic, name, Position::Time(moment())));
    }
    tolerate(client.list_topics());
}
