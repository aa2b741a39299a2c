//! Each limit holds exactly, and what is beyond it is refused with nothing changed.

use std::time::Duration;

use bytes::Bytes;

use crate::harness::*;

cases![
    names_are_1_to_255_bytes_without_control_characters [AutoCreate],
    keys_are_up_to_1_kib,
    headers_are_up_to_64_kib,
    payloads_are_up_to_16_mib [Retention],
    a_call_is_up_to_10000_messages [Retention],
    a_call_is_up_to_64_mib [Retention],
    a_zero_limit_or_visibility_is_refused,
    the_longest_durations_do_not_overflow [Delay, Retention, Dedup],
    text_that_is_no_receipt_is_refused,
];

const MIB: usize = 1 << 20;

fn names_are_1_to_255_bytes_without_control_characters(w: &World) {
    for bad in ["", "a\0", "a\n", "\u{7f}", "\u{85}", &"n".repeat(256), &"é".repeat(128)] {
        fails(ErrorCode::InvalidArgument, w.create_topic(bad, TopicOptions::new()));
        fails(ErrorCode::InvalidArgument, w.publish(bad, "x"));
        fails(ErrorCode::InvalidArgument, w.subscribe(bad, S, SubscribeOptions::new()));
        fails(ErrorCode::InvalidArgument, w.subscribe(T, bad, SubscribeOptions::new()));
        fails(ErrorCode::InvalidArgument, w.lease_topic(T, bad, LeaseOptions::new()));
        fails(ErrorCode::InvalidArgument, w.stats(bad, S));
    }
    assert_eq!(w.list_topics().unwrap(), []);

    let longest = "n".repeat(255);
    w.subscribe(&longest, &longest, SubscribeOptions::new()).unwrap();
    w.publish(&longest, "x").unwrap();
    assert!(w.lease_topic(&longest, &longest, LeaseOptions::new()).unwrap()[0].ack().unwrap());
}

fn keys_are_up_to_1_kib(w: &World) {
    let key = "é".repeat(512);
    w.fill([Outgoing::new("x").key(&key)]);
    fails(ErrorCode::TooLarge, w.publish(T, Outgoing::new("x").key(format!("{key}k"))));
    let [message] = w.take_exactly();
    assert_eq!(message.key(), Some(key.as_str()));
}

fn headers_are_up_to_64_kib(w: &World) {
    let full = Outgoing::new("x").header("h", "v".repeat(64 * 1024 - 1));
    w.fill([full.clone()]);
    fails(ErrorCode::TooLarge, w.publish(T, full.header("i", "")));
    let [message] = w.take_exactly();
    assert_eq!(message.headers()["h"].len(), 64 * 1024 - 1);
}

fn payloads_are_up_to_16_mib(w: &World) {
    let payload = Vec::from_iter(0..=250).repeat(16 * MIB / 251 + 1);
    fails(ErrorCode::TooLarge, w.publish(T, &payload[..16 * MIB + 1]));
    let largest = &payload[..16 * MIB];
    w.fill([largest]);
    let [message] = w.take_exactly();
    assert!(message.payload() == largest);
    assert!(message.reject(None).unwrap());
    assert!(w.dead()[0].payload() == largest);
}

fn a_call_is_up_to_10000_messages(w: &World) {
    fails(ErrorCode::TooLarge, w.publish_batch(T, vec!["x"; 10_001]));
    w.fill(vec!["x"; 10_000]);
    w.fill(vec!["x"; 5]);
    let mut leased = w.take(u32::MAX);
    assert_eq!(leased.len(), 10_000);
    leased.extend(w.take(u32::MAX));
    assert_eq!(w.ack_messages(&leased).unwrap(), [true; 10_005]);
}

fn a_call_is_up_to_64_mib(w: &World) {
    let large = Bytes::from(vec![7; 15 * MIB]);
    fails(ErrorCode::TooLarge, w.publish_batch(T, vec![large.clone(); 5]));
    w.fill(vec![large.clone(); 4]);
    w.fill([large]);
    // First deliveries and redeliveries take different paths.
    for attempt in [1, 2] {
        let mut count = 0;
        while count < 5 {
            let leased = w.take(10);
            assert!((1..=4).contains(&leased.len()), "one lease held {}", leased.len());
            assert!(leased.iter().all(|message| message.attempt() == attempt));
            count += leased.len();
        }
        w.pass(LEASE);
    }
}

fn a_zero_limit_or_visibility_is_refused(w: &World) {
    w.fill(["a", "b"]);
    let a = w.take(1).remove(0);
    let results = [
        w.lease_topic(T, S, LeaseOptions::new().limit(0)).map(drop),
        w.lease_topic(T, S, LeaseOptions::new().visibility(Duration::ZERO)).map(drop),
        a.extend(Duration::ZERO).map(drop),
        w.read_topic(T, S, 0).map(drop),
        w.pending(T, S, 0).map(drop),
        w.dead_letters(T, S, 0, None).map(drop),
    ];
    for result in results.into_iter().filter(is_offered) {
        fails(ErrorCode::InvalidArgument, result);
    }
    assert_eq!(w.counts(), [1, 1, 0, 0]);
}

fn the_longest_durations_do_not_overflow(w: &World) {
    let ever = Duration::MAX;
    let options = TopicOptions::new().retention(ever).max_age(ever).dedup_window(ever);
    w.create_topic(T, options).unwrap();
    w.fill([Outgoing::new("a").delay(ever).dedup_id("a"), "b".into(), "c".into(), "d".into()]);
    let leased = w.lease_topic(T, S, LeaseOptions::new().visibility(ever).wait(ever)).unwrap();
    assert!(leased[0].extend(ever).unwrap() && leased[1].nack(at_once().delay(ever)).unwrap());
    w.pass(secs(50 * 365 * 24 * 3600));
    assert_eq!(w.clean_up(T).unwrap(), 0);
    assert_eq!(w.counts(), [0, 2, 2, 0]);
}

fn text_that_is_no_receipt_is_refused(w: &World) {
    w.fill(["a"]);
    let [a] = w.take_exactly();
    let receipt = a.receipt().unwrap().to_string();
    for bad in ["", "nonsense", &a.id().to_string(), &receipt[..receipt.len() - 1]] {
        fails(ErrorCode::InvalidArgument, w.ack_message(bad));
        fails(ErrorCode::InvalidArgument, w.ack_messages([&receipt, bad]));
    }
    assert!(a.ack().unwrap());
}
