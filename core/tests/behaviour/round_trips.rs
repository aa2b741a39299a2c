//! How often each call waits for its server.

use crate::harness::proxy::Proxy;
use crate::harness::*;

cases![
    any_publish_takes_one,
    any_settling_call_takes_one,
    a_plain_lease_takes_one,
    a_lease_by_the_rules_takes_two,
    a_fair_lease_takes_two_and_three_with_tenants_caps,
    stats_takes_two,
    scattered_messages_are_read_without_their_neighbours,
];

/// A case's client behind a proxy.
struct Meter {
    proxy: Proxy,
    client: Client,
}

impl Meter {
    fn new(w: &World) -> Self {
        let proxy = Proxy::before(w);
        Self { client: proxy.client(w), proxy }
    }

    /// Makes `call` after `prepare` until it takes no more than `most` round trips. The first
    /// calls on a connection also prepare statements and load scripts, one may meet a step of
    /// clean-up, and a busy machine can split a reply. None of those makes a call look cheaper.
    #[track_caller]
    fn check<Ready>(
        &self,
        what: &str,
        most: usize,
        mut prepare: impl FnMut() -> Ready,
        call: impl Fn(&Client, Ready),
    ) {
        let mut counts = Vec::new();
        while counts.last().is_none_or(|count| !(1..=most).contains(count)) {
            assert!(counts.len() < 12, "{what} took {counts:?} round trips");
            let ready = prepare();
            counts.push(self.proxy.cost_of(|| call(&self.client, ready)).round_trips);
        }
    }
}

fn any_publish_takes_one(w: &World) {
    let (meter, mut serial) = (Meter::new(w), 0..);
    let mut unique = || serial.next().unwrap().to_string();
    type Item = fn(String) -> Outgoing;
    let kinds: [(&str, Item); 5] = [
        ("a plain publish", |text| Outgoing::new(text).key("k")),
        ("a tenant's urgent publish", |text| Outgoing::new("x").tenant(text).priority(1)),
        ("a delayed publish", |text| Outgoing::new(text).delay(secs(60))),
        ("a publish with a dedup_id", |text| Outgoing::new("x").dedup_id(text)),
        ("a repeated publish", |_| Outgoing::new("x").dedup_id("same")),
    ];
    for (what, item) in kinds {
        w.publish(T, item(unique())).unwrap();
        for count in [1, 200] {
            let items = || (0..count).map(|_| item(unique())).collect::<Vec<_>>();
            meter
                .check(what, 1, items, |client, items| _ = client.publish_batch(T, items).unwrap());
        }
    }
    let publish = |client: &Client, topic: String| _ = client.publish(&topic, "first").unwrap();
    meter.check("a publish to a new topic", 1, unique, publish);
}

fn any_settling_call_takes_one(w: &World) {
    type Settle = fn(&Client, &Message) -> ackline::Result<bool>;
    let calls: [(&str, Settle); 5] = [
        ("ack", |client, message| client.ack_message(message)),
        ("nack", |client, message| client.nack_message(message, after(5))),
        ("reject", |client, message| client.reject_message(message, Some("no"))),
        ("extend", |client, message| client.extend_message(message, secs(60))),
        ("release", |client, message| client.release_message(message)),
    ];
    let meter = Meter::new(w);
    for (is_ordered, is_retry) in [(false, false), (false, true), (true, false), (true, true)] {
        let name = format!("ordered {is_ordered}, retry {is_retry}");
        w.subscribe(T, &name, SubscribeOptions::new().ordered(is_ordered)).unwrap();
        let leased = || {
            w.seek(T, &name, Position::Latest).unwrap();
            w.publish_batch(T, ["a1", "b1", "a2"].map(keyed)).unwrap();
            if is_retry {
                w.nack_messages(w.take_from(&name, 10), at_once()).unwrap();
            }
            w.take_from(&name, 10).remove(0)
        };
        for (call, settle) in calls {
            let settle = |client: &Client, message| assert!(settle(client, &message).unwrap());
            meter.check(&format!("{call}, {name}"), 1, leased, settle);
        }
    }
}

fn leasing(subscription: &'static str, expected: usize) -> impl Fn(&Client, ()) {
    move |client, ()| {
        let leased = client.lease_topic(T, subscription, LeaseOptions::new().limit(10));
        assert_eq!(leased.unwrap().len(), expected);
    }
}

fn a_plain_lease_takes_one(w: &World) {
    let meter = Meter::new(w);
    meter.check("a lease", 1, || w.fill(numbers(10)), leasing(S, 10));
    meter.check("an empty lease", 1, || (), leasing(S, 0));
}

fn a_fair_lease_takes_two_and_three_with_tenants_caps(w: &World) {
    let options = SubscribeOptions::new().fair(true).max_leased(1000);
    w.subscribe(T, S, options).unwrap();
    let backlog = (0..500).map(|number| Outgoing::new("x").tenant((number % 10).to_string()));
    w.publish_batch(T, backlog).unwrap();
    let meter = Meter::new(w);
    meter.check("a fair lease", 2, || (), leasing(S, 10));
    w.subscribe(T, S, SubscribeOptions::new().tenant_max_leased(100)).unwrap();
    meter.check("a lease under tenants' caps", 3, || (), leasing(S, 10));
}

fn a_lease_by_the_rules_takes_two(w: &World) {
    let meter = Meter::new(w);
    w.subscribe(T, "plain", SubscribeOptions::new()).unwrap();
    w.subscribe(T, "ordered", ordered()).unwrap();
    let fresh = |name, delay| {
        w.seek(T, name, Position::Latest).unwrap();
        w.publish_batch(T, ["a1", "b1", "a2"].map(|text| keyed(text).delay(secs(delay)))).unwrap();
    };
    for (name, count) in [("plain", 3), ("ordered", 2)] {
        let check = |what, expected, prepare: &dyn Fn()| {
            meter.check(&format!("{name}: {what}"), 2, prepare, leasing(name, expected));
        };
        check("new messages", count, &|| fresh(name, 0));
        check("delayed messages", 0, &|| fresh(name, 60));
        check("retries", count, &|| {
            fresh(name, 0);
            w.nack_messages(w.take_from(name, 10), at_once()).unwrap();
        });
    }
    let next_turn = || {
        fresh("ordered", 0);
        w.ack_messages(w.take_from("ordered", 10)).unwrap();
    };
    meter.check("the next turn of a key", 2, next_turn, leasing("ordered", 1));

    // Moving the clock makes clean-up due, which a call on virtual time waits for.
    let pass = |time| {
        w.pass(time);
        meter.client.publish(T, delayed("much later", 1_000_000)).unwrap();
    };
    let delay_is_over = || {
        fresh("plain", 1);
        assert_eq!(texts(&w.take_from("plain", 10)), NONE);
        pass(secs(1));
    };
    meter.check("messages whose delay is over", 2, delay_is_over, leasing("plain", 3));
    let leases_have_expired = || {
        fresh("plain", 0);
        w.take_from("plain", 10);
        pass(LEASE);
    };
    meter.check("expired leases", 2, leases_have_expired, leasing("plain", 3));
}

fn stats_takes_two(w: &World) {
    let meter = Meter::new(w);
    let stats = |client: &Client, ()| assert_ne!(client.stats(T, S).unwrap().lag, 0);
    meter.check("stats of a backlog", 2, || w.fill(numbers(10)), stats);
    let fail_some = || {
        w.fill(numbers(10));
        w.nack_messages(&w.take(10)[..5], after(60)).unwrap();
    };
    meter.check("stats of leases and retries", 2, fail_some, stats);
}

fn scattered_messages_are_read_without_their_neighbours(w: &World) {
    let item = |number| Outgoing::new(vec![0; 256]).delay(secs(u64::from(number % 100 == 0)));
    w.fill((0..10_000).map(item));
    assert_eq!(w.drain(S).len(), 9_900);
    w.pass(secs(1));
    let meter = Meter::new(w);
    let lease = || meter.client.lease_topic(T, S, LeaseOptions::new().limit(100)).unwrap();
    let counts = std::iter::repeat_with(|| lease().len()).take_while(|&count| count > 0);
    let cost = meter.proxy.cost_of(|| assert_eq!(counts.sum::<usize>(), 100));
    assert!(cost.bytes_read < 100 * 4096, "{cost:?}");
}
