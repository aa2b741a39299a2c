//! Amazon SQS. It keeps its own leases, so this adapter mostly translates.

mod api;
mod batches;
mod envelope;
mod fault;
#[cfg(test)]
mod fuzz;
mod harvest;
mod letters;
mod location;
mod parcel;
mod posting;
mod queue;
mod receiver;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use self::api::Api;
use self::location::Location;
use self::parcel::Parcel;
use self::posting::Posting;
use self::queue::Queue;
use self::receiver::Receiver;
use super::terms::Terms;
use super::{Broker, Dead, Fate, Handout, unsupported};
use crate::client::Interrupt;
use crate::delivery::lease::Request;
use crate::delivery::rows::Delivery;
use crate::delivery::settle::Action;
use crate::process::PerProcess;
use crate::receipt::Address;
use crate::store::Settings;
use crate::sync::lock;
use crate::time::{Micros, now};
use crate::{
    Capabilities, Capability, Error, ErrorCode, MessageId, Outgoing, Position, Result, Stats,
    SubscribeOptions, SubscriptionInfo, TopicInfo,
};

pub fn open(location: &str, settings: &Settings) -> Result<Arc<dyn Broker>> {
    let location = Location::parse(location, settings.timeout)?;
    let sqs = Sqs {
        location,
        terms: Terms::default(),
        live: PerProcess::new(),
        closed: AtomicBool::new(false),
    };
    sqs.api()?;
    Ok(Arc::new(sqs))
}

struct Sqs {
    location: Location,
    terms: Terms,
    live: PerProcess<Mutex<Live>>,
    closed: AtomicBool,
}

/// A runtime does not survive a fork, so each process has its own.
#[derive(Default)]
struct Live {
    api: Option<Arc<Api>>,
    queues: HashMap<String, Arc<Queue>>,
    receivers: HashMap<Address, Arc<Receiver>>,
}

impl Sqs {
    fn live(&self) -> &Mutex<Live> {
        self.live.get_or_init(Mutex::default)
    }

    fn api(&self) -> Result<Arc<Api>> {
        let mut live = lock(self.live());
        match &live.api {
            _ if self.closed.load(Ordering::Acquire) => Err(Error::closed()),
            Some(api) => Ok(api.clone()),
            None => Ok(live.api.insert(Arc::new(Api::new(&self.location)?)).clone()),
        }
    }

    fn queue(&self, name: &str) -> Result<Arc<Queue>> {
        if let Some(queue) = lock(self.live()).queues.get(name) {
            return Ok(queue.clone());
        }
        self.find_queue(name)
    }

    fn find_queue(&self, name: &str) -> Result<Arc<Queue>> {
        let queue = Arc::new(Queue::find(&self.api()?, name, None)?);
        lock(self.live()).queues.insert(name.to_owned(), queue.clone());
        Ok(queue)
    }

    fn receiver(&self, address: &Address) -> Result<Arc<Receiver>> {
        if let Some(receiver) = lock(self.live()).receivers.get(address) {
            return Ok(receiver.clone());
        }
        let max_attempts = self.terms.of(address)?.max_attempts;
        let receiver = Arc::new(Receiver::new(self.queue(&address.topic)?, max_attempts)?);
        let mut live = lock(self.live());
        if self.closed.load(Ordering::Acquire) {
            return Err(Error::closed());
        }
        Ok(live.receivers.entry(address.clone()).or_insert(receiver).clone())
    }

    fn dismiss(&self, is_leaving: impl Fn(&Address) -> bool) {
        let leaving: Vec<_> =
            lock(self.live()).receivers.extract_if(|address, _| is_leaving(address)).collect();
        leaving.iter().for_each(|(_, receiver)| receiver.begin_closing());
        leaving.iter().for_each(|(_, receiver)| receiver.wait_until_closed());
    }
}

impl Broker for Sqs {
    fn name(&self) -> &'static str {
        "SQS"
    }

    fn capabilities(&self) -> Capabilities {
        use Capability::{Dedup, Delay, Ordered, Redrive, WorkSharing};
        [Dedup, Delay, Ordered, Redrive, WorkSharing].into()
    }

    fn bills_calls(&self) -> bool {
        true
    }

    fn create_topic(&self, topic: &str) -> Result<()> {
        Queue::find_or_create(&self.api()?, topic, None).map(drop)
    }

    fn delete_topic(&self, topic: &str) -> Result<bool> {
        let api = self.api()?;
        self.terms.forget(topic);
        self.dismiss(|address| address.topic == topic);
        lock(self.live()).queues.remove(topic);
        let own_letters =
            match Queue::find(&api, topic, None).and_then(|queue| letters::own_queue(&queue)) {
                Err(error) if error.code() == ErrorCode::NotFound => return Ok(false),
                found => found?,
            };
        let existed = Queue::delete(&api, topic)?;
        own_letters.map(|name| Queue::delete(&api, &name)).transpose()?;
        Ok(existed)
    }

    fn topics(&self) -> Result<Vec<TopicInfo>> {
        let still_there = |info: &Result<_>| {
            info.as_ref().err().is_none_or(|error| error.code() != ErrorCode::NotFound)
        };
        Queue::all(&self.api()?)?.iter().map(Queue::info).filter(still_there).collect()
    }

    fn subscribe(&self, address: &Address, mut options: SubscribeOptions) -> Result<()> {
        let Address { topic, subscription } = address;
        let queue = self.find_queue(topic)?;
        if let Some(other) =
            self.terms.list(topic).into_iter().find(|other| other.name != *subscription)
        {
            let other = other.name;
            return Err(unsupported(format!(
                "an SQS queue has one subscription, and that of {topic:?} is {other:?}; use another queue"
            )));
        }
        if options.start != Position::Earliest {
            return Err(unsupported(
                "an SQS queue is always read from its oldest message; leave out start",
            ));
        }
        if *options.ordered.get_or_insert(queue.is_fifo) != queue.is_fifo {
            return Err(unsupported(
                "on SQS a subscription is ordered exactly when its queue's name ends in .fifo",
            ));
        }
        let max_attempts = self.terms.agree(address, options)?.max_attempts;
        self.receiver(address)?.set_max_attempts(max_attempts);
        Ok(())
    }

    fn subscriptions(&self, topic: &str) -> Result<Vec<SubscriptionInfo>> {
        self.find_queue(topic)?;
        Ok(self.terms.list(topic))
    }

    fn check(&self, topic: &str, items: &[Outgoing]) -> Result<()> {
        queue::check_name(topic)?;
        items
            .iter()
            .try_for_each(|item| Posting::of_outgoing(item, queue::is_fifo(topic)).map(drop))
    }

    fn publish(&self, topic: &str, items: &[Outgoing]) -> Result<Vec<Result<MessageId>>> {
        let queue = self.queue(topic)?;
        let postings = items
            .iter()
            .map(|item| Posting::of_outgoing(item, queue.is_fifo))
            .collect::<Result<Vec<_>>>()?;
        Ok(batches::send(&queue, &postings))
    }

    fn lease(
        &self,
        address: &Address,
        request: &Request,
        wait: Duration,
        interrupt: &Interrupt,
    ) -> Result<Handout> {
        self.receiver(address)?.lease(request, wait, interrupt)
    }

    fn settle(
        &self,
        address: &Address,
        deliveries: &[Delivery],
        action: &Action,
    ) -> Result<Vec<Option<Micros>>> {
        let receiver = lock(self.live()).receivers.get(address).cloned();
        receiver.map_or_else(
            || Ok(vec![None; deliveries.len()]),
            |receiver| receiver.settle(deliveries, action),
        )
    }

    fn stats(&self, address: &Address) -> Result<Stats> {
        self.receiver(address)?.stats()
    }

    fn dead_letters(
        &self,
        address: &Address,
        limit: usize,
        after: Option<MessageId>,
    ) -> Result<Vec<Dead>> {
        let parcels = self.receiver(address)?.letters.list(limit, after)?;
        parcels.iter().map(Parcel::to_dead_letter).collect()
    }

    fn take_dead_letters(
        &self,
        address: &Address,
        ids: Option<&[MessageId]>,
        fate: Fate,
    ) -> Result<u64> {
        self.receiver(address)?.letters.take(ids, fate)
    }

    fn close(&self) {
        self.closed.store(true, Ordering::Release);
        self.dismiss(|_| true);
        *lock(self.live()) = Live::default();
    }
}
