//! Applies each operation to the store and to the model, and compares their answers.

use std::collections::BTreeSet;
use std::time::SystemTime;

use ackline::{MessageId, Receipt};

use super::flow::{Flow, Label, Limits, TENANTS, TenantSettings, tenant_name};
use super::operation::{Call, How, Item, Name, Operation, Pick, Place, Seconds};
use super::subscription::Subscription;
use super::topic::{DEDUP_WINDOW, Record, Topic};
use crate::harness::*;

const ALL: u32 = 10_000;

pub struct Driver<'a> {
    pub w: &'a World,
    start: SystemTime,
    pub now: Seconds,
    pub topic: Topic,
    /// Every receipt handed out, stale or not.
    receipts: Vec<(Name, u64, Receipt)>,
    payloads_made: u64,
    has_priorities: bool,
}

impl<'a> Driver<'a> {
    pub fn new(w: &'a World) -> Self {
        // The model's clock starts late enough to look back from.
        let (now, topic) = (100, Topic::default());
        let start = w.now() - secs(now);
        let mut driver = Self {
            w,
            start,
            now,
            topic,
            receipts: Vec::new(),
            payloads_made: 0,
            has_priorities: false,
        };
        driver.recreate_topic();
        driver
    }

    pub fn apply(&mut self, operation: &Operation) {
        match *operation {
            Operation::Configure { retention, max_age } => self.configure(retention, max_age),
            Operation::Publish(ref items) => self.publish(items),
            Operation::Subscribe { name, start, max_attempts, ordered, fixed } => {
                let mut model = Subscription::new(max_attempts, ordered);
                model.flow = Flow::new(fixed);
                self.subscribe(name, start, model);
            }
            Operation::On(name, ref call) if self.topic.subscriptions.contains_key(name) => {
                self.call(name, call);
            }
            Operation::On(name, _) => drop(fails(ErrorCode::NotFound, self.w.stats(T, name))),
            Operation::Settle(pick, how) => self.settle(pick, how),
            Operation::SettleMany(ref picks, nack) => self.settle_many(&self.pick(picks), nack),
            Operation::AckAndPublish(ref picks, ref items) => self.ack_and_publish(picks, items),
            Operation::Cancel(back) => self.cancel(back),
            Operation::Get(back) => self.get(back),
            Operation::Pass(seconds) => self.pass(seconds),
            Operation::CleanUp => self.clean_up(),
            Operation::DeleteTopic => self.recreate_topic(),
        }
        // Until then, nobody could say which unsettled messages are still there.
        if self.topic.has_too_old(self.now) {
            self.clean_up();
        }
        self.topic.allow_routine_clean_up(self.now);
    }

    /// Whatever is left must still come out, and then the log must empty.
    pub fn finish(mut self) {
        self.configure(0, None);
        self.apply(&Operation::Pass(10));
        for name in Vec::from_iter(self.topic.subscriptions.keys().copied()) {
            let lifted = (0..TENANTS).map(|id| Call::SetTenant(id, TenantSettings::default()));
            let lifted = lifted.chain([Call::SetLimits(Limits::default(), Limits::default())]);
            for call in [Call::Inspect, Call::Pause(false), Call::Redrive { all: true }]
                .into_iter()
                .chain(lifted)
            {
                self.apply(&Operation::On(name, call));
            }
            // A key's queue comes one lease at a time, so only the start of a long one is tried.
            for _ in 0..20 {
                let left = self.model(name).open.len();
                self.apply(&Operation::On(name, Call::Consume { limit: ALL }));
                assert!(left == 0 || self.model(name).open.len() < left, "a message is stuck");
            }
            self.apply(&Operation::On(name, Call::Inspect));
            self.apply(&Operation::On(name, Call::Seek(Place::Latest)));
        }
        self.clean_up();
    }

    pub fn model(&mut self, name: Name) -> &mut Subscription {
        self.topic.subscriptions.get_mut(name).unwrap()
    }

    fn time(&self, seconds: Seconds) -> SystemTime {
        self.start + secs(seconds)
    }

    fn pass(&mut self, seconds: Seconds) {
        self.w.pass(secs(seconds));
        self.now += seconds;
    }

    fn recreate_topic(&mut self) {
        self.w.delete_topic(T).unwrap();
        let (retention, max_age) = (self.topic.retention, self.topic.max_age);
        self.topic = Topic::default();
        self.configure(retention, max_age);
        self.subscribe("a", Place::Earliest, Subscription::new(2, true));
    }

    fn configure(&mut self, seconds: Seconds, max_age: Option<Seconds>) {
        let options = retention(seconds).max_age(max_age.map(secs));
        self.w.create_topic(T, options.dedup_window(secs(DEDUP_WINDOW))).unwrap();
        (self.topic.retention, self.topic.max_age) = (seconds, max_age);
    }

    fn outgoing(&mut self, items: &[Item]) -> (Vec<Outgoing>, Vec<String>) {
        let one = |item: &Item| {
            self.payloads_made += 1;
            let payload = format!("message {}", self.payloads_made);
            self.has_priorities |= item.label.priority != 0;
            let mut outgoing =
                item.label.put_on(Outgoing::new(payload.clone()).delay(secs(item.delay)));
            if let Some(key) = item.key {
                outgoing = outgoing.key(key.to_string());
            }
            if let Some(id) = item.dedup_id {
                outgoing = outgoing.dedup_id(id.to_string());
            }
            (outgoing, payload)
        };
        items.iter().map(one).unzip()
    }

    fn publish(&mut self, items: &[Item]) {
        let (outgoing, payloads) = self.outgoing(items);
        let ids = self.w.publish_batch(T, outgoing).unwrap();
        assert_eq!(ids.len(), items.len());
        for ((item, payload), id) in items.iter().zip(payloads).zip(ids) {
            let offset = self.topic.publish(item, payload, self.now);
            self.check_id(offset, id);
        }
    }

    fn check_id(&mut self, offset: u64, id: MessageId) {
        assert_eq!(*self.topic.published[offset as usize].0.get_or_insert(id), id);
    }

    pub fn check_message(&mut self, message: &Message, record: Record) {
        assert_eq!(message.offset(), record.offset);
        self.check_id(record.offset, message.id());
        assert_eq!(message.text().unwrap(), self.topic.published[record.offset as usize].1);
        assert_eq!(message.key(), record.key.map(|key| key.to_string()).as_deref());
        let Label { tenant, priority, .. } = record.label;
        assert_eq!((message.tenant(), message.priority()), (tenant_name(tenant), priority));
        assert_eq!(message.published_at(), self.time(record.published_at));
    }

    /// The position, and which messages lie at or after it.
    fn locate(&self, place: Place) -> (Position, impl Fn(&Record) -> bool + use<>) {
        let head = self.topic.head();
        let (position, offset, time) = match place {
            Place::Earliest => (Position::Earliest, 0, 0),
            Place::Latest => (Position::Latest, head, 0),
            Place::BeforeEnd(back) => {
                (Position::Offset(head.saturating_sub(back)), head.saturating_sub(back), 0)
            }
            Place::Ago(ago) => (Position::Time(self.time(self.now - ago)), 0, self.now - ago),
        };
        (position, move |record: &Record| record.offset >= offset && record.published_at >= time)
    }

    /// Replaces any subscription of that name.
    fn subscribe(&mut self, name: Name, start: Place, mut model: Subscription) {
        let existed = self.topic.subscriptions.remove(name).is_some();
        assert_eq!(self.w.unsubscribe(T, name).unwrap(), existed);
        let (position, is_ahead) = self.locate(start);
        let options = max_attempts(model.max_attempts).ordered(model.ordered).start(position);
        self.w.subscribe(T, name, model.flow.fixed.add_to(options)).unwrap();
        model.seek(&self.topic.log, is_ahead, self.now);
        self.topic.subscriptions.insert(name, model);
        self.observe_log();
    }

    /// Learns what routine clean-up has deleted, by looking through a new subscription.
    fn observe_log(&mut self) {
        self.w.subscribe(T, "probe", SubscribeOptions::new()).unwrap();
        let found = self.w.pending(T, "probe", ALL).unwrap();
        assert!(self.w.unsubscribe(T, "probe").unwrap());
        self.topic.observe_log(&found.iter().map(|pending| pending.offset).collect());
    }

    fn clean_up(&mut self) {
        let (at_most, at_least) = self.topic.clean_up(self.now);
        let deleted = self.w.clean_up(T).unwrap();
        assert!((at_least..=at_most).contains(&deleted), "{at_least}..={at_most}: {deleted}");
        self.observe_log();
    }

    fn call(&mut self, name: Name, call: &Call) {
        match *call {
            Call::Lease { limit, visibility } => drop(self.lease(name, limit, visibility)),
            Call::Consume { limit } => {
                let receipts = self.lease(name, limit, 5);
                self.settle_many(&receipts, None);
            }
            Call::Read { limit } => self.read(name, limit),
            Call::AckThrough(count) => self.ack_through(name, count),
            Call::Seek(place) => {
                let (position, is_ahead) = self.locate(place);
                self.w.seek(T, name, position).unwrap();
                self.topic.subscriptions.get_mut(name).unwrap().seek(
                    &self.topic.log,
                    is_ahead,
                    self.now,
                );
                self.observe_log();
            }
            Call::Pause(paused) => {
                if paused { self.w.pause(T, name) } else { self.w.resume(T, name) }.unwrap();
                self.model(name).paused = paused;
                self.model(name).flow.note_pause(paused);
            }
            Call::SetLimits(all, each) => {
                let options = self.model(name).flow.set_limits(all, each);
                self.w.subscribe(T, name, options).unwrap();
            }
            Call::SetTenant(tenant, settings) => {
                let options = self.model(name).flow.set_tenant(tenant, settings);
                self.w.set_tenant(T, name, tenant_name(tenant), options).unwrap();
            }
            Call::Redrive { all } => self.redrive(name, all),
            Call::Discard { all } => {
                let (offsets, ids) = self.choose_letters(name, all);
                let discarded = self.w.discard_dead_letters(T, name, ids.as_deref()).unwrap();
                assert_eq!(discarded, offsets.len() as u64);
                self.model(name).dead.retain(|offset, _| !offsets.contains(offset));
            }
            Call::Skip(back) => self.skip(name, back),
            Call::RetryNow(back) => self.retry_now(name, back),
            Call::Inspect => self.inspect(name),
            Call::Unsubscribe => {
                assert!(self.w.unsubscribe(T, name).unwrap());
                self.topic.subscriptions.remove(name);
            }
        }
    }

    /// Returns the numbers of the new receipts.
    fn lease(&mut self, name: Name, limit: u32, visibility: Seconds) -> Vec<usize> {
        let options = LeaseOptions::new().limit(limit).visibility(secs(visibility));
        let leased = self.w.lease_topic(T, name, options).unwrap();
        let (now, first) = (self.now, self.receipts.len());
        let has_priorities = self.has_priorities;
        self.model(name).flow.is_in_use |= has_priorities;
        self.model(name).check_lease(&offsets(&leased), limit as usize, now);
        self.model(name).check_turns(&offsets(&leased), now);
        for (number, message) in (first..).zip(&leased) {
            let (model, offset) = (self.model(name), message.offset());
            let attempt = model.grant(offset, number, now, now + visibility, leased.len() == 1);
            let record = model.open[&offset].record;
            self.check_message(message, record);
            assert_eq!(message.attempt(), attempt);
            assert_eq!(message.deadline(), Some(self.time(now + visibility)));
            self.receipts.push((name, offset, message.receipt().unwrap()));
        }
        (first..self.receipts.len()).collect()
    }

    fn read(&mut self, name: Name, limit: u32) {
        let (read, now) = (self.w.read_topic(T, name, limit).unwrap(), self.now);
        let model = self.model(name);
        model.notice_expiries(now);
        let oldest = model.open.values().take(limit as usize);
        let expected = oldest.take_while(|open| model.state(open, now) != PendingState::Delayed);
        let expected: Vec<_> = expected.map(|open| open.record).collect();
        assert_eq!(offsets(&read), Vec::from_iter(expected.iter().map(|record| record.offset)));
        read.iter().zip(expected).for_each(|(message, record)| self.check_message(message, record));
    }

    fn ack_through(&mut self, name: Name, count: u64) {
        let head = self.topic.head();
        let lowest = self.model(name).open.keys().next().copied().unwrap_or(head);
        let through = (lowest + count).saturating_sub(1);
        let answer = self.w.ack_topic(T, name, through);
        if through >= head {
            return drop(fails(ErrorCode::InvalidArgument, answer));
        }
        assert_eq!(answer.unwrap(), lowest <= through);
        self.model(name).open.retain(|&offset, _| offset > through);
    }

    fn choose_letters(&mut self, name: Name, all: bool) -> (Vec<u64>, Option<Vec<MessageId>>) {
        let now = self.now;
        self.model(name).notice_expiries(now);
        let dead = self.model(name).dead.keys().copied();
        let offsets: Vec<_> = dead.step_by(if all { 1 } else { 2 }).collect();
        let ids = offsets.iter().map(|&offset| self.topic.published[offset as usize].0.unwrap());
        let ids = (!all).then(|| ids.collect());
        (offsets, ids)
    }

    fn redrive(&mut self, name: Name, all: bool) {
        // A redriven message escapes `max_age` only if the log had dropped it, so settle that first.
        self.inspect(name);
        self.topic.allow_routine_clean_up(self.now);
        self.clean_up();
        let (offsets, ids) = self.choose_letters(name, all);
        assert_eq!(self.w.redrive(T, name, ids.as_deref()).unwrap(), offsets.len() as u64);
        for offset in offsets {
            let is_in_log = self.topic.log.contains_key(&offset);
            let now = self.now;
            self.model(name).redrive(offset, is_in_log, now);
        }
    }

    fn inspect(&mut self, name: Name) {
        let now = self.now;
        self.model(name).notice_expiries(now);
        self.check_stats(name);
        self.check_pending(name);
        self.topic.subscriptions[name].check_tenants(&self.w.tenants(T, name, ALL).unwrap(), now);
        let letters = self.w.dead_letters(T, name, ALL, None).unwrap();
        let expected = Vec::from_iter(self.model(name).dead.values().copied());
        assert_eq!(letters.len(), expected.len());
        for (letter, (record, attempt)) in letters.iter().zip(expected) {
            self.check_message(letter, record);
            assert_eq!(letter.attempt(), attempt);
        }
    }

    fn check_stats(&self, name: Name) {
        let model = &self.topic.subscriptions[name];
        let count =
            |state| model.open.values().filter(|o| model.state(o, self.now) == state).count();
        let oldest = model.open.values().next().map(|open| open.record);
        let mut expected = ackline::Stats::default();
        expected.lag = model.open.len() as u64;
        expected.leased = count(PendingState::Leased) as u64;
        expected.delayed = count(PendingState::Delayed) as u64;
        expected.ready = expected.lag - expected.leased - expected.delayed;
        (expected.dead, expected.expired) = (model.dead.len() as u64, model.expired);
        expected.oldest_age = oldest.map(|record| secs(self.now - record.published_at));
        expected.committed_offset = oldest.map_or(self.topic.head(), |record| record.offset);
        let stats = self.w.stats(T, name).unwrap();
        let has_ready = model
            .open
            .values()
            .any(|o| model.state(o, self.now) == PendingState::Ready && !model.is_shuffled(o));
        if model.may_be_old_debt(stats.waits_for, None, self.now) {
            expected.waits_for = stats.waits_for;
        } else if has_ready || stats.waits_for.is_some() {
            expected.waits_for = model.binding_limit(None, self.now);
        }
        let due = model.open.values().filter(|o| model.state(o, self.now) != PendingState::Delayed);
        expected.oldest_due_age = due.map(|open| secs(self.now - open.due_since)).max();
        // Messages whose delays ended before any call saw them are taken to be due in log order.
        if model.open.values().any(|it| it.record.available_at > it.record.published_at) {
            assert!(stats.oldest_due_age <= expected.oldest_due_age);
            expected.oldest_due_age =
                expected.oldest_due_age.and(stats.oldest_due_age.or(Some(TICK)));
        }
        expected.workers = Some(0);
        assert_eq!(stats, expected);
    }

    fn check_pending(&self, name: Name) {
        let model = &self.topic.subscriptions[name];
        let listed = self.w.pending(T, name, 20).unwrap();
        assert_eq!(listed.len(), model.open.len().min(20));
        for (pending, open) in listed.iter().zip(model.open.values()) {
            let due_at = (open.due > self.now).then(|| self.time(open.due));
            assert_eq!(
                (pending.offset, pending.attempt, pending.due_at),
                (open.record.offset, open.attempt, due_at)
            );
            if pending.state == PendingState::Ready {
                model.check_limit(pending.waits_for, open.record.label.tenant, self.now);
            }
            if due_at.is_some() || !model.is_shuffled(open) {
                assert_eq!(pending.state, model.state(open, self.now), "{pending:?}");
            }
        }
    }

    fn is_live(&self, number: usize) -> bool {
        let (name, offset, _) = self.receipts[number];
        let open = self.topic.subscriptions.get(name).and_then(|model| model.open.get(&offset));
        open.is_some_and(|open| open.receipt == Some(number))
    }

    /// A redriven message may have taken the key from a lease that has expired.
    fn may_be_void(&self, number: usize) -> bool {
        let (name, offset, _) = self.receipts[number];
        !self.is_live(number) || {
            let model = &self.topic.subscriptions[name];
            model.is_shuffled(&model.open[&offset]) && model.open[&offset].due <= self.now
        }
    }

    fn pick(&self, picks: &[Pick]) -> Vec<usize> {
        let any: Vec<_> = (0..self.receipts.len()).rev().collect();
        let live: Vec<_> = any.iter().copied().filter(|&number| self.is_live(number)).collect();
        let one = |pick: &Pick| match *pick {
            Pick::Live(index) => live.get(index % live.len().max(1)),
            Pick::Any(index) => any.get(index % any.len().max(1)),
        };
        picks.iter().filter_map(one).copied().collect()
    }

    fn accept(&mut self, number: usize, how: How, answer: bool) {
        let ((name, offset, _), now) = (self.receipts[number].clone(), self.now);
        if answer {
            assert!(self.is_live(number), "a stale receipt for offset {offset} worked");
            self.model(name).settle(offset, how, now);
        } else {
            let is_late_under_cap = self.is_live(number)
                && matches!(how, How::Extend(_))
                && self.model(name).flow.has_caps()
                && self.model(name).open[&offset].due <= now;
            assert!(
                self.may_be_void(number) || is_late_under_cap,
                "a live receipt for offset {offset} was refused"
            );
        }
    }

    fn settle(&mut self, pick: Pick, how: How) {
        let Some(number) = self.pick(&[pick]).pop() else { return };
        let receipt = &self.receipts[number].2;
        let answer = match how {
            How::Ack => self.w.ack_message(receipt),
            How::Nack(delay) => self.w.nack_message(receipt, after(delay)),
            How::Reject => self.w.reject_message(receipt, None),
            How::Extend(visibility) => self.w.extend_message(receipt, secs(visibility)),
            How::Release => self.w.release_message(receipt),
            How::Postpone(delay, scope) => {
                self.w.release_message_after(receipt, secs(delay), scope)
            }
        };
        self.accept(number, how, answer.unwrap());
    }

    fn settle_many(&mut self, numbers: &[usize], nack: Option<Seconds>) {
        let receipts = numbers.iter().map(|&number| &self.receipts[number].2);
        let answers = match nack {
            Some(delay) => self.w.nack_messages(receipts, after(delay)).unwrap(),
            None => self.w.ack_messages(receipts).unwrap(),
        };
        assert_eq!(answers.len(), numbers.len());
        for (&number, answer) in numbers.iter().zip(answers) {
            self.accept(number, nack.map_or(How::Ack, How::Nack), answer);
        }
    }

    fn ack_and_publish(&mut self, picks: &[Pick], items: &[Item]) {
        let numbers = BTreeSet::from_iter(self.pick(picks));
        let (outgoing, payloads) = self.outgoing(items);
        let receipts = numbers.iter().map(|&number| &self.receipts[number].2);
        let answer = self.w.ack_and_publish(receipts, T, outgoing);
        if !self.w.can(Capability::AckAndPublish) {
            fails(ErrorCode::Unsupported, answer);
        } else if answer.unwrap() {
            numbers.iter().for_each(|&number| self.accept(number, How::Ack, true));
            for (item, payload) in items.iter().zip(payloads) {
                self.topic.publish(item, payload, self.now);
            }
        } else {
            assert!(numbers.iter().any(|&number| self.may_be_void(number)));
        }
    }
}
