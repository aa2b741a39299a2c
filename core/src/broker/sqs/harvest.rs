//! Receiving more than one call can bring, in rounds of calls that widen while they come back full.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use aws_sdk_sqs::types::{Message, MessageSystemAttributeName as System};

use super::batches::{BATCH, CALLS_AT_ONCE};
use super::now;
use super::parcel::Parcel;
use super::posting::MESSAGE_BYTES;
use super::queue::Queue;
use crate::limits::HALF_READ_BYTES;
use crate::time::{Micros, SECOND};
use crate::{Error, MessageId, Result};

/// A long poll does not say when it took its messages. Its answer is taken to be this old.
const JOURNEY: Micros = SECOND / 20;

#[derive(Default)]
struct Harvest {
    parcels: Vec<Parcel>,
    places: HashMap<MessageId, usize>,
    bytes: usize,
    /// FIFO groups with a message that cannot be read, which the later ones must not overtake.
    blocked: HashSet<String>,
    error: Option<Error>,
}

/// Up to `limit` distinct messages, hidden for `seconds`, in the order in which they came. Only
/// the first call waits. It fails only if there is nothing to return.
pub fn receive(queue: &Queue, limit: usize, seconds: i32, wait: Duration) -> Result<Vec<Parcel>> {
    let mut harvest = Harvest::default();
    let mut has_more = harvest.round(queue, &[limit.min(BATCH)], seconds, wait);
    // Stops before the first messages' leases are much used up.
    let stop_at = now() + Micros::from(seconds) * SECOND / 4;
    let mut width = 1;
    while has_more && harvest.has_room(limit) && now() < stop_at {
        // A receive of large messages can bring 10 MiB.
        let are_large = harvest.bytes > harvest.parcels.len() * (MESSAGE_BYTES / 16);
        width = if are_large { 1 } else { (width * 2).min(CALLS_AT_ONCE) };
        let starts = (harvest.parcels.len()..limit).step_by(BATCH).take(width);
        let counts: Vec<_> = starts.map(|start| (limit - start).min(BATCH)).collect();
        has_more = harvest.round(queue, &counts, seconds, Duration::ZERO);
    }
    match harvest.error {
        Some(error) if harvest.parcels.is_empty() => return Err(error),
        Some(error) => tracing::warn!("{error}"),
        None => {}
    }
    Ok(harvest.parcels)
}

impl Harvest {
    fn has_room(&self, limit: usize) -> bool {
        self.parcels.len() < limit && self.bytes < HALF_READ_BYTES && self.error.is_none()
    }

    /// Makes one call for each count. Returns whether the queue seems to have more.
    fn round(&mut self, queue: &Queue, counts: &[usize], seconds: i32, wait: Duration) -> bool {
        let call = |&count: &usize| {
            (queue.api.client.receive_message().queue_url(&queue.url))
                .max_number_of_messages(count as i32)
                .message_system_attribute_names(System::All)
                .message_attribute_names("All")
                .visibility_timeout(seconds)
                .wait_time_seconds(wait.as_secs() as i32)
                .send()
        };
        let (doing, began) = (format!("receive from {:?}", queue.name), now());
        let answers = queue.api.calls(&doing, counts.iter().map(call).collect());
        let longest_wait = wait.as_secs() as Micros * SECOND;
        let received_at = (now() - JOURNEY).clamp(began, began + longest_wait);
        let mut has_more = true;
        for (answer, &count) in answers.into_iter().zip(counts) {
            let answer = answer.map_err(|error| self.error = Some(error));
            let messages = answer.ok().and_then(|answer| answer.messages).unwrap_or_default();
            // SQS can fill a call only partly although it has more.
            has_more &= 2 * messages.len() >= count;
            messages.into_iter().for_each(|message| self.add(queue, message, received_at));
        }
        has_more
    }

    fn add(&mut self, queue: &Queue, message: Message, received_at: Micros) {
        let group = message.attributes().and_then(|all| all.get(&System::MessageGroupId));
        let group = group.filter(|_| queue.is_fifo).cloned();
        if group.as_ref().is_some_and(|group| self.blocked.contains(group)) {
            return;
        }
        match Parcel::parse(message, received_at) {
            Ok(parcel) => {
                self.bytes += parcel.size();
                // Of a message that came twice, only the later receipt is good.
                let place = *self.places.entry(parcel.sqs_id).or_insert(self.parcels.len());
                match self.parcels.get_mut(place) {
                    Some(earlier) => *earlier = parcel,
                    None => self.parcels.push(parcel),
                }
            }
            Err(error) => {
                self.blocked.extend(group);
                self.error = Some(error);
            }
        }
    }
}
