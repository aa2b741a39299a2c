//! Tenants, caps, rates, priorities and filters. A message's tenant is its first letter.
//!
//! The model test tries their combinations. These cases hold the numbers, and large backlogs.

use std::collections::BTreeMap;
use std::time::Duration;

use ackline::{Limit, Rate, RetryScope, TenantOptions};

use crate::harness::*;

cases![
    a_tenant_survives_a_retry_and_a_dead_letter,
    a_release_with_a_delay_spends_no_attempt [FreeRelease, ExactLeases],
    a_filter_passes_only_what_matches [Filter],
    what_a_filter_drops_counts_as_settled [Filter, Retention],
    fair_and_the_filter_are_fixed_at_creation [FlowControl],
    bad_settings_change_nothing [FlowControl],
    weights_of_3_and_1_share_leases_3_to_1 [FlowControl],
    a_quiet_tenant_and_an_urgent_message_get_past_a_burst [FlowControl],
    thousands_of_tenants_each_get_their_messages_in_order [FlowControl],
    a_quiet_tenant_is_served_within_one_round_of_a_rate [FlowControl],
    a_dead_workers_share_returns_when_its_leases_end [FlowControl],
    a_cap_counts_the_leases_that_began_before_it [FlowControl],
    a_seek_keeps_tenants_settings_and_what_they_have_used [FlowControl],
    a_new_tenant_rate_reaches_tenants_that_wait [FlowControl],
    an_urgent_message_goes_first_among_large_ones [Priority],
    an_ack_under_a_cap_wakes_a_waiting_lease [FlowControl],
    concurrent_single_publishes_keep_their_tenants [FlowControl],
];

fn of_tenant(text: &str) -> Outgoing {
    Outgoing::new(text.to_owned()).tenant(&text[..1])
}

fn many(tenant: &str, count: usize) -> impl Iterator<Item = Outgoing> {
    (0..count).map(move |number| of_tenant(&format!("{tenant}{number}")))
}

fn fair() -> SubscribeOptions {
    SubscribeOptions::new().fair(true)
}

fn by_tenant(messages: &[Message]) -> BTreeMap<&str, usize> {
    let mut counts = BTreeMap::new();
    messages.iter().for_each(|message| *counts.entry(message.tenant()).or_default() += 1);
    counts
}

fn typed(kind: &str) -> Outgoing {
    Outgoing::new(kind.to_owned()).header("type", kind).header("region", "eu")
}

fn a_tenant_survives_a_retry_and_a_dead_letter(w: &World) {
    let tenant = "Müller & Söhne\n";
    w.fill([Outgoing::new("x").tenant(tenant).header("a", "b"), "y".into()]);
    let [x, y] = w.take_exactly();
    assert_eq!((x.tenant(), x.key(), x.headers().len(), y.tenant()), (tenant, None, 1, ""));
    assert!(y.ack().unwrap() && x.nack(NackOptions::new()).unwrap());
    let [x] = w.take_exactly();
    assert!(x.tenant() == tenant && x.reject(None).unwrap());
    assert_eq!(w.dead()[0].tenant(), tenant);
}

fn a_release_with_a_delay_spends_no_attempt(w: &World) {
    w.fill(["x"]);
    let [x] = w.take_exactly();
    assert!(x.release_after(secs(5), RetryScope::Message).unwrap());
    assert_eq!(w.counts(), [0, 0, 1, 0]);
    w.pass(secs(4));
    assert_eq!(texts(&w.take(10)), NONE);
    w.pass(secs(1));
    assert_eq!(attempts(&w.take(10)), ["x#1"]);
}

fn a_filter_passes_only_what_matches(w: &World) {
    let options = SubscribeOptions::new().where_header("type", ["order.*", r"a\*"]);
    let others = [typed("order.far").header("region", "us"), "no headers".into()];
    let items = ["refund", "order.placed", "ab", "a*", "order"].map(typed);
    w.fill_with(options.where_header("region", ["eu"]), items.into_iter().chain(others));
    assert_eq!(texts(&w.drain(S)), ["order.placed", "a*"]);
    assert_eq!((w.counts(), w.state().committed_offset), ([0; 4], 7));
}

fn what_a_filter_drops_counts_as_settled(w: &World) {
    w.create_topic(T, retention(0)).unwrap();
    w.fill_with(SubscribeOptions::new().where_header("type", ["b"]), vec![typed("a"); 10_000]);
    w.fill(vec![typed("a"); 10_000]);
    w.fill(["b", "a"].map(typed));
    assert_eq!(w.pending(T, S, 10).unwrap().len(), 1);
    assert_eq!((w.counts(), w.state().committed_offset), ([1, 0, 0, 0], 20_000));
    w.clean_up(T).unwrap();
    assert_eq!(w.stored(), ["b"]);
    assert_eq!(texts(&w.drain(S)), ["b"]);
}

fn fair_and_the_filter_are_fixed_at_creation(w: &World) {
    w.subscribe(T, S, fair().where_header("type", ["a", "b"])).unwrap();
    w.subscribe(T, S, SubscribeOptions::new().where_header("type", ["b", "a"])).unwrap();
    w.subscribe(T, S, SubscribeOptions::new().max_leased(5)).unwrap();
    for changed in [fair().fair(false), fair().where_header("type", ["a"])] {
        fails(ErrorCode::InvalidArgument, w.subscribe(T, S, changed.max_leased(9)));
    }
    let info = w.list_subscriptions(T).unwrap().remove(0);
    assert_eq!((info.fair, info.max_leased), (true, Some(5)));
    assert_eq!(info.where_headers["type"], ["a", "b"]);
}

fn bad_settings_change_nothing(w: &World) {
    let new = SubscribeOptions::new;
    let rates = [Rate::new(0), Rate::new(1).burst(0), Rate::new(1).per(Duration::ZERO)];
    let bad = [new().max_leased(0), new().tenant_max_leased(0), new().where_header("a", ["b\\"])];
    let bad = bad
        .into_iter()
        .chain([new().where_header("a", NONE), new().where_header("a", ["b".repeat(20_000)])]);
    for options in
        bad.chain(rates.into_iter().flat_map(|it| [new().rate(it), new().tenant_rate(it)]))
    {
        fails(ErrorCode::InvalidArgument, w.subscribe(T, S, options));
    }
    assert_eq!(w.list_topics().unwrap(), []);

    w.subscribe(T, S, new()).unwrap();
    let paused = || TenantOptions::new().paused(true);
    // A weight of 2 is wrong because the subscription is not fair.
    for options in [0, 2, 1001]
        .map(|weight| paused().weight(weight))
        .into_iter()
        .chain([paused().rate(rates[0])])
    {
        fails(ErrorCode::InvalidArgument, w.set_tenant(T, S, "a", options));
    }
    fails(ErrorCode::TooLarge, w.set_tenant(T, S, &"a".repeat(1025), paused()));
    fails(ErrorCode::TooLarge, w.publish(T, Outgoing::new("x").tenant("a".repeat(1025))));
    fails(
        ErrorCode::InvalidArgument,
        w.publish_batch(T, [of_tenant("a"), of_tenant("b").priority(5)]),
    );
    assert_eq!(w.tenants(T, S, 10).unwrap(), []);
}

fn weights_of_3_and_1_share_leases_3_to_1(w: &World) {
    w.fill_with(fair(), many("a", 2000).chain(many("b", 2000)));
    w.set_tenant(T, S, "b", TenantOptions::new().weight(3)).unwrap();
    for limit in [1, 2, 7, 100] {
        let leased: Vec<_> = (0..(200 / limit).max(4)).flat_map(|_| w.take(limit)).collect();
        let counts = by_tenant(&leased);
        let ratio = counts["b"] as f64 / counts["a"] as f64;
        assert!((2.85..=3.15).contains(&ratio), "{counts:?} in leases of {limit}");
    }
    w.set_tenant(T, S, "b", TenantOptions::new().paused(true)).unwrap();
    assert_eq!(by_tenant(&w.take(500)), [("a", 500)].into());
}

fn a_quiet_tenant_and_an_urgent_message_get_past_a_burst(w: &World) {
    w.subscribe(T, "plain", SubscribeOptions::new()).unwrap();
    (0..3).for_each(|_| w.fill_with(fair(), many("a", 10_000)));
    w.fill([
        of_tenant("quiet"),
        of_tenant("a-urgent").priority(1),
        of_tenant("a-last").priority(-1),
    ]);
    let first = texts(&w.take(3));
    assert!(first[0] == "a-urgent" && first.contains(&"quiet".into()), "{first:?}");
    assert_eq!(texts(&w.take_from("plain", 3)), ["a-urgent", "a0", "a1"]);

    let rest = w.drain("plain");
    assert_eq!(texts(&rest[rest.len() - 2..]), ["quiet", "a-last"]);
    assert!(rest.len() == 30_000 && offsets(&rest).is_sorted());
    let listed = w.tenants(T, S, 10).unwrap();
    let counts: Vec<_> = listed.iter().map(|it| (&it.name[..], it.lag, it.leased)).collect();
    assert_eq!(counts, [("a", 30_002, 2), ("q", 1, 1)]);
}

/// A few tenants have enough messages for segments, and the rest make the table of tenants grow.
fn thousands_of_tenants_each_get_their_messages_in_order(w: &World) {
    let mut random = fastrand::Rng::with_seed(1);
    let mut item = |_| {
        let tenants = if random.bool() { 5 } else { 3000 };
        Outgoing::new("x").tenant(random.u32(..tenants).to_string())
    };
    w.subscribe(T, "unfair", SubscribeOptions::new().tenant_max_leased(5000)).unwrap();
    let (mut leased, mut in_order) = (Vec::new(), Vec::new());
    for limit in [1, 3000, 700, 2] {
        w.fill_with(fair(), (0..5000).map(&mut item));
        leased.extend(w.take(limit));
        in_order.extend(w.take_from("unfair", limit));
    }
    assert!(by_tenant(&leased[1..1000]).values().all(|&count| count == 1));
    leased.extend(w.drain(S));
    in_order.extend(w.drain("unfair"));
    assert_eq!(offsets(&in_order), Vec::from_iter(0..20_000));
    leased.sort_by(|a, b| a.tenant().cmp(b.tenant()));
    in_order.sort_by(|a, b| a.tenant().cmp(b.tenant()));
    assert_eq!(offsets(&leased), offsets(&in_order));
}

fn a_quiet_tenant_is_served_within_one_round_of_a_rate(w: &World) {
    let busy = ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j"];
    let options = fair().rate(Rate::new(50)).tenant_max_leased(3).tenant_rate(Rate::new(5));
    w.fill_with(options, busy.iter().flat_map(|tenant| many(tenant, 100)));
    let workers = [w.rival(), w.rival(), w.rival()];
    let mut turns = workers.iter().cycle().map(|worker| {
        w.pass(Duration::from_millis(20));
        let [message] = &worker.lease_topic(T, S, LeaseOptions::new()).unwrap()[..] else {
            panic!("the rate allows exactly one");
        };
        assert!(message.ack().unwrap());
        message.tenant().to_owned()
    });
    for quiet in ["q", "r", "s"] {
        assert_eq!(turns.by_ref().take(13).count(), 13);
        w.publish(T, of_tenant(quiet)).unwrap();
        assert!(turns.by_ref().take(busy.len() + 1).any(|tenant| tenant == quiet));
    }
}

fn a_dead_workers_share_returns_when_its_leases_end(w: &World) {
    w.fill_with(fair().max_leased(3).tenant_max_leased(2), many("a", 5).chain(many("b", 5)));
    let lost = w.take(10);
    assert_eq!((lost.len(), w.take(10).len()), (3, 0));
    assert_eq!(w.state().waits_for, Some(Limit::MaxLeased));
    let waits: Vec<_> =
        w.tenants(T, S, 10).unwrap().iter().map(|it| (it.leased, it.waits_for)).collect();
    assert!(
        waits.contains(&(2, Some(Limit::TenantMaxLeased)))
            && waits.contains(&(1, Some(Limit::MaxLeased)))
    );

    w.pass(secs(30));
    assert_eq!(w.take(10).len(), 3);
    // Their places have gone to others, so they cannot be taken back.
    assert!(lost.iter().all(|message| !message.extend(secs(30)).unwrap()));
    assert_eq!(w.state().leased, 3);
}

fn a_cap_counts_the_leases_that_began_before_it(w: &World) {
    w.fill(many("a", 5).chain(many("b", 5)));
    let early = w.take(3);
    w.subscribe(T, S, SubscribeOptions::new().tenant_max_leased(2)).unwrap();
    assert_eq!(texts(&w.take(10)), ["b0", "b1"]);
    assert_eq!(w.ack_messages(&early[..2]).unwrap(), [true; 2]);
    assert_eq!(texts(&w.take(10)), ["a3"]);
    w.subscribe(T, S, SubscribeOptions::new().tenant_max_leased(None)).unwrap();
    assert_eq!(texts(&w.take(10)), ["a4", "b2", "b3", "b4"]);
}

fn a_seek_keeps_tenants_settings_and_what_they_have_used(w: &World) {
    let options = SubscribeOptions::new().tenant_rate(Rate::new(1).per(secs(60)));
    w.fill_with(options, ["a0", "b0", "c0"].map(of_tenant));
    w.set_tenant(T, S, "b", TenantOptions::new().paused(true)).unwrap();
    assert_eq!(texts(&w.take(1)), ["a0"]);
    w.seek(T, S, Position::Earliest).unwrap();
    assert_eq!(texts(&w.take(10)), ["c0"]);
    let waits: Vec<_> = w.pending(T, S, 10).unwrap().iter().map(|it| it.waits_for).collect();
    assert_eq!(waits, [Some(Limit::TenantRate), Some(Limit::TenantPaused), None]);
}

fn a_new_tenant_rate_reaches_tenants_that_wait(w: &World) {
    let each = |rate| SubscribeOptions::new().tenant_rate(rate);
    let items = || (0..5000).map(|tenant| Outgoing::new("x").tenant(tenant.to_string()));
    w.fill_with(each(Rate::new(1).per(secs(3600))), items().chain(items()));
    assert_eq!(w.drain(S).len(), 5000);
    w.subscribe(T, S, each(Rate::new(1))).unwrap();
    assert_eq!(w.drain(S).len(), 0);
    w.pass(secs(1));
    assert_eq!(w.drain(S).len(), 5000);
}

fn an_urgent_message_goes_first_among_large_ones(w: &World) {
    (0..2).for_each(|_| w.fill(vec![Outgoing::new(vec![b'x'; 8 << 20]); 4]));
    w.fill([Outgoing::new("urgent").priority(4)]);
    let first = w.take(100);
    assert_eq!(first[0].payload(), b"urgent");
    assert_eq!(first.len() + w.drain(S).len(), 9);
}

fn an_ack_under_a_cap_wakes_a_waiting_lease(w: &World) {
    w.fill_with(SubscribeOptions::new().max_leased(1), ["x", "y"]);
    let ([x], other) = (w.take_exactly(), w.rival());
    let wait = LeaseOptions::new().wait(PATIENCE).visibility(secs(3600));
    assert!(x.extend(secs(3600)).unwrap());
    std::thread::scope(|scope| {
        let waiter = scope.spawn(|| other.lease_topic(T, S, wait).unwrap());
        std::thread::sleep(Duration::from_millis(200));
        let acked_at = std::time::Instant::now();
        assert!(x.ack().unwrap());
        assert_eq!(texts(&waiter.join().unwrap()), ["y"]);
        assert!(acked_at.elapsed() < PATIENCE / 2, "only the end of its wait woke it");
    });
}

/// PostgreSQL stages these, and joins their labels in SQL.
fn concurrent_single_publishes_keep_their_tenants(w: &World) {
    w.subscribe(T, S, SubscribeOptions::new()).unwrap();
    let items =
        ["a".into(), of_tenant("b"), of_tenant("c").priority(-1), of_tenant("d").priority(1)];
    std::thread::scope(|scope| {
        for item in items {
            let client = w.rival();
            scope
                .spawn(move || (0..100).for_each(|_| _ = client.publish(T, item.clone()).unwrap()));
        }
    });
    let listed = w.tenants(T, S, 10).unwrap();
    let counts: Vec<_> = listed.iter().map(|it| (&it.name[..], it.lag)).collect();
    assert_eq!(counts, [("", 100), ("b", 100), ("c", 100), ("d", 100)]);
    assert_eq!(by_tenant(&w.take(100)), [("d", 100)].into());
    assert_eq!(by_tenant(&w.take(200)), [("", 100), ("b", 100)].into());
}
