//! What goes into a topic, and what comes out.

use std::collections::HashSet;
use std::time::SystemTime;

use crate::harness::*;

cases![
    a_message_shows_what_was_published,
    any_text_and_every_byte_pass_unchanged,
    empty_values_differ_from_absent_ones,
    a_payload_that_is_not_text_fails_only_its_own_decoding,
    offsets_start_at_zero_and_ids_are_distinct [Offsets],
    offsets_keep_growing_after_the_topic_is_emptied [Retention],
    an_empty_batch_stores_nothing,
    a_batch_with_one_bad_item_stores_nothing [AtomicBatch],
    a_delayed_message_arrives_when_its_delay_ends [Delay, ExactLeases],
    a_delay_counts_from_the_publish_for_every_subscription [Delay, ExactLeases, FanOut],
    a_repeated_dedup_id_stores_nothing_and_returns_the_first_id [Dedup],
    dedup_works_inside_one_batch [Dedup],
    a_dedup_id_is_forgotten_after_the_window [Dedup, Retention],
    a_dedup_id_outlives_its_message [Dedup, Retention],
    racing_publishers_of_one_dedup_id_store_one_message [Dedup],
];

fn once(text: &'static str, id: &str) -> Outgoing {
    Outgoing::new(text).dedup_id(id)
}

fn a_message_shows_what_was_published(w: &World) {
    w.subscribe(T, S, SubscribeOptions::new()).unwrap();
    let (virtual_time, real_time) = (w.now(), SystemTime::now());
    let id = w.publish(T, Outgoing::new("tea").key("k").header("h", "v")).unwrap();
    w.idle(secs(5));
    let [m] = w.take_exactly();
    assert_eq!((m.id(), m.topic(), m.subscription()), (id, T.as_str(), S.as_str()));
    assert_eq!((m.partition(), m.offset(), m.attempt()), (0, 0, 1));
    assert_eq!((m.key(), m.payload()), (Some("k"), &b"tea"[..]));
    assert_eq!(m.headers(), [("h".to_owned(), "v".to_owned())].into());
    let published_at = m.published_at();
    if w.can(Capability::Retention) {
        assert_eq!(published_at, virtual_time);
    } else {
        assert!((real_time - secs(1)..=SystemTime::now()).contains(&published_at));
    }
    if w.can(Capability::ExactLeases) {
        assert_eq!(m.deadline(), Some(w.now() + LEASE));
        w.pass(LEASE);
    } else {
        assert!((real_time + LEASE..=SystemTime::now() + LEASE).contains(&m.deadline().unwrap()));
        assert!(m.nack(at_once()).unwrap());
    }
    let [again] = w.take_exactly();
    assert_eq!((again.id(), again.published_at()), (id, published_at));
    assert_ne!(again.receipt(), m.receipt());
}

fn any_text_and_every_byte_pass_unchanged(w: &World) {
    let text = "🫖\0 שלום \u{202e}'\"\\{%}\n";
    let bytes: Vec<u8> = (0..=255).chain(text.bytes()).collect();
    // Kafka refuses a NUL in a header's name.
    let name = if w.kind == Kind::Broker { text.replace('\0', "") } else { text.to_owned() };
    w.fill([Outgoing::new(bytes.clone()).key(text).header(&name, text)]);
    let check = |message: &Message| {
        assert_eq!((message.payload(), message.key()), (&bytes[..], Some(text)));
        assert_eq!(message.headers(), [(name.clone(), text.to_owned())].into());
    };
    let [first] = w.take_exactly();
    check(&first);
    assert!(first.nack(at_once()).unwrap());
    let [second] = w.take_exactly();
    check(&second);
    assert!(second.reject(Some(text)).unwrap());
    check(&w.dead()[0]);
    assert_eq!(w.dead()[0].reason.as_deref(), Some(text));
}

fn empty_values_differ_from_absent_ones(w: &World) {
    w.fill([Outgoing::new(""), Outgoing::new("").key("").header("h", "")]);
    let [bare, empty] = w.take_exactly();
    assert_eq!((bare.payload().len(), bare.key(), bare.headers().len()), (0, None, 0));
    assert_eq!((empty.key(), empty.headers()["h"].as_str()), (Some(""), ""));
}

fn a_payload_that_is_not_text_fails_only_its_own_decoding(w: &World) {
    w.fill([&b"\xff"[..], b"fine"]);
    let [bad, good] = w.take_exactly();
    fails(ErrorCode::InvalidArgument, bad.text());
    assert_eq!(good.text().unwrap(), "fine");
}

fn offsets_start_at_zero_and_ids_are_distinct(w: &World) {
    w.subscribe(T, S, SubscribeOptions::new()).unwrap();
    let mut ids = vec![w.publish(T, "same").unwrap()];
    ids.extend(w.publish_batch(T, vec!["same"; 300]).unwrap());
    ids.push(w.publish(T, "same").unwrap());
    let all = w.drain(S);
    assert_eq!(offsets(&all), Vec::from_iter(0..302));
    assert_eq!(all.iter().map(Message::id).collect::<Vec<_>>(), ids);
    assert_eq!(ids.iter().map(ToString::to_string).collect::<HashSet<_>>().len(), 302);
}

fn offsets_keep_growing_after_the_topic_is_emptied(w: &World) {
    w.create_topic(T, retention(0)).unwrap();
    w.fill(["a", "b"]);
    w.drain(S);
    w.pass(secs(1));
    w.clean_up(T).unwrap();
    assert_eq!(w.stored(), NONE);
    assert_eq!(w.list_topics().unwrap()[0].next_offset, 2);
    w.fill(["c"]);
    assert_eq!(offsets(&w.take(10)), [2]);
}

fn an_empty_batch_stores_nothing(w: &World) {
    w.fill(["a"]);
    assert_eq!(w.publish_batch(T, NONE).unwrap(), []);
    assert_eq!(w.state().lag, 1);
}

fn a_batch_with_one_bad_item_stores_nothing(w: &World) {
    w.subscribe(T, S, SubscribeOptions::new()).unwrap();
    let mut items = vec![Outgoing::new("fine"); 300];
    items.push(Outgoing::new("bad").key("k".repeat(1025)));
    fails(ErrorCode::TooLarge, w.publish_batch(T, items));
    w.fill(["next"]);
    assert_eq!(offsets(&w.take(1000)), [0]);
}

fn a_delayed_message_arrives_when_its_delay_ends(w: &World) {
    w.fill([delayed("late", 20), "now".into(), delayed("soon", 10)]);
    assert_eq!(w.counts(), [1, 0, 2, 0]);
    assert_eq!(texts(&w.drain(S)), ["now"]);
    w.fill(["plain"]);
    w.pass(secs(10) - TICK);
    assert_eq!(texts(&w.drain(S)), ["plain"]);
    w.pass(TICK);
    assert_eq!(attempts(&w.drain(S)), ["soon#1"]);
    w.pass(secs(10));
    assert_eq!(attempts(&w.drain(S)), ["late#1"]);
}

fn a_delay_counts_from_the_publish_for_every_subscription(w: &World) {
    w.publish(T, delayed("a", 10)).unwrap();
    w.pass(secs(9));
    w.subscribe(T, S, SubscribeOptions::new()).unwrap();
    assert_eq!(texts(&w.take(10)), NONE);
    w.pass(secs(1));
    assert_eq!(texts(&w.take(10)), ["a"]);
    assert_eq!(w.stored(), ["a"]);
}

fn a_repeated_dedup_id_stores_nothing_and_returns_the_first_id(w: &World) {
    let first = w.publish(T, once("first", "x")).unwrap();
    assert_eq!(w.other_client().publish(T, once("second", "x")).unwrap(), first);
    assert_ne!(w.publish(T, once("third", "y")).unwrap(), first);
    assert_ne!(w.publish(&w.topic("other"), once("elsewhere", "x")).unwrap(), first);
    assert_eq!(w.stored(), ["first", "third"]);
}

fn dedup_works_inside_one_batch(w: &World) {
    let old = w.publish(T, once("old", "x")).unwrap();
    let batch = [once("a", "y"), once("b", "x"), once("c", "y"), "d".into()];
    let ids = w.publish_batch(T, batch).unwrap();
    assert_eq!((ids.len(), ids[1], ids[2]), (4, old, ids[0]));
    assert_eq!(w.stored(), ["old", "a", "d"]);
    if w.can(Capability::Offsets) {
        assert_eq!(w.list_topics().unwrap()[0].next_offset, 3);
    }
}

fn a_dedup_id_is_forgotten_after_the_window(w: &World) {
    w.create_topic(T, TopicOptions::new().dedup_window(secs(10))).unwrap();
    let first = w.publish(T, once("a", "x")).unwrap();
    w.pass(secs(10) - TICK);
    assert_eq!(w.publish(T, once("b", "x")).unwrap(), first);
    w.pass(TICK * 2);
    let second = w.publish(T, once("c", "x")).unwrap();
    // Forgetting the first use must not forget the second.
    w.pass(secs(5));
    w.clean_up(T).unwrap();
    assert_eq!(w.publish(T, once("d", "x")).unwrap(), second);
    assert_eq!(w.stored(), ["a", "c"]);
}

fn a_dedup_id_outlives_its_message(w: &World) {
    w.create_topic(T, retention(0)).unwrap();
    w.fill([once("a", "x")]);
    let id = w.drain(S)[0].id();
    w.pass(secs(1));
    w.clean_up(T).unwrap();
    assert_eq!(w.publish(T, once("b", "x")).unwrap(), id);
    assert_eq!(w.stored(), NONE);
}

fn racing_publishers_of_one_dedup_id_store_one_message(w: &World) {
    let publish = || {
        let client = w.other_client();
        let one = |id: String| client.publish(T, Outgoing::new(id.clone()).dedup_id(id)).unwrap();
        numbers(20).into_iter().map(one).collect::<Vec<_>>()
    };
    let ids = std::thread::scope(|s| [(); 4].map(|()| s.spawn(publish)).map(|t| t.join().unwrap()));
    assert!(ids.iter().all(|theirs| *theirs == ids[0]));
    assert_eq!(w.stored(), numbers(20));
}
