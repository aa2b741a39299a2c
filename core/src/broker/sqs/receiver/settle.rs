//! The five settling calls, as SQS's deletes, changes of visibility and sends.

use std::sync::Arc;

use super::inbox::{Inbox, Item, LONGEST_HIDING};
use super::{Receiver, State};
use crate::bridge::guard;
use crate::broker::sqs::{batches, now};
use crate::delivery::rows::{Delivery, Token};
use crate::delivery::settle::Action;
use crate::sync::{lock, wait_while};
use crate::time::{Micros, SECOND};
use crate::{Error, ErrorCode, Result};

/// What one delivery needs from SQS.
pub enum Step {
    Delete,
    Bury,
    Hide(Micros),
    /// Nothing: the next attempt is made here, this long from now.
    Keep(Micros),
}

impl Receiver {
    /// Calls for one delivery take turns, or a renewal could land after a nack and undo its delay.
    pub fn settle(
        self: &Arc<Self>,
        deliveries: &[Delivery],
        action: &Action,
    ) -> Result<Vec<Option<Micros>>> {
        if matches!(action, Action::Nack { delay, .. } if *delay > LONGEST_HIDING) {
            tracing::warn!("SQS hides a message for at most 12 hours, so a nack's delay is cut");
        }
        let tokens: Vec<_> = deliveries.iter().map(|delivery| delivery.token).collect();
        let is_busy = |state: &mut State| tokens.iter().any(|token| state.busy.contains(token));
        let mut state =
            wait_while(&self.changed, lock(&self.state), self.queue.api.timeout, is_busy);
        if is_busy(&mut state) {
            let message = "SQS has not answered an earlier call for this message; try again";
            return Err(Error::new(ErrorCode::Unavailable, message));
        }
        state.busy.extend(&tokens);
        drop(state);
        let outcomes = guard(|| self.settle_in_turn(&tokens, action));
        let mut state = lock(&self.state);
        for token in &tokens {
            state.busy.remove(token);
        }
        self.keep_tending(&mut state);
        self.changed.notify_all();
        outcomes
    }

    fn settle_in_turn(&self, tokens: &[Token], action: &Action) -> Result<Vec<Option<Micros>>> {
        let (indexes, steps): (Vec<_>, Vec<_>) = {
            let inbox = &mut lock(&self.state).inbox;
            let planned = |(index, &token)| Some((index, plan(inbox, token, action)?));
            tokens.iter().enumerate().filter_map(planned).unzip()
        };
        let reason = match action {
            Action::Nack { reason, .. } | Action::Reject { reason, .. } => reason.as_deref(),
            _ => None,
        };
        let answers = self.perform(&steps, reason);
        let (mut outcomes, mut error) = (vec![None; tokens.len()], None);
        let is_extend = matches!(action, Action::Extend { .. });
        let inbox = &mut lock(&self.state).inbox;
        for ((index, (item, step)), answer) in indexes.into_iter().zip(steps).zip(answers) {
            let token = tokens[index];
            match answer {
                Ok(Some(deadline)) if is_extend => {
                    inbox.delivered(token).into_iter().for_each(|item| item.hidden_until = deadline)
                }
                Ok(Some(_)) if matches!(step, Step::Hide(_)) => drop(inbox.give_up(&item)),
                Ok(None) => drop(inbox.take_back(token)),
                // The caller may try again.
                Err(_) if !is_extend => inbox.hand_out(token, item),
                _ => {}
            }
            match answer {
                Ok(outcome) => outcomes[index] = outcome,
                Err(failure) if tokens.len() > 1 && concerns_one_message(&failure) => {
                    tracing::warn!("{failure}")
                }
                Err(failure) => error = Some(failure),
            }
        }
        error.map_or(Ok(outcomes), Err)
    }

    /// For each step that SQS accepted, when the message is next visible.
    pub(super) fn perform(
        &self,
        steps: &[(Item, Step)],
        reason: Option<&str>,
    ) -> Vec<Result<Option<Micros>>> {
        let began = now();
        let (mut deletes, mut hides, mut burials) = (Vec::new(), Vec::new(), Vec::new());
        for (item, step) in steps {
            match step {
                Step::Delete => deletes.push(item.parcel.handle.as_str()),
                Step::Hide(time) => {
                    hides.push((item.parcel.handle.as_str(), item.seconds_for(*time, began)))
                }
                Step::Bury => burials.push((&*item.parcel, item.attempt)),
                Step::Keep(_) => {}
            }
        }
        let mut deleted = batches::delete(&self.queue, &deletes).into_iter();
        let mut hidden = batches::hide(&self.queue, &hides).into_iter();
        let mut buried = self
            .letters
            .bury(&burials, reason)
            .unwrap_or_else(|error| vec![Err(error); burials.len()])
            .into_iter();
        let (mut outcomes, mut orphans) = (Vec::new(), Vec::new());
        let mut state = lock(&self.state);
        for (item, step) in steps {
            let (answer, seconds) = match step {
                Step::Delete => (deleted.next(), 0),
                Step::Bury => (buried.next(), 0),
                Step::Hide(time) => (hidden.next(), item.seconds_for(*time, began)),
                Step::Keep(_) => (Some(Ok(true)), 0),
            };
            let answer = answer.unwrap_or(Ok(false));
            match (&answer, step) {
                (Ok(true), Step::Delete | Step::Bury) => state.inbox.finish(item, now()),
                (Ok(true), Step::Keep(delay)) => state.inbox.keep(item.clone(), now() + delay),
                (Ok(false), _) => {
                    orphans.extend(state.inbox.give_up(item).into_iter().map(|item| (item, 0)))
                }
                _ => {}
            }
            outcomes.push(
                answer.map(|is_done| is_done.then_some(began + Micros::from(seconds) * SECOND)),
            );
        }
        drop(state);
        self.send_back(orphans);
        if self.queue.is_fifo && !steps.is_empty() {
            self.bell.ring();
        }
        outcomes
    }
}

/// Such a failure must not hide the results of the others in its call.
fn concerns_one_message(error: &Error) -> bool {
    matches!(error.code(), ErrorCode::InvalidArgument | ErrorCode::TooLarge)
}

/// `None` if the delivery is over. Unless it is only extended, it leaves the inbox.
fn plan(inbox: &mut Inbox, token: Token, action: &Action) -> Option<(Item, Step)> {
    let mut item = inbox.delivered(token)?.clone();
    // SQS would apply an old receipt to whoever has the message now. Only an ack is safe then.
    if item.hidden_until <= now() && *action != Action::Ack {
        return None;
    }
    let delay = match action {
        Action::Extend { visibility } => return Some((item, Step::Hide(*visibility))),
        Action::Ack => return Some((inbox.take_back(token)?, Step::Delete)),
        Action::Nack { delay, .. } if !inbox.is_last(item.attempt) => *delay,
        Action::Nack { .. } | Action::Reject { .. } => {
            return Some((inbox.take_back(token)?, Step::Bury));
        }
        Action::Release => 0,
    };
    inbox.take_back(token);
    if !inbox.is_retried_here(&item) {
        return Some((item, Step::Hide(delay)));
    }
    item.attempt += u32::from(*action != Action::Release);
    Some((item, Step::Keep(delay)))
}
