//! The messages that this client has received from one queue. It does no I/O.
//!
//! One FIFO receive can bring several messages of a group, and SQS gives no more of that group
//! while any is out. Those behind the head are held here, and each gets its turn when the one
//! before is settled. A head that fails while others wait is retried here too: returning it would
//! mean returning them all, and each return spends one of their receives.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

use ackline_rules::MessageId;
use ackline_rules::delivery::rows::Token;
use ackline_rules::time::{Micros, NEVER, SECOND};

use crate::incoming::Incoming;

/// SQS hides a message for at most 12 hours from its receive. The margin allows for the request's
/// time on the network.
pub const LONGEST_HIDING: Micros = (12 * 3600 - 10) * SECOND;

/// How long a message whose lease has left waits for another, before it is returned to SQS.
const UNCLAIMED_FOR: Micros = SECOND;
/// The same for the head of a FIFO group. It is longer, because the group's other messages must be
/// returned with it, which costs each a receive.
const UNCLAIMED_IN_LINE_FOR: Micros = 30 * SECOND;

/// How long after its deadline an ack is still tried.
const LATE_ACKS_FOR: Micros = 300 * SECOND;

/// On a FIFO queue, SQS also counts the receives in which a message only waited behind up to nine
/// others. So the count alone shows that the attempts are spent only once it is this many times
/// `max_attempts`.
const RECEIVES_PER_FIFO_ATTEMPT: u32 = 10;

/// A message that this client has received and not yet settled or returned.
#[derive(Clone)]
pub struct Item {
    pub message: Arc<Incoming>,
    /// The attempt that is running, or that comes next.
    pub attempt: u32,
    pub hidden_until: Micros,
}

impl Item {
    /// The whole seconds for which to ask, to hide it for `duration` or as long as SQS allows.
    pub fn seconds_for(&self, duration: Micros, now: Micros) -> i32 {
        whole_seconds(duration)
            .min(((self.message.received_at + LONGEST_HIDING - now) / SECOND).max(0) as i32)
    }
}

pub fn whole_seconds(duration: Micros) -> i32 {
    ((duration.min(LONGEST_HIDING) + SECOND - 1) / SECOND) as i32
}

/// A message that is waiting here for a lease.
struct Unclaimed {
    item: Item,
    leasable_at: Micros,
    returned_at: Micros,
}

impl Unclaimed {
    /// One whose hiding ran out may be another client's by now.
    fn is_leasable(&self, now: Micros) -> bool {
        (self.leasable_at..self.item.hidden_until).contains(&now)
    }
}

#[derive(Default)]
pub struct Inbox {
    pub max_attempts: u32,
    is_fifo: bool,
    unclaimed: VecDeque<Unclaimed>,
    /// For each group whose head is here, the messages behind it.
    lines: HashMap<String, Line>,
    out: HashMap<Token, Item>,
    tokens: HashMap<MessageId, Token>,
    /// Messages that went back to SQS without having had their turn.
    unrun: HashMap<MessageId, Unrun>,
}

struct Unrun {
    receives: u32,
    forgotten_at: Micros,
}

struct Line {
    head: MessageId,
    behind: VecDeque<Item>,
}

impl Inbox {
    pub fn new(is_fifo: bool, max_attempts: u32) -> Self {
        Self { is_fifo, max_attempts, ..Self::default() }
    }

    pub fn is_last(&self, attempt: u32) -> bool {
        self.max_attempts > 0 && attempt >= self.max_attempts
    }

    fn group_of<'a>(&self, item: &'a Item) -> Option<&'a String> {
        item.message.group.as_ref().filter(|_| self.is_fifo)
    }

    /// Takes in what one poll brought, hidden for `seconds`. Returns those whose last attempt ran
    /// out; each is its group's head until [`finish`](Self::finish) or [`give_up`](Self::give_up).
    pub fn receive(&mut self, messages: Vec<Incoming>, seconds: i32, now: Micros) -> Vec<Item> {
        let ids: HashSet<_> = messages.iter().map(|message| message.sqs_id).collect();
        self.unclaimed.retain(|unclaimed| !ids.contains(&unclaimed.item.message.sqs_id));
        let (mut exhausted, mut groups_seen) = (Vec::new(), HashSet::new());
        for message in messages {
            // SQS has given it out again, so the earlier delivery is over.
            let id = message.sqs_id;
            let earlier = self.tokens.remove(&id).and_then(|token| self.out.remove(&token));
            let item = Item {
                attempt: self.attempt_of(&message, earlier),
                hidden_until: message.received_at + Micros::from(seconds) * SECOND,
                message: Arc::new(message),
            };
            if let Some(group) = self.group_of(&item).cloned() {
                let is_behind = !groups_seen.insert(group.clone());
                if let Some(line) = self.lines.get_mut(&group).filter(|_| is_behind) {
                    // It has never been the head, so it has never run.
                    line.behind.push_back(Item { attempt: 1, ..item });
                    continue;
                }
                // A head that expired can come back by itself, while those behind it are still held.
                let is_intact = |line: &Line| {
                    line.head == id
                        && line.behind.iter().all(|item| !ids.contains(&item.message.sqs_id))
                };
                let line = self.lines.remove(&group).filter(is_intact);
                let behind = line.map(|line| line.behind).unwrap_or_default();
                self.lines.insert(group, Line { head: id, behind });
            }
            if self.is_last(item.attempt - 1) {
                exhausted.push(Item { attempt: item.attempt - 1, ..item });
            } else {
                let returned_at = now + UNCLAIMED_FOR;
                self.unclaimed.push_back(Unclaimed { item, leasable_at: now, returned_at });
            }
        }
        exhausted
    }

    /// The attempt that a receive would begin. `earlier` is a delivery of it that expired here.
    fn attempt_of(&self, message: &Incoming, earlier: Option<Item>) -> u32 {
        let waited = self.unrun.get(&message.sqs_id).map_or(0, |unrun| unrun.receives);
        let receives = message.receives.saturating_sub(waited).max(1);
        let may_only_have_waited =
            self.is_fifo && receives <= self.max_attempts.saturating_mul(RECEIVES_PER_FIFO_ATTEMPT);
        match earlier {
            Some(earlier) => {
                let since = message.receives.saturating_sub(earlier.message.receives).max(1);
                earlier.attempt.saturating_add(since)
            }
            None if may_only_have_waited => receives.min(self.max_attempts),
            None => receives,
        }
    }

    pub fn leasable(&self, now: Micros) -> usize {
        self.unclaimed.iter().filter(|unclaimed| unclaimed.is_leasable(now)).count()
    }

    /// When a message that is not leasable yet becomes so.
    pub fn next_leasable(&self, now: Micros) -> Micros {
        self.unclaimed
            .iter()
            .map(|unclaimed| unclaimed.leasable_at)
            .filter(|&at| at > now)
            .min()
            .unwrap_or(NEVER)
    }

    pub fn take(&mut self, limit: usize, now: Micros) -> Vec<Item> {
        let (mut taken, mut left) = (Vec::new(), VecDeque::new());
        for unclaimed in self.unclaimed.drain(..) {
            if unclaimed.is_leasable(now) && taken.len() < limit {
                taken.push(unclaimed.item)
            } else {
                left.push_back(unclaimed)
            }
        }
        self.unclaimed = left;
        taken
    }

    pub fn hand_out(&mut self, token: Token, item: Item) {
        self.tokens.insert(item.message.sqs_id, token);
        self.out.insert(token, item);
    }

    pub fn delivered(&mut self, token: Token) -> Option<&mut Item> {
        self.out.get_mut(&token)
    }

    /// Ends a delivery, so that no other call can settle it meanwhile.
    pub fn take_back(&mut self, token: Token) -> Option<Item> {
        let item = self.out.remove(&token)?;
        self.tokens.remove(&item.message.sqs_id);
        Some(item)
    }

    /// Whether the head of any FIFO group is here.
    pub fn has_lines(&self) -> bool {
        !self.lines.is_empty()
    }

    /// Whether returning it would cost others a receive, or lose the count of its attempts.
    pub fn is_retried_here(&self, item: &Item) -> bool {
        let line = self.group_of(item).and_then(|group| self.lines.get(group));
        line.filter(|line| line.head == item.message.sqs_id)
            .is_some_and(|line| !line.behind.is_empty() || item.attempt != item.message.receives)
    }

    /// Keeps a head for another attempt.
    pub fn keep(&mut self, item: Item, leasable_at: Micros) {
        self.unclaimed.push_back(Unclaimed {
            item,
            leasable_at,
            returned_at: leasable_at + UNCLAIMED_IN_LINE_FOR,
        });
    }

    /// The message has left the queue, so the next of its group has the turn.
    pub fn finish(&mut self, item: &Item, now: Micros) {
        let mut behind = self.end_line(item);
        if let (Some(next), Some(group)) = (behind.pop_front(), self.group_of(item)) {
            self.lines.insert(group.clone(), Line { head: next.message.sqs_id, behind });
            self.keep(next, now);
        }
    }

    /// The message is SQS's again. Returns those behind it, which must now follow.
    pub fn give_up(&mut self, item: &Item) -> Vec<Item> {
        let behind = self.end_line(item);
        for Item { message, hidden_until, .. } in &behind {
            let forgotten_at = hidden_until + LATE_ACKS_FOR;
            self.unrun.insert(message.sqs_id, Unrun { receives: message.receives, forgotten_at });
        }
        behind.into()
    }

    fn end_line(&mut self, head: &Item) -> VecDeque<Item> {
        let is_its_line = |group: &&String| {
            self.lines.get(*group).is_some_and(|line| line.head == head.message.sqs_id)
        };
        let line =
            self.group_of(head).filter(is_its_line).and_then(|group| self.lines.remove(group));
        line.map(|line| line.behind).unwrap_or_default()
    }

    /// Removes the messages to return to SQS: unclaimed ones, those behind an expired head, and
    /// when closing all that were not handed out.
    pub fn overdue(&mut self, now: Micros, is_closing: bool) -> Vec<(Item, Micros)> {
        let (overdue, kept): (VecDeque<_>, _) = self.unclaimed.drain(..).partition(|unclaimed| {
            is_closing || unclaimed.returned_at <= now || unclaimed.item.hidden_until <= now
        });
        self.unclaimed = kept;
        let expired: Vec<_> = self
            .out
            .values()
            .filter(|item| self.is_fifo && (is_closing || item.hidden_until <= now))
            .cloned()
            .collect();
        let heads = overdue.iter().map(|unclaimed| &unclaimed.item).chain(&expired);
        let followers: Vec<_> =
            heads.flat_map(|head| self.give_up(head)).map(|item| (item, 0)).collect();
        self.out.retain(|_, item| now < item.hidden_until + LATE_ACKS_FOR);
        self.unrun.retain(|_, unrun| now < unrun.forgotten_at);
        self.tokens.retain(|_, token| self.out.contains_key(token));
        overdue
            .into_iter()
            .map(|unclaimed| (unclaimed.item, (unclaimed.leasable_at - now).max(0)))
            .chain(followers)
            .collect()
    }

    /// Every message that is here but not handed out.
    pub fn held(&mut self) -> impl Iterator<Item = &mut Item> {
        self.unclaimed
            .iter_mut()
            .map(|unclaimed| &mut unclaimed.item)
            .chain(self.lines.values_mut().flat_map(|line| &mut line.behind))
    }

    pub fn is_empty(&self) -> bool {
        self.unclaimed.is_empty() && self.lines.is_empty() && self.out.is_empty()
    }
}
