//! What is chosen before a run starts.

use fastrand::Rng;

use crate::consumer::options::Shape;
use crate::scheduler::plan::Spec;
use crate::scheduler::settings::ConsumerSettings;
use crate::scheduler::tests::simulation::MILLI;
use crate::{AckMode, ConsumeOptions};
use ackline_rules::time::{Micros, SECOND, duration};

/// A stage's function.
#[derive(Debug, Clone, Copy)]
pub struct Function {
    pub most_outputs: usize,
    pub is_last: bool,
}

#[derive(Debug)]
pub struct Scenario {
    pub settings: ConsumerSettings,
    pub is_pipeline: bool,
    /// The first stage is a batch, so work on a message starts before any function has it.
    pub gathers: bool,
    /// Over all stages.
    pub concurrency: usize,
    pub ordered: bool,
    pub billed: bool,
    pub messages: usize,
    /// The longest that a healthy call takes.
    pub latency: Micros,
    /// The longest that a healthy handler takes.
    pub pace: Micros,
    /// The chances that a call, and that a handler, misbehaves.
    pub call_trouble: f64,
    pub handler_trouble: f64,
    /// From then on nothing misbehaves.
    pub calm_from: Micros,
}

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// Up to `longest`, with every order of magnitude about as likely.
pub fn span(rng: &mut Rng, longest: Micros) -> Micros {
    let bound = longest >> rng.u32(..12);
    rng.i64(0..=bound)
}

impl Scenario {
    pub fn choose(rng: &mut Rng) -> (Self, Vec<Spec<Function>>) {
        let visibility = pick(rng, &[300 * MILLI, 2 * SECOND, 30 * SECOND]);
        let max_processing = pick(rng, &[visibility / 2, 3 * visibility, 20 * visibility]);
        let mut options = ConsumeOptions::new()
            .visibility(duration(visibility))
            .max_processing(duration(max_processing))
            .max_in_flight(pick(rng, &[1, 2, 7, 1000]))
            .key_batch(pick(rng, &[1, 1, 3, 50]))
            .backoff(duration(pick(rng, &[visibility / 50, visibility])))
            .max_backoff(duration(2 * visibility))
            .exit_on_empty(rng.bool());
        let handler = Function { most_outputs: 0, is_last: true };
        let mut concurrency = pick(rng, &[1, 2, 5]);
        let shape = match rng.u8(..8) {
            0 => {
                concurrency = 1;
                Shape::Iterator(handler)
            }
            1..3 => {
                let stages;
                (stages, concurrency) = stages_of_a_pipeline(rng, visibility);
                Shape::Pipeline(stages)
            }
            kind => {
                let modes =
                    [AckMode::OnSuccess, AckMode::OnSuccess, AckMode::Eager, AckMode::Manual];
                options = options.ack_mode(pick(rng, &modes)).concurrency(concurrency);
                let batch_size = (kind < 5).then(|| rng.u32(1..12));
                options.batch_wait = batch_size.map(|_| duration(span(rng, 2 * visibility)));
                Shape::Handler { handler, batch_size }
            }
        };
        let is_pipeline = matches!(shape, Shape::Pipeline(_));
        let (settings, stages) = options.resolve(shape).unwrap();
        let scenario = Self {
            settings,
            is_pipeline,
            gathers: matches!(stages[0], Spec::Batch { .. }),
            concurrency: concurrency as usize,
            ordered: rng.bool(),
            billed: rng.u8(..4) == 0,
            messages: rng.usize(1..60),
            latency: pick(rng, &[50, visibility / 300, visibility / 30]),
            pace: pick(rng, &[20, 2 * MILLI, max_processing / 64]),
            call_trouble: pick(rng, &[0.0, 0.0, 0.05, 0.3]),
            handler_trouble: pick(rng, &[0.0, 0.1, 0.5]),
            calm_from: rng.i64(visibility..10 * visibility),
        };
        (scenario, stages)
    }
}

fn stages_of_a_pipeline(rng: &mut Rng, visibility: Micros) -> (Vec<Spec<Function>>, u32) {
    let (mut stages, mut workers) = (Vec::new(), 0);
    for later in (0..rng.u8(1..4)).rev() {
        if rng.u8(..3) == 0 {
            let size = rng.bool().then(|| rng.u32(1..9));
            let wait = rng.bool().then(|| duration(span(rng, 2 * visibility)));
            stages.push(Spec::Batch { size, wait });
        }
        let concurrency = rng.u32(1..4);
        let function = Function { most_outputs: rng.usize(1..3), is_last: later == 0 };
        stages.push(Spec::Call { function, concurrency: Some(concurrency) });
        workers += concurrency;
    }
    (stages, workers)
}
