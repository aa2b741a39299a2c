//! The way in and out for one JavaScript thread.

use std::sync::Arc;

use ackline::Client;
use ackline::bridge::{self, Call, Queue, Settle, wire};
use napi::bindgen_prelude::{External, Function, Unknown};
use napi::threadsafe_function::{ThreadsafeFunction, ThreadsafeFunctionCallMode};
use napi::{Env, Result, Status, check_status, sys};
use napi_derive::napi;

use crate::consumer::Consumer;
use crate::vigil::Vigil;
use crate::{events, guarded, outgoing};

/// Takes no error argument, and starts out unreferenced.
type Wake = ThreadsafeFunction<(), (), (), Status, false, true>;

/// Starts calls and hands over their results. Each call carries a ticket that its event repeats.
#[napi]
pub struct Port {
    queue: Arc<Queue>,
    wake: Arc<Wake>,
    vigil: Vigil,
}

#[napi]
impl Port {
    /// `on_events` runs on this thread whenever there is something to `drain`.
    #[napi(constructor)]
    pub fn new(env: &Env, on_events: Function<(), ()>) -> Result<Self> {
        let builder = on_events.build_threadsafe_function::<()>();
        let wake: Arc<Wake> = Arc::new(builder.weak::<true>().build()?);
        let waker = wake.clone();
        let vigil = Vigil::new();
        let bell = vigil.bell();
        let queue = Queue::new(move || {
            waker.call((), ThreadsafeFunctionCallMode::NonBlocking);
            bell();
        });
        // Hooks run last in, first out, so the queue falls silent before Node frees `wake`.
        env.add_env_cleanup_hook(queue.clone(), |queue| {
            queue.close();
            bridge::Ack::flush();
        })?;
        bridge::log::forward_to(&queue);
        Ok(Self { queue, wake, vigil })
    }

    /// Sets whether the event loop stays alive for further events.
    #[napi]
    pub fn keep_alive(&self, env: &Env, alive: bool) -> Result<()> {
        // SAFETY: this is the thread that made `wake`, and Node frees it only once that thread
        // runs no more JavaScript.
        check_status!(unsafe {
            match alive {
                true => sys::napi_ref_threadsafe_function(env.raw(), self.wake.raw()),
                false => sys::napi_unref_threadsafe_function(env.raw(), self.wake.raw()),
            }
        })
    }

    /// Takes every waiting event.
    #[napi(catch_unwind)]
    pub fn drain<'env>(&self, env: &'env Env) -> Result<Vec<Unknown<'env>>> {
        events::flatten(env, self.vigil.drain(&self.queue))
    }

    /// Whether a reply is about to come, so that the event loop had better not sleep.
    #[napi]
    pub fn expects_reply(&self) -> bool {
        self.vigil.is_kept()
    }

    /// Waits a few microseconds for an event, and says whether there is one.
    #[napi]
    pub fn watch(&self) -> bool {
        self.vigil.watch()
    }

    #[napi]
    pub fn cancel(&self, ticket: f64) {
        self.queue.cancel(ticket as u64);
    }

    #[napi]
    pub fn connect(&self, ticket: f64, request: String) -> Result<(), &'static str> {
        guarded(|| {
            self.queue.connect(ticket as u64, request);
            Ok(())
        })
    }

    #[napi]
    pub fn admin(
        &self,
        ticket: f64,
        client: &External<Client>,
        request: String,
    ) -> Result<(), &'static str> {
        self.submit(ticket, client, || Ok(Call::Admin(request)))
    }

    #[napi]
    pub fn publish(
        &self,
        ticket: f64,
        client: &External<Client>,
        topic: String,
        items: &[u8],
    ) -> Result<(), &'static str> {
        self.submit(ticket, client, || Ok(Call::Publish { topic, items: outgoing(items)? }))
    }

    #[napi]
    #[allow(clippy::too_many_arguments, reason = "an object would cost a look-up for each field")]
    pub fn lease(
        &self,
        ticket: f64,
        client: &External<Client>,
        topic: String,
        subscription: String,
        limit: Option<f64>,
        visibility: Option<f64>,
        wait: Option<f64>,
    ) -> Result<(), &'static str> {
        let call = Call::Lease { topic, subscription, limit, visibility, wait };
        self.submit(ticket, client, || Ok(call))
    }

    /// `seconds` is a nack's delay or an extend's visibility.
    #[napi]
    pub fn settle(
        &self,
        ticket: f64,
        client: &External<Client>,
        verb: Verb,
        receipts: &[u8],
        seconds: Option<f64>,
        reason: Option<String>,
    ) -> Result<(), &'static str> {
        let how = match verb {
            Verb::Ack => Settle::Ack,
            Verb::Nack => Settle::Nack { delay: seconds, reason },
            Verb::Reject => Settle::Reject { reason },
            Verb::Extend => Settle::Extend { visibility: seconds.unwrap_or(f64::NAN) },
            Verb::Release => Settle::Release,
        };
        self.submit(ticket, client, || {
            Ok(Call::Settle { how, receipts: wire::receipts(&mut &*receipts)? })
        })
    }

    #[napi]
    pub fn ack_and_publish(
        &self,
        ticket: f64,
        client: &External<Client>,
        receipts: &[u8],
        topic: String,
        items: &[u8],
    ) -> Result<(), &'static str> {
        self.submit(ticket, client, || {
            let receipts = wire::receipts(&mut &*receipts)?;
            Ok(Call::AckAndPublish { receipts, topic, items: outgoing(items)? })
        })
    }

    /// Starts a consumer, whose end is the reply to `ticket`.
    #[napi]
    pub fn consume(
        &self,
        ticket: f64,
        client: &External<Client>,
        request: String,
    ) -> Result<Consumer, &'static str> {
        let events = Some((self.queue.clone(), ticket as u64));
        guarded(|| bridge::Consumer::start(client, &request, events).map(Consumer::from))
    }
}

impl Port {
    fn submit(
        &self,
        ticket: f64,
        client: &Client,
        call: impl FnOnce() -> ackline::Result<Call>,
    ) -> Result<(), &'static str> {
        guarded(|| {
            self.queue.submit(ticket as u64, client, call()?);
            self.vigil.begin(ticket as u64);
            Ok(())
        })
    }
}

#[napi]
pub enum Verb {
    Ack,
    Nack,
    Reject,
    Extend,
    Release,
}
