//! Who gets which message, and when.

use crate::harness::*;

cases![
    nack_returns_at_once_and_silence_at_the_deadline [ExactLeases],
    a_lease_takes_a_hundred_by_default,
    small_leases_walk_through_batches_in_order [Offsets],
    a_leased_message_goes_to_nobody_else [WorkSharing],
    each_lease_has_its_own_deadline [ExactLeases],
    redeliveries_come_before_new_messages_each_oldest_first [ExactLeases, Offsets],
    redeliveries_and_new_messages_share_the_limit [Offsets],
    one_side_fills_the_share_that_the_other_leaves [Offsets],
    they_take_turns_at_limit_one [Offsets],
    a_message_that_is_always_nacked_starves_nobody [Offsets],
    an_expired_lease_is_redelivered_in_parts [ExactLeases],
];

fn nack_returns_at_once_and_silence_at_the_deadline(w: &World) {
    w.fill(["acked", "nacked", "left"]);
    let [acked, nacked, _left] = w.take_exactly();
    assert!(acked.ack().unwrap() && nacked.nack(at_once()).unwrap());
    assert_eq!(attempts(&w.drain(S)), ["nacked#2"]);
    w.pass(LEASE - TICK);
    assert_eq!(texts(&w.take(10)), NONE);
    w.pass(TICK);
    assert_eq!(attempts(&w.drain(S)), ["left#2"]);
    w.pass(secs(600));
    assert_eq!(texts(&w.take(10)), NONE);
    assert_eq!(w.state().lag, 0);
}

fn a_lease_takes_a_hundred_by_default(w: &World) {
    w.fill(numbers(150));
    let leased = w.lease_topic(T, S, LeaseOptions::new()).unwrap();
    assert_eq!(leased.len(), 100);
    assert!(texts(&leased) == numbers(100) || !w.can(Capability::Offsets));
}

fn small_leases_walk_through_batches_in_order(w: &World) {
    let all = numbers(400);
    for batch in [&all[..1], &all[1..300], &all[300..301], &all[301..]] {
        w.fill(batch.to_vec());
    }
    let mut seen = Vec::new();
    for limit in [1, 7, 121, 1, 128, 9, 133] {
        let batch = w.take(limit);
        assert_eq!(batch.len(), limit as usize);
        seen.extend(texts(&batch));
    }
    assert_eq!(seen, all);
}

fn a_leased_message_goes_to_nobody_else(w: &World) {
    w.fill(["a"]);
    assert_eq!(texts(&w.take(1)), ["a"]);
    w.fill(["b"]);
    let other = w.rival();
    assert_eq!(texts(&other.lease_topic(T, S, LeaseOptions::new()).unwrap()), ["b"]);
    w.idle(LEASE - TICK);
    assert_eq!(texts(&other.lease_topic(T, S, LeaseOptions::new()).unwrap()), NONE);
}

fn each_lease_has_its_own_deadline(w: &World) {
    w.fill(["long", "short"]);
    for seconds in [20, 10] {
        let options = LeaseOptions::new().limit(1).visibility(secs(seconds));
        let leased = w.lease_topic(T, S, options).unwrap();
        assert_eq!(leased[0].deadline(), Some(w.now() + secs(seconds)));
    }
    w.pass(secs(10));
    assert_eq!(texts(&w.drain(S)), ["short"]);
    w.pass(secs(10));
    assert_eq!(texts(&w.drain(S)), ["long"]);
}

fn redeliveries_come_before_new_messages_each_oldest_first(w: &World) {
    w.fill(["a", "b", "c", "d", "e"]);
    for message in w.take(3).iter().rev() {
        assert!(message.nack(at_once()).unwrap());
        w.pass(secs(1));
    }
    assert_eq!(attempts(&w.take(10)), ["a#2", "b#2", "c#2", "d#1", "e#1"]);
}

fn redeliveries_and_new_messages_share_the_limit(w: &World) {
    w.fill(numbers(20));
    w.nack_messages(w.take(10), at_once()).unwrap();
    assert_eq!(offsets(&w.take(4)), [0, 1, 10, 11]);
    assert_eq!(offsets(&w.take(4)), [2, 3, 12, 13]);
}

fn one_side_fills_the_share_that_the_other_leaves(w: &World) {
    w.fill(numbers(7));
    w.nack_messages(w.take(6), at_once()).unwrap();
    assert_eq!(offsets(&w.take(6)), [0, 1, 2, 3, 4, 6]);
    w.fill(numbers(9));
    assert_eq!(offsets(&w.take(6)), [5, 7, 8, 9, 10, 11]);
}

fn they_take_turns_at_limit_one(w: &World) {
    w.fill(numbers(8));
    w.nack_messages(w.take(4), at_once()).unwrap();
    let attempts: Vec<_> = (0..8).map(|_| w.take(1)[0].attempt()).collect();
    assert!(attempts.windows(2).all(|pair| pair[0] != pair[1]), "{attempts:?}");
}

fn a_message_that_is_always_nacked_starves_nobody(w: &World) {
    w.fill_with(max_attempts(0), numbers(21));
    let mut done = Vec::new();
    for _ in 0..42 {
        let message = w.take(1).remove(0);
        if message.offset() == 0 {
            assert!(message.nack(at_once()).unwrap());
        } else {
            assert!(message.ack().unwrap());
            done.push(message.offset());
        }
    }
    assert_eq!(done, Vec::from_iter(1..21));
    assert_eq!(attempts(&w.take(1)), ["0#23"]);
}

fn an_expired_lease_is_redelivered_in_parts(w: &World) {
    w.fill(["a", "b", "c", "d"]);
    let [a, b, _, d] = w.take_exactly();
    assert!(b.ack().unwrap());
    w.pass(LEASE);
    assert_eq!(attempts(&w.take(1)), ["a#2"]);
    assert!(!a.ack().unwrap());
    assert!(d.ack().unwrap(), "nobody took this one");
    assert_eq!(attempts(&w.take(10)), ["c#2"]);
}
