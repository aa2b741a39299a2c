//! Acks that the application wires by itself.

use crate::harness::*;

cases![
    a_leased_message_is_acked_by_its_last_branch,
    a_failed_branch_nacks_once_after_all_have_ended,
    a_branch_that_is_lost_fails,
    a_consumer_leaves_the_outcome_to_the_branches,
    a_handler_that_fails_is_nacked_whatever_its_branches_do,
    branches_that_outlive_their_consumer_still_settle,
    a_failed_join_spares_last_attempts[AttemptAlone],
    misuse_is_an_error_and_settles_nothing[Cursor],
    on_complete_runs_once_whichever_thread_is_last,
    long_chains_do_not_overflow_the_stack,
];

fn watched() -> (Ack, Log<bool>) {
    let outcomes = Log::new();
    let log = outcomes.clone();
    (Ack::new(move |ok| log.push(ok)), outcomes)
}

fn a_leased_message_is_acked_by_its_last_branch(w: &World) {
    w.fill(2);
    let [first, second] = w.take().try_into().unwrap();
    let rows = Ack::of(&first).unwrap().fanout(2).unwrap();
    assert!(rows[0].done() && !rows[0].done() && !rows[0].fail(None));
    assert_eq!(w.state().lag, 2);
    assert!(rows[1].skip());
    assert!(Ack::of(&second).unwrap().fanout(0).unwrap().is_empty());
    assert_eq!(w.state().lag, 0);
}

fn a_failed_branch_nacks_once_after_all_have_ended(w: &World) {
    w.fill(1);
    let pages = Ack::of(&w.take()[0]).unwrap();
    for row in 0..100 {
        let branch = pages.branch().unwrap();
        assert!(if row < 99 { branch.done() } else { branch.fail(Some("row 99")) });
    }
    assert_eq!(w.state().leased, 1);
    pages.done();
    assert_eq!(w.state().ready, 1);
    if w.can(Capability::Pending) {
        assert_eq!(w.pending(T, S, 1).unwrap()[0].reason.as_deref(), Some("row 99"));
    }
    assert_eq!(w.take()[0].attempt(), 2);
}

fn a_branch_that_is_lost_fails(w: &World) {
    w.fill(1);
    let [first, second, lost] =
        Ack::of(&w.take()[0]).unwrap().fanout(3).unwrap().try_into().unwrap();
    assert!(first.done() && second.done());
    drop(lost);
    eventually("it is nacked", || w.state().ready == 1);
    assert_eq!(w.take()[0].attempt(), 2);
}

fn a_consumer_leaves_the_outcome_to_the_branches(w: &World) {
    for mode in [AckMode::OnSuccess, AckMode::Manual] {
        w.fill(1);
        let acks = Log::new();
        let note = acks.writer();
        let consumer = w.consume(T, S, draining().ack_mode(mode), move |message| {
            note(Ack::of(&message)?)?;
            note(Ack::of(&message)?)
        });
        for is_last_try in [false, true] {
            acks.await_len(2);
            let [first, second] = acks.take().try_into().unwrap();
            first.done();
            std::thread::sleep(millis(100));
            assert_eq!((w.state().leased, acks.len()), (1, 0));
            assert!(if is_last_try { second.done() } else { second.fail(None) });
        }
        assert_eq!(counts(finish(consumer)), [1, 0, 0]);
    }
}

fn a_handler_that_fails_is_nacked_whatever_its_branches_do(w: &World) {
    w.fill_with_attempts(2, 1);
    let open = Log::new();
    let note = open.writer();
    let report = finish(w.consume(T, S, draining(), move |message| {
        let ack = Ack::of(&message)?;
        match message.number() {
            0 => assert!(ack.done()),
            _ => note(ack)?,
        }
        Err("after all".into())
    }));
    assert!(open.take()[0].done());
    assert_eq!((report.acked, w.state().dead), (0, 2));
}

fn branches_that_outlive_their_consumer_still_settle(w: &World) {
    w.fill(1);
    let acks = Log::new();
    let note = acks.writer();
    let consumer = w.consume(T, S, options(), move |message| note(Ack::of(&message)?)).unwrap();
    acks.await_len(1);
    assert_eq!(counts(consumer.stop(None).unwrap()), [0, 0, 1]);
    acks.take()[0].done();
    assert_eq!(w.state().lag, 0);
}

fn a_failed_join_spares_last_attempts(w: &World) {
    w.fill_with_attempts(2, 1);
    let acks: Vec<_> = w.take().iter().map(|message| Ack::of(message).unwrap()).collect();
    Ack::join(&acks).unwrap().fail(None);
    assert_eq!((w.state().ready, w.state().dead), (2, 0));
}

fn misuse_is_an_error_and_settles_nothing(w: &World) {
    w.fill(1);
    let (replaced, outcomes) = watched();
    let [open] = replaced.fanout(1).unwrap().try_into().unwrap();
    let errors = [
        replaced.fanout(2).unwrap_err(),
        replaced.branch().unwrap_err(),
        Ack::join([&open, &replaced]).unwrap_err(),
        Ack::join([&open, &open]).unwrap_err(),
        open.fanout(usize::MAX).unwrap_err(),
        Ack::of(&w.read_topic(T, S, 1).unwrap()[0]).unwrap_err(),
    ];
    assert_eq!(errors.map(|error| error.code()), [ErrorCode::InvalidArgument; 6]);
    assert!(!replaced.done() && Ack::join([]).unwrap().done());
    assert_eq!((outcomes.len(), open.done(), outcomes.take()), (0, true, vec![true]));
}

fn on_complete_runs_once_whichever_thread_is_last(_: &World) {
    let (source, outcomes) = watched();
    let branches = source.fanout(4000).unwrap();
    let ended = std::thread::scope(|scope| {
        let race = || branches.iter().filter(|branch| branch.done()).count();
        [(); 4].map(|()| scope.spawn(race)).map(|thread| thread.join().unwrap())
    });
    assert_eq!((ended.iter().sum(), outcomes.take()), (4000, vec![true]));
}

fn long_chains_do_not_overflow_the_stack(_: &World) {
    let (mut chain, outcomes) = watched();
    for _ in 0..200_000 {
        chain = Ack::join([&chain, &Ack::new(|_| ())]).unwrap();
    }
    drop(chain);
    assert_eq!(outcomes.take(), [false]);
}
