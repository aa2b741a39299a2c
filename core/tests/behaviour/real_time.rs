//! Deadlines and delays on the back end's own clock, which is all that some back ends have.
//!
//! A busy machine can make anything late, so these show only that nothing comes early or is lost.

use std::time::{Duration, Instant};

use crate::harness::*;

cases![
    an_expired_lease_comes_back_and_voids_its_receipt,
    a_nack_comes_back_after_its_delay,
    extend_moves_the_deadline_either_way,
    a_last_attempt_that_expires_makes_a_dead_letter,
    a_key_waits_through_a_delay_an_expiry_and_a_dead_letter[Ordered],
];

const BRIEF: Duration = secs(1);

fn with(w: &World, options: SubscribeOptions, texts: &[&'static str]) -> Client {
    let client = w.in_real_time();
    client.subscribe(T, S, options).unwrap();
    client.publish_batch(T, texts.iter().copied().map(keyed)).unwrap();
    client
}

#[track_caller]
fn next(client: &Client, visibility: Duration, expected: &str) -> Message {
    let options = LeaseOptions::new().visibility(visibility).wait(PATIENCE);
    let mut leased = client.lease_topic(T, S, options).unwrap();
    assert_eq!(attempts(&leased), [expected]);
    leased.remove(0)
}

fn an_expired_lease_comes_back_and_voids_its_receipt(w: &World) {
    let (client, began) = (with(w, SubscribeOptions::new(), &["a"]), Instant::now());
    let stale = next(&client, BRIEF, "a#1");
    let current = next(&client, PATIENCE, "a#2");
    assert!(began.elapsed() >= BRIEF);
    assert!(!stale.nack(at_once()).unwrap() && !stale.ack().unwrap());
    assert!(current.ack().unwrap());
}

fn a_nack_comes_back_after_its_delay(w: &World) {
    let client = with(w, SubscribeOptions::new(), &["a"]);
    let (a, began) = (next(&client, PATIENCE * 2, "a#1"), Instant::now());
    assert!(a.nack(at_once().delay(BRIEF)).unwrap());
    next(&client, PATIENCE, "a#2");
    assert!(began.elapsed() >= BRIEF);
}

fn extend_moves_the_deadline_either_way(w: &World) {
    let client = with(w, SubscribeOptions::new(), &["a"]);
    let a = next(&client, PATIENCE * 2, "a#1");
    assert!(a.extend(BRIEF * 2).unwrap() && a.extend(PATIENCE * 2).unwrap());
    let meanwhile = client.lease_topic(T, S, LeaseOptions::new().wait(BRIEF * 3)).unwrap();
    assert_eq!(texts(&meanwhile), NONE);
    assert!(a.extend(BRIEF).unwrap());
    next(&client, PATIENCE, "a#2");
}

fn a_last_attempt_that_expires_makes_a_dead_letter(w: &World) {
    let client = with(w, max_attempts(1), &["a"]);
    next(&client, BRIEF, "a#1");
    eventually("it is dead", || {
        let leased = client.lease_topic(T, S, LeaseOptions::new().wait(BRIEF / 4)).unwrap();
        assert_eq!(texts(&leased), NONE);
        client.stats(T, S).unwrap().dead == 1
    });
    let dead = client.dead_letters(T, S, 10, None).unwrap().remove(0);
    assert_eq!((dead.text().unwrap(), dead.attempt()), ("a", 1));
    assert!(dead.reason.unwrap().contains("expire"));
}

fn a_key_waits_through_a_delay_an_expiry_and_a_dead_letter(w: &World) {
    let client = with(w, ordered(), &["a1"]);
    let first = next(&client, PATIENCE, "a1#1");
    client.publish(T, keyed("a2")).unwrap();
    assert!(first.nack(at_once().delay(BRIEF)).unwrap());
    next(&client, BRIEF, "a1#2");
    assert!(next(&client, PATIENCE, "a1#3").reject(None).unwrap());
    let second = client.lease_topic(T, S, LeaseOptions::new().wait(PATIENCE)).unwrap();
    assert_eq!(texts(&second), ["a2"]);
}
