//! Publishing that a plain append cannot do: with delays, with `dedup_id`s, or to a new topic.

use std::collections::BTreeMap;

use super::keys::Space;
use super::ledger::{Edits, pair_changes};
use super::record::{MessageId, pack};
use super::rows::Keyspace;
use super::topic::Topic;
use super::view::{TopicChanges, View};
use super::{are_possible, decode, encode};
use crate::time::{Micros, micros};
use crate::{Outgoing, Result};

pub fn is_plain(item: &Outgoing) -> bool {
    item.delay.is_zero() && item.dedup_id.is_none()
}

/// Appends `items` under `ids`. Returns the ids to report: a repeat has its first message's.
pub fn publish(
    view: &mut dyn View,
    topic: &str,
    items: &[Outgoing],
    ids: &[MessageId],
) -> Result<(TopicChanges, Vec<MessageId>)> {
    let mut topic = Topic::find_or_new(view, topic)?;
    let now = view.now();
    let mut dedup = Dedup::load(view, &topic, items)?;
    let (mut reported, mut new) = (Vec::new(), Vec::new());
    for (item, &id) in items.iter().zip(ids) {
        let first = item.dedup_id.as_ref().and_then(|dedup_id| dedup.first_use(dedup_id, id));
        reported.push(first.unwrap_or(id));
        if first.is_none() {
            new.push((id, item));
            topic.head += 1;
            if !item.delay.is_zero() {
                topic.state.delayed_end = topic.head;
                topic.state.delayed_until = topic.state.delayed_until.max(now + micros(item.delay));
            }
        }
    }
    let mut changes = TopicChanges { pairs: pair_changes(dedup.edits), ..topic.changes() };
    if !new.is_empty() {
        (changes.row, changes.append, changes.wake) =
            (Some(topic.row()), pack(new.into_iter()), true);
    }
    Ok((changes, reported))
}

/// The `dedup_id`s of one publish, each with its first message's id and time.
struct Dedup<'a> {
    seen: BTreeMap<&'a str, ([u8; 16], Micros)>,
    edits: Edits,
    now: Micros,
    window: Micros,
}

impl<'a> Dedup<'a> {
    fn load(view: &mut dyn View, topic: &Topic, items: &'a [Outgoing]) -> Result<Self> {
        let window = topic.state.dedup_window;
        let mut dedup =
            Self { seen: BTreeMap::new(), edits: Edits::new(), now: view.now(), window };
        let ids: Vec<_> = items.iter().filter_map(|item| item.dedup_id.as_deref()).collect();
        if ids.is_empty() || !topic.exists() {
            return Ok(dedup);
        }
        let keys: Vec<_> = ids.iter().map(|id| Space::Dedup.key_with(&[], id.as_bytes())).collect();
        for (id, stored) in ids.iter().zip(view.get(topic.name, Keyspace::Topic, &keys)?) {
            if let Some(bytes) = stored {
                dedup.seen.insert(id, decode("dedup_id", &bytes, |&(_, at)| are_possible([at]))?);
            }
        }
        // Forgetting as many as it adds keeps pace with any rate of publishing.
        dedup
            .edits
            .extend(topic.lapsed_dedup_keys(view, ids.len())?.into_iter().map(|key| (key, None)));
        Ok(dedup)
    }

    /// The message that used `dedup_id` within the window. If there is none, `id` now has.
    fn first_use(&mut self, dedup_id: &'a str, id: MessageId) -> Option<MessageId> {
        let age_key = |at: Micros| Space::DedupAges.key_with(&[at as u64], dedup_id.as_bytes());
        if let Some(&(first, at)) = self.seen.get(dedup_id) {
            if self.now < at + self.window {
                return Some(MessageId(first));
            }
            self.edits.insert(age_key(at), None);
        }
        self.seen.insert(dedup_id, (id.0, self.now));
        self.edits.insert(
            Space::Dedup.key_with(&[], dedup_id.as_bytes()),
            Some(encode(&(id.0, self.now))),
        );
        self.edits.insert(age_key(self.now), Some(bytes::Bytes::new()));
        None
    }
}
