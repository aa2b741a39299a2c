//! Key order among the messages that a consumer holds.
//!
//! The messages of one key form a line. A follower is held back until the one before it has come
//! far enough, which by default means that its ack is stored. If anything else becomes of a
//! message, the line is cut there, and all that is behind it goes back.

use std::collections::VecDeque;

use ackline_rules::delivery::followers::{Tail, Turn};
use ackline_rules::delivery::rows::Delivery;
use slab::Slab;

use super::held::{ByDelivery, HeldMessages, Progress};
use super::protocol::Leasable;

pub struct Lines<M> {
    key_batch: usize,
    /// The first stage is a batch, so a key's messages go on together, and not one by one.
    go_together: bool,
    lines: Slab<Line<M>>,
    /// The line of every message whose ack is not yet stored.
    members: ByDelivery<usize>,
    held_back: usize,
    /// How many lines there have been.
    births: u64,
    request: Request,
    /// Since the last settling call began, some line has come to wait for its acks.
    pub awaits_acks: bool,
    /// Messages that may start now, for the flow.
    pub ready: Vec<M>,
    /// Messages that the flow was given, and that are now behind a cut.
    pub orphans: Vec<Delivery>,
    /// Followers that were given back, to be dropped where that is safe.
    pub dropped: Vec<M>,
}

/// Offsets ascend along `passed`, and on along `waiting`.
struct Line<M> {
    /// Given to the flow, with their acks not yet stored.
    passed: VecDeque<(Delivery, Phase)>,
    waiting: VecDeque<M>,
    last: Delivery,
    birth: u64,
    /// The number of the last request that asked for more of it, or chose not to.
    considered_in: u64,
    has_had_follower: bool,
    is_cut: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Open,
    /// Its handlers have succeeded, and its ack is left to the application.
    Through,
    Acking,
}

/// What the lease call that is under way has asked for.
#[derive(Default)]
struct Request {
    number: u64,
    depth: usize,
    /// A line stays until the answer comes, as evidence that its tail was acked here.
    tails: ByDelivery<usize>,
    /// A line that it did not consider has since run low.
    is_outdated: bool,
}

impl<M> Line<M> {
    fn is_empty(&self) -> bool {
        self.passed.is_empty() && self.waiting.is_empty()
    }

    /// Refilling only once a line can double keeps leases large.
    fn is_low(&self, depth: usize) -> bool {
        !self.is_cut && self.waiting.len() <= depth / 2
    }

    fn place_of(&self, delivery: Delivery) -> Option<usize> {
        self.passed.binary_search_by_key(&delivery.offset, |(passed, _)| passed.offset).ok()
    }
}

impl<M: Leasable> Lines<M> {
    pub fn new(key_batch: usize, go_together: bool) -> Self {
        Self {
            key_batch,
            go_together,
            lines: Slab::new(),
            members: ByDelivery::default(),
            held_back: 0,
            births: 0,
            request: Request::default(),
            awaits_acks: false,
            ready: Vec::new(),
            orphans: Vec::new(),
            dropped: Vec::new(),
        }
    }

    /// How many followers wait for their turn.
    pub fn held_back(&self) -> usize {
        self.held_back
    }

    pub fn count(&self) -> usize {
        self.lines.len()
    }

    pub fn followers(&self) -> impl Iterator<Item = Delivery> {
        self.lines.iter().flat_map(|(_, line)| &line.waiting).map(M::delivery)
    }

    /// Whether the next message of this one's key is held here too.
    pub fn goes_on_after(&self, delivery: Delivery) -> bool {
        let line = self.members.get(&delivery).map(|&line| &self.lines[line]);
        line.is_some_and(|line| !line.is_cut && line.last != delivery)
    }

    /// Whether the lease call that is under way should have named a line that it did not.
    pub fn has_outdated_request(&self) -> bool {
        self.request.is_outdated
    }

    /// Notes that a lease call begins, which asks for lines of this depth.
    pub fn begin_request(&mut self, depth: usize) {
        let request = &mut self.request;
        (request.number, request.depth, request.is_outdated) = (request.number + 1, depth, false);
    }

    /// The lines that have run low, among the `most` oldest. A line that has never had a follower
    /// counts only with `even_single`, because each tail costs the back end some reading.
    pub fn tails(&mut self, most: usize, even_single: bool) -> Vec<Tail> {
        let Request { number, depth, tails, .. } = &mut self.request;
        let lines = self.lines.iter_mut().filter(|(_, line)| !line.is_cut);
        let mut lines: Vec<_> =
            lines.filter(|(_, line)| even_single || line.has_had_follower).collect();
        if lines.len() > most {
            lines.select_nth_unstable_by_key(most, |(_, line)| line.birth);
            lines.drain(most..).for_each(|(_, line)| line.considered_in = *number);
        }
        let tail = |(place, line): (usize, &mut Line<M>)| {
            line.considered_in = *number;
            tails.insert(line.last, place);
            Tail { delivery: line.last, room: *depth - line.waiting.len() }
        };
        lines.into_iter().filter(|(_, line)| line.is_low(*depth)).map(tail).collect()
    }

    /// Notes that the lease call is over, and that its messages are admitted.
    pub fn end_request(&mut self) {
        for (_, place) in self.request.tails.drain() {
            if self.lines[place].is_empty() {
                self.lines.remove(place);
            }
        }
    }

    /// Takes a message that was just leased.
    pub fn admit(&mut self, message: M, held: &mut HeldMessages) {
        let delivery = message.delivery();
        match message.turn() {
            Turn::Unordered => self.ready.push(message),
            Turn::First => {
                self.births += 1;
                let place = self.lines.insert(Line {
                    passed: [(delivery, Phase::Open)].into(),
                    waiting: VecDeque::new(),
                    last: delivery,
                    birth: self.births,
                    considered_in: 0,
                    has_had_follower: false,
                    is_cut: false,
                });
                self.members.insert(delivery, place);
                self.ready.push(message);
            }
            Turn::After(ahead) => {
                let Some(place) = self.line_that_ends_with(ahead) else {
                    held.release(delivery);
                    return self.dropped.push(message);
                };
                let line = &mut self.lines[place];
                (line.last, line.has_had_follower) = (delivery, true);
                line.waiting.push_back(message);
                self.members.insert(delivery, place);
                self.held_back += 1;
                self.go_on(place, held);
            }
        }
    }

    pub fn note(&mut self, delivery: Delivery, progress: Progress, held: &mut HeldMessages) {
        let place = match progress {
            Progress::Through | Progress::Acking if self.key_batch == 1 => return,
            Progress::Through | Progress::Acking => self.members.get(&delivery).copied(),
            Progress::Stored | Progress::Broken => self.members.remove(&delivery),
        };
        let Some(place) = place else { return };
        let line = &mut self.lines[place];
        let next = match (progress, line.place_of(delivery)) {
            (Progress::Broken, _) | (_, None) => return self.cut(place, delivery, held),
            (Progress::Stored, Some(at)) => {
                line.passed.remove(at);
                at
            }
            (_, Some(at)) => {
                let is_acking = progress == Progress::Acking;
                line.passed[at].1 = if is_acking { Phase::Acking } else { Phase::Through };
                at + 1
            }
        };
        if let Some(&(follower, Phase::Open | Phase::Through)) = line.passed.get(next)
            && (next == 0 || line.passed[next - 1].1 == Phase::Acking)
        {
            held.allow_ack(follower);
        }
        self.go_on(place, held);
    }

    /// The follower that may join `ahead` in a batch that is still gathering.
    pub fn joins(&mut self, ahead: Delivery, held: &mut HeldMessages) -> Option<M> {
        let place = *self.members.get(&ahead).filter(|_| self.key_batch > 1)?;
        let passed = &self.lines[place].passed;
        let has_room = passed.back()?.0 == ahead && passed.len() < self.key_batch;
        has_room.then(|| self.pass(place, held))?
    }

    fn line_that_ends_with(&self, last: Delivery) -> Option<usize> {
        let place = *self.members.get(&last).or_else(|| self.request.tails.get(&last))?;
        let line = &self.lines[place];
        (line.last == last && !line.is_cut).then_some(place)
    }

    /// Lets the next follower start if it may, and forgets a line that is over.
    fn go_on(&mut self, place: usize, held: &mut HeldMessages) {
        let line = &self.lines[place];
        if line.is_empty() && !self.request.tails.contains_key(&line.last) {
            self.lines.remove(place);
            return;
        }
        match line.passed.back() {
            _ if line.waiting.is_empty() => {}
            Some((_, Phase::Open)) => {}
            Some(_) if self.go_together || line.passed.len() >= self.key_batch => {
                self.awaits_acks = true;
            }
            _ => {
                let follower = self.pass(place, held);
                self.ready.extend(follower);
            }
        }
    }

    fn pass(&mut self, place: usize, held: &mut HeldMessages) -> Option<M> {
        let line = &mut self.lines[place];
        let follower = line.waiting.pop_front()?;
        if line.passed.back().is_some_and(|&(_, ahead)| ahead != Phase::Acking) {
            held.hold_ack(follower.delivery());
        }
        line.passed.push_back((follower.delivery(), Phase::Open));
        self.held_back -= 1;
        let request = &mut self.request;
        request.is_outdated |= line.considered_in != request.number && line.is_low(request.depth);
        Some(follower)
    }

    /// Ends a line before `broken`. Those ahead of that one go on.
    fn cut(&mut self, place: usize, broken: Delivery, held: &mut HeldMessages) {
        let line = &mut self.lines[place];
        line.is_cut = true;
        let kept = line.waiting.partition_point(|each| each.delivery().offset < broken.offset);
        for follower in line.waiting.drain(kept..) {
            self.members.remove(&follower.delivery());
            self.held_back -= 1;
            held.release(follower.delivery());
            self.dropped.push(follower);
        }
        let kept = line.passed.partition_point(|(each, _)| each.offset < broken.offset);
        for (orphan, _) in line.passed.drain(kept..).filter(|&(each, _)| each != broken) {
            self.members.remove(&orphan);
            self.orphans.push(orphan);
        }
        self.go_on(place, held);
    }
}
