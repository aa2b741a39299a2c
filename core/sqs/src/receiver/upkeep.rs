//! The task that looks after the messages that are here but not handed out.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use ackline_backend::Deadline;
use ackline_backend::clock::now;
use ackline_backend::sync::lock;
use ackline_rules::time::{Micros, SECOND};

use super::inbox::Item;
use super::{Receiver, State};
use crate::batches;

const INTERVAL: Duration = Duration::from_millis(200);

/// A held message is renewed for `HOLD` once it has less than `HOLD_MARGIN` left.
const HOLD: Micros = 15 * SECOND;
const HOLD_MARGIN: Micros = 5 * SECOND;

impl Receiver {
    /// Must follow whatever puts a message into the inbox.
    pub(super) fn ensure_upkeep(self: &Arc<Self>, state: &mut State) {
        if !state.inbox.is_empty() && !std::mem::replace(&mut state.has_upkeep_task, true) {
            self.queue.api.runtime.spawn(self.clone().upkeep());
        }
    }

    /// Renews held messages and returns unwanted ones, for as long as there are any.
    async fn upkeep(self: Arc<Self>) {
        let can_close = |state: &mut State| (state.is_closing && !state.is_polling).then_some(());
        loop {
            let is_last = self.wait_for(&Deadline::after(INTERVAL), can_close).await.is_some();
            let overdue = lock(&self.state).inbox.overdue(now(), is_last);
            self.return_after(overdue, &self.background_deadline()).await;
            self.renew_held().await;
            let mut state = lock(&self.state);
            if is_last || state.inbox.is_empty() {
                state.has_upkeep_task = false;
                return self.changed.notify_waiters();
            }
        }
    }

    async fn renew_held(&self) {
        let _renewing = self.renewing.lock().await;
        let began = now();
        let is_due = |item: &&mut Item| (1..HOLD_MARGIN).contains(&(item.hidden_until - began));
        let due: Vec<_> =
            lock(&self.state).inbox.held().filter(is_due).map(|item| item.clone()).collect();
        let changes: Vec<_> = due
            .iter()
            .map(|item| (item.message.handle.as_str(), item.seconds_for(HOLD, began)))
            .collect();
        let answers = batches::hide(&self.queue, &changes, &self.background_deadline()).await;
        let granted: HashMap<_, _> = (changes.into_iter().zip(answers))
            .filter_map(|((handle, seconds), answer)| {
                Some((handle, if answer.ok()? { seconds } else { 0 }))
            })
            .collect();
        for item in lock(&self.state).inbox.held() {
            if let Some(&seconds) = granted.get(item.message.handle.as_str()) {
                item.hidden_until = began + Micros::from(seconds) * SECOND;
            }
        }
    }
}
