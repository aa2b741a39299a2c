//! Consumers on ordered subscriptions, with and without `key_batch`.

use crate::harness::child::{self, Child, Roles};
use crate::harness::*;

cases![
    keys_stay_in_order_through_retries[Ordered],
    those_behind_a_failure_spend_no_attempt[Ordered, FreeRelease],
    a_keys_next_message_starts_once_the_ack_is_stored[Ordered, Offsets],
    a_batch_handler_gets_a_key_batch_in_one_list[Ordered, FreeRelease],
    handlers_that_settle_by_themselves_keep_a_keys_order[Ordered, FreeRelease],
    competing_consumers_keep_each_key_in_order[Ordered, SharedState],
    a_crash_repeats_one_message_of_a_key[Ordered, FreeRelease],
    a_crash_repeats_at_most_a_key_batch_in_order[Ordered, FreeRelease],
];

pub const ROLES: Roles = &[("one_by_one", || die_at_57(1)), ("ten_by_ten", || die_at_57(10))];

/// Numbers from 0 on, whose keys take turns.
fn fill(w: &World, count: u64, keys: u64) {
    w.subscribe(T, S, SubscribeOptions::new().ordered(true)).unwrap();
    let item = |number: u64| Outgoing::new(number.to_string()).key((number % keys).to_string());
    w.publish_batch(T, (0..count).map(item)).unwrap();
}

#[track_caller]
fn assert_in_order(seen: &[u64], count: u64, keys: u64) {
    for key in 0..keys {
        let own: Vec<_> = seen.iter().copied().filter(|number| number % keys == key).collect();
        assert_eq!(own, Vec::from_iter((key..count).step_by(keys as usize)));
    }
}

/// Notes each success. Every seventh message fails once.
fn flaky(seen: &Log<u64>) -> impl Fn(Message) -> HandlerResult + use<> {
    let note = seen.writer();
    move |message| match (message.number() % 7, message.attempt()) {
        (0, 1) => Err("not yet".into()),
        _ => note(message.number()),
    }
}

fn keys_stay_in_order_through_retries(w: &World) {
    for key_batch in [1, 5] {
        fill(w, 120, 3);
        let seen = Log::new();
        finish(w.consume(T, S, draining().concurrency(4).key_batch(key_batch), flaky(&seen)));
        assert_in_order(&seen.take(), 120, 3);
    }
}

fn those_behind_a_failure_spend_no_attempt(w: &World) {
    for key_batch in [1, 20] {
        fill(w, 100, 1);
        let seen = Log::new();
        let note = seen.writer();
        finish(w.consume(T, S, draining().key_batch(key_batch), move |message| {
            let attempt = (message.number(), message.attempt());
            note(attempt)?;
            if attempt == (70, 1) { Err("not yet".into()) } else { Ok(()) }
        }));
        let mut expected: Vec<_> = (0..100).map(|number| (number, 1)).collect();
        expected.insert(71, (70, 2));
        assert_eq!(seen.take(), expected);
    }
}

fn a_keys_next_message_starts_once_the_ack_is_stored(w: &World) {
    fill(w, 100, 1);
    let (committed, client) = (Log::new(), Client::clone(w));
    let note = committed.writer();
    let handler = move |_| note(client.stats(T, S)?.committed_offset);
    finish(w.consume(T, S, draining().concurrency(4), handler));
    assert_eq!(committed.take(), Vec::from_iter(0..100));
}

fn a_batch_handler_gets_a_key_batch_in_one_list(w: &World) {
    fill(w, 40, 1);
    let (seen, options) = (Log::new(), draining().key_batch(5).batch_wait(HOUR).concurrency(2));
    finish(w.consume_batches(T, S, 10, options, seen.writer()));
    let numbers = |batch: &Vec<Message>| batch.iter().map(Message::number).collect();
    let lists: Vec<Vec<_>> = seen.take().iter().map(numbers).collect();
    assert_eq!(lists, Vec::from_iter(Vec::from_iter(0..40).chunks(5)));
}

fn handlers_that_settle_by_themselves_keep_a_keys_order(w: &World) {
    for key_batch in [1, 5] {
        fill(w, 120, 2);
        let seen = Log::new();
        let handle = flaky(&seen);
        let options = draining().ack_mode(AckMode::Manual).concurrency(3).key_batch(key_batch);
        finish(w.consume(T, S, options, move |message| {
            match handle(message.clone()) {
                Ok(()) => message.ack()?,
                Err(_) => message.nack(NackOptions::new())?,
            };
            Ok(())
        }));
        assert_in_order(&seen.take(), 120, 2);
    }
}

fn competing_consumers_keep_each_key_in_order(w: &World) {
    fill(w, 1500, 5);
    let (seen, clients) = (Log::new(), [1, 1, 4, 50].map(|batch| (w.other_client(), batch)));
    let start = |(client, key_batch): &(Client, u32)| {
        client.consume(T, S, draining().concurrency(2).key_batch(*key_batch), flaky(&seen))
    };
    let consumers: Vec<_> = clients.iter().map(start).collect();
    assert_eq!(consumers.into_iter().map(|each| finish(each).acked).sum::<u64>(), 1500);
    assert_in_order(&seen.take(), 1500, 5);
}

fn die_at_57(key_batch: u32) {
    let options = draining().visibility(millis(1500)).key_batch(key_batch);
    let client = child::connect_with(SubscribeOptions::new().ordered(true));
    finish(client.consume(T, S, options, |message| {
        println!("{}", message.number());
        if message.number() == 57 {
            std::thread::sleep(PATIENCE);
        }
        Ok(())
    }));
}

/// The number and attempt of each message that comes after a worker was killed at 57 of 100.
fn after_a_crash(w: &World, role: &str) -> Vec<(u64, u32)> {
    fill(w, 100, 1);
    let mut worker = Child::start(role, &w.url);
    (0..=57).for_each(|number| assert_eq!(worker.hear(), number.to_string()));
    assert!(worker.kill().is_empty());
    let seen = Log::new();
    finish(w.consume(T, S, draining(), seen.writer()));
    seen.take().iter().map(|message| (message.number(), message.attempt())).collect()
}

fn a_crash_repeats_one_message_of_a_key(w: &World) {
    let expected = (57..100).map(|number| (number, if number == 57 { 2 } else { 1 }));
    assert_eq!(after_a_crash(w, "one_by_one"), Vec::from_iter(expected));
}

fn a_crash_repeats_at_most_a_key_batch_in_order(w: &World) {
    let (numbers, attempts): (Vec<_>, Vec<_>) = after_a_crash(w, "ten_by_ten").into_iter().unzip();
    assert!((48..=57).contains(&numbers[0]), "{numbers:?}");
    assert_eq!(numbers, Vec::from_iter(numbers[0]..100));
    assert!(attempts[10..].iter().all(|&attempt| attempt == 1), "{attempts:?}");
}
