//! Converts between Java and the core.
//!
//! These are the methods of `io.ackline.Native`. Requests and replies are byte arrays, so that text
//! is real UTF-8 and a batch crosses once. Errors travel as replies, and Java throws them.

mod ack;
mod consumer;
mod events;
mod handles;
mod letters;
mod natives;
mod offsets;
mod reply;
mod request;
mod transaction;

use ackline::{Client, Error, ErrorCode};
use ackline_bridge::{self as bridge, Interrupt};
use jni::{Env, JavaVM, jni_sig, jni_str};

use crate::handles::Handles;
use crate::natives::natives;
use crate::request::Request;

static CLIENTS: Handles<Client> = Handles::new();

natives! {
    /// Starts collecting log records, before anything can make one.
    fn start() {
        bridge::log::install();
        reply::NOTHING
    }

    /// Opens a client, and replies with its handle.
    fn connect(request: Request) {
        let client = bridge::connect(&request.json()?)?;
        // The cleaner has one thread, which must not wait for a back end.
        bridge::close_in_background_on_drop(&client);
        Ok(reply::handle(CLIENTS.insert(client)))
    }

    /// Makes a call on this thread.
    fn call(client: i64, request: Request) {
        let call = request.call()?;
        let interrupt = match call {
            bridge::Call::Lease { wait: Some(_), .. } => Interrupt::polling(thread_is_interrupted),
            _ => Interrupt::default(),
        };
        Ok(reply::pack(&mut bridge::run(&CLIENTS.get(client)?, call, &interrupt)?))
    }

    /// Starts a call. Unless the reply is an error, an event with this ticket follows.
    fn submit(client: i64, ticket: i64, request: Request) {
        events::QUEUE.submit(ticket as u64, &CLIENTS.get(client)?, request.call()?);
        reply::NOTHING
    }

    /// Waits for events, and replies with all that there are.
    fn drain() {
        Ok(events::drain())
    }

    /// Replies with the result of the call whose event had this ticket.
    fn takeReply(ticket: i64) {
        events::take_reply(ticket as u64)
    }

    /// Ends the wait of a submitted lease.
    fn cancel(ticket: i64) {
        events::QUEUE.cancel(ticket as u64);
        reply::NOTHING
    }

    /// Says whether the messages that a submitted call brought have reached its caller.
    fn handedOver(ticket: i64, taken: bool) {
        events::handed_over(ticket as u64, taken);
        reply::NOTHING
    }

    /// Forgets a client that Java can no longer reach.
    fn dropClient(client: i64) {
        CLIENTS.remove(client);
        reply::NOTHING
    }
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
