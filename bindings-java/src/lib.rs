//! Converts between Java and the core.
//!
//! These are the methods of `io.ackline.Native`. Requests and replies are byte arrays, so that text
//! is real UTF-8 and a batch crosses once. Errors travel as replies, and Java throws them.

mod ack;
mod consumer;
mod events;
mod handles;
mod offsets;
mod reply;
mod request;

use ackline::bridge::{self, Interrupt};
use ackline::{Client, Error, ErrorCode, Result};
use jni::errors::ThrowRuntimeExAndDefault;
use jni::objects::{JByteArray, JClass};
use jni::sys::{jboolean, jint, jlong};
use jni::{Env, EnvUnowned, JavaVM, jni_sig, jni_str};

use crate::handles::Handles;
use crate::request::Request;

static CLIENTS: Handles<Client> = Handles::new();

/// Starts collecting log records, before anything can make one.
#[unsafe(no_mangle)]
pub extern "system" fn Java_io_ackline_Native_start<'a>(
    env: EnvUnowned<'a>,
    _: JClass<'a>,
) -> JByteArray<'a> {
    perform(env, bridge::log::install)
}

/// Opens a client, and replies with its handle.
#[unsafe(no_mangle)]
pub extern "system" fn Java_io_ackline_Native_connect<'a>(
    env: EnvUnowned<'a>,
    _: JClass<'a>,
    request: JByteArray<'a>,
    length: jint,
) -> JByteArray<'a> {
    answer(env, |env| {
        let client = bridge::connect(&read(env, &request, length)?.text("an argument")?)?;
        Ok(reply::handle(CLIENTS.insert(client)))
    })
}

/// Makes a call on this thread.
#[unsafe(no_mangle)]
pub extern "system" fn Java_io_ackline_Native_call<'a>(
    env: EnvUnowned<'a>,
    _: JClass<'a>,
    client: jlong,
    request: JByteArray<'a>,
    length: jint,
) -> JByteArray<'a> {
    answer(env, |env| {
        let call = read(env, &request, length)?.call()?;
        let interrupt = match call {
            bridge::Call::Lease { wait: Some(_), .. } => Interrupt::polling(thread_is_interrupted),
            _ => Interrupt::default(),
        };
        Ok(reply::pack(&bridge::run(&CLIENTS.get(client)?, call, &interrupt)?))
    })
}

/// Starts a call. Unless the reply is an error, an event with this ticket follows.
#[unsafe(no_mangle)]
pub extern "system" fn Java_io_ackline_Native_submit<'a>(
    env: EnvUnowned<'a>,
    _: JClass<'a>,
    client: jlong,
    ticket: jlong,
    request: JByteArray<'a>,
    length: jint,
) -> JByteArray<'a> {
    answer(env, |env| {
        let call = read(env, &request, length)?.call()?;
        events::QUEUE.submit(ticket as u64, &CLIENTS.get(client)?, call);
        Ok(Vec::new())
    })
}

/// Waits for events, and replies with all that there are.
#[unsafe(no_mangle)]
pub extern "system" fn Java_io_ackline_Native_drain<'a>(
    env: EnvUnowned<'a>,
    _: JClass<'a>,
) -> JByteArray<'a> {
    answer(env, |_| Ok(events::drain()))
}

/// Ends the wait of a submitted lease.
#[unsafe(no_mangle)]
pub extern "system" fn Java_io_ackline_Native_cancel<'a>(
    env: EnvUnowned<'a>,
    _: JClass<'a>,
    ticket: jlong,
) -> JByteArray<'a> {
    perform(env, || events::QUEUE.cancel(ticket as u64))
}

/// Says whether the messages that a submitted call brought have reached its caller.
#[unsafe(no_mangle)]
pub extern "system" fn Java_io_ackline_Native_handedOver<'a>(
    env: EnvUnowned<'a>,
    _: JClass<'a>,
    ticket: jlong,
    taken: jboolean,
) -> JByteArray<'a> {
    perform(env, || events::handed_over(ticket as u64, taken))
}

/// Forgets a client that Java can no longer reach.
#[unsafe(no_mangle)]
pub extern "system" fn Java_io_ackline_Native_dropClient<'a>(
    env: EnvUnowned<'a>,
    _: JClass<'a>,
    client: jlong,
) -> JByteArray<'a> {
    perform(env, || drop(CLIENTS.remove(client)))
}

/// Runs the body of a native method, and turns its result or its panic into a reply.
fn answer<'a>(
    mut env: EnvUnowned<'a>,
    work: impl FnOnce(&mut Env<'a>) -> Result<Vec<u8>>,
) -> JByteArray<'a> {
    env.with_env(|env| {
        let result = bridge::guard(|| work(env));
        env.byte_array_from_slice(&reply::seal(result))
    })
    .resolve::<ThrowRuntimeExAndDefault>()
}

/// [`answer`] for work that has no result.
fn perform(env: EnvUnowned<'_>, work: impl FnOnce()) -> JByteArray<'_> {
    answer(env, |_| {
        work();
        Ok(Vec::new())
    })
}

fn read(env: &Env, array: &JByteArray, length: jint) -> Result<Request> {
    let mut bytes = env.convert_byte_array(array).map_err(|error| fault(&error.to_string()))?;
    bytes.truncate(length as usize);
    Ok(Request::new(bytes))
}

fn fault(what: &str) -> Error {
    Error::new(ErrorCode::Internal, format!("the Java SDK failed ({what}); please report this"))
}

/// Leaves the flag set. A failure to ask also ends the wait, so that its exception surfaces.
fn thread_is_interrupted() -> bool {
    let ask = |env: &mut Env| {
        let current = jni_sig!("()Ljava/lang/Thread;");
        let class = jni_str!("java/lang/Thread");
        let thread = env.call_static_method(class, jni_str!("currentThread"), current, &[])?.l()?;
        env.call_method(&thread, jni_str!("isInterrupted"), jni_sig!("()Z"), &[])?.z()
    };
    JavaVM::singleton().and_then(|vm| vm.with_local_frame(4, ask)).unwrap_or(true)
}
