//! When messages are deleted, and when they must not be.

use crate::harness::*;

cases![
    a_settled_message_goes_once_it_is_older_than_retention [Retention],
    an_unsettled_message_stays_however_old [Retention],
    a_topic_with_no_subscription_keeps_everything [Retention],
    a_reader_and_a_leaser_must_both_settle [Retention, Cursor],
    a_subscriber_that_leaves_with_open_leases_holds_nothing_back [Retention],
    leased_delayed_and_dead_messages_come_back_whole [Retention, Delay, Redrive],
    a_stuck_message_does_not_keep_those_behind_it [Retention],
    max_age_deletes_unsettled_messages_and_counts_them [Retention, Delay],
    max_age_frees_a_blocked_key [Retention, Ordered],
    max_age_applies_without_subscriptions [Retention],
    clients_clean_up_by_themselves [Retention],
    the_first_lease_gets_nothing_past_max_age [Retention],
];

fn max_age(seconds: u64) -> TopicOptions {
    TopicOptions::new().max_age(secs(seconds))
}

fn cleaned(w: &World) -> Vec<String> {
    w.clean_up(T).unwrap();
    w.stored()
}

fn a_settled_message_goes_once_it_is_older_than_retention(w: &World) {
    w.create_topic(T, retention(10)).unwrap();
    w.fill(["a", "b"]);
    w.pass(secs(5));
    w.fill(["c"]);
    w.drain(S);
    w.pass(secs(5) - TICK);
    assert_eq!(w.clean_up(T).unwrap(), 0);
    w.pass(TICK * 2);
    assert_eq!(w.clean_up(T).unwrap(), 2);
    assert_eq!(w.clean_up(T).unwrap(), 0);
    assert_eq!(w.stored(), ["c"]);
}

fn an_unsettled_message_stays_however_old(w: &World) {
    w.create_topic(T, retention(0)).unwrap();
    w.fill(["a"]);
    w.pass(secs(365 * 24 * 3600));
    assert_eq!(w.clean_up(T).unwrap(), 0);
    assert_eq!(texts(&w.take(10)), ["a"]);
}

fn a_topic_with_no_subscription_keeps_everything(w: &World) {
    w.create_topic(T, retention(0)).unwrap();
    w.publish(T, "a").unwrap();
    w.pass(secs(7200));
    assert_eq!(cleaned(w), ["a"]);
    assert_eq!(cleaned(w), ["a"], "also after its last subscriber has left");
}

fn a_reader_and_a_leaser_must_both_settle(w: &World) {
    w.create_topic(T, retention(0)).unwrap();
    w.subscribe(T, "reader", SubscribeOptions::new()).unwrap();
    w.fill(["a", "b", "c"]);
    let [a, b, c] = w.take_exactly();
    w.ack_messages([a, c]).unwrap();
    w.pass(secs(1));
    assert_eq!(cleaned(w), ["a", "b", "c"]);
    assert!(w.ack_topic(T, "reader", 1).unwrap());
    assert_eq!(cleaned(w), ["b", "c"]);
    assert!(b.ack().unwrap());
    assert_eq!(cleaned(w), ["c"]);
    assert_eq!(texts(&w.read_topic(T, "reader", 10).unwrap()), ["c"]);
    assert!(w.ack_topic(T, "reader", 2).unwrap());
    assert_eq!(cleaned(w), NONE);
    w.pass(LEASE);
    for subscription in [S.as_str(), "reader"] {
        assert_eq!(w.pending(T, subscription, 10).unwrap(), []);
        assert_eq!(w.stats(T, subscription).unwrap().committed_offset, 3);
    }
}

fn a_subscriber_that_leaves_with_open_leases_holds_nothing_back(w: &World) {
    w.create_topic(T, retention(0)).unwrap();
    w.subscribe(T, "stayer", SubscribeOptions::new()).unwrap();
    w.fill(["a", "b"]);
    w.drain("stayer");
    let [_, _] = w.take_exactly();
    w.pass(secs(1));
    assert_eq!(cleaned(w), ["a", "b"]);
    assert!(w.unsubscribe(T, S).unwrap());
    assert_eq!(cleaned(w), NONE);
    w.fill(["c"]);
    w.pass(LEASE);
    assert_eq!(w.counts(), [1, 0, 0, 0]);
    assert_eq!(attempts(&w.take(10)), ["c#1"]);
}

fn leased_delayed_and_dead_messages_come_back_whole(w: &World) {
    w.create_topic(T, retention(0)).unwrap();
    let whole = |text: &'static str| Outgoing::new(text).key(text).header("h", text);
    w.fill(["acked", "leased", "nacked", "dead"].map(whole));
    w.fill([whole("delayed").delay(secs(20))]);
    let [acked, _, nacked, dead] = w.take_exactly();
    assert!(acked.ack().unwrap() && nacked.nack(after(20)).unwrap() && dead.reject(None).unwrap());
    w.pass(secs(1));
    w.clean_up(T).unwrap();
    assert_eq!(w.redrive(T, S, None).unwrap(), 1);
    w.clean_up(T).unwrap();

    w.pass(LEASE);
    let mut back = w.drain(S);
    back.sort_by_key(Message::offset);
    assert_eq!(attempts(&back), ["leased#2", "nacked#2", "dead#1", "delayed#1"]);
    for message in back {
        let text = message.text().unwrap();
        assert_eq!((message.key(), message.headers()["h"].as_str()), (Some(text), text));
        assert_eq!(message.published_at(), acked.published_at());
    }
}

fn a_stuck_message_does_not_keep_those_behind_it(w: &World) {
    w.create_topic(T, retention(0)).unwrap();
    w.fill(numbers(3000));
    let stuck = w.take(1);
    w.drain(S);
    w.pass(secs(1));
    assert_eq!(cleaned(w), ["0"]);
    assert_eq!((w.state().lag, w.state().committed_offset), (1, 0));
    assert!(stuck[0].ack().unwrap());
    assert_eq!(cleaned(w), NONE);
}

fn max_age_deletes_unsettled_messages_and_counts_them(w: &World) {
    w.create_topic(T, max_age(10)).unwrap();
    w.subscribe(T, "idle", SubscribeOptions::new()).unwrap();
    w.fill(["acked", "dead", "leased", "nacked"]);
    w.fill([delayed("delayed", 99)]);
    let [acked, dead, leased, nacked] = w.take_exactly();
    assert!(acked.ack().unwrap() && dead.reject(None).unwrap() && nacked.nack(after(99)).unwrap());
    w.fill(["unseen"]);
    w.pass(secs(10) - TICK);
    assert_eq!(w.clean_up(T).unwrap(), 0);
    w.fill(["young"]);
    w.pass(TICK * 2);
    assert_eq!(w.clean_up(T).unwrap(), 6);

    assert_eq!((w.counts(), w.state().expired), ([1, 0, 0, 1], 4));
    assert_eq!(w.stats(T, "idle").unwrap().expired, 6);
    assert!(!leased.ack().unwrap());
    assert_eq!(w.dead_attempts(), ["dead#1"]);
    assert_eq!(texts(&w.drain(S)), ["young"]);
    w.pass(secs(99));
    assert_eq!(texts(&w.take(10)), NONE);
}

fn max_age_frees_a_blocked_key(w: &World) {
    w.create_topic(T, max_age(10)).unwrap();
    w.fill_with(ordered(), ["a1", "a2"].map(keyed));
    w.pass(secs(6));
    w.fill([keyed("a3")]);
    let [_a1] = w.take_exactly();
    w.pass(secs(6));
    w.clean_up(T).unwrap();
    assert_eq!(texts(&w.take(10)), ["a3"]);
    assert_eq!(w.state().expired, 2);
}

fn max_age_applies_without_subscriptions(w: &World) {
    w.create_topic(T, max_age(10)).unwrap();
    w.publish(T, "a").unwrap();
    w.pass(secs(11));
    assert_eq!(cleaned(w), NONE);
}

fn clients_clean_up_by_themselves(w: &World) {
    w.create_topic(T, retention(0)).unwrap();
    w.fill(["old"]);
    eventually("ordinary use deletes the old message", || {
        w.drain(S);
        w.pass(secs(10));
        w.fill(["new"]);
        w.stored()[0] != "old"
    });
}

/// In real time, where clean-up is in the background and has yet to run.
fn the_first_lease_gets_nothing_past_max_age(w: &World) {
    let (client, age) = (w.in_real_time(), std::time::Duration::from_millis(50));
    client.create_topic(T, TopicOptions::new().max_age(age)).unwrap();
    client.subscribe(T, S, SubscribeOptions::new()).unwrap();
    client.publish(T, "stale").unwrap();
    std::thread::sleep(2 * age);
    assert_eq!(texts(&client.lease_topic(T, S, LeaseOptions::new()).unwrap()), NONE);
}
