//! `stats` and `pending`.

use crate::harness::*;

cases![
    an_empty_subscription_shows_nothing,
    stats_count_each_state,
    stats_follow_the_clock_without_a_lease [Delay, ExactLeases],
    the_oldest_unsettled_message_sets_the_age_and_the_offset [Offsets, ExactLeases],
    pending_says_why_each_message_waits [Pending, Ordered, Delay],
    pending_lists_the_oldest_up_to_its_limit [Pending],
];

fn an_empty_subscription_shows_nothing(w: &World) {
    w.subscribe(T, S, SubscribeOptions::new()).unwrap();
    assert_eq!(w.state(), ackline::Stats::default());
    if w.can(Capability::Pending) {
        assert_eq!(w.pending(T, S, 10).unwrap(), []);
    }
}

fn stats_count_each_state(w: &World) {
    w.fill(numbers(10));
    let leased = w.take(7);
    assert!(leased[0].ack().unwrap() && leased[1].reject(None).unwrap());
    assert!(leased[2].nack(at_once()).unwrap() && leased[3].nack(after(500)).unwrap());
    w.assert_counts([4, 3, 1, 1]);
    if w.can(Capability::Delay) {
        let [ready, leased, before, dead] = w.counts();
        w.fill([delayed("x", 500)]);
        assert_eq!(w.counts(), [ready, leased, before + 1, dead]);
    }
    assert_eq!(w.state().expired, 0);
}

fn stats_follow_the_clock_without_a_lease(w: &World) {
    w.fill(["leased".into(), "nacked".into(), delayed("seen", 10)]);
    let [_, nacked] = w.take_exactly();
    assert!(nacked.nack(after(20)).unwrap());
    w.fill([delayed("unseen", 10)]);
    assert_eq!(w.counts(), [0, 1, 3, 0]);
    for expected in [[2, 1, 1, 0], [3, 1, 0, 0], [4, 0, 0, 0]] {
        w.pass(secs(10));
        assert_eq!(w.counts(), expected);
    }
}

fn the_oldest_unsettled_message_sets_the_age_and_the_offset(w: &World) {
    let check = |age: Option<u64>, offset| {
        let stats = w.state();
        assert_eq!((stats.oldest_age.is_some(), stats.committed_offset), (age.is_some(), offset));
        if w.can(Capability::Retention) {
            assert_eq!(stats.oldest_age, age.map(secs));
        }
    };
    for text in ["a", "b", "c"] {
        w.fill([text]);
        w.pass(secs(1));
    }
    if w.can(Capability::SharedState) {
        check(Some(3), 0);
    }
    let [a, b, c] = w.take_exactly();
    assert!(b.ack().unwrap());
    check(Some(3), 0);
    assert!(a.ack().unwrap());
    check(Some(1), 2);
    assert!(c.ack().unwrap());
    check(None, 3);
    assert_eq!(w.state().lag, 0);
}

fn pending_says_why_each_message_waits(w: &World) {
    use PendingState::*;
    w.fill_with(ordered(), ["a1", "a2", "b1", "c1"].map(keyed));
    w.fill([delayed("x", 7)]);
    let [_a1, b1, c1] = w.take_exactly();
    assert!(b1.nack(after(5).reason("busy")).unwrap());
    assert!(c1.nack(at_once().reason("broken")).unwrap());
    w.fill(["new"]);

    let pending = w.pending(T, S, 10).unwrap();
    let states: Vec<_> =
        pending.iter().map(|p| (p.offset, p.state, p.attempt, p.reason.as_deref())).collect();
    assert_eq!(
        states,
        [
            (0, Leased, 1, None),
            (1, Blocked, 0, None),
            (2, Delayed, 1, Some("busy")),
            (3, Ready, 1, Some("broken")),
            (4, Delayed, 0, None),
            (5, Ready, 0, None),
        ]
    );
    let due = [0, 2, 4].map(|index| pending[index].due_at);
    assert_eq!(due, [30, 5, 7].map(|seconds| Some(w.now() + secs(seconds))));
    let host = gethostname::gethostname();
    assert_eq!(pending[0].holder, Some(format!("{}:{}", host.display(), std::process::id())));
    assert!(pending[1..].iter().all(|p| p.holder.is_none()));
}

fn pending_lists_the_oldest_up_to_its_limit(w: &World) {
    w.fill(numbers(10));
    let leased = w.take(4);
    assert!(leased[0].ack().unwrap() && leased[2].nack(at_once()).unwrap());
    let listed =
        |limit| w.pending(T, S, limit).unwrap().iter().map(|p| p.offset).collect::<Vec<_>>();
    assert_eq!(listed(2), [1, 2]);
    assert_eq!(listed(5), [1, 2, 3, 4, 5]);
}
