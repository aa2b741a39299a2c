//! What can be done to received messages, in as few requests as SQS allows.

use ackline_backend::clock::now;
use ackline_backend::sync::lock;
use ackline_backend::{Deadline, Notifier};
use ackline_rules::Result;
use ackline_rules::time::{Micros, SECOND};
use futures_util::future::join3;

use super::Receiver;
use super::inbox::Item;
use crate::batches;
use crate::letters::NewLetter;

/// What one message needs from SQS.
#[derive(Clone, Copy)]
pub enum Operation<'a> {
    Delete,
    DeadLetter {
        reason: Option<&'a str>,
    },
    Hide(Micros),
    /// Nothing: the next attempt is made by this client, this long from now.
    Keep(Micros),
}

impl Receiver {
    /// For each operation that SQS accepted, when the message is next visible. No message may be
    /// listed twice, as the requests run side by side.
    pub(super) async fn perform(
        &self,
        operations: &[(Item, Operation<'_>)],
        deadline: &Deadline,
    ) -> Vec<Result<Option<Micros>>> {
        let began = now();
        let (mut deletes, mut hides, mut letters) = (Vec::new(), Vec::new(), Vec::new());
        for (item, operation) in operations {
            let Item { message, attempt, .. } = item;
            match *operation {
                Operation::Delete => deletes.push(message.handle.as_str()),
                Operation::Hide(time) => {
                    hides.push((message.handle.as_str(), item.seconds_for(time, began)))
                }
                Operation::DeadLetter { reason } => {
                    letters.push(NewLetter { message, attempt: *attempt, reason })
                }
                Operation::Keep(_) => {}
            }
        }
        let (deleted, hidden, moved) = join3(
            batches::delete(&self.queue, &deletes, deadline),
            batches::hide(&self.queue, &hides, deadline),
            self.letters.add(&letters, deadline),
        )
        .await;
        let (mut deleted, mut hidden, mut moved) =
            (deleted.into_iter(), hidden.into_iter(), moved.into_iter());
        let (mut ends, mut followers) = (Vec::new(), Vec::new());
        {
            let inbox = &mut lock(&self.state).inbox;
            for (item, operation) in operations {
                let (answer, seconds) = match *operation {
                    Operation::Delete => (deleted.next(), 0),
                    Operation::DeadLetter { .. } => (moved.next(), 0),
                    Operation::Hide(time) => (hidden.next(), item.seconds_for(time, began)),
                    Operation::Keep(_) => (Some(Ok(true)), 0),
                };
                let answer = answer.unwrap_or(Ok(false));
                match (&answer, operation) {
                    (Ok(true), Operation::Delete | Operation::DeadLetter { .. }) => {
                        inbox.finish(item, now())
                    }
                    (Ok(true), Operation::Keep(delay)) => inbox.keep(item.clone(), now() + delay),
                    (Ok(false), _) => followers.extend(inbox.give_up(item)),
                    _ => {}
                }
                ends.push(
                    answer.map(|is_done| is_done.then_some(began + Micros::from(seconds) * SECOND)),
                );
            }
        }
        self.return_at_once(followers, deadline).await;
        if self.queue.is_fifo && !operations.is_empty() {
            self.notifier.notify();
        }
        ends
    }

    pub(super) async fn return_at_once(&self, items: Vec<Item>, deadline: &Deadline) {
        self.return_after(items.into_iter().map(|item| (item, 0)).collect(), deadline).await;
    }

    /// Makes each visible after its delay. Where that fails, it becomes so when its time runs out.
    pub(super) async fn return_after(&self, mut items: Vec<(Item, Micros)>, deadline: &Deadline) {
        let now = now();
        // SQS would apply an old receipt to whoever has the message now.
        items.retain(|(item, _)| item.hidden_until > now);
        let changes: Vec<_> = (items.iter())
            .map(|(item, delay)| (item.message.handle.as_str(), item.seconds_for(*delay, now)))
            .collect();
        let answers = batches::hide(&self.queue, &changes, deadline).await;
        if let Some(error) = answers.into_iter().find_map(Result::err) {
            tracing::warn!("messages that were not handed out stay hidden for a while: {error}");
        }
    }
}
