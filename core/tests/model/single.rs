//! The operations that name one message by its id.

use ackline::{DeliveryState, MessageId};

use super::driver::Driver;
use super::operation::Name;
use crate::harness::*;

impl Driver<'_> {
    /// `None` if there is none that far back, or its id was never told.
    fn recent(&self, back: usize) -> Option<(u64, MessageId)> {
        let offset = self.topic.published.len().checked_sub(back + 1)?;
        Some((offset as u64, self.topic.published[offset].0?))
    }

    fn notice_all_expiries(&mut self) {
        self.topic.subscriptions.values_mut().for_each(|model| model.notice_expiries(self.now));
    }

    pub fn cancel(&mut self, back: usize) {
        let Some((offset, id)) = self.recent(back) else { return };
        self.notice_all_expiries();
        let mut was_unsettled = false;
        for model in self.topic.subscriptions.values_mut() {
            was_unsettled |= model.open.remove(&offset).is_some();
            model.dead.remove(&offset);
        }
        self.topic.log.remove(&offset);
        assert_eq!(self.w.cancel(T, id).unwrap(), was_unsettled);
    }

    pub fn get(&mut self, back: usize) {
        let Some((offset, id)) = self.recent(back) else { return };
        self.notice_all_expiries();
        let mut models = self.topic.subscriptions.values();
        let kept = models.find_map(|it| {
            it.open.get(&offset).map(|it| it.record).or(it.dead.get(&offset).map(|it| it.0))
        });
        let in_log = self.topic.log.get(&offset).copied();
        let Some(found) = self.w.get_message(T, id).unwrap() else {
            return assert!(
                kept.is_none() && (in_log.is_none() || self.topic.maybe_gone.contains(&offset))
            );
        };
        self.check_message(&found, kept.or(in_log).expect("it is gone"));
        assert!(found.states.keys().eq(self.topic.subscriptions.keys()));
        for (found, model) in found.states.values().zip(self.topic.subscriptions.values()) {
            let expected = match (model.open.get(&offset), model.dead.get(&offset)) {
                (Some(open), _) => (format!("{:?}", model.state(open, self.now)), open.attempt),
                (None, Some(&(_, attempt))) => ("Dead".to_owned(), attempt),
                (None, None) => ("Settled".to_owned(), 0),
            };
            // It does not read the log between the cursor and the message for others of its key.
            let is_ready = |state: &str| ["Ready", "Blocked"].contains(&state);
            let state = match found.state {
                DeliveryState::Ready | DeliveryState::Blocked
                    if model.ordered && is_ready(&expected.0) =>
                {
                    expected.0.clone()
                }
                state => format!("{state:?}"),
            };
            assert_eq!((state, found.attempt), expected);
        }
    }

    pub fn skip(&mut self, name: Name, back: usize) {
        let Some((offset, id)) = self.recent(back) else { return };
        let (now, answer) = (self.now, self.w.skip(T, name, id).unwrap());
        let model = self.model(name);
        model.notice_expiries(now);
        model.flow.is_in_use = true;
        assert_eq!(answer, model.open.remove(&offset).is_some());
    }

    pub fn retry_now(&mut self, name: Name, back: usize) {
        let Some((offset, id)) = self.recent(back) else { return };
        let (now, answer) = (self.now, self.w.retry_now(T, name, id).unwrap());
        let model = self.model(name);
        model.notice_expiries(now);
        model.flow.is_in_use = true;
        let waiting = model.open.get_mut(&offset).filter(|it| it.due > now && !it.is_leased);
        assert_eq!(answer, waiting.map(|open| (open.due, open.due_since) = (now, now)).is_some());
    }
}
