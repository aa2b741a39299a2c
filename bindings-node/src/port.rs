//! The way in and out for one JavaScript thread.

use std::sync::Arc;

use ackline::Client;
use ackline_bridge::{self as bridge, Call, Queue, Settle, wire};
use napi::bindgen_prelude::{External, Function, Object, Unknown};
use napi::{Env, Result};
use napi_derive::napi;

use crate::consumer::Consumer;
use crate::spin_wait::SpinWait;
use crate::waker::Waker;
use crate::{events, guarded, outgoing};

/// Starts calls and hands over their results. Each call carries a ticket that its event repeats.
#[napi]
pub struct Port {
    queue: Arc<Queue>,
    waker: Waker,
    spin_wait: SpinWait,
}

#[napi]
impl Port {
    /// `on_events` runs on this thread whenever there is something to `drain`. `resource` is what
    /// async hooks see of the port.
    #[napi(constructor)]
    pub fn new(env: &Env, on_events: Function<(), ()>, resource: Object) -> Result<Self> {
        let waker = Waker::new(env, &on_events, &resource)?;
        let spin_wait = SpinWait::new();
        let notify = spin_wait.notifier();
        let queue = Queue::new(move || {
            // SAFETY: a closed queue never calls this, and the hook below closes it.
            unsafe { waker.wake() };
            notify();
        });
        // Hooks run last in, first out, so the queue falls silent before Node frees the waker.
        env.add_env_cleanup_hook(queue.clone(), |queue| {
            queue.close();
            bridge::Ack::flush();
        })?;
        bridge::log::forward_to(&queue);
        Ok(Self { queue, waker, spin_wait })
    }

    /// Sets whether the event loop stays alive for further events.
    #[napi]
    pub fn keep_alive(&self, env: &Env, alive: bool) -> Result<()> {
        self.waker.keep_alive(env, alive)
    }

    /// Takes every waiting event.
    #[napi(catch_unwind)]
    pub fn drain<'env>(&self, env: &'env Env) -> Vec<Unknown<'env>> {
        events::flatten(env, self.spin_wait.drain(&self.queue))
    }

    /// Whether a reply is about to come, so that the event loop had better not sleep.
    #[napi]
    pub fn expects_reply(&self) -> bool {
        self.spin_wait.is_worthwhile()
    }

    /// Waits a few microseconds for an event, and says whether there is one.
    #[napi]
    pub fn watch(&self) -> bool {
        self.spin_wait.watch()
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

    /// Like `admin`, for a call that nobody awaits. The event loop does not poll for its reply.
    #[napi]
    pub fn admin_in_background(
        &self,
        ticket: f64,
        client: &External<Client>,
        request: String,
    ) -> Result<(), &'static str> {
        guarded(|| {
            self.queue.submit(ticket as u64, client, Call::Admin(request));
            Ok(())
        })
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

    /// `seconds` is a delay or an extend's visibility. `text` is a reason or a release's scope.
    #[napi]
    #[allow(clippy::too_many_arguments, reason = "an object would cost a look-up for each field")]
    pub fn settle(
        &self,
        ticket: f64,
        client: &External<Client>,
        verb: Verb,
        receipts: &[u8],
        seconds: Option<f64>,
        text: Option<String>,
        detail: Option<String>,
    ) -> Result<(), &'static str> {
        let how = match verb {
            Verb::Ack => Settle::Ack,
            Verb::Nack => Settle::Nack { delay: seconds, reason: text, detail },
            Verb::Reject => Settle::Reject { reason: text, detail },
            Verb::Extend => Settle::Extend { visibility: seconds.unwrap_or(f64::NAN) },
            Verb::Release => Settle::Release { delay: seconds, scope: text },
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
            self.spin_wait.begin(ticket as u64);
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
