//! Members of one group, with the real offset logic, against a model of Kafka on virtual time.
//!
//! A seed decides everything. `ACKLINE_SEED` replays one, and `ACKLINE_RUNS` says how many to run.

mod calls;
mod commits;
mod dice;
mod faults;
mod log;

use std::collections::BTreeMap;
use std::panic::catch_unwind;

use ackline_rules::SubscribeOptions;
use ackline_rules::delivery::rows::Offset;
use ackline_rules::delivery::settle::Action;
use ackline_rules::delivery::subscription::SubscriptionState;
use ackline_rules::time::{Micros, SECOND};

use self::calls::{Call, Held};
use self::commits::{Round, SentLetters};
use self::dice::Dice;
use self::log::Log;
use super::{fetched, setting};
use crate::owned::Owned;
use crate::partition::Partition;
use crate::state::State;
use crate::takeover;

const MEMBERS: usize = 3;

/// What a run must have met for its passing to mean something.
const EVENTS: [&str; 13] = [
    "lease paid in advance",
    "confirmed ack",
    "ack of unknown fate",
    "ack refused by a rebalance",
    "redelivery",
    "dead letter",
    "lost reply",
    "crash",
    "inherited attempts",
    "truncation under an owner",
    "truncation before a takeover",
    "metadata near its limit",
    "attempts beyond the metadata",
];

type Counts = BTreeMap<&'static str, u64>;

/// One process.
struct Member {
    state: State,
    /// Where librdkafka fetches next in each partition.
    positions: BTreeMap<i32, Offset>,
    /// The group has moved on without it, and it has yet to hear.
    is_expelled: bool,
    round: Option<Round>,
    sent_letters: Option<SentLetters>,
    /// The application's calls that wait for a commit, and the messages that it was given.
    calls: Vec<Call>,
    held: Vec<Held>,
}

impl Member {
    fn new(settings: &SubscriptionState) -> Self {
        Self {
            state: State::new(settings.clone()),
            positions: BTreeMap::new(),
            is_expelled: false,
            round: None,
            sent_letters: None,
            calls: Vec::new(),
            held: Vec::new(),
        }
    }
}

struct World {
    dice: Dice,
    now: Micros,
    settings: SubscriptionState,
    /// The most records that one step appends, fetches or leases.
    scale: u64,
    widest_gap: u64,
    logs: Vec<Log>,
    members: Vec<Member>,
    counts: Counts,
}

impl World {
    fn run(seed: u64) -> Counts {
        let mut dice = Dice::new(seed);
        // A few runs fill the window: densely, or with gaps that take the most room.
        let (scale, widest_gap, backlog, steps) = match seed % 50 {
            0 => (8000, 0, 22_000, 150),
            10 | 30 => (1000, 1 << dice.between(5, 24), 2500, 250),
            1 | 11 | 21 | 31 | 41 => (90, dice.pick(&[0, 3]), 300, 400),
            _ => (dice.pick(&[3, 12]), dice.pick(&[0, 3, 200]), 0, 600),
        };
        let is_small = scale < 100;
        let settings = SubscriptionState {
            max_attempts: if is_small { dice.pick(&[0, 1, 2, 5]) } else { 0 },
            ordered: is_small && dice.one_in(3),
            ..SubscriptionState::new(&SubscribeOptions::default())
        };
        let partitions = if is_small { dice.between(1, 3) } else { 1 };
        let logs = (0..partitions).map(|_| Log::starting_at(dice.pick(&[0, 1 << 40]))).collect();
        let members = (0..MEMBERS).map(|_| Member::new(&settings)).collect();
        let counts = Counts::new();
        let mut world =
            Self { dice, now: SECOND, settings, scale, widest_gap, logs, members, counts };
        (0..partitions).for_each(|number| world.append(number as i32, backlog / partitions));
        (0..steps).for_each(|_| world.step());
        world.drain();
        world.counts
    }

    fn step(&mut self) {
        let number = self.dice.index(self.logs.len()) as i32;
        let anyone = self.dice.index(MEMBERS);
        let member = self.owner_of(number).filter(|_| !self.dice.one_in(5)).unwrap_or(anyone);
        let size = self.dice.between(1, self.scale);
        match self.dice.below(100) {
            0..5 => self.append(number, size.min(12)),
            5..16 => self.fetch(member, number, 3 * size),
            16..20 if (32..100).contains(&self.scale) => self.work_briskly(member, number),
            16..29 => self.lease(member, size as usize),
            29..43 => self.settle_some(member),
            43..53 => self.hear_answers(member),
            53..67 => self.advance_commit(member, true),
            67..77 => self.commit(member),
            77..81 => self.advance_letters(member, true),
            81..86 => self.pass_time(member),
            86..92 => self.assign(anyone, number),
            92..96 => self.follow_rebalance(anyone),
            _ => self.strike(member, number),
        }
    }

    /// Once the faults stop, every record must come to be settled and committed.
    fn drain(&mut self) {
        (1..MEMBERS).for_each(|member| self.crash(member));
        self.commit(0);
        self.follow_rebalance(0);
        let records: usize = self.logs.iter().map(|log| log.records.len()).sum();
        for _ in 0..100 + 3 * records {
            self.follow_rebalance(0);
            for number in 0..self.logs.len() as i32 {
                self.assign(0, number);
                self.fetch(0, number, u64::MAX);
            }
            self.now += 10 * SECOND;
            self.lease(0, 10_000);
            self.commit(0);
            let held = std::mem::take(&mut self.members[0].held);
            self.settle(0, held, &Action::Ack);
            (0..2).for_each(|_| self.advance_letters(0, false));
            self.commit(0);
            if self.logs.iter().all(Log::is_drained) {
                return;
            }
        }
        panic!("the backlog does not drain");
    }

    /// The loop of a busy consumer, which gets attempts stored in advance. It may end at any point.
    fn work_briskly(&mut self, member: usize, number: i32) {
        (0..self.logs.len()).for_each(|number| self.append(number as i32, 60));
        for _ in 0..self.dice.between(2, 5) {
            (0..self.logs.len()).for_each(|number| self.fetch(member, number as i32, 200));
            self.lease(member, 40);
            self.commit(member);
            let held = std::mem::take(&mut self.members[member].held);
            self.settle(member, held, &Action::Ack);
            (0..self.dice.between(1, 6)).for_each(|_| self.advance_commit(member, true));
        }
        // It freezes, another member works on its partition, and it wakes to lease again.
        if self.dice.one_in(3) {
            let heir = (member + 1) % MEMBERS;
            self.expel(member);
            self.assign(heir, number);
            self.work_briskly(heir, number);
            self.lease(member, 40);
        }
    }

    fn pass_time(&mut self, member: usize) {
        self.now += self.dice.pick(&[100, 5000, SECOND, 4 * SECOND]);
        self.members[member].state.drop_lapsed_advances(self.now);
    }

    fn count(&mut self, event: &'static str) {
        *self.counts.entry(event).or_default() += 1;
    }

    fn owner_of(&self, number: i32) -> Option<usize> {
        let owns =
            |member: &Member| !member.is_expelled && member.state.owned.contains_key(&number);
        self.members.iter().position(owns)
    }

    /// Gaps stand for transaction markers and aborted records.
    fn append(&mut self, number: i32, count: u64) {
        let log = &mut self.logs[number as usize];
        for _ in 0..count {
            log.append(self.dice.pick(&[None, Some(0), Some(1), Some(2)]));
            log.end += self.dice.between(0, self.widest_gap);
        }
    }

    fn fetch(&mut self, member: usize, number: i32, most: u64) {
        let (log, Member { state, positions, .. }) =
            (&self.logs[number as usize], &mut self.members[member]);
        let owned = state.owned.get_mut(&number).filter(|owned| !owned.partition.is_full());
        let (Some(owned), Some(position)) = (owned, positions.get_mut(&number)) else { return };
        for (&offset, truth) in log.records.range(*position..).take(most as usize) {
            let key = truth.key.as_ref().map(std::slice::from_ref);
            owned.receive(&self.settings, fetched(offset, key, &truth.serial.to_be_bytes()));
            *position = offset + 1;
        }
        if log.records.range(*position..).next().is_none() {
            *position = log.end;
            owned.partition.fetched_to = owned.partition.fetched_to.max(log.end);
        }
        owned.partition.admit(self.now).unwrap();
    }

    /// librdkafka hands a partition over only once its former owner's commit has been answered.
    fn can_assign(&self, member: usize, number: i32) -> bool {
        let is_committing = |member: &Member| {
            !member.is_expelled && member.round.as_ref().is_some_and(|round| round.covers(number))
        };
        self.owner_of(number).is_none()
            && !self.members[member].is_expelled
            && !self.members.iter().any(is_committing)
    }

    fn assign(&mut self, member: usize, number: i32) {
        if !self.can_assign(member, number) {
            return;
        }
        let log = &self.logs[number as usize];
        let progress =
            takeover::progress(log.committed.as_ref(), None, log.low..log.end, "", drop).unwrap();
        if progress.open.values().any(|&attempts| attempts > 0) {
            self.count("inherited attempts");
        }
        let member = &mut self.members[member];
        member.positions.insert(number, progress.committed);
        let mut partition = Partition::new(number, &self.settings, progress);
        let is_cramped = self.scale < 32 && self.dice.one_in(3);
        partition.byte_budget = if is_cramped { 1000 } else { 96 << 20 };
        member.state.owned.insert(number, Owned::new(partition));
    }
}

#[test]
fn no_fault_loses_a_record_repeats_a_confirmed_ack_or_forgets_an_attempt() {
    let only = setting::<u64>("ACKLINE_SEED");
    let seeds = only.map_or(1..=setting("ACKLINE_RUNS").unwrap_or(200), |seed| seed..=seed);
    let mut counts = Counts::new();
    for seed in seeds.clone() {
        let Ok(seen) = catch_unwind(|| World::run(seed)) else {
            panic!("replay this failure with ACKLINE_SEED={seed}");
        };
        seen.into_iter().for_each(|(event, count)| *counts.entry(event).or_default() += count);
    }
    println!("{counts:#?}");
    if seeds.count() >= 200 {
        let missing: Vec<_> = EVENTS.iter().filter(|&event| !counts.contains_key(event)).collect();
        assert!(missing.is_empty(), "no run met {missing:?}");
    }
}

#[test]
fn a_seed_always_gives_the_same_run() {
    assert_eq!(World::run(7), World::run(7));
    assert_ne!(World::run(7), World::run(8));
}
