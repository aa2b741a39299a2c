//! The methods behind `io.ackline.Ack`.

use std::sync::Arc;

use ackline::Result;
use ackline::bridge::{Ack, Ended};
use bytes::BufMut;
use jni::EnvUnowned;
use jni::objects::{JByteArray, JClass};
use jni::sys::{jint, jlong};

use crate::handles::Handles;
use crate::{CLIENTS, answer, read, reply};

static ACKS: Handles<Arc<Ack>> = Handles::new();

/// Replies with the first branch of a user's own source.
#[unsafe(no_mangle)]
pub extern "system" fn Java_io_ackline_Native_newAck<'a>(
    env: EnvUnowned<'a>,
    _: JClass<'a>,
    callback: jlong,
) -> JByteArray<'a> {
    answer(env, |_| Ok(keep(Ack::new(callback as u64))))
}

/// Replies with the first branch of a message.
#[unsafe(no_mangle)]
pub extern "system" fn Java_io_ackline_Native_ackOf<'a>(
    env: EnvUnowned<'a>,
    _: JClass<'a>,
    client: jlong,
    request: JByteArray<'a>,
    length: jint,
) -> JByteArray<'a> {
    answer(env, |env| {
        let receipt = read(env, &request, length)?.receipt()?;
        Ack::of(&CLIENTS.get(client)?, receipt, true).map(keep)
    })
}

/// Replies with the branch that replaces these.
#[unsafe(no_mangle)]
pub extern "system" fn Java_io_ackline_Native_joinAcks<'a>(
    env: EnvUnowned<'a>,
    _: JClass<'a>,
    request: JByteArray<'a>,
    length: jint,
) -> JByteArray<'a> {
    answer(env, |env| {
        let handles = read(env, &request, length)?.handles()?;
        let acks = handles.into_iter().map(|ack| ACKS.get(ack)).collect::<Result<Vec<_>>>()?;
        Ack::join(&acks.iter().map(Arc::as_ref).collect::<Vec<_>>()).map(keep)
    })
}

/// Ends a branch as a success.
#[unsafe(no_mangle)]
pub extern "system" fn Java_io_ackline_Native_done<'a>(
    env: EnvUnowned<'a>,
    _: JClass<'a>,
    ack: jlong,
) -> JByteArray<'a> {
    answer(env, |_| Ok(pack(ACKS.get(ack)?.done())))
}

/// Ends a branch as a failure.
#[unsafe(no_mangle)]
pub extern "system" fn Java_io_ackline_Native_fail<'a>(
    env: EnvUnowned<'a>,
    _: JClass<'a>,
    ack: jlong,
    request: JByteArray<'a>,
    length: jint,
) -> JByteArray<'a> {
    answer(env, |env| {
        let reason = read(env, &request, length)?.optional_text("reason")?;
        Ok(pack(ACKS.get(ack)?.fail(reason)))
    })
}

/// Replies with `count` handles, then how the branch ended.
#[unsafe(no_mangle)]
pub extern "system" fn Java_io_ackline_Native_fanout<'a>(
    env: EnvUnowned<'a>,
    _: JClass<'a>,
    ack: jlong,
    count: jint,
) -> JByteArray<'a> {
    answer(env, |_| {
        let (branches, ended) = ACKS.get(ack)?.fanout(count.into())?;
        Ok(branches.into_iter().flat_map(keep).chain(pack(ended)).collect())
    })
}

/// Replies with one more branch.
#[unsafe(no_mangle)]
pub extern "system" fn Java_io_ackline_Native_branch<'a>(
    env: EnvUnowned<'a>,
    _: JClass<'a>,
    ack: jlong,
) -> JByteArray<'a> {
    answer(env, |_| ACKS.get(ack)?.branch().map(keep))
}

/// Forgets a branch that Java can no longer reach, which fails it if it is open.
#[unsafe(no_mangle)]
pub extern "system" fn Java_io_ackline_Native_dropAck<'a>(
    env: EnvUnowned<'a>,
    _: JClass<'a>,
    ack: jlong,
) -> JByteArray<'a> {
    answer(env, |_| {
        let branch = ACKS.get(ack)?;
        ACKS.remove(ack);
        Ok(pack(branch.abandon()))
    })
}

fn keep(ack: Ack) -> Vec<u8> {
    reply::handle(ACKS.insert(Arc::new(ack)))
}

/// `was_open:u8`, then `callback:u64 ok:u8` for each source that completed.
fn pack(ended: Ended) -> Vec<u8> {
    let mut out = vec![ended.was_open.into()];
    for (callback, ok) in ended.completed {
        out.put_u64_le(callback);
        out.put_u8(ok.into());
    }
    out
}
