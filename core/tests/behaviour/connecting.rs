//! Opening, sharing and closing a client.

use std::collections::BTreeSet;

use crate::harness::*;

cases![
    clients_of_one_store_share_messages_and_receipts[SharedState],
    threads_that_share_a_client_get_each_message_once,
    every_call_after_close_fails_as_closed,
    no_debug_text_shows_the_url,
];

fn clients_of_one_store_share_messages_and_receipts(w: &World) {
    let other = w.other_client();
    w.fill(["a"]);
    let leased = other.lease_topic(T, S, LeaseOptions::new()).unwrap();
    assert_eq!(texts(&leased), ["a"]);
    assert_eq!(texts(&w.take(10)), NONE);
    assert!(w.ack_message(leased[0].receipt().unwrap().to_string()).unwrap());
    assert_eq!(other.stats(T, S).unwrap().lag, 0);
}

fn threads_that_share_a_client_get_each_message_once(w: &World) {
    w.subscribe(T, S, SubscribeOptions::new()).unwrap();
    let each = w.many(50);
    let work = |thread: u32| {
        let (mut published, mut received) = (Vec::new(), Vec::new());
        for number in 0..each {
            let text = format!("{thread}.{number}");
            published.push((w.publish(T, text.clone()).unwrap().to_string(), text));
            for message in w.take(2) {
                assert!(message.ack().unwrap());
                received.push((message.id().to_string(), message.text().unwrap().to_owned()));
            }
        }
        (published, received)
    };
    let (published, received): (Vec<_>, Vec<_>) = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..8).map(|thread| scope.spawn(move || work(thread))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).unzip()
    });
    let (published, mut received) = (published.concat(), received.concat());
    if w.kind == Kind::Broker {
        // A lease may miss what another thread's lease is still fetching.
        received.extend(w.drain(S).iter().map(|m| (m.id().to_string(), m.text().unwrap().into())));
    }
    assert_eq!(received.len() as u64, 8 * each);
    assert_eq!(BTreeSet::from_iter(received), BTreeSet::from_iter(published));
    assert_eq!(w.state().lag, 0);
}

fn every_call_after_close_fails_as_closed(w: &World) {
    w.fill(["a"]);
    let [a] = w.take_exactly();
    let clone = Client::clone(w);
    w.close();
    w.close();
    fails(ErrorCode::Closed, clone.publish(T, "b"));
    fails(ErrorCode::Closed, w.lease_topic(T, S, LeaseOptions::new()));
    fails(ErrorCode::Closed, a.ack());
    fails(ErrorCode::Closed, a.nack(at_once()));
    fails(ErrorCode::Closed, w.stats(T, S));
    fails(ErrorCode::Closed, w.list_topics());
    assert_eq!(a.text().unwrap(), "a");
}

fn no_debug_text_shows_the_url(w: &World) {
    w.fill(["a"]);
    let [a] = w.take_exactly();
    let shown = format!("{:?} {a:?}", Client::clone(w));
    assert!(!shown.contains("://") && !shown.contains(&w.url), "{shown}");
}
