//! The loop that a language's facade runs, here as an event loop on one thread.

use std::collections::HashMap;
use std::time::Duration;

use ackline_bridge::{self as bridge, Call, Event, Input, Outcome, Queue, Settle, Step, wire};
use serde_json::json;

use crate::harness::*;

cases![
    an_event_loop_runs_a_pipeline_and_forgets_every_value,
    an_unawaited_nack_is_not_overtaken_by_the_ack,
    a_turn_packs_its_message_as_a_lease_does,
    a_wrong_name_ends_a_consumer_that_started_without_io,
    dropping_the_handle_gives_up,
    bad_requests_are_refused,
    hosts_run_their_own_completions,
];

fn request(kind: &str, mut options: serde_json::Value) -> String {
    (options["kind"], options["topic"], options["subscription"]) =
        (kind.into(), T.as_str().into(), S.as_str().into());
    options.to_string()
}

#[derive(Default)]
struct Facade {
    values: HashMap<u32, u64>,
    made: u32,
    /// The rest of the first stage's iterator.
    rows: std::ops::Range<u64>,
}

impl Facade {
    fn store(&mut self, value: u64) -> u32 {
        self.made += 1;
        self.values.insert(self.made, value);
        self.made
    }

    fn read(&self, input: &Input) -> u64 {
        let Input::Value(handle) = input else { panic!("expected a value") };
        self.values[handle]
    }

    fn call(&mut self, call: u32, input: Input) -> Outcome {
        match (call, input) {
            (0, Input::Message(message)) => {
                self.rows = message.number() * 10..message.number() * 10 + 10;
                self.pull()
            }
            (1, row) if self.read(&row).is_multiple_of(2) => Outcome::Keep,
            (1, _) => Outcome::Done,
            (2, row) => Outcome::Value(self.store(self.read(&row) + 1)),
            (3, Input::List(rows)) => {
                Outcome::Publish(rows.iter().map(|row| self.read(row).to_string().into()).collect())
            }
            _ => panic!("stage {call} got the wrong input"),
        }
    }

    fn pull(&mut self) -> Outcome {
        self.rows.next().map_or(Outcome::Done, |row| Outcome::Yield(self.store(row)))
    }

    fn work(&mut self, consumer: &bridge::Consumer, worker: u32) {
        let mut outcome = Outcome::None;
        loop {
            let turn = consumer.next(worker, outcome, Duration::ZERO).unwrap();
            turn.forget.iter().for_each(|handle| assert!(self.values.remove(handle).is_some()));
            outcome = match turn.step {
                Step::Run(input) => self.call(consumer.workers()[worker as usize], input),
                Step::Continue => self.pull(),
                Step::Cancel => Outcome::Done,
                Step::Idle | Step::Rest | Step::End => return,
            };
        }
    }
}

fn an_event_loop_runs_a_pipeline_and_forgets_every_value(w: &World) {
    w.fill(100);
    let out = w.topic("out");
    let publish = json!({"kind": "publish", "call": 3, "topic": out});
    let stages = json!([
        {"kind": "call", "call": 0},
        {"kind": "call", "call": 1, "concurrency": 2},
        {"kind": "branch", "branches": [
            [{"kind": "batch", "size": 3}, {"kind": "batch", "size": 4}, publish],
            [{"kind": "call", "call": 2}, publish],
        ]},
    ]);
    let (queue, mut facade) = (Queue::new(|| ()), Facade::default());
    let request = request("pipeline", json!({"exit_on_empty": true, "stages": stages}));
    let consumer = bridge::Consumer::start(w, &request, Some((queue.clone(), 7))).unwrap();
    assert_eq!(consumer.workers(), [0, 1, 1, 3, 2, 3]);
    (0..6).for_each(|worker| facade.work(&consumer, worker));
    let mut report = None;
    while report.is_none() {
        let events = queue.drain_within(PATIENCE);
        assert!(!events.is_empty(), "a wake-up was lost");
        for event in events {
            match event {
                Event::Ready { ticket: 7, worker } => facade.work(&consumer, worker),
                Event::Ended { ticket: 7, result } => report = Some(result.unwrap()),
                _ => panic!("an event that nobody asked for"),
            }
        }
    }
    assert_eq!((counts(report.unwrap()), facade.values.len()), ([100, 0, 0], 0));
    let mut rows: Vec<_> = w.published(&out).iter().map(Message::number).collect();
    rows.sort_unstable();
    assert_eq!(rows, Vec::from_iter(0..1000));
}

fn first_turn(w: &World) -> (bridge::Consumer, bridge::Turn, Message) {
    w.fill(1);
    let consumer = bridge::Consumer::start(w, &request("consume", json!({})), None).unwrap();
    let turn = consumer.next(0, Outcome::None, PATIENCE).unwrap();
    let Step::Run(Input::Message(message)) = &turn.step else { panic!("expected a message") };
    let message = message.clone();
    (consumer, turn, message)
}

fn an_unawaited_nack_is_not_overtaken_by_the_ack(w: &World) {
    let ((consumer, _, message), queue) = (first_turn(w), Queue::new(|| ()));
    let how = Settle::Nack { delay: Some(3600.0), reason: None, detail: None };
    queue.submit(1, w, Call::Settle { how, receipts: vec![message.receipt().unwrap()] });
    consumer.next(0, Outcome::Done, Duration::ZERO).unwrap();
    consumer.stop(None).unwrap();
    assert_eq!(counts(consumer.join(PATIENCE).unwrap().unwrap()), [0, 0, 0]);
    assert!(w.has_only_one_nacked());
}

fn a_turn_packs_its_message_as_a_lease_does(w: &World) {
    let (consumer, turn, message) = first_turn(w);
    let (mut packed, header) = (Vec::new(), consumer.header());
    wire::turn(&turn, &mut packed);
    assert_eq!(packed[..12], [1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]);
    assert_eq!(wire::messages(&[message])[4..], [&header[4..], &packed[12..]].concat());
}

fn a_wrong_name_ends_a_consumer_that_started_without_io(w: &World) {
    let events = Some((Queue::new(|| ()), 1));
    let consumer = bridge::Consumer::start(w, &request("messages", json!({})), events).unwrap();
    assert!(matches!(consumer.next(0, Outcome::None, PATIENCE).unwrap().step, Step::End));
    assert_eq!(consumer.join(Duration::ZERO).unwrap_err().code(), ErrorCode::NotFound);
}

fn dropping_the_handle_gives_up(w: &World) {
    let (consumer, _, message) = first_turn(w);
    let receipt = message.receipt().unwrap();
    assert!(consumer.in_handler() && !bridge::lease_lost(w, &receipt));
    drop(consumer);
    assert!(bridge::lease_lost(w, &receipt));
}

fn bad_requests_are_refused(w: &World) {
    w.fill(0);
    let call = json!({"kind": "call", "call": 0});
    let publish = json!({"kind": "publish", "call": 0, "topic": "out"});
    let requests = [
        ("consume", json!({"concurency": 2})),
        ("consume", json!({"concurrency": 1.5})),
        ("consume", json!({"ack_mode": "lazy"})),
        ("consume", json!({"backoff": -1})),
        ("consume", json!({"visibility": "NaN"})),
        ("consume", json!({"stages": []})),
        ("messages", json!({"batch_size": 5})),
        ("pipeline", json!({})),
        ("pipeline", json!({"stages": [publish, call]})),
        ("pipeline", json!({"stages": [call, {"kind": "branch", "branches": []}]})),
    ];
    for (kind, options) in requests {
        let error = bridge::Consumer::start(w, &request(kind, options), None).err().unwrap();
        assert_eq!(error.code(), ErrorCode::InvalidArgument, "{error}");
    }
    let offsets = bridge::Offsets::default();
    assert!(offsets.track(-1, 0).is_err() && offsets.track(i64::MAX, 0).is_err());
    assert!(offsets.ack(0, -1).is_err() && offsets.revoke(1 << 32).is_err());
}

fn hosts_run_their_own_completions(_: &World) {
    let (first, second) = (bridge::Ack::new(1), bridge::Ack::new(2));
    let side = second.branch().unwrap();
    let (none, ended) = bridge::Ack::join(&[&first, &second]).unwrap().fanout(0.0).unwrap();
    assert_eq!((none.len(), ended.completed), (0, vec![(1, true)]));
    assert_eq!(side.abandon().completed, [(2, false)]);
    assert!(!side.done().was_open);
}
