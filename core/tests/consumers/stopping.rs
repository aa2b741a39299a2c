//! Every way in which a consumer ends.

use std::sync::{Arc, OnceLock};

use crate::harness::*;

cases![
    stop_acks_the_running_and_releases_the_prefetched [Offsets, FreeRelease],
    stop_flushes_a_batch,
    stop_gives_up_on_a_hung_handler,
    a_handler_can_stop_its_own_consumer,
    a_handler_can_close_the_client,
    close_drains_consumers_and_later_acks_fail,
    dropping_messages_releases_what_it_has_not_yielded,
    losing_the_subscription_ends_the_consumer_with_the_error [Unsubscribe],
    the_longest_durations_are_fine,
];

fn stop_acks_the_running_and_releases_the_prefetched(w: &World) {
    w.fill(523);
    let (gate, own) = (Gate::new(), Arc::new(OnceLock::<Consumer>::new()));
    let (inside, stopper) = (gate.clone(), own.clone());
    let consumer = w.consume(T, S, options().concurrency(3), move |message| {
        // Stopping from inside makes sure that all three are running when it begins.
        if message.number() >= 500 {
            inside.pass()?;
            stopper.wait().stop(PATIENCE)?;
        }
        Ok(())
    });
    own.set(consumer.clone().unwrap()).unwrap();
    gate.arrivals.await_len(3);
    eventually("the quick ones are acked", || w.state().lag == 23);
    // All twenty, unless the machine is so busy that the handler looked slow.
    let prefetched = w.state().leased - 3;
    gate.open();
    let report = finish(consumer);
    assert!(report.acked == 503 && report.released >= prefetched, "{report:?}");
    assert_eq!(w.take().iter().map(Message::attempt).collect::<Vec<_>>(), [1; 20]);
}

fn stop_flushes_a_batch(w: &World) {
    w.fill(3);
    let (started, batches) = (Log::new(), Log::new());
    let pipeline = w.pipeline(T, S, options()).map(started.writer());
    let consumer = pipeline.batch(100, HOUR).sink(batches.writer()).unwrap();
    started.await_len(3);
    assert_eq!(counts(consumer.stop(PATIENCE).unwrap()), [3, 0, 0]);
    assert_eq!(batches.take(), [[(); 3]]);
}

fn stop_gives_up_on_a_hung_handler(w: &World) {
    w.fill(1);
    let (gate, seen) = (Gate::new(), Log::new());
    let (inside, note) = (gate.clone(), seen.writer());
    let consumer =
        w.consume(T, S, options(), move |message| note(message).and(inside.pass())).unwrap();
    gate.arrivals.await_len(1);
    assert_eq!(counts(consumer.stop(millis(100)).unwrap()), [0, 0, 1]);
    assert!(seen.take()[0].lease_lost());
    gate.open();
    assert_eq!(w.state().lag, 1);
}

fn a_handler_can_stop_its_own_consumer(w: &World) {
    w.fill(0);
    let own = Arc::new(OnceLock::<Consumer>::new());
    let inside = own.clone();
    let consumer = w.consume(T, S, options(), move |_| Ok(inside.wait().stop(HOUR).map(drop)?));
    own.set(consumer.clone().unwrap()).unwrap();
    w.fill(3);
    assert_eq!((finish(consumer).acked, w.state().ready), (1, 2));
}

fn a_handler_can_close_the_client(w: &World) {
    w.fill(2);
    let (client, began) = (w.other_client(), std::time::Instant::now());
    let consumer = client.clone().consume(T, S, options(), move |_| {
        client.close();
        Ok(())
    });
    assert_eq!(consumer.unwrap().join(PATIENCE).unwrap_err().code(), ErrorCode::Closed);
    assert!(began.elapsed() < millis(29_000), "close waited for its own caller");
    assert_eq!(w.state().lag, 2);
}

fn close_drains_consumers_and_later_acks_fail(w: &World) {
    w.fill(1);
    let (client, seen) = (w.other_client(), Log::new());
    let note = seen.writer();
    let consumer = client.consume(T, S, options(), move |message| {
        note(message)?;
        std::thread::sleep(millis(300));
        Ok(())
    });
    seen.await_len(1);
    client.close();
    assert_eq!((w.state().lag, counts(finish(consumer))), (0, [1, 0, 0]));
    assert_eq!(seen.take()[0].ack().unwrap_err().code(), ErrorCode::Closed);
    assert_eq!(client.consume(T, S, options(), |_| Ok(())).unwrap_err().code(), ErrorCode::Closed);
}

fn dropping_messages_releases_what_it_has_not_yielded(w: &World) {
    w.fill(300);
    let messages = w.messages(T, S, options().visibility(HOUR)).unwrap();
    let yielded: Vec<_> = messages.take(200).map(Result::unwrap).collect();
    let left = w.take();
    assert_eq!(left.len(), 100);
    assert!(left.iter().all(|message| message.attempt() == 1) || !w.can(Capability::FreeRelease));
    assert_eq!(w.ack_messages(yielded).unwrap(), [true; 200]);
}

fn losing_the_subscription_ends_the_consumer_with_the_error(w: &World) {
    w.fill(0);
    let consumer = w.consume(T, S, options(), |_| Ok(())).unwrap();
    let mut messages = w.messages(T, S, options()).unwrap();
    w.unsubscribe(T, S).unwrap();
    assert_eq!(consumer.join(PATIENCE).unwrap_err().code(), ErrorCode::NotFound);
    assert_eq!(messages.next().unwrap().unwrap_err().code(), ErrorCode::NotFound);
    assert!(messages.next().is_none());
}

fn the_longest_durations_are_fine(w: &World) {
    w.fill(2);
    let ever = std::time::Duration::MAX;
    let options = options().visibility(ever).max_processing(ever).backoff(ever).max_backoff(ever);
    let ran = Log::new();
    let note = ran.writer();
    let consumer =
        w.pipeline(T, S, options.max_in_flight(u32::MAX)).batch(1, ever).sink(move |batch| {
            if batch[0].number() == 0 { note(()).and(Err("later".into())) } else { Ok(()) }
        });
    ran.await_len(1);
    eventually("both are settled", || w.has_only_one_nacked());
    assert_eq!(counts(consumer.unwrap().stop(ever).unwrap()), [1, 0, 0]);
}
