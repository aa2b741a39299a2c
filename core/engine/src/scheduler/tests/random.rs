//! Random graphs with random failures, limits and stops.

use std::cell::RefCell;
use std::collections::HashSet;
use std::rc::Rc;
use std::time::Duration;

use proptest::prelude::*;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::simulation::{Function, Input, MILLI, Simulation, Work, stage};
use super::subscription::Entry;
use crate::ConsumeOptions;
use crate::scheduler::ack_tree::Failure;
use crate::scheduler::plan::Spec;
use crate::scheduler::record::Value;
use ackline_fuzzing::seeded;
use ackline_rules::delivery::settle::Action;
use ackline_rules::time::{Micros, SECOND};

#[derive(Debug, Clone)]
enum Shape {
    Call { concurrency: u32, most_outputs: u64, fails_one_in: u64, takes: Micros },
    Batch(Option<u32>, Option<u64>),
    Branch(Vec<Vec<Shape>>),
}

fn calls() -> impl Strategy<Value = Shape> {
    let takes = prop::sample::select(vec![1, 100, 20 * MILLI, SECOND]);
    (1..4u32, 0..4u64, prop::sample::select(vec![4, 40, u64::MAX]), takes).prop_map(
        |(concurrency, most_outputs, fails_one_in, takes)| Shape::Call {
            concurrency,
            most_outputs,
            fails_one_in,
            takes,
        },
    )
}

fn graphs() -> impl Strategy<Value = Vec<Shape>> {
    let batches = (prop::option::of(1..9u32), prop::option::of(0..3u64));
    let leaves =
        prop_oneof![2 => calls(), 1 => batches.prop_map(|(size, wait)| Shape::Batch(size, wait))];
    let shapes = leaves.prop_recursive(2, 6, 2, |inner| {
        prop::collection::vec(prop::collection::vec(inner, 0..3), 1..3).prop_map(Shape::Branch)
    });
    (prop::collection::vec(shapes, 0..4), calls()).prop_map(|(mut graph, last)| {
        graph.push(last);
        graph
    })
}

/// A record knows which messages it came from, whatever the scheduler believes.
struct Traced(HashSet<u64>);

fn sources(input: &Input) -> HashSet<u64> {
    let mut sources = HashSet::new();
    input.for_each_leaf(&mut |leaf| match leaf {
        Value::Message(message) => sources.extend([message.delivery.offset]),
        Value::Item(item) => sources.extend(&item.downcast_ref::<Traced>().unwrap().0),
        Value::List(_) => unreachable!(),
    });
    sources
}

#[derive(Default)]
struct Books {
    /// For each call: its sources, when it ended at the earliest, and whether it failed.
    calls: Vec<(HashSet<u64>, Micros, bool)>,
    /// For each stage with a function: the single records it got, and those it made.
    counts: Vec<(usize, usize)>,
}

fn build(graph: &[Shape], books: &Rc<RefCell<Books>>, seed: u64) -> Vec<Spec<Function>> {
    let spec = |shape: &Shape| match *shape {
        Shape::Batch(size, wait) => Spec::Batch { size, wait: wait.map(Duration::from_secs) },
        Shape::Branch(ref branches) => {
            Spec::Branch(branches.iter().map(|branch| build(branch, books, seed)).collect())
        }
        Shape::Call { concurrency, most_outputs, fails_one_in, takes } => {
            let (books, index) = (books.clone(), books.borrow().counts.len());
            books.borrow_mut().counts.push((0, 0));
            let function = move |input: &Input, now| {
                let mut books = books.borrow_mut();
                let roll = xxh3_64_with_seed(&books.calls.len().to_le_bytes(), seed);
                let (fails, count) =
                    (roll.is_multiple_of(fails_one_in), (roll >> 32) % (most_outputs + 1));
                books.calls.push((sources(input), now + takes, fails));
                books.counts[index].0 += input.weight();
                books.counts[index].1 += count as usize;
                let outputs = (0..count).map(|_| Value::item(Traced(sources(input)))).collect();
                Work { takes, outputs, failure: fails.then(Failure::default) }
            };
            stage(concurrency, Rc::new(function))
        }
    };
    graph.iter().map(spec).collect()
}

/// Checks that each stage got all that the ones before it made. Returns the graph's outputs.
fn conserve(
    graph: &[Shape],
    mut flowing: usize,
    counts: &mut impl Iterator<Item = (usize, usize)>,
) -> usize {
    for shape in graph {
        flowing = match shape {
            Shape::Batch(..) => flowing,
            Shape::Branch(branches) => branches.iter().map(|b| conserve(b, flowing, counts)).sum(),
            Shape::Call { .. } => {
                let (got, made) = counts.next().unwrap();
                assert_eq!(got, flowing);
                made
            }
        };
    }
    flowing
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn each_source_settles_once_after_all_its_records_and_the_run_ends(
        graph in graphs(),
        keys in prop::collection::vec(prop::option::weighted(0.3, 0..3u32), 1..20),
        max_in_flight in prop::sample::select(vec![1, 3, 1000]),
        key_batch in prop::sample::select(vec![1, 1, 4]),
        stop_at in prop::option::weighted(0.3, 0..3 * SECOND),
        seed: u64,
    ) {
        let (mut run, books) = (Simulation::with(0), Rc::default());
        run.subscription.max_attempts = 1;
        keys.iter().for_each(|&key| run.subscription.publish(1, key));
        let options = ConsumeOptions::new().max_in_flight(max_in_flight).exit_on_empty(true);
        let options = options.key_batch(key_batch);
        run.pipeline(options.visibility(Duration::from_secs(2)), build(&graph, &books, seed));
        if let Some(stop_at) = stop_at {
            run.run_until(stop_at);
            run.update(|scheduler| scheduler.stop(1900 * SECOND));
        }
        prop_assert_eq!(run.finish().unconfirmed, 0);
        prop_assert!(run.most_leased <= max_in_flight as usize);

        let (books, entries) = (books.borrow(), &run.subscription.entries);
        let settled = entries.iter().filter(|entry| entry.is_settled).count();
        prop_assert!(stop_at.is_some() || settled == keys.len());
        // In a key's batch, a message that ran behind one that failed is released and runs again.
        let runs_once = |entry: &Entry| key_batch == 1 || entry.key.is_none();
        if entries.iter().all(runs_once) {
            conserve(&graph, settled, &mut books.counts.iter().copied());
        }
        for (entry, offset) in entries.iter().zip(0..).filter(|(entry, _)| runs_once(entry)) {
            let mut calls = books.calls.iter().filter(|(sources, ..)| sources.contains(&offset));
            prop_assert_eq!(entry.verdicts.len(), entry.deliveries as usize);
            match entry.verdicts.iter().filter(|(_, action)| *action != Action::Release).collect::<Vec<_>>()[..] {
                [] => prop_assert!(calls.next().is_none(), "a started message was released"),
                [(time, action)] => {
                    prop_assert!(calls.clone().all(|(_, end, _)| end <= time));
                    prop_assert_eq!(*action == Action::Ack, calls.all(|(.., failed)| !failed));
                }
                _ => prop_assert!(false, "settled twice"),
            }
        }
    }
}
