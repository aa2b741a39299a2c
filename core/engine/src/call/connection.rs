//! What all clones of a client, and all of its messages and consumers, share.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use ackline_backend::process::PerProcess;
use ackline_backend::threads::{HOUSEKEEPING, Share};
use ackline_backend::{Backend, Interrupt, Received, Settled, is_inside_a_call};
use ackline_rules::delivery::rows::Delivery;
use ackline_rules::delivery::settle::Action;
use ackline_rules::receipt::Address;
use ackline_rules::{LeaseOptions, Outgoing, Receipt, Result};
use event_listener::Listener;

use super::gate::{Gate, Permit};
use super::holders::{Holder, Holders};
use super::lease::{self, Leasing};
use super::publish::{self, Publishes};
use super::queued::{Queued, never_sent, run_later};
use super::settle::Settlements;

/// The most of one client's consumers that lease at once, and the most that settle. The two have
/// separate threads, so that a renewal never queues behind other consumers' leases.
const CONSUMER_THREADS: usize = 8;
/// Lets a look that is under way at a lease's deadline fail with its own, more telling error.
const LEASE_GRACE: Duration = Duration::from_millis(250);

pub struct Connection {
    pub gate: Arc<Gate>,
    pub holders: Holders,
    pub fetch_threads: Share,
    pub settle_threads: Share,
    queues: PerProcess<(Publishes, Settlements)>,
}

impl Connection {
    pub fn new(backend: Arc<dyn Backend>, timeout: Duration) -> Arc<Self> {
        Arc::new(Self {
            gate: Gate::new(backend, timeout),
            holders: Holders::default(),
            fetch_threads: Share::new(CONSUMER_THREADS),
            settle_threads: Share::new(CONSUMER_THREADS),
            queues: PerProcess::new(),
        })
    }

    /// Starts a call that nobody can interrupt.
    pub fn enter(&self) -> Result<Permit> {
        self.gate.enter(&Interrupt::default())
    }

    pub fn publishes(&self) -> &Publishes {
        &self.queues.get_or_init(Default::default).0
    }

    pub fn settlements(&self) -> &Settlements {
        &self.queues.get_or_init(Default::default).1
    }

    /// Settles for the application, and tells the consumers that hold the messages.
    pub fn settle(
        &self,
        permit: &Permit,
        receipts: &[Receipt],
        action: &Action,
    ) -> Result<Settled> {
        let claim = self.holders.claim(receipts, action);
        let settled = self.settlements().settle(permit, receipts, action)?;
        claim.settle(|index| settled[index].is_some());
        Ok(settled)
    }

    pub fn settle_later(
        &self,
        receipts: &[Receipt],
        action: &Action,
        done: impl FnOnce(Result<Settled>) + Send + 'static,
    ) {
        // Claimed at once, so that a handler that does not await its nack is not acked first.
        let claim = self.holders.claim(receipts, action);
        let done = |settled: Result<Settled>| {
            done(settled.inspect(|settled| claim.settle(|index| settled[index].is_some())));
        };
        match self.enter() {
            Ok(permit) => self.settlements().settle_later(permit, receipts, action, done),
            Err(error) => done(Err(error)),
        }
    }

    /// Claims the messages at once, and returns the work that is left.
    pub fn ack_and_publish(
        &self,
        permit: Permit,
        receipts: Vec<Receipt>,
        topic: String,
        items: Vec<Outgoing>,
    ) -> Result<impl FnOnce() -> Result<bool> + Send + use<>> {
        publish::check(permit.backend(), &topic, &items)?;
        let claim = self.holders.claim(&receipts, &Action::Ack);
        Ok(move || {
            let acked =
                permit.backend().ack_and_publish(&receipts, &topic, &items, &permit.deadline)?;
            if acked {
                claim.settle(|_| true);
            }
            Ok(acked)
        })
    }

    /// Runs the work that `prepare` returns on one of the client's threads.
    pub fn run_later<T, Work: FnOnce() -> Result<T> + Send + 'static>(
        &self,
        prepare: impl FnOnce(Permit) -> Result<Work>,
        done: impl FnOnce(Result<T>) + Send + 'static,
    ) {
        match self.enter().and_then(|permit| Ok((permit.deadline.clone(), prepare(permit)?))) {
            Ok((deadline, work)) => run_later(self.gate.threads, &deadline, work, done),
            Err(error) => done(Err(error)),
        }
    }

    /// A lease that `interrupt` ends gives back what it claimed, and has no messages.
    pub fn lease_later(
        self: &Arc<Self>,
        address: Arc<Address>,
        options: &LeaseOptions,
        interrupt: Interrupt,
        done: impl FnOnce(Result<Vec<Received>>) + Send + 'static,
    ) {
        let begin = |request| Leasing::begin(&self.gate, &address, request, interrupt.clone());
        let leasing = match lease::request(options).and_then(begin) {
            Ok(leasing) => leasing,
            Err(error) => return done(Err(error)),
        };
        let (connection, timeout) = (self.clone(), self.gate.timeout);
        let expired = interrupt.clone();
        let done = Queued::new(done, leasing.ends_at() + LEASE_GRACE, move |done| {
            expired.fire();
            done(Err(never_sent(timeout)));
        });
        self.gate.threads.spawn_task(async move {
            let outcome = leasing.run_in_task().await;
            let done = done.take();
            let messages = outcome.map(|(mut leased, permit)| {
                if let Some(permit) = permit.filter(|_| done.is_none() || interrupt.has_fired()) {
                    let permit = permit.with_deadline(permit.deadline.renewed().uninterruptible());
                    connection.give_back(
                        Ok(permit),
                        &address,
                        &std::mem::take(&mut leased.messages),
                    );
                }
                leased.messages
            });
            if let Some(done) = done {
                done(messages);
            }
        });
    }

    /// Releases messages that nobody has seen, without blocking.
    pub fn give_back<'a>(
        &self,
        permit: Result<Permit>,
        address: &Arc<Address>,
        messages: impl IntoIterator<Item = &'a Received>,
    ) {
        let receipt = |message: &Received| {
            let delivery = Delivery { token: message.lease?.token, offset: message.stored.offset };
            Some(Receipt { address: address.clone(), delivery })
        };
        let receipts: Vec<_> = messages.into_iter().filter_map(receipt).collect();
        let report = |released: Result<Settled>| {
            if let Err(error) = released {
                tracing::warn!(
                    "a cancelled lease keeps its messages until their deadline: {error}"
                );
            }
        };
        match permit {
            _ if receipts.is_empty() => {}
            Ok(permit) => {
                self.settlements().settle_later(permit, &receipts, &Action::Release, report)
            }
            Err(error) => report(Err(error)),
        }
    }

    /// Drains the consumers, waits for running calls, and closes the back end.
    pub fn close(self: &Arc<Self>) {
        if is_inside_a_call() {
            return self.close_later(|| ());
        }
        for consumer in self.holders.drain_all() {
            while let Some(progress) = consumer.draining() {
                progress.wait();
            }
        }
        self.gate.close();
    }

    pub fn close_later(self: &Arc<Self>, done: impl FnOnce() + Send + 'static) {
        let (consumers, gate) = (self.holders.drain_all(), self.gate.clone());
        HOUSEKEEPING.spawn_task(async move {
            drained(consumers).await;
            gate.close_later(done);
        });
    }

    /// For a client that an event loop may drop, which must not block.
    pub fn close_in_background_on_drop(&self) {
        self.gate.closes_in_background.store(true, Ordering::Relaxed);
    }
}

pub async fn drained(consumers: Vec<Arc<dyn Holder>>) {
    for consumer in consumers {
        while let Some(progress) = consumer.draining() {
            progress.await;
        }
    }
}
