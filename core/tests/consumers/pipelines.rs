//! Pipelines with real threads.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Instant;

use ackline::Pipeline;

use crate::harness::*;

cases![
    a_failing_last_row_nacks_its_message_once[ExactLeases],
    an_iterator_that_fails_midway_nacks_its_message,
    branches_merge_into_full_batches,
    a_pipeline_can_begin_by_branching_and_batch_batches,
    a_batch_of_messages_merges_with_a_batch_of_mapped_ones,
    a_short_batch_flushes_at_its_wait,
    a_batch_that_waits_for_the_end_outlives_the_lease,
    one_key_stays_in_order_through_a_batch[Ordered],
    a_batch_larger_than_max_in_flight_does_not_hang,
    one_failing_record_costs_no_other,
    every_ending_settles_its_sources,
    an_endless_iterator_is_held_back_and_then_cancelled,
    publish_to_keeps_order_keys_and_headers[Offsets],
    an_unpublishable_record_fails_only_its_own_source,
    a_record_that_only_a_broker_refuses_fails_only_its_own_source,
];

/// Makes `count` numbers of each message, all different.
fn rows(w: &World, options: ConsumeOptions, count: u64) -> Pipeline<u64> {
    w.pipeline(T, S, options).flat_map(move |m| Ok(m.number() * count..(m.number() + 1) * count))
}

fn a_failing_last_row_nacks_its_message_once(w: &World) {
    w.fill(1);
    let sink = |row| if row == 99 { Err("row 99".into()) } else { Ok(()) };
    let consumer = rows(w, options().backoff(HOUR), 100).sink(sink).unwrap();
    eventually("it is nacked", || w.state().delayed == 1);
    if w.can(Capability::Pending) {
        let pending = w.pending(T, S, 1).unwrap().remove(0);
        assert_eq!((pending.attempt, pending.reason.unwrap()), (1, "row 99".into()));
    }
    assert_eq!(counts(consumer.stop(None).unwrap()), [0, 0, 0]);
}

fn an_iterator_that_fails_midway_nacks_its_message(w: &World) {
    w.fill_with_attempts(1, 1);
    let written = Log::new();
    let pages = |_| Ok((0..).map(|row| if row < 99 { Ok(row) } else { Err("page lost".into()) }));
    finish(w.pipeline(T, S, draining()).try_flat_map(pages).sink(written.writer()));
    assert_eq!((written.len(), w.dead()), (99, vec![(0, "page lost".into())]));
}

fn branches_merge_into_full_batches(w: &World) {
    w.fill(10);
    let batches = Log::new();
    let pipeline = rows(w, draining(), 10).branch(
        |p| p.map(|row| Ok(("price", row))),
        |p| p.concurrency(3).map(|row| Ok(("stock", row))),
    );
    assert_eq!(finish(pipeline.batch(7, None).sink(batches.writer())).acked, 10);
    let batches = batches.take();
    let mut outputs = batches.concat();
    outputs.sort_unstable();
    let expected =
        ["price", "stock"].into_iter().flat_map(|name| (0..100).map(move |row| (name, row)));
    assert_eq!((batches.len(), outputs, w.state().lag), (29, expected.collect(), 0));
}

fn a_pipeline_can_begin_by_branching_and_batch_batches(w: &World) {
    w.fill(6);
    let written = Log::new();
    let pipeline = w
        .pipeline(T, S, draining())
        .branch(|p| p.map(|message| Ok(vec![message])), |p| p.batch(2, None))
        .batch(4, None)
        .flat_map(|batches| Ok(batches.concat().into_iter().map(|message| message.number())));
    assert_eq!(finish(pipeline.sink(written.writer())).acked, 6);
    assert_eq!(written.sorted(), Vec::from_iter((0..12).map(|n| n / 2)));
}

fn a_batch_of_messages_merges_with_a_batch_of_mapped_ones(w: &World) {
    w.fill(4);
    let written = Log::new();
    let pipeline = w
        .pipeline(T, S, draining())
        .branch(|p| p.map(Ok).batch(2, None), |p| p.batch(2, None))
        .flat_map(|batch| Ok(batch.into_iter().map(|message| message.number())));
    assert_eq!(finish(pipeline.sink(written.writer())).acked, 4);
    assert_eq!(written.sorted(), Vec::from_iter((0..8).map(|n| n / 2)));
}

fn a_short_batch_flushes_at_its_wait(w: &World) {
    w.fill(1);
    let (batches, began) = (Log::new(), Instant::now());
    rows(w, options(), 3).batch(1000, millis(2000)).sink(batches.writer()).unwrap();
    batches.await_len(1);
    assert!(began.elapsed() >= millis(2000));
    assert_eq!(batches.take(), [[0, 1, 2]]);
}

fn a_batch_that_waits_for_the_end_outlives_the_lease(w: &World) {
    w.fill(9);
    let batches = Log::new();
    let pipeline = w.pipeline(T, S, draining().visibility(millis(1500))).map(|message| {
        std::thread::sleep(millis(500));
        Ok(message.number())
    });
    assert_eq!(finish(pipeline.batch(None, None).sink(batches.writer())).acked, 9);
    let [mut batch] = batches.take().try_into().unwrap();
    if !w.can(Capability::Offsets) {
        batch.sort_unstable();
    }
    assert_eq!(batch, Vec::from_iter(0..9));
}

fn one_key_stays_in_order_through_a_batch(w: &World) {
    let count = w.many(40);
    w.subscribe(T, S, SubscribeOptions::new().ordered(true)).unwrap();
    w.publish_batch(T, (0..count).map(|n| Outgoing::new(n.to_string()).key("only"))).unwrap();
    let batches = Log::new();
    let pipeline = w.pipeline(T, S, options()).concurrency(4).map(|message| Ok(message.number()));
    let consumer = pipeline.batch(None, None).concurrency(4).sink(batches.writer()).unwrap();
    eventually("only the last is left", || (w.state().lag, w.state().leased) == (1, 1));
    consumer.stop(None).unwrap();
    // The stop may have come before the last one started.
    finish(rows(w, draining(), 1).batch(None, None).sink(batches.writer()));
    assert_eq!(batches.take().concat(), Vec::from_iter(0..count));
}

fn a_batch_larger_than_max_in_flight_does_not_hang(w: &World) {
    w.fill(40);
    let batches = Log::new();
    rows(w, options().max_in_flight(10), 1).batch(25, None).sink(batches.writer()).unwrap();
    eventually("all are acked", || w.state().lag == 0);
    assert_eq!(batches.take().iter().map(Vec::len).collect::<Vec<_>>(), [10; 4]);
}

fn one_failing_record_costs_no_other(w: &World) {
    let count = w.many(2000);
    w.fill_with_attempts(count, 1);
    let written = Log::new();
    let check = |row| if row == 177 { Err("bad row".into()) } else { Ok(row) };
    let report = finish(rows(w, draining(), 1).concurrency(4).map(check).sink(written.writer()));
    assert_eq!(
        (report.acked, written.len() as u64, w.dead()),
        (count - 1, count - 1, vec![(177, "bad row".into())])
    );
}

fn every_ending_settles_its_sources(w: &World) {
    let three = |count| {
        w.fill_with_attempts(3, 2);
        rows(w, draining(), count)
    };
    let fail = |_| Err("always".into());
    assert_eq!(finish(three(2).map(|row| Ok(row + 1)).start()).acked, 3);
    assert_eq!(finish(three(2).batch(100, None).start()).acked, 3);
    assert_eq!(finish(three(2).filter(|_| Ok(false)).sink(fail)).acked, 3);
    assert_eq!(finish(three(0).sink(fail)).acked, 3);
    assert_eq!((finish(three(2).sink(fail)).acked, w.state().dead), (0, 3));
}

fn an_endless_iterator_is_held_back_and_then_cancelled(w: &World) {
    w.fill(1);
    let (gate, pulled) = (Gate::new(), std::sync::Arc::new(AtomicU64::new(0)));
    let counter = pulled.clone();
    let endless = move |_| {
        let counter = counter.clone();
        Ok(std::iter::repeat_with(move || counter.fetch_add(1, SeqCst)))
    };
    let consumer = w.pipeline(T, S, options()).flat_map(endless).sink(gate.handler()).unwrap();
    gate.arrivals.await_len(1);
    assert_eq!(counts(consumer.stop(millis(300)).unwrap()), [0, 0, 1]);
    gate.open();
    eventually("the iterator is dropped", || std::sync::Arc::strong_count(&pulled) == 1);
    assert!(pulled.load(SeqCst) <= 3);
}

fn publish_to_keeps_order_keys_and_headers(w: &World) {
    let clean = w.topic("clean");
    w.fill(0);
    let item = |n: u32| Outgoing::new(n.to_string()).key("k").header("n", n.to_string());
    w.publish_batch(T, (0..3000).map(item)).unwrap();
    let pipeline = w.pipeline(T, S, draining()).filter(|message| Ok(message.number() % 2 == 0));
    assert_eq!(finish(pipeline.publish_to(&clean)).acked, 3000);
    let copies = w.published(&clean);
    assert!(
        copies.iter().map(|copy| copy.text().unwrap().parse()).eq((0..3000).step_by(2).map(Ok))
    );
    assert_eq!((copies[1].key(), copies[1].headers()["n"].as_str()), (Some("k"), "2"));
}

fn an_unpublishable_record_fails_only_its_own_source(w: &World) {
    let clean = w.topic("clean");
    w.fill_with_attempts(20, 1);
    let item = |row| Ok(Outgoing::new("").key("k".repeat(if row == 5 { 2000 } else { 1 })));
    assert_eq!(finish(rows(w, draining(), 1).map(item).publish_to(&clean)).acked, 19);
    assert!(matches!(&w.dead()[..], [(5, reason)] if reason.contains("a key has 2000 bytes")));
    assert_eq!(w.published(&clean).len(), 19);
}

fn a_record_that_only_a_broker_refuses_fails_only_its_own_source(w: &World) {
    let clean = w.topic("clean");
    w.fill_with_attempts(20, 1);
    let item = |row| {
        let item = Outgoing::new("");
        Ok(if row == 5 { item.dedup_id("once") } else { item })
    };
    finish(rows(w, draining(), 1).map(item).publish_to(&clean));
    let refused = if w.can(Capability::Dedup) { vec![] } else { vec![5] };
    assert_eq!(w.published(&clean).len(), 20 - refused.len());
    assert_eq!(Vec::from_iter(w.dead().into_iter().map(|(number, _)| number)), refused);
}
