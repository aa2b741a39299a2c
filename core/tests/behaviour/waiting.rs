//! Leases that wait, in real time. `processes` wakes them from another process.

use std::thread;
use std::time::{Duration, Instant};

use crate::harness::*;

cases![
    a_wait_with_nothing_to_get_ends_empty,
    a_publish_ends_the_wait,
    a_release_ends_the_wait,
    a_delay_that_ends_ends_the_wait[Delay],
    an_ack_that_frees_a_key_ends_the_wait[Ordered],
    resume_ends_the_wait[Pause],
    a_seek_ends_the_wait[Seek],
    a_redrive_ends_the_wait[Redrive],
    unsubscribe_ends_the_wait_as_not_found[Unsubscribe],
    close_ends_the_wait,
    every_waiter_gets_a_message_of_its_own,
];

const MOMENT: Duration = Duration::from_millis(50);

fn subscribed(w: &World, options: SubscribeOptions) -> Client {
    let client = w.in_real_time();
    client.subscribe(T, S, options).unwrap();
    client
}

fn hold_one(client: &Client) -> Message {
    client.lease_topic(T, S, LeaseOptions::new().visibility(PATIENCE * 2)).unwrap().remove(0)
}

fn wait(client: &Client) -> ackline::Result<Vec<Message>> {
    let began = Instant::now();
    let result = client.lease_topic(T, S, LeaseOptions::new().limit(1).wait(PATIENCE));
    assert!(began.elapsed() < PATIENCE, "nothing woke the lease");
    result
}

/// The pause makes it likely that the lease is asleep. Either way the result must be the same.
fn wait_during<V>(client: &Client, act: impl FnOnce() -> V) -> ackline::Result<Vec<String>> {
    thread::scope(|scope| {
        let waiter = scope.spawn(|| wait(client));
        thread::sleep(MOMENT);
        assert!(!waiter.is_finished(), "the lease did not wait");
        act();
        waiter.join().unwrap().map(|messages| attempts(&messages))
    })
}

fn a_wait_with_nothing_to_get_ends_empty(w: &World) {
    let client = subscribed(w, SubscribeOptions::new());
    let began = Instant::now();
    assert_eq!(texts(&client.lease_topic(T, S, LeaseOptions::new().wait(MOMENT)).unwrap()), NONE);
    assert!(began.elapsed() >= MOMENT);
}

fn a_publish_ends_the_wait(w: &World) {
    let client = subscribed(w, SubscribeOptions::new());
    assert_eq!(wait_during(&client, || client.publish(T, "a").unwrap()).unwrap(), ["a#1"]);
}

fn a_release_ends_the_wait(w: &World) {
    let client = subscribed(w, SubscribeOptions::new());
    client.publish(T, "a").unwrap();
    let a = hold_one(&client);
    let again = if w.can(Capability::FreeRelease) { "a#1" } else { "a#2" };
    assert_eq!(wait_during(&client, || a.release().unwrap()).unwrap(), [again]);
}

fn a_delay_that_ends_ends_the_wait(w: &World) {
    let client = subscribed(w, SubscribeOptions::new());
    client.publish(T, Outgoing::new("a").delay(MOMENT)).unwrap();
    let a = wait(&client).unwrap().remove(0);
    assert!(a.deadline().unwrap() - LEASE >= a.published_at() + MOMENT);
}

fn an_ack_that_frees_a_key_ends_the_wait(w: &World) {
    let client = subscribed(w, ordered());
    client.publish_batch(T, ["a1", "a2"].map(keyed)).unwrap();
    let a1 = hold_one(&client);
    assert_eq!(wait_during(&client, || a1.ack().unwrap()).unwrap(), ["a2#1"]);
}

fn resume_ends_the_wait(w: &World) {
    let client = subscribed(w, SubscribeOptions::new());
    client.pause(T, S).unwrap();
    client.publish(T, "a").unwrap();
    assert_eq!(wait_during(&client, || client.resume(T, S).unwrap()).unwrap(), ["a#1"]);
}

fn a_seek_ends_the_wait(w: &World) {
    let client = subscribed(w, SubscribeOptions::new());
    client.publish(T, "a").unwrap();
    assert!(hold_one(&client).ack().unwrap());
    let seek = || client.seek(T, S, Position::Earliest).unwrap();
    assert_eq!(wait_during(&client, seek).unwrap(), ["a#1"]);
}

fn a_redrive_ends_the_wait(w: &World) {
    let client = subscribed(w, SubscribeOptions::new());
    client.publish(T, "a").unwrap();
    assert!(hold_one(&client).reject(None).unwrap());
    assert_eq!(wait_during(&client, || client.redrive(T, S, None).unwrap()).unwrap(), ["a#1"]);
}

fn unsubscribe_ends_the_wait_as_not_found(w: &World) {
    let client = subscribed(w, SubscribeOptions::new());
    fails(ErrorCode::NotFound, wait_during(&client, || client.unsubscribe(T, S).unwrap()));
}

fn close_ends_the_wait(w: &World) {
    let client = subscribed(w, SubscribeOptions::new());
    fails(ErrorCode::Closed, wait_during(&client, || client.close()));
}

fn every_waiter_gets_a_message_of_its_own(w: &World) {
    let client = subscribed(w, SubscribeOptions::new());
    let mut got = thread::scope(|scope| {
        let waiters = [(); 4].map(|()| scope.spawn(|| wait(&client).unwrap()));
        thread::sleep(MOMENT);
        client.publish_batch(T, numbers(4)).unwrap();
        waiters.map(|waiter| texts(&waiter.join().unwrap())).concat()
    });
    got.sort();
    assert_eq!(got, numbers(4));
}
