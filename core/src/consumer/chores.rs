//! A consumer's own threads. Each makes the calls that the scheduler asks for, and decides nothing.

use std::collections::VecDeque;
use std::time::Duration;

use super::engine::{Chore, Engine};
use super::outbox::{Job, Verdict};
use super::protocol::{Backlog, Fetch, Fetched, Report, Retry, Step};
use crate::ack::tree::Failure;
use crate::client::{Interrupt, Leased};
use crate::limits::{CALL_BYTES, CALL_MESSAGES, check_batch};
use crate::pipeline::record::Value;
use crate::receipt::Address;
use crate::report::SubscriptionInfo;
use crate::time::{CENTURY, duration};
use crate::{Client, Error, ErrorCode, LeaseOptions, Message, Outgoing, Receipt, Result, process};

pub fn keep_time(engine: &Engine) {
    while let Some(state) = engine.await_chore(Chore::Timer) {
        engine.apply(state, |_| ());
    }
}

/// `terms` are looked up first if they are not yet known.
pub fn fetch(engine: &Engine, mut terms: Option<SubscriptionInfo>) {
    let mut trouble = Trouble::new(engine, "lease");
    let billed = engine.client.bills_calls();
    while let Some(mut state) = engine.await_chore(Chore::Fetch) {
        let interrupt = state.interrupt.insert(Interrupt::new()).clone();
        let fetch = engine.apply(state, |scheduler| scheduler.fetch());
        let fetched = lease(engine, fetch, &interrupt, &mut terms);
        trouble.note(fetched.as_ref().err());
        let unwanted = engine.update(|scheduler| {
            scheduler.billed = billed;
            scheduler.ordered = terms.as_ref().is_some_and(|terms| terms.ordered);
            match fetched {
                Ok(fetched) if scheduler.has_ended() => return fetched.messages,
                Ok(fetched) => scheduler.fetched(fetched),
                Err(error) => scheduler.fetch_failed(error),
            }
            Vec::new()
        });
        Client::release_unwanted(unwanted);
    }
}

fn lease(
    engine: &Engine,
    fetch: Fetch,
    interrupt: &Interrupt,
    terms: &mut Option<SubscriptionInfo>,
) -> Result<Fetched<Message>> {
    let (client, Address { topic, subscription }) = (&engine.client, &*engine.address);
    let terms = match terms {
        Some(terms) => terms,
        None => terms.insert(client.subscription_info(topic, subscription)?),
    };
    // With one attempt, every message that came by itself would have the consumer to itself.
    let company = fetch.company || (terms.max_attempts == 1 && !fetch.expects_alone);
    let visibility = duration(engine.settings.visibility);
    let options = LeaseOptions { limit: fetch.limit, visibility, wait: duration(fetch.wait) };
    let Leased { messages, alone, alone_waiting } =
        client.lease(topic, subscription, options, company, interrupt)?;
    let probes = fetch.probe && messages.is_empty() && !interrupt.has_fired();
    let stats = probes.then(|| client.stats(topic, subscription)).transpose()?;
    let backlog = stats.map(|stats| Backlog { ready: stats.ready, lag: stats.lag });
    Ok(Fetched { messages, alone, alone_waiting, backlog })
}

/// Renewals share this thread with verdicts, so that none can overtake a verdict.
pub fn settle(engine: &Engine) {
    let mut trouble = Trouble::new(engine, "settle or renew");
    while let Some(state) = engine.await_chore(Chore::Settle) {
        let mut jobs = VecDeque::from(engine.apply(state, |scheduler| scheduler.jobs()));
        while let Some(job) = jobs.pop_front() {
            let outcome = send(engine, &job);
            trouble.note(outcome.as_ref().err());
            engine.update(|scheduler| match outcome {
                Ok(ours) => {
                    scheduler.settled(&job, ours);
                    if job.verdict != Verdict::Renew
                        && let Some(renewal) = scheduler.due_renewal()
                    {
                        jobs.push_front(renewal);
                    }
                }
                Err(error) => scheduler.settle_failed(jobs.drain(..).chain([job]), error),
            });
        }
    }
}

fn send(engine: &Engine, job: &Job) -> Result<Vec<bool>> {
    let receipt = |&delivery| Receipt { address: engine.address.clone(), delivery };
    let receipts: Vec<_> = job.deliveries.iter().map(receipt).collect();
    let chance = match job.verdict {
        Verdict::Fail { .. } => process::random() as f64 / u64::MAX as f64,
        _ => 0.0,
    };
    let action = job.verdict.action(&engine.settings, chance);
    let outcomes = engine.client.settle_unseen(&receipts, &action)?;
    Ok(outcomes.iter().map(Option::is_some).collect())
}

/// What a stage passes to a publishing one. Checking here keeps a bad item from failing the
/// others that would share its call.
pub fn publishable(client: &Client, topic: &str, items: Vec<Outgoing>) -> Result<Value<Message>> {
    items.chunks(1).try_for_each(|item| client.check_items(topic, item).map(drop))?;
    Ok(Value::item(items))
}

pub fn publish(engine: &Engine, worker: usize, topic: &str) {
    let mut trouble = Trouble::new(engine, "publish");
    let mut report = Report::Nothing;
    loop {
        report = match engine.next(worker, report, CENTURY) {
            Step::End => return,
            Step::Run(batch) => {
                let published = split_into_calls(&batch).into_iter().try_for_each(|call| {
                    for (index, error) in publish_patiently(&mut trouble, topic, &call.items)? {
                        let (place, failure) =
                            (call.places[index], Failure::because(&error.to_string()));
                        engine.update(|scheduler| scheduler.flow.blame(worker, place, failure));
                    }
                    Ok::<_, Error>(())
                });
                match published {
                    Ok(()) => Report::Done(None),
                    Err(error) => Report::Failed(Failure::because(&error.to_string())),
                }
            }
            _ => Report::Nothing,
        };
    }
}

#[derive(Default)]
struct PublishCall {
    items: Vec<Outgoing>,
    /// For each item, the place in the batch of the record that it came from.
    places: Vec<usize>,
}

fn split_into_calls(batch: &Value<Message>) -> Vec<PublishCall> {
    let Value::List(records) = batch else { unreachable!("a batch stage feeds this one") };
    let (mut calls, mut call, mut bytes) = (Vec::new(), PublishCall::default(), 0);
    for (place, record) in records.iter().enumerate() {
        record.for_each_leaf(&mut |leaf| {
            let Value::Item(items) = leaf else {
                unreachable!("only `publishable` feeds this stage")
            };
            for item in items.downcast_ref::<Vec<Outgoing>>().expect("`publishable` made it") {
                let size =
                    check_batch(std::slice::from_ref(item)).expect("`publishable` checked it");
                if call.items.len() == CALL_MESSAGES || bytes + size > CALL_BYTES {
                    calls.push(std::mem::take(&mut call));
                    bytes = 0;
                }
                bytes += size;
                call.items.push(item.clone());
                call.places.push(place);
            }
        });
    }
    calls.push(call);
    calls
}

/// Waits out an outage, which would otherwise spend the attempts of good messages. Returns the
/// items that a broker refused for a fault of their own, each with its index.
fn publish_patiently(
    trouble: &mut Trouble,
    topic: &str,
    items: &[Outgoing],
) -> Result<Vec<(usize, Error)>> {
    let (engine, mut retry) = (trouble.engine, Retry::default());
    let is_own =
        |error: &Error| matches!(error.code(), ErrorCode::TooLarge | ErrorCode::InvalidArgument);
    loop {
        let mut refused = Vec::new();
        let published = engine.client.publish_each(topic, items.to_vec()).and_then(|answers| {
            let errors = answers.into_iter().map(Result::err).enumerate();
            refused.extend(errors.filter_map(|(index, error)| Some((index, error?))));
            refused
                .iter()
                .find(|(_, error)| !is_own(error))
                .map_or(Ok(()), |(_, error)| Err(error.clone()))
        });
        let error = published.err();
        trouble.note(error.as_ref());
        let Some(error) = error else { return Ok(refused) };
        retry.postpone(0);
        let pause = if Retry::can_cure(&error) { duration(retry.at) } else { Duration::ZERO };
        if pause.is_zero() || engine.join(pause).is_some() {
            return Err(error);
        }
    }
}

/// Logs an outage when it begins and ends, and not at each try.
struct Trouble<'a> {
    engine: &'a Engine,
    verb: &'static str,
    is_on: bool,
}

impl<'a> Trouble<'a> {
    fn new(engine: &'a Engine, verb: &'static str) -> Self {
        Self { engine, verb, is_on: false }
    }

    fn note(&mut self, error: Option<&Error>) {
        let Self { engine, verb, is_on } = *self;
        match error {
            Some(error) if !Retry::can_cure(error) => {
                tracing::error!("{engine} cannot {verb}: {error}")
            }
            Some(error) if !is_on => {
                tracing::warn!("{engine} cannot {verb} and keeps trying: {error}")
            }
            None if is_on => tracing::info!("{engine} can {verb} again"),
            _ => {}
        }
        self.is_on = error.is_some_and(Retry::can_cure);
    }
}
