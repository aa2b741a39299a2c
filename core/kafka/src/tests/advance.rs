//! When attempts are stored ahead of their leases, and that unused ones are given back.

use ackline_rules::SubscribeOptions;
use ackline_rules::delivery::lease::Request;
use ackline_rules::delivery::rows::Token;
use ackline_rules::delivery::settle::Action;
use ackline_rules::delivery::subscription::SubscriptionState;
use ackline_rules::time::{Micros, SECOND};

use super::fetched;
use crate::lease::deliveries;
use crate::owned::{CommitReply, Owned, TicketStatus};
use crate::partition::Partition;
use crate::progress::Progress;
use crate::state::State;

struct Worker {
    state: State,
    now: Micros,
}

impl Worker {
    fn new(partitions: i32, options: SubscribeOptions) -> Self {
        let mut settings = SubscriptionState::new(&options);
        settings.configure("g", &options).unwrap();
        let mut state = State::new(settings);
        for number in 0..partitions {
            let mut partition = Partition::new(number, &state.settings, Progress::at(0));
            (0..1000).for_each(|offset| partition.receive(fetched(offset, None, b"x")));
            partition.admit(0).unwrap();
            state.owned.insert(number, Owned::new(partition));
        }
        Self { state, now: 0 }
    }

    fn commit(&mut self) {
        for commit in self.state.begin_commit() {
            self.state.end_commit(&commit, CommitReply::Stored);
        }
    }

    /// Leases and acks `rounds` times. Returns how many of the leases had to wait for a commit.
    fn work(&mut self, rounds: usize, limit: usize, pause: Micros) -> usize {
        let round = |_: &usize| {
            self.now += pause;
            let request = Request::new(limit, SECOND, Token::for_run(0));
            let taken = self.state.lease(self.now, &request).unwrap();
            let waits = taken
                .tickets
                .iter()
                .any(|ticket| self.state.status(ticket) == TicketStatus::Waiting);
            self.commit();
            assert!(taken.leased.messages.iter().all(|message| message.attempt == 1));
            self.state.settle(self.now, &deliveries(&taken.leased), &Action::Ack).unwrap();
            self.commit();
            waits
        };
        (0..rounds).filter(round).count()
    }

    /// How many records a crash would cost an attempt.
    fn charged(&self) -> usize {
        self.state.owned.values().map(|owned| owned.partition.progress().open.len()).sum()
    }
}

#[test]
fn in_a_quick_loop_only_the_first_two_leases_wait_and_two_more_are_charged() {
    for partitions in [1, 2, 5] {
        let mut worker = Worker::new(partitions, SubscribeOptions::new());
        assert_eq!((worker.work(12, 50, 1000), worker.charged()), (2, 100));
    }
}

#[test]
fn small_slow_ordered_and_single_attempt_leases_get_no_advance() {
    let usual = SubscribeOptions::new;
    let cases = [
        (usual(), 31, 1000),
        (usual(), 50, SECOND / 10),
        (usual().ordered(true), 50, 1000),
        (usual().max_attempts(1), 50, 1000),
    ];
    for (options, limit, pause) in cases {
        let mut worker = Worker::new(1, options);
        assert_eq!((worker.work(6, limit, pause), worker.charged()), (6, 0));
    }
}

#[test]
fn an_unused_advance_is_given_back_when_it_lapses_or_its_partition_leaves() {
    let ends: [fn(&mut State); 2] = [
        |state| assert!(state.drop_lapsed_advances(SECOND)),
        |state| state.owned.values_mut().for_each(Owned::depart),
    ];
    for end in ends {
        let mut worker = Worker::new(1, SubscribeOptions::new());
        worker.work(3, 50, 1000);
        end(&mut worker.state);
        let commits = worker.state.begin_commit();
        assert_eq!(
            Vec::from_iter(commits.into_iter().map(|each| each.progress)),
            [Progress::at(150)]
        );
    }
}
