//! Consumers under limits, `RetryLater`, and what `workers` says of them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread::sleep;

use ackline::{Limit, Rate, RetryLater, RetryScope, TenantOptions};

use crate::harness::*;

cases![
    retry_later_spends_no_attempt_and_is_no_error[FreeRelease],
    retry_later_stops_the_prefetched_messages_of_its_tenant[FlowControl],
    no_cap_is_passed_by_several_consumers_with_key_batches[FlowControl],
    a_busy_worker_takes_no_place_under_a_cap[FlowControl],
    a_batch_that_a_cap_keeps_short_still_goes[FlowControl],
    exit_on_empty_waits_for_what_a_limit_holds_back[FlowControl],
    a_handler_sees_a_cancel_as_a_lost_lease[SingleMessages],
    a_letter_has_the_causes_of_its_error_and_the_worker[LetterSearch],
    workers_are_listed_from_their_start_to_their_stop[Workers],
];

fn fill(w: &World, options: SubscribeOptions, items: impl IntoIterator<Item = Outgoing>) {
    w.subscribe(T, S, options).unwrap();
    w.publish_batch(T, items).unwrap();
}

fn numbered(count: u64) -> impl Iterator<Item = Outgoing> {
    (0..count).map(|it| Outgoing::new(it.to_string()).tenant(["a", "b"][it as usize % 2]))
}

/// Kafka has no scopes, so there only the message waits.
fn retry_later_spends_no_attempt_and_is_no_error(w: &World) {
    w.fill_with_attempts(1, 2);
    let (attempts, errors) = (Log::new(), Log::new());
    let (log, error_log) = (attempts.clone(), errors.clone());
    let options = draining().on_error(move |_, _| error_log.push(()));
    let report = finish(w.consume(T, S, options, move |message| {
        log.push(message.attempt());
        match log.len() {
            ..10 => Err(RetryLater::new(millis(5)).scope(RetryScope::Subscription).into()),
            _ => Ok(()),
        }
    }));
    assert_eq!((attempts.take(), errors.len(), counts(report)), (vec![1; 10], 0, [1, 9, 0]));
}

fn retry_later_stops_the_prefetched_messages_of_its_tenant(w: &World) {
    fill(w, SubscribeOptions::new(), numbered(4000));
    let seen = Log::new();
    let log = seen.clone();
    let handler = move |message: Message| {
        log.push(message.number());
        match message.number() {
            2000 => Err(RetryLater::new(HOUR).scope(RetryScope::Tenant).into()),
            _ => Ok(()),
        }
    };
    let consumer = w.consume(T, S, options(), handler).unwrap();
    eventually("the other tenant is through", || w.state().lag == 1000);
    consumer.stop(None).unwrap();
    assert!(seen.take().iter().all(|&number| number <= 2000 || number % 2 == 1));
    let held = w.tenants(T, S, 10).unwrap().remove(0);
    assert_eq!((&held.name[..], held.waits_for), ("a", Some(Limit::TenantRetryLater)));
}

fn no_cap_is_passed_by_several_consumers_with_key_batches(w: &World) {
    let limits =
        SubscribeOptions::new().ordered(true).fair(true).max_leased(5).tenant_max_leased(3);
    fill(w, limits, numbered(300).zip(0..).map(|(item, it)| item.key((it % 7).to_string())));
    let (running, seen) = (Arc::new([0, 0, 0].map(AtomicUsize::new)), Log::new());
    let start = |_| {
        let (running, seen) = (running.clone(), seen.clone());
        w.consume(T, S, draining().concurrency(4).key_batch(8), move |message| {
            let [own, all] =
                [message.number() as usize % 2, 2].map(|it| running[it].fetch_add(1, SeqCst));
            seen.push((message.number(), own < 3 && all < 5));
            sleep(millis(1));
            [message.number() as usize % 2, 2]
                .iter()
                .for_each(|&it| _ = running[it].fetch_sub(1, SeqCst));
            Ok(())
        })
    };
    assert_eq!([0, 1, 2].map(start).map(finish).iter().map(|it| it.acked).sum::<u64>(), 300);
    let mut seen = seen.take();
    seen.sort_by_key(|(number, _)| number % 7);
    assert!(seen.iter().all(|&(_, is_within)| is_within));
    assert!(seen.is_sorted_by_key(|&(number, _)| (number % 7, number)));
}

fn a_busy_worker_takes_no_place_under_a_cap(w: &World) {
    fill(w, SubscribeOptions::new().max_leased(10), numbered(200));
    let gate = Gate::new();
    let held = gate.clone();
    let handler =
        move |message: Message| if message.number() == 150 { held.pass() } else { Ok(()) };
    let consumer = w.consume(T, S, draining(), handler);
    gate.arrivals.await_len(1);
    eventually("the acks are stored", || w.state().lag == 50);
    assert_eq!(w.state().leased, 1);
    gate.open();
    assert_eq!(counts(finish(consumer)), [200, 0, 0]);
}

fn a_batch_that_a_cap_keeps_short_still_goes(w: &World) {
    fill(w, SubscribeOptions::new().max_leased(10), numbered(35));
    let batches = Log::new();
    let consumer = w.pipeline(T, S, options()).batch(100, HOUR).sink(batches.writer()).unwrap();
    batches.await_len(3);
    consumer.stop(millis(100)).unwrap();
    assert_eq!(batches.take()[..3].iter().map(Vec::len).collect::<Vec<_>>(), [10; 3]);
}

fn exit_on_empty_waits_for_what_a_limit_holds_back(w: &World) {
    fill(w, SubscribeOptions::new().rate(Rate::new(100)), numbered(20));
    w.set_tenant(T, S, "b", TenantOptions::new().paused(true)).unwrap();
    let seen = Log::new();
    let consumer = w.consume(T, S, draining().concurrency(4), seen.writer()).unwrap();
    seen.await_len(10);
    assert!(!consumer.join(millis(200)).unwrap());
    w.other_client().set_tenant(T, S, "b", TenantOptions::new().paused(false)).unwrap();
    assert_eq!(counts(finish(Ok(consumer))), [20, 0, 0]);
    let mut deadlines: Vec<_> =
        seen.take().iter().map(|it: &Message| it.deadline().unwrap()).collect();
    deadlines.sort();
    assert!(deadlines.is_sorted_by(|&a, &b| a + millis(10) <= b));
}

fn a_handler_sees_a_cancel_as_a_lost_lease(w: &World) {
    w.fill(1);
    let (seen, gate) = (Log::new(), Gate::new());
    let (log, held) = (seen.clone(), gate.clone());
    let consumer = w.consume(T, S, draining().visibility(millis(3000)), move |message| {
        log.push(message);
        held.pass()
    });
    seen.await_len(1);
    let message: Message = seen.take().remove(0);
    assert!(w.other_client().cancel(T, message.id()).unwrap());
    eventually("the handler can tell", || message.lease_lost());
    gate.open();
    assert_eq!((finish(consumer).acked, seen.len()), (0, 0));
}

fn a_letter_has_the_causes_of_its_error_and_the_worker(w: &World) {
    w.fill_with_attempts(1, 1);
    let error =
        ackline::Error::new(ErrorCode::Storage, "outer").caused_by(std::io::Error::other("inner"));
    finish(w.consume(T, S, draining(), move |_| Err(error.clone().into())));
    let letter = w.dead_letters(T, S, 1, None).unwrap().remove(0);
    assert_eq!(letter.reason.as_deref(), Some("outer"));
    assert!(letter.detail.unwrap().starts_with("outer\nCaused by: inner\nWorker: "));
}

fn workers_are_listed_from_their_start_to_their_stop(w: &World) {
    w.fill(3);
    let other = w.other_client();
    assert_eq!(other.stats(T, S).unwrap().workers, Some(0));
    let consumers =
        [2, 5].map(|it| w.consume(T, S, options().concurrency(it), |_| Ok(())).unwrap());
    assert_eq!(w.state().workers, Some(2));
    eventually("all is acked", || consumers.iter().map(|it| it.stats().acked).sum::<u64>() == 3);
    assert_eq!(w.workers(T, S).unwrap().iter().map(|it| it.acked).sum::<u64>(), 3);

    consumers[0].stop(None).unwrap();
    let [listed] = &other.workers(T, S).unwrap()[..] else { panic!("one is left") };
    assert_eq!((listed.concurrency, &listed.language[..]), (5, "rust"));
    assert_eq!(listed.version, env!("CARGO_PKG_VERSION"));
    assert!(
        listed.holder.ends_with(&format!(":{}", std::process::id()))
            && listed.started_at <= listed.seen_at
    );
    w.close();
    assert_eq!(other.workers(T, S).unwrap(), []);
}
