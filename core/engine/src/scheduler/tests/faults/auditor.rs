//! The promises of a consumer, checked from what can be seen outside the scheduler.

use std::collections::BTreeMap;
use std::iter::successors;

use super::scenario::Scenario;
use crate::scheduler::settings::ConsumerSettings;
use crate::scheduler::tests::subscription::{Leased, Subscription};
use crate::scheduler::verdict_queue::{Job, Verdict};
use crate::{AckMode, StopReport};
use ackline_rules::delivery::followers::Turn;
use ackline_rules::delivery::rows::Delivery;
use ackline_rules::delivery::settle::Action;
use ackline_rules::time::{Micros, NEVER, SECOND};

/// After its timeout, how long a stop may still wait for its last calls.
const GRACE: Micros = SECOND;
/// The longest pause before a failed call is made again.
const RETRY: Micros = 2 * SECOND;

/// How late the consumer may notice that a lease has run out.
const SWEEP_GAP: Micros = SECOND / 50;

/// What has happened to one delivery.
#[derive(Debug, Default)]
struct Story {
    received_at: Micros,
    /// The delivery that it follows.
    ahead: Option<Delivery>,
    /// When the consumer last heard that the lease was its own.
    confirmed_at: Micros,
    started_at: Option<Micros>,
    /// Its records and `Ack`s that are not through.
    open: usize,
    has_failed: bool,
    is_delegated: bool,
    is_claimed: bool,
    /// The application has begun to nack it.
    is_refused: bool,
    /// The consumer has heard that its ack is stored.
    is_stored: bool,
    /// The consumer's own.
    verdict: Option<Verdict>,
    is_told_lost: bool,
}

pub struct Auditor {
    settings: ConsumerSettings,
    concurrency: usize,
    is_pipeline: bool,
    gathers: bool,
    stories: BTreeMap<Delivery, Story>,
    /// The deliveries of whose end the consumer has not heard.
    in_flight: Vec<Delivery>,
    isolated: Option<Delivery>,
    running: usize,
    trouble_until: Option<Micros>,
    frozen_until: Micros,
    is_stopping: bool,
    pub was_asked_to_stop: bool,
    deadline: Micros,
    /// Confirmed to the consumer.
    acked: u64,
    released: u64,
    acked_by_application: u64,
}

impl Auditor {
    pub fn new(scenario: &Scenario) -> Self {
        Self {
            settings: scenario.settings,
            concurrency: scenario.concurrency,
            is_pipeline: scenario.is_pipeline,
            gathers: scenario.gathers,
            stories: BTreeMap::new(),
            in_flight: Vec::new(),
            isolated: None,
            running: 0,
            trouble_until: None,
            frozen_until: 0,
            is_stopping: false,
            was_asked_to_stop: false,
            deadline: NEVER,
            acked: 0,
            released: 0,
            acked_by_application: 0,
        }
    }

    pub fn is_troubled_until(&mut self, time: Micros) {
        self.trouble_until = self.trouble_until.max(Some(time));
    }

    pub fn is_frozen_until(&mut self, time: Micros) {
        self.is_troubled_until(time);
        self.frozen_until = time;
    }

    pub fn stops(&mut self, now: Micros, timeout: Micros) {
        self.is_stopping = true;
        self.deadline = self.deadline.min(now + timeout);
    }

    pub fn passes(&self, now: Micros, has_ended: bool, subscription: &Subscription) {
        let ConsumerSettings { visibility, max_processing, .. } = self.settings;
        assert!(has_ended || now <= self.frozen_until.max(self.deadline + GRACE), "stop is late");
        for delivery in self.in_flight.iter().filter(|_| now < self.deadline && !has_ended) {
            let (entry, story) =
                (&subscription.entries[delivery.offset as usize], &self.stories[delivery]);
            let is_healthy_since = |time: Micros| {
                self.trouble_until.is_none_or(|until| until + RETRY + visibility < time)
            };
            if entry.token == Some(delivery.token.bits()) && is_healthy_since(story.received_at) {
                assert!(now < entry.due, "the lease of {delivery:?} ran out: {story:?}");
                let held_for = now - story.started_at.unwrap_or(now);
                assert!(held_for <= max_processing + visibility, "{delivery:?} is held too long");
            }
        }
    }

    pub fn leases(&self, limit: u32) {
        assert!(!self.is_stopping, "it leases after the stop");
        let most = self.in_flight.len() + limit as usize;
        assert!(most <= self.settings.max_in_flight, "{most} messages may be in flight");
        let is_isolated = self.isolated.is_some_and(|isolated| self.in_flight.contains(&isolated));
        assert!(!is_isolated, "it leases beside an isolated retry");
    }

    pub fn receives(&mut self, now: Micros, messages: &[Leased], is_isolated: bool) {
        for &Leased { delivery, turn, .. } in messages {
            let ahead = if let Turn::After(ahead) = turn { Some(ahead) } else { None };
            let story = Story { received_at: now, confirmed_at: now, open: 1, ..Story::default() };
            self.stories.insert(delivery, Story { ahead, ..story });
            self.isolated = is_isolated.then_some(delivery);
            self.in_flight.push(delivery);
        }
    }

    pub fn starts(&mut self, now: Micros, sources: &[Delivery], subscription: &Subscription) {
        self.running += 1;
        assert!(self.running <= self.concurrency, "too many handlers run");
        for delivery in sources {
            let story = self.stories.get_mut(delivery).unwrap();
            if story.started_at.is_some() {
                assert!(self.is_pipeline, "{delivery:?} is handled twice");
                continue;
            }
            story.started_at = Some(now);
            assert_ne!(story.verdict, Some(Verdict::Release), "{delivery:?} starts once released");
            if self.settings.ack_mode == AckMode::Eager {
                let is_acked = subscription.entries[delivery.offset as usize].is_acked();
                assert!(is_acked, "{delivery:?} starts before its eager ack is stored");
            } else if !self.gathers {
                let lapses_at = story.confirmed_at + self.settings.visibility + SWEEP_GAP;
                let is_held = self.in_flight.contains(delivery) && now < lapses_at;
                assert!(is_held, "{delivery:?} starts though its lease is lost: {story:?}");
                assert!(!self.is_stopping, "{delivery:?} starts after the stop");
            }
            self.check_turn(*delivery, sources);
        }
    }

    /// Those before a follower, nearest first.
    fn all_ahead(&self, follower: Delivery) -> impl Iterator<Item = (Delivery, &Story)> {
        let ahead = |delivery| self.stories[&delivery].ahead.map(|it| (it, &self.stories[&it]));
        successors(ahead(follower), move |&(it, _)| ahead(it))
    }

    fn unstored_ahead(&self, follower: Delivery) -> impl Iterator<Item = (Delivery, &Story)> {
        self.all_ahead(follower).take_while(|(_, story)| !story.is_stored)
    }

    /// `batch` is all that starts with it.
    fn check_turn(&self, follower: Delivery, batch: &[Delivery]) {
        let ConsumerSettings { key_batch, iterator, .. } = self.settings;
        let count = self.unstored_ahead(follower).count();
        assert!(count < key_batch, "{follower:?} starts with {count} unacked before it");
        for (ahead, story) in self.unstored_ahead(follower) {
            // An eager message whose ack was refused drops out of its batch.
            if self.settings.ack_mode == AckMode::Eager {
                continue;
            }
            assert!(story.started_at.is_some(), "{follower:?} overtakes {ahead:?}");
            let is_through = story.open <= usize::from(iterator) && !story.has_failed;
            let may_follow = batch.contains(&ahead) || (is_through && !story.is_refused);
            assert!(may_follow, "{follower:?} starts behind {ahead:?}: {story:?}");
        }
    }

    pub fn makes_record(&mut self, sources: &[Delivery]) {
        sources.iter().for_each(|source| self.story(*source).open += 1);
    }

    pub fn delegates(&mut self, delivery: Delivery) {
        self.story(delivery).open += 1;
        self.story(delivery).is_delegated = true;
    }

    pub fn cancels(&mut self, sources: &[Delivery]) {
        sources.iter().for_each(|source| self.story(*source).has_failed = true);
    }

    /// A function returns.
    pub fn finishes(&mut self, sources: &[Delivery], has_failed: bool) {
        self.running -= 1;
        sources.iter().for_each(|&source| self.ends_branch(source, has_failed));
    }

    pub fn ends_branch(&mut self, delivery: Delivery, has_failed: bool) {
        self.story(delivery).open -= 1;
        self.story(delivery).has_failed |= has_failed;
    }

    pub fn claims(&mut self, delivery: Delivery, action: &Action) {
        self.story(delivery).is_refused = *action != Action::Ack;
        self.story(delivery).is_claimed = true;
    }

    /// `acked` is `None` if the call failed. Returns whether the consumer knew of the call.
    pub fn ends_claim(&mut self, delivery: Delivery, acked: Option<bool>) -> bool {
        let was_claimed = std::mem::take(&mut self.story(delivery).is_claimed);
        if was_claimed && let Some(acked) = acked {
            self.in_flight.retain(|&other| other != delivery);
            self.acked_by_application += u64::from(acked);
            self.story(delivery).is_stored = acked;
        }
        was_claimed
    }

    pub fn is_told_lost(&mut self, delivery: Delivery) {
        self.story(delivery).is_told_lost = true;
    }

    pub fn sends(&mut self, now: Micros, job: &Job) {
        let ConsumerSettings { ack_mode, max_processing, iterator, key_batch, .. } = self.settings;
        for delivery in &job.deliveries {
            let is_bad = |(_, ahead): (_, &Story)| ahead.has_failed || ahead.is_refused;
            let follows_failure = self.unstored_ahead(*delivery).any(is_bad);
            let follows_unacked = self.all_ahead(*delivery).any(|(_, ahead)| !ahead.is_stored);
            let story = self.stories.get_mut(delivery).unwrap();
            let is_right = match job.verdict {
                Verdict::Renew => continue,
                Verdict::Ack if ack_mode == AckMode::Eager => story.started_at.is_none(),
                Verdict::Ack => {
                    let is_wanted = ack_mode == AckMode::OnSuccess || story.is_delegated;
                    // An iterator's turn lasts until it is next asked.
                    is_wanted
                        && story.open <= usize::from(iterator)
                        && !story.has_failed
                        && !follows_failure
                }
                Verdict::Release => {
                    story.started_at.is_none() || (key_batch > 1 && follows_unacked)
                }
                Verdict::Overdue => now >= story.received_at + max_processing && story.is_told_lost,
                Verdict::Fail { .. } | Verdict::Postpone { .. } => story.started_at.is_some(),
            };
            assert!(is_right && !story.is_claimed, "{job:?} is wrong for {delivery:?}: {story:?}");
            let first = story.verdict.get_or_insert_with(|| job.verdict.clone());
            assert_eq!(*first, job.verdict, "{delivery:?} gets two verdicts");
        }
    }

    pub fn hears(&mut self, now: Micros, job: &Job, ours: &[bool]) {
        for (&delivery, &ours) in job.deliveries.iter().zip(ours) {
            match job.verdict {
                Verdict::Renew if ours => self.story(delivery).confirmed_at = now,
                Verdict::Ack if ours => {
                    self.acked += 1;
                    self.story(delivery).is_stored = true;
                }
                Verdict::Release | Verdict::Postpone { .. } if ours => self.released += 1,
                _ => {}
            }
            if job.verdict != Verdict::Renew || !ours {
                self.in_flight.retain(|&other| other != delivery);
            }
        }
    }

    pub fn concludes(&self, report: StopReport, subscription: &Subscription) {
        let most_acked = self.acked + self.acked_by_application;
        assert!((self.acked..=most_acked).contains(&report.acked), "{report:?} miscounts acks");
        assert_eq!(report.released, self.released);
        if !self.was_asked_to_stop {
            assert_eq!(subscription.backlog(NEVER).lag, 0, "it exits before the backlog is empty");
        }
        let is_open =
            |d: &&Delivery| subscription.entries[d.offset as usize].token == Some(d.token.bits());
        let left: Vec<_> = self.in_flight.iter().filter(is_open).collect();
        assert!(left.len() as u64 <= report.unconfirmed, "{report:?} leaves out some of {left:?}");
    }

    fn story(&mut self, delivery: Delivery) -> &mut Story {
        self.stories.get_mut(&delivery).unwrap()
    }
}
