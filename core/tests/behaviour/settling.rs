//! The five settling calls, their batch forms, and receipts that have gone stale.

use crate::harness::*;

cases![
    a_delayed_nack_returns_after_its_delay [ExactLeases],
    extend_ends_the_lease_that_long_from_now [ExactLeases],
    extend_can_shorten_a_lease [ExactLeases],
    an_extended_lease_keeps_its_receipt,
    release_gives_the_attempt_back [FreeRelease],
    a_receipt_works_as_text,
    batch_calls_answer_for_each_message,
    one_batch_can_span_topics_and_subscriptions [FanOut],
    a_settled_delivery_refuses_every_call,
    a_late_call_succeeds_if_nobody_took_the_message [ExactLeases],
    a_receipt_is_void_once_the_message_is_leased_again [ExactLeases],
    a_receipt_is_void_after_a_redrive [Redrive],
    a_receipt_is_void_after_a_seek [Seek],
    a_receipt_is_void_after_unsubscribe [Unsubscribe],
    a_receipt_is_void_after_the_topic_is_deleted [AutoCreate],
    of_racing_settlers_exactly_one_succeeds,
    ack_and_publish_does_both [AckAndPublish],
    ack_and_publish_does_neither_if_one_receipt_is_stale [AckAndPublish],
    ack_and_publish_does_neither_if_an_item_is_refused [AckAndPublish],
    ack_and_publish_can_feed_its_own_topic [AckAndPublish, Dedup, Delay],
];

#[track_caller]
fn assert_void(message: &Message) {
    let answers = [
        message.extend(secs(1)),
        message.nack(at_once()),
        message.release(),
        message.reject(None),
        message.ack(),
    ];
    assert_eq!(answers.map(Result::unwrap), [false; 5]);
}

/// Somebody else leases the message, and `stale` cannot touch that lease.
#[track_caller]
fn assert_void_beside_a_new_lease(w: &World, stale: &Message) {
    let [current] = w.take_exactly();
    assert_eq!(current.offset(), stale.offset());
    assert_void(stale);
    w.idle(LEASE - TICK);
    assert_eq!(w.counts(), [0, 1, 0, 0]);
    assert!(current.ack().unwrap());
}

fn a_delayed_nack_returns_after_its_delay(w: &World) {
    w.fill(["soon", "late"]);
    let [soon, late] = w.take_exactly();
    assert!(soon.nack(after(2)).unwrap() && late.nack(after(100)).unwrap());
    w.pass(secs(2) - TICK);
    assert_eq!(texts(&w.take(10)), NONE);
    w.pass(TICK);
    assert_eq!(attempts(&w.drain(S)), ["soon#2"]);
    w.pass(secs(97));
    assert_eq!(texts(&w.take(10)), NONE);
    w.pass(secs(1));
    assert_eq!(attempts(&w.drain(S)), ["late#2"]);
}

fn extend_ends_the_lease_that_long_from_now(w: &World) {
    w.fill(["extended", "left"]);
    let [extended, _left] = w.take_exactly();
    w.pass(secs(20));
    assert!(extended.extend(secs(50)).unwrap());
    w.pass(secs(50) - TICK);
    assert_eq!(texts(&w.drain(S)), ["left"]);
    w.pass(TICK);
    assert_eq!(attempts(&w.drain(S)), ["extended#2"]);
}

fn extend_can_shorten_a_lease(w: &World) {
    w.fill(["a", "b"]);
    let [a, _] = w.take_exactly();
    assert!(a.extend(secs(1)).unwrap());
    w.pass(secs(1));
    assert_eq!(attempts(&w.take(10)), ["a#2"]);
}

fn an_extended_lease_keeps_its_receipt(w: &World) {
    w.fill(["a", "b", "c"]);
    let leased = w.take(3);
    for _ in 0..3 {
        w.idle(secs(20));
        assert!(leased.iter().all(|message| message.extend(LEASE).unwrap()));
    }
    assert_eq!(w.counts(), [0, 3, 0, 0]);
    assert_eq!(w.ack_messages(&leased).unwrap(), [true; 3]);
    assert_eq!(w.counts(), [0; 4]);
}

fn release_gives_the_attempt_back(w: &World) {
    w.fill_with(max_attempts(2), ["a"]);
    for attempt in [1, 2] {
        for _ in 0..3 {
            let [a] = w.take_exactly();
            assert_eq!(a.attempt(), attempt);
            assert!(a.release().unwrap());
        }
        assert!(w.take(1)[0].nack(at_once()).unwrap());
    }
    assert_eq!(w.dead_attempts(), ["a#2"]);
}

fn a_receipt_works_as_text(w: &World) {
    w.fill(numbers(5));
    let receipts = w.take_exactly::<5>().map(|message| message.receipt().unwrap().to_string());
    let other = w.other_client();
    assert!(other.ack_message(&receipts[0]).unwrap());
    assert!(other.nack_message(&receipts[1], after(500)).unwrap());
    assert!(other.reject_message(&receipts[2], None).unwrap());
    assert!(other.extend_message(&receipts[3], secs(500)).unwrap());
    assert!(other.release_message(&receipts[4]).unwrap());
    w.assert_counts([1, 1, 1, 1]);
}

fn batch_calls_answer_for_each_message(w: &World) {
    w.fill(["a", "b", "c", "d"]);
    let [a, b, c, d] = w.take_exactly();
    assert!(b.ack().unwrap());
    assert_eq!(w.ack_messages([&a, &b, &a]).unwrap(), [true, false, false]);
    assert_eq!(w.nack_messages([&d, &a, &c, &d], at_once()).unwrap(), [true, false, true, false]);
    assert_eq!(w.ack_messages(NONE).unwrap(), [false; 0]);
    assert_eq!(attempts(&w.take(10)), ["c#2", "d#2"]);
}

fn one_batch_can_span_topics_and_subscriptions(w: &World) {
    let (other, [audit, mail]) = (w.topic("other"), ["audit", "mail"].map(names::subscription));
    let places =
        [(&**T, &**S), (&**T, &audit), (&other, &mail)].map(|(t, s)| (t.as_str(), s.as_str()));
    for (topic, subscription) in places {
        w.subscribe(topic, subscription, SubscribeOptions::new()).unwrap();
    }
    w.publish_batch(T, ["a", "b"]).unwrap();
    w.publish_batch(&other, ["a", "b"]).unwrap();
    let [x, y, z] = places.map(|(t, s)| w.lease_topic(t, s, LeaseOptions::new()).unwrap());
    assert!(y[0].ack().unwrap());
    let answers = w.ack_messages([&z[1], &x[0], &y[0], &z[0], &y[1], &x[1]]).unwrap();
    assert_eq!(answers, [true, true, false, true, true, true]);
    assert_eq!(places.map(|(t, s)| w.stats(t, s).unwrap().lag), [0; 3]);
}

fn a_settled_delivery_refuses_every_call(w: &World) {
    w.fill(numbers(4));
    // A second attempt is kept in another way than a first, so try both.
    for round in 0..2 {
        if round == 1 {
            w.drain(S);
            w.fill(numbers(4));
            w.nack_messages(w.take(4), at_once()).unwrap();
        }
        let [a, b, c, d] = w.take_exactly();
        assert!(a.ack().unwrap() && b.nack(after(99)).unwrap());
        assert!(c.reject(None).unwrap() && d.release().unwrap());
        [a, b, c, d].iter().for_each(assert_void);
        w.assert_counts([1, 0, 1 + round, 1 + round]);
    }
}

fn a_late_call_succeeds_if_nobody_took_the_message(w: &World) {
    w.fill(["acked", "nacked", "rejected", "extended", "released"]);
    let [acked, nacked, rejected, extended, released] = w.take_exactly();
    w.pass(LEASE * 2);
    assert_eq!(w.counts(), [5, 0, 0, 0]);
    assert!(acked.ack().unwrap() && nacked.nack(at_once()).unwrap());
    assert!(rejected.reject(None).unwrap() && extended.extend(LEASE).unwrap());
    assert!(released.release().unwrap());
    assert_eq!(w.counts(), [2, 1, 0, 1]);
    assert_eq!(attempts(&w.take(10)), ["nacked#2", "released#1"]);
}

fn a_receipt_is_void_once_the_message_is_leased_again(w: &World) {
    w.fill(["a"]);
    let [stale] = w.take_exactly();
    w.pass(LEASE);
    assert_void_beside_a_new_lease(w, &stale);
}

fn a_receipt_is_void_after_a_redrive(w: &World) {
    w.fill(["a"]);
    let [stale] = w.take_exactly();
    assert!(stale.reject(None).unwrap());
    assert_eq!(w.redrive(T, S, None).unwrap(), 1);
    assert_void(&stale);
    assert_void_beside_a_new_lease(w, &stale);
}

fn a_receipt_is_void_after_a_seek(w: &World) {
    w.fill(["a"]);
    let [stale] = w.take_exactly();
    w.seek(T, S, Position::Earliest).unwrap();
    assert_void(&stale);
    assert_void_beside_a_new_lease(w, &stale);
}

fn a_receipt_is_void_after_unsubscribe(w: &World) {
    w.fill(["a"]);
    let [stale] = w.take_exactly();
    assert!(w.unsubscribe(T, S).unwrap());
    assert_void(&stale);
    w.subscribe(T, S, SubscribeOptions::new()).unwrap();
    assert_void_beside_a_new_lease(w, &stale);
}

fn a_receipt_is_void_after_the_topic_is_deleted(w: &World) {
    w.fill(["a"]);
    let [stale] = w.take_exactly();
    assert!(w.delete_topic(T).unwrap());
    assert_void(&stale);
    assert_eq!(w.list_topics().unwrap(), []);
    w.fill(["b"]);
    assert_void_beside_a_new_lease(w, &stale);
}

fn of_racing_settlers_exactly_one_succeeds(w: &World) {
    w.fill(numbers(40));
    let leased = w.take(40);
    let calls: [fn(&Client, &Message) -> ackline::Result<bool>; 4] = [
        |client, message| client.ack_message(message),
        |client, message| client.release_message(message),
        |client, message| client.nack_message(message, after(900)),
        |client, message| client.reject_message(message, None),
    ];
    let wins = std::thread::scope(|scope| {
        let threads = calls.map(|call| {
            let (client, leased) = (w.other_client(), &leased);
            scope.spawn(move || leased.iter().filter(|m| call(&client, m).unwrap()).count() as u64)
        });
        threads.map(|thread| thread.join().unwrap())
    });
    assert_eq!(wins.iter().sum::<u64>(), 40);
    w.assert_counts([wins[1], 0, wins[2], wins[3]]);
}

fn published_next(w: &World) -> Vec<String> {
    w.subscribe("next", S, SubscribeOptions::new()).unwrap();
    texts(&w.lease_topic("next", S, LeaseOptions::new()).unwrap())
}

fn ack_and_publish_does_both(w: &World) {
    w.fill(["a", "b", "c"]);
    let [a, b, c] = w.take_exactly();
    assert!(w.ack_and_publish([&a, &b], "next", ["x", "y"]).unwrap());
    assert!(!w.ack_and_publish([&a, &b], "next", ["x", "y"]).unwrap());
    assert!(w.ack_and_publish([&c], "next", NONE).unwrap());
    assert_eq!(w.state().lag, 0);
    assert_eq!(published_next(w), ["x", "y"]);
}

fn ack_and_publish_does_neither_if_one_receipt_is_stale(w: &World) {
    w.fill(["a", "b"]);
    let [a, b] = w.take_exactly();
    assert!(b.release().unwrap());
    assert!(!w.ack_and_publish([&a, &b], "next", ["x"]).unwrap());
    assert_eq!(w.list_topics().unwrap().len(), 1);
    assert_eq!(published_next(w), NONE);
    assert!(a.ack().unwrap());
}

fn ack_and_publish_does_neither_if_an_item_is_refused(w: &World) {
    w.fill(["a"]);
    let [a] = w.take_exactly();
    let items = ["x".into(), Outgoing::new("y").key("k".repeat(1025))];
    fails(ErrorCode::TooLarge, w.ack_and_publish([&a], "next", items));
    assert_eq!(published_next(w), NONE);
    assert!(a.ack().unwrap());
}

fn ack_and_publish_can_feed_its_own_topic(w: &World) {
    w.fill([Outgoing::new("a").dedup_id("a")]);
    let items = [Outgoing::new("repeat").dedup_id("a"), delayed("later", 5), "now".into()];
    assert!(w.ack_and_publish(w.take(1), T, items).unwrap());
    assert_eq!(texts(&w.drain(S)), ["now"]);
    w.pass(secs(5));
    assert_eq!(texts(&w.drain(S)), ["later"]);
    assert_eq!(w.state().committed_offset, 3);
}
