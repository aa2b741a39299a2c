//! What the `ackline` command needs beyond the public API.

use super::Client;
use crate::delivery::topic::Topic;
use crate::delivery::view::Changes;
pub use crate::limits::PAYLOAD_BYTES;
use crate::store::{Scope, Write};
use crate::{ConnectOptions, Message, MessageId, Outgoing, Pending, Result, Stats, limits};

/// Connects, but fails as `not_found` where that would set a store up. On Kafka, `subscribe` then
/// commits no start, and fails for a group that has no offset on the topic.
pub fn connect_existing(options: ConnectOptions) -> Result<Client> {
    Client::connect(ConnectOptions { create: false, ..options })
}

/// Refuses an item as `publish` would, with no I/O. Returns its size.
pub fn check(client: &Client, topic: &str, item: &Outgoing) -> Result<usize> {
    limits::check_name("topic", topic)?;
    client.check_items(topic, std::slice::from_ref(item))
}

/// `publish_batch`, with an answer for each item.
pub fn publish_each(
    client: &Client,
    topic: &str,
    items: Vec<Outgoing>,
) -> Result<Vec<Result<MessageId>>> {
    client.publish_each(topic, items)
}

/// The offset of the topic's next message, summed over partitions. `None` where there are none.
pub fn next_offset(client: &Client, topic: &str) -> Result<Option<u64>> {
    limits::check_name("topic", topic)?;
    let session = client.shared.enter()?;
    if let Some(broker) = session.broker() {
        return broker.next_offset(topic);
    }
    session.decide(&[Scope::Log { topic }], Write::Repeatable, |view| {
        Ok((Changes::new(), Some(Topic::require(view, topic)?.info().next_offset)))
    })
}

/// On a log store both are of one moment, so that their difference is what has been settled.
pub fn stats_and_next_offset(
    client: &Client,
    topic: &str,
    subscription: &str,
) -> Result<(Stats, Option<u64>)> {
    if client.shared.enter()?.broker().is_some() {
        return Ok((client.stats(topic, subscription)?, next_offset(client, topic)?));
    }
    client.inspect(topic, subscription, |ledger| {
        let stats = ledger.has_counted_delays()?.then(|| ledger.stats()).transpose()?;
        Ok(stats.map(|stats| (stats, Some(ledger.next_offset()))))
    })
}

/// `pending` with each message, delayed ones too, and whether their size cut the list short.
pub fn peek(
    client: &Client,
    topic: &str,
    subscription: &str,
    limit: u32,
) -> Result<(Vec<(Pending, Message)>, bool)> {
    let limit = limits::check_limit(limit)?;
    let (pending, stored) =
        client.inspect(topic, subscription, |ledger| ledger.peek(limit).map(Some))?;
    let (origin, is_cut_short) = (client.origin(topic, subscription), stored.len() < pending.len());
    let pair = |(pending, stored): (Pending, _)| {
        let message = Message::new(&origin, stored, pending.attempt);
        (pending, message)
    };
    Ok((pending.into_iter().zip(stored).map(pair).collect(), is_cut_short))
}
