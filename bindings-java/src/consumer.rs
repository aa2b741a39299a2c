//! The methods behind `io.ackline.Scheduler`.

use std::sync::Arc;
use std::time::Duration;

use ackline::bridge::{self, Consumer, Outcome, wire};
use ackline::{Result, StopReport};
use bytes::BufMut;
use jni::EnvUnowned;
use jni::objects::{JByteArray, JClass};
use jni::sys::{jdouble, jint, jlong};

use crate::handles::Handles;
use crate::{CLIENTS, answer, perform, read, reply};

static CONSUMERS: Handles<Arc<Consumer>> = Handles::new();

/// Replies with `handle:i64 workers:u32`, the `call:u32` of each worker, and the header.
#[unsafe(no_mangle)]
pub extern "system" fn Java_io_ackline_Native_startConsumer<'a>(
    env: EnvUnowned<'a>,
    _: JClass<'a>,
    client: jlong,
    request: JByteArray<'a>,
    length: jint,
) -> JByteArray<'a> {
    answer(env, |env| {
        let request = read(env, &request, length)?.text("an argument")?;
        let consumer = Arc::new(Consumer::start(&CLIENTS.get(client)?, &request, None)?);
        let mut out = reply::handle(CONSUMERS.insert(consumer.clone()));
        out.put_u32_le(consumer.workers().len() as u32);
        consumer.workers().iter().for_each(|&call| out.put_u32_le(call));
        out.extend(consumer.header());
        Ok(out)
    })
}

/// Reports an outcome that is only numbers, and waits for a turn.
#[unsafe(no_mangle)]
pub extern "system" fn Java_io_ackline_Native_next<'a>(
    env: EnvUnowned<'a>,
    _: JClass<'a>,
    consumer: jlong,
    worker: jint,
    outcome: jint,
    record: jint,
    wait_millis: jlong,
) -> JByteArray<'a> {
    answer(env, |_| {
        let outcome = Outcome::from_code(outcome as u32, record as u32)?;
        turn(consumer, worker, outcome, Duration::from_millis(wait_millis as u64))
    })
}

/// Reports a failure or items to publish, and takes a turn without waiting.
#[unsafe(no_mangle)]
pub extern "system" fn Java_io_ackline_Native_nextAfter<'a>(
    env: EnvUnowned<'a>,
    _: JClass<'a>,
    consumer: jlong,
    worker: jint,
    request: JByteArray<'a>,
    length: jint,
) -> JByteArray<'a> {
    answer(env, |env| {
        turn(consumer, worker, read(env, &request, length)?.outcome(), Duration::ZERO)
    })
}

/// Begins the drain. NaN asks for the default timeout.
#[unsafe(no_mangle)]
pub extern "system" fn Java_io_ackline_Native_stop<'a>(
    env: EnvUnowned<'a>,
    _: JClass<'a>,
    consumer: jlong,
    seconds: jdouble,
) -> JByteArray<'a> {
    answer(env, |_| {
        CONSUMERS.get(consumer)?.stop(Some(seconds).filter(|seconds| !seconds.is_nan()))?;
        Ok(Vec::new())
    })
}

/// Replies with the counts, or with nothing if it is still running.
#[unsafe(no_mangle)]
pub extern "system" fn Java_io_ackline_Native_join<'a>(
    env: EnvUnowned<'a>,
    _: JClass<'a>,
    consumer: jlong,
    seconds: jdouble,
) -> JByteArray<'a> {
    answer(env, |_| {
        let report = CONSUMERS.get(consumer)?.join(bridge::duration("timeout", seconds)?)?;
        Ok(report.map(counts).unwrap_or_default())
    })
}

/// Replies with the counters, as JSON.
#[unsafe(no_mangle)]
pub extern "system" fn Java_io_ackline_Native_stats<'a>(
    env: EnvUnowned<'a>,
    _: JClass<'a>,
    consumer: jlong,
) -> JByteArray<'a> {
    answer(env, |_| Ok(CONSUMERS.get(consumer)?.stats().into_bytes()))
}

/// Replies with one flag.
#[unsafe(no_mangle)]
pub extern "system" fn Java_io_ackline_Native_leaseLost<'a>(
    env: EnvUnowned<'a>,
    _: JClass<'a>,
    client: jlong,
    request: JByteArray<'a>,
    length: jint,
) -> JByteArray<'a> {
    answer(env, |env| {
        let receipt = read(env, &request, length)?.receipt()?;
        Ok(vec![bridge::lease_lost(&CLIENTS.get(client)?, &receipt).into()])
    })
}

/// Forgets a consumer that Java can no longer reach.
#[unsafe(no_mangle)]
pub extern "system" fn Java_io_ackline_Native_dropConsumer<'a>(
    env: EnvUnowned<'a>,
    _: JClass<'a>,
    consumer: jlong,
) -> JByteArray<'a> {
    perform(env, || drop(CONSUMERS.remove(consumer)))
}

fn turn(consumer: jlong, worker: jint, outcome: Outcome, wait: Duration) -> Result<Vec<u8>> {
    let turn = CONSUMERS.get(consumer)?.next(worker as u32, outcome, wait)?;
    // Enough for a small message, so that the usual turn allocates once.
    let mut out = Vec::with_capacity(512);
    wire::turn(&turn, &mut out);
    Ok(out)
}

fn counts(report: StopReport) -> Vec<u8> {
    [report.acked, report.released, report.unconfirmed].map(u64::to_le_bytes).concat()
}
