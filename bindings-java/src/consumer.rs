//! The methods behind `io.ackline.Scheduler`.

use std::sync::Arc;
use std::time::Duration;

use ackline::{Result, StopReport};
use ackline_bridge::{self as bridge, Consumer, Outcome, wire};
use bytes::BufMut;

use crate::events::QUEUE;
use crate::handles::Handles;
use crate::natives::natives;
use crate::request::Request;
use crate::{CLIENTS, reply};

static CONSUMERS: Handles<Arc<Consumer>> = Handles::new();

natives! {
    /// Starts a consumer whose worker is its caller, and replies as [`keep`] does.
    fn startConsumer(client: i64, request: Request) {
        Consumer::start(&CLIENTS.get(client)?, &request.json()?, None).map(keep)
    }

    /// Like `startConsumer`, but after `begin` it asks for threads through events with this ticket.
    fn startOnDemand(client: i64, ticket: i64, request: Request) {
        let (client, request) = (CLIENTS.get(client)?, request.json()?);
        Consumer::start_on_demand(&client, &request, QUEUE.clone(), ticket as u64).map(keep)
    }

    /// Says that Java is ready for the consumer's events.
    fn begin(consumer: i64) {
        CONSUMERS.get(consumer)?.begin();
        reply::NOTHING
    }

    /// Ends a consumer whose worker has died, so that `join` fails with this reason.
    fn abort(consumer: i64, request: Request) {
        CONSUMERS.get(consumer)?.abort(&request.reason()?.unwrap_or_default());
        reply::NOTHING
    }

    /// Reports an outcome that is only numbers, and waits for a turn.
    fn next(consumer: i64, worker: i32, outcome: i32, record: i32, wait_millis: i64) {
        let outcome = Outcome::from_code(outcome as u32, record as u32)?;
        turn(consumer, worker, outcome, Duration::from_millis(wait_millis as u64))
    }

    /// Reports a failure, a `RetryLater` or items to publish, and takes a turn without waiting.
    fn nextAfter(consumer: i64, worker: i32, request: Request) {
        turn(consumer, worker, request.outcome(), Duration::ZERO)
    }

    /// Begins the drain. NaN asks for the default timeout.
    fn stop(consumer: i64, seconds: f64) {
        CONSUMERS.get(consumer)?.stop(Some(seconds).filter(|seconds| !seconds.is_nan()))?;
        reply::NOTHING
    }

    /// Replies with the counts, or with nothing if it is still running.
    fn join(consumer: i64, seconds: f64) {
        let report = CONSUMERS.get(consumer)?.join(bridge::duration("timeout", seconds)?)?;
        Ok(report.map(counts).unwrap_or_default())
    }

    /// Replies with the counters, as JSON.
    fn stats(consumer: i64) {
        Ok(CONSUMERS.get(consumer)?.stats().into_bytes())
    }

    /// Replies with one flag.
    fn leaseLost(client: i64, request: Request) {
        Ok(vec![bridge::lease_lost(&CLIENTS.get(client)?, &request.receipt()?).into()])
    }

    /// Forgets a consumer that Java can no longer reach.
    fn dropConsumer(consumer: i64) {
        CONSUMERS.remove(consumer);
        reply::NOTHING
    }
}

/// `handle:i64 workers:u32`, the `call:u32` of each worker, and the header.
fn keep(consumer: Consumer) -> Vec<u8> {
    let consumer = Arc::new(consumer);
    let mut out = reply::handle(CONSUMERS.insert(consumer.clone()));
    out.put_u32_le(consumer.workers().len() as u32);
    consumer.workers().iter().for_each(|&call| out.put_u32_le(call));
    out.extend(consumer.header());
    out
}

fn turn(consumer: i64, worker: i32, outcome: Outcome, wait: Duration) -> Result<Vec<u8>> {
    let turn = CONSUMERS.get(consumer)?.next(worker as u32, outcome, wait)?;
    // Enough for a small message, so that the usual turn allocates once.
    let mut out = Vec::with_capacity(512);
    wire::turn(&turn, &mut out);
    Ok(out)
}

fn counts(report: StopReport) -> Vec<u8> {
    [report.acked, report.released, report.unconfirmed].map(u64::to_le_bytes).concat()
}
