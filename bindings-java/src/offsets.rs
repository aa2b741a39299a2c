//! The methods behind `io.ackline.OffsetTracker`.

use std::sync::Arc;

use ackline::bridge::Offsets;
use jni::EnvUnowned;
use jni::objects::{JByteArray, JClass};
use jni::sys::{jint, jlong};

use crate::handles::Handles;
use crate::{answer, perform, reply};

static TRACKERS: Handles<Arc<Offsets>> = Handles::new();

/// Replies with a handle.
#[unsafe(no_mangle)]
pub extern "system" fn Java_io_ackline_Native_newTracker<'a>(
    env: EnvUnowned<'a>,
    _: JClass<'a>,
) -> JByteArray<'a> {
    answer(env, |_| Ok(reply::handle(TRACKERS.insert(Arc::default()))))
}

/// Notes a record that was received.
#[unsafe(no_mangle)]
pub extern "system" fn Java_io_ackline_Native_track<'a>(
    env: EnvUnowned<'a>,
    _: JClass<'a>,
    tracker: jlong,
    offset: jlong,
    partition: jint,
) -> JByteArray<'a> {
    answer(env, |_| TRACKERS.get(tracker)?.track(offset, partition.into()).map(|()| Vec::new()))
}

/// Replies with the offset to commit, or with nothing.
#[unsafe(no_mangle)]
pub extern "system" fn Java_io_ackline_Native_ackOffset<'a>(
    env: EnvUnowned<'a>,
    _: JClass<'a>,
    tracker: jlong,
    offset: jlong,
    partition: jint,
) -> JByteArray<'a> {
    answer(env, |_| {
        let commit = TRACKERS.get(tracker)?.ack(offset, partition.into())?;
        Ok(commit.into_iter().flat_map(i64::to_le_bytes).collect())
    })
}

/// Forgets a partition.
#[unsafe(no_mangle)]
pub extern "system" fn Java_io_ackline_Native_revoke<'a>(
    env: EnvUnowned<'a>,
    _: JClass<'a>,
    tracker: jlong,
    partition: jint,
) -> JByteArray<'a> {
    answer(env, |_| TRACKERS.get(tracker)?.revoke(partition.into()).map(|()| Vec::new()))
}

/// Forgets a tracker that Java can no longer reach.
#[unsafe(no_mangle)]
pub extern "system" fn Java_io_ackline_Native_dropTracker<'a>(
    env: EnvUnowned<'a>,
    _: JClass<'a>,
    tracker: jlong,
) -> JByteArray<'a> {
    perform(env, || drop(TRACKERS.remove(tracker)))
}
