//! Looking after the messages that are here but not handed out.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use super::inbox::Item;
use super::{Receiver, State};
use crate::broker::sqs::{batches, now};
use crate::sync::{lock, wait_while};
use crate::time::{Micros, SECOND};
use crate::{Result, pool};

const TICK: Duration = Duration::from_millis(200);

/// A held message is renewed for `HOLD` once it has less than `HOLD_MARGIN` left.
const HOLD: Micros = 15 * SECOND;
const HOLD_MARGIN: Micros = 5 * SECOND;

impl Receiver {
    /// Must follow whatever puts a message into the inbox.
    pub(super) fn keep_tending(self: &Arc<Self>, state: &mut State) {
        if !state.inbox.is_empty() && !std::mem::replace(&mut state.is_tending, true) {
            let receiver = self.clone();
            pool::spawn(move || receiver.tend());
        }
    }

    /// Renews held messages and returns unwanted ones, for as long as there are any.
    fn tend(&self) {
        loop {
            let mut state = wait_while(&self.changed, lock(&self.state), TICK, |state| {
                !state.is_closing || state.is_polling
            });
            let is_last = state.is_closing && !state.is_polling;
            let overdue = state.inbox.overdue(now(), is_last);
            drop(state);
            self.send_back(overdue);
            self.renew_held();
            let mut state = lock(&self.state);
            if is_last || state.inbox.is_empty() {
                state.is_tending = false;
                return self.changed.notify_all();
            }
        }
    }

    /// Makes each visible after its delay. Where that fails, it becomes so when its time runs out.
    pub(super) fn send_back(&self, items: impl IntoIterator<Item = (Item, Micros)>) {
        let now = now();
        // SQS would apply an old receipt to whoever has the message now.
        let ours: Vec<_> = items.into_iter().filter(|(item, _)| item.hidden_until > now).collect();
        let changes: Vec<_> = ours
            .iter()
            .map(|(item, delay)| (item.parcel.handle.as_str(), item.seconds_for(*delay, now)))
            .collect();
        if let Some(error) = batches::hide(&self.queue, &changes).into_iter().find_map(Result::err)
        {
            tracing::warn!("messages that were not handed out stay hidden for a while: {error}");
        }
    }

    fn renew_held(&self) {
        let (_renewing, began) = (lock(&self.renewing), now());
        let is_due = |item: &&mut Item| (1..HOLD_MARGIN).contains(&(item.hidden_until - began));
        let due: Vec<_> =
            lock(&self.state).inbox.held().filter(is_due).map(|item| item.clone()).collect();
        let changes: Vec<_> = due
            .iter()
            .map(|item| (item.parcel.handle.as_str(), item.seconds_for(HOLD, began)))
            .collect();
        let answers = batches::hide(&self.queue, &changes);
        let granted: HashMap<_, _> = (changes.into_iter().zip(answers))
            .filter_map(|((handle, seconds), answer)| {
                Some((handle, if answer.ok()? { seconds } else { 0 }))
            })
            .collect();
        for item in lock(&self.state).inbox.held() {
            if let Some(&seconds) = granted.get(item.parcel.handle.as_str()) {
                item.hidden_until = began + Micros::from(seconds) * SECOND;
            }
        }
    }
}
