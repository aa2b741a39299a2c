//! Publishing, alone or together with acks.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use super::Client;
use super::combiner::{Combinable, Combiner};
use super::shared::{Local, Session};
use crate::delivery::ledger::Ledger;
use crate::delivery::publish::{is_plain, publish};
use crate::delivery::record::pack;
use crate::delivery::rows::Delivery;
use crate::delivery::settle::Action;
use crate::delivery::view::TopicChanges;
use crate::receipt::Address;
use crate::store::{Scope, Write};
use crate::time;
use crate::{
    Capability, Error, ErrorCode, MessageId, Outgoing, Receipt, Result, ToReceipt, limits, process,
};

impl Client {
    /// Stores one message, creating the topic if need be, and returns its id.
    pub fn publish(&self, topic: &str, item: impl Into<Outgoing>) -> Result<MessageId> {
        Ok(self.publish_items(topic, vec![item.into()])?[0])
    }

    /// Stores the messages and returns their ids in order. On a log store it is all or none.
    pub fn publish_batch(
        &self,
        topic: &str,
        items: impl IntoIterator<Item = impl Into<Outgoing>>,
    ) -> Result<Vec<MessageId>> {
        self.publish_items(topic, items.into_iter().map(Into::into).collect())
    }

    /// Acks the messages and publishes the items in one commit.
    ///
    /// Returns `false`, having done neither, if any of the deliveries is no longer the caller's.
    pub fn ack_and_publish(
        &self,
        messages: impl IntoIterator<Item = impl ToReceipt>,
        topic: &str,
        items: impl IntoIterator<Item = impl Into<Outgoing>>,
    ) -> Result<bool> {
        let receipts = super::settle::receipts(messages)?;
        let items: Vec<_> = items.into_iter().map(Into::into).collect();
        let (session, _) = self.begin_publish(topic, &items)?;
        if !session.capabilities().contains(&Capability::AckAndPublish) {
            let message = "this back end cannot ack and publish in one commit; publish with a dedup_id, then ack";
            return Err(Error::new(ErrorCode::Unsupported, message));
        }
        session.keep_up(topic, items.len())?;
        let claim = self.holders().claim(&receipts);
        match ack_and_publish(&session, &receipts, topic, &items) {
            Err(error) if error.code() == ErrorCode::NotFound => Ok(false),
            outcome => outcome.inspect(|()| claim.settle(&Action::Ack, |_| true)).map(|()| true),
        }
    }

    pub(crate) fn publish_items(
        &self,
        topic: &str,
        items: Vec<Outgoing>,
    ) -> Result<Vec<MessageId>> {
        self.publish_each(topic, items).and_then(all_stored)
    }

    pub(crate) fn publish_each(
        &self,
        topic: &str,
        items: Vec<Outgoing>,
    ) -> Result<Vec<Result<MessageId>>> {
        let (session, bytes) = self.begin_publish(topic, &items)?;
        Combiner::<Publishes>::call(session, &topic.into(), items, bytes)
    }

    /// Queues the publish behind earlier ones to the topic, and returns at once.
    pub(crate) fn publish_later(
        &self,
        topic: String,
        items: Vec<Outgoing>,
        done: impl FnOnce(Result<Vec<MessageId>>) + Send + 'static,
    ) {
        match self.begin_publish(&topic, &items) {
            Ok((session, bytes)) => {
                let done = |answers: Result<_>| done(answers.and_then(all_stored));
                Combiner::<Publishes>::submit(session, topic.into(), items, bytes, Box::new(done))
            }
            Err(error) => done(Err(error)),
        }
    }

    fn begin_publish(&self, topic: &str, items: &[Outgoing]) -> Result<(Session, usize)> {
        let session = self.shared.enter()?;
        limits::check_name("topic", topic)?;
        Ok((session, self.check_items(topic, items)?))
    }

    /// Refuses what this back end cannot take, with no I/O. Returns the items' size.
    pub(crate) fn check_items(&self, topic: &str, items: &[Outgoing]) -> Result<usize> {
        let bytes = limits::check_batch(items)?;
        self.shared.check_with_broker(topic, items).map(|()| bytes)
    }
}

pub struct Publishes;

impl Combinable for Publishes {
    type Lane = Arc<str>;
    type Item = Outgoing;
    type Answer = Result<MessageId>;

    fn combiner(local: &Local) -> &Combiner<Self> {
        &local.publishes
    }

    fn run(session: &Session, topic: &Arc<str>, items: &[Outgoing]) -> Result<Vec<Self::Answer>> {
        match session.broker() {
            Some(broker) => broker.publish(topic, items),
            None => Ok(append(session, topic, items)?.into_iter().map(Ok).collect()),
        }
    }
}

/// A broker may take part of a batch, and the error then says which part it did not.
fn all_stored(answers: Vec<Result<MessageId>>) -> Result<Vec<MessageId>> {
    let failed: Vec<_> = (0..answers.len()).filter(|&index| answers[index].is_err()).collect();
    let total = answers.len();
    answers.into_iter().collect::<Result<_>>().map_err(|error| match failed.len() < total {
        true => Error::new(
            error.code(),
            format!(
                "of {total} items, those at {failed:?} failed and the rest were published: {error}"
            ),
        ),
        false => error,
    })
}

fn append(session: &Session, topic: &str, items: &[Outgoing]) -> Result<Vec<MessageId>> {
    let ids = new_ids(items.len());
    if items.is_empty() {
        return Ok(ids);
    }
    session.keep_up(topic, items.len())?;
    if items.iter().all(is_plain)
        && session.store()?.append(topic, &pack(ids.iter().copied().zip(items)))?
    {
        return Ok(ids);
    }
    session.decide(&[Scope::Log { topic }], Write::Precious, |view| {
        let (changes, reported) = publish(view, topic, items, &ids)?;
        Ok((changes.into_changes(), reported))
    })
}

/// Fails as `not_found`, which undoes it all, if a delivery is no longer live.
fn ack_and_publish(
    session: &Session,
    receipts: &[Receipt],
    topic: &str,
    items: &[Outgoing],
) -> Result<()> {
    let mut groups = BTreeMap::<&Address, BTreeSet<Delivery>>::new();
    for receipt in receipts {
        groups.entry(&receipt.address).or_default().insert(receipt.delivery);
    }
    let sources = groups
        .keys()
        .map(|Address { topic, subscription }| Scope::Subscription { topic, subscription });
    let scopes: Vec<_> = [Scope::Log { topic }].into_iter().chain(sources).collect();
    let ids = new_ids(items.len());
    session.store()?.transact(&scopes, Write::Precious, &mut |view| {
        let mut all = vec![publish(view, topic, items, &ids)?.0];
        for (address, deliveries) in &groups {
            let mut ledger = Ledger::open(view, &address.topic, &address.subscription)?;
            if ledger
                .settle(&Vec::from_iter(deliveries.iter().copied()), &Action::Ack)?
                .contains(&None)
            {
                return Err(Error::new(ErrorCode::NotFound, "the delivery is no longer live"));
            }
            let changes = ledger.finish()?;
            match all.iter_mut().find(|other| other.topic == changes.topic) {
                Some(same_topic) => same_topic.absorb(changes),
                None => all.push(changes),
            }
        }
        Ok(all.into_iter().flat_map(TopicChanges::into_changes).collect())
    })
}

/// Ids that ascend within this process, so that dead letters list in publish order.
fn new_ids(count: usize) -> Vec<MessageId> {
    static LAST: AtomicI64 = AtomicI64::new(0);
    let now = time::now();
    let next = |last: i64| now.max(last + 1);
    let (Ok(last) | Err(last)) =
        LAST.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |last| Some(next(last)));
    let batch = (next(last) as u128) << 72 | u128::from(process::random() >> 8) << 16;
    (0..count as u128).map(|index| MessageId((batch | index).to_be_bytes())).collect()
}
