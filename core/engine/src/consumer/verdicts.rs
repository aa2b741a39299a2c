//! A consumer's settling call: all its jobs go to the back end together.

use std::sync::Arc;

use ackline_backend::{Settled, Settlement, process};
use ackline_rules::Result;
use ackline_rules::receipt::Address;

use crate::call::connection::Connection;
use crate::call::settle::confirmed;
use crate::scheduler::outbox::{Job, Verdict};
use crate::scheduler::settings::ConsumerSettings;

/// For each job and each of its deliveries, whether that was still ours.
type Answers = Vec<Result<Vec<bool>>>;

/// For a worker's own thread.
pub fn send(
    connection: &Connection,
    address: &Arc<Address>,
    settings: &ConsumerSettings,
    jobs: &[Job],
) -> Answers {
    let (queues, call) = (connection.settlements(), settlements(settings, jobs));
    match connection.enter() {
        Ok(permit) => answers(queues.settle_together(&permit, address, call)),
        Err(error) => vec![Err(error); jobs.len()],
    }
}

/// For a task on the shared threads.
pub async fn send_in_task(
    connection: &Connection,
    address: &Arc<Address>,
    settings: &ConsumerSettings,
    jobs: &[Job],
) -> Answers {
    let (queues, call) = (connection.settlements(), settlements(settings, jobs));
    match connection.enter() {
        // A renewal can fall due with nothing left to renew.
        _ if jobs.is_empty() => Vec::new(),
        Ok(permit) => answers(queues.settle_in_task(&permit, address, call).await),
        Err(error) => vec![Err(error); jobs.len()],
    }
}

fn settlements(settings: &ConsumerSettings, jobs: &[Job]) -> Vec<Settlement> {
    let settlement = |job: &Job| {
        let chance = match job.verdict {
            Verdict::Fail { .. } => process::random() as f64 / u64::MAX as f64,
            _ => 0.0,
        };
        let action = job.verdict.action(settings, chance);
        Settlement { action, deliveries: job.deliveries.clone(), is_quiet: job.is_quiet }
    };
    jobs.iter().map(settlement).collect()
}

fn answers(settled: Vec<Result<Settled>>) -> Answers {
    settled.into_iter().map(|each| each.map(confirmed)).collect()
}
