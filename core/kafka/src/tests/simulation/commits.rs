//! The committer's and the dead-letter producer's work, in steps between which anything may happen.

use rdkafka::error::RDKafkaErrorCode as Code;

use super::World;
use super::calls::{Call, Effect, name_of};
use super::log::Name;
use crate::errors;
use crate::owned::{Commit, CommitReply, Ticket};

/// A commit that is under way.
pub struct Round {
    commits: Vec<Commit>,
    /// Once it has reached the coordinator, or has been lost.
    answers: Option<Vec<CommitReply>>,
}

/// Dead letters that have reached their topic, unknown to their member.
pub struct SentLetters {
    ticket: Ticket,
    names: Vec<Name>,
}

impl Round {
    pub fn covers(&self, number: i32) -> bool {
        self.commits.iter().any(|commit| commit.ticket.partition == number)
    }
}

impl World {
    /// Stores all of the member's changes without a fault, and answers its calls.
    pub fn commit(&mut self, member: usize) {
        for _ in 0..2 {
            self.advance_commit(member, false);
            while self.members[member].round.is_some() {
                self.advance_commit(member, false);
            }
        }
        self.hear_answers(member);
    }

    pub fn advance_commit(&mut self, member: usize, may_fail: bool) {
        let round = self.members[member].round.take();
        let state = &mut self.members[member].state;
        self.members[member].round = match round {
            None => Some(Round { commits: state.begin_commit(), answers: None }),
            Some(Round { commits, answers: None }) => {
                let answers = commits.iter().map(|each| self.coordinate(member, each, may_fail));
                Some(Round { answers: Some(answers.collect()), commits })
            }
            Some(Round { commits, answers: Some(answers) }) => {
                commits
                    .iter()
                    .zip(answers)
                    .for_each(|(each, answer)| state.end_commit(each, answer));
                None
            }
        };
    }

    /// Like Kafka's coordinator, it checks that the sender is a member, and not what it owns.
    fn coordinate(&mut self, member: usize, commit: &Commit, may_fail: bool) -> CommitReply {
        let error = |code| errors::from_code("commit", code);
        let luck = if may_fail { self.dice.below(10) } else { u64::MAX };
        match luck {
            0 => return CommitReply::Unknown(error(Code::RequestTimedOut)),
            _ if self.members[member].is_expelled => {
                return CommitReply::Refused(error(Code::UnknownMemberId));
            }
            1 => return CommitReply::Refused(error(Code::RebalanceInProgress)),
            2 => return CommitReply::Unknown(error(Code::GroupAuthorizationFailed)),
            _ => {}
        }
        let events = self.logs[commit.ticket.partition as usize].store(&commit.progress);
        events.into_iter().for_each(|event| self.count(event));
        if luck < 5 {
            self.count("lost reply");
            return CommitReply::Unknown(error(Code::BrokerTransportFailure));
        }
        CommitReply::Stored
    }

    pub fn advance_letters(&mut self, member: usize, may_fail: bool) {
        let Some(SentLetters { ticket, names }) = self.members[member].sent_letters.take() else {
            return self.send_letters(member, may_fail);
        };
        let member = &mut self.members[member];
        if let Some(owned) = member.state.issuer_of(&ticket) {
            let offsets: Vec<_> = names.iter().map(|name| name.offset).collect();
            owned.partition.letters_stored(self.now, &offsets).unwrap();
            member.calls.push(Call { ticket: owned.ticket(), effect: Effect::Letters(names) });
        }
    }

    fn send_letters(&mut self, member: usize, may_fail: bool) {
        let mut all = self.members[member].state.owned.values();
        let Some(owned) = all.find(|owned| !owned.partition.pending_letters.is_empty()) else {
            return;
        };
        let (ticket, mut names) = (owned.ticket(), Vec::new());
        for letter in owned.partition.pending_letters.values().map(|pending| &pending.letter) {
            if may_fail && self.dice.one_in(3) {
                continue;
            }
            let name = name_of(ticket.partition, &letter.message);
            if let Some(truth) = self.logs[ticket.partition as usize].truth(name) {
                let is_due = truth.was_rejected || self.settings.is_last(letter.attempt);
                assert!(is_due, "{name:?} dies with attempts left");
                truth.has_letter = true;
            }
            names.push(name);
        }
        self.members[member].sent_letters = Some(SentLetters { ticket, names });
    }
}
