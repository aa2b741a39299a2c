//! The application's calls, and the checks of their answers.

use ackline_backend::Received;
use ackline_rules::delivery::lease::Request;
use ackline_rules::delivery::record::Stored;
use ackline_rules::delivery::rows::{Delivery, Token};
use ackline_rules::delivery::settle::Action;
use ackline_rules::time::SECOND;

use super::World;
use super::log::{Name, Truth};
use crate::owned::{Ticket, TicketStatus};
use crate::state::Taken;

/// A message that the application was given. Its lease may be long over.
#[derive(Clone, Copy)]
pub struct Held {
    name: Name,
    delivery: Delivery,
    attempt: u32,
}

/// One partition's part of a call, waiting for its commit.
pub struct Call {
    pub ticket: Ticket,
    pub effect: Effect,
}

pub enum Effect {
    /// Each with why it would be wrong to hand it out, if it would.
    Lease(Vec<(Held, Option<&'static str>)>),
    Ack(Vec<Name>),
    Letters(Vec<Name>),
}

pub fn name_of(partition: i32, message: &Stored) -> Name {
    let serial = u64::from_be_bytes(message.record.payload().try_into().unwrap());
    Name { partition, offset: message.offset, serial }
}

impl World {
    pub fn truth(&mut self, name: Name) -> Option<&mut Truth> {
        self.logs[name.partition as usize].truth(name)
    }

    pub fn lease(&mut self, member: usize, limit: usize) {
        let visibility = self.dice.pick(&[SECOND, 8 * SECOND]);
        let plain = Request::new(limit, visibility, Token::for_run(self.dice.throw()));
        let request = Request { is_busy: self.dice.one_in(2), ..plain };
        let Taken { leased, tickets, .. } =
            self.members[member].state.lease(self.now, &request).unwrap();
        let held = |message: &Received| Held {
            name: name_of(message.provenance.partition as i32, &message.stored),
            delivery: Delivery {
                token: message.lease.unwrap().token,
                offset: message.stored.offset,
            },
            attempt: message.attempt,
        };
        let all: Vec<_> = leased.messages.iter().map(held).collect();
        for ticket in tickets {
            if self.members[member].state.status(&ticket) != TicketStatus::Waiting {
                self.count("lease paid in advance");
            }
            let own = all.iter().filter(|held| held.name.partition == ticket.partition);
            let effect = Effect::Lease(own.map(|&held| (held, self.objection(held))).collect());
            self.members[member].calls.push(Call { ticket, effect });
        }
    }

    fn objection(&mut self, Held { name, attempt, .. }: Held) -> Option<&'static str> {
        let truth = self.truth(name)?;
        if truth.is_confirmed {
            return Some("it returns after a confirmed ack");
        }
        if attempt <= truth.attempts && !truth.may_be_forgotten {
            return Some("it repeats an attempt");
        }
        let key = truth.key;
        let key = key.filter(|_| self.settings.ordered)?;
        let mut earlier = self.logs[name.partition as usize].records.range(..name.offset);
        let overtakes = earlier.any(|(_, truth)| truth.key == Some(key) && !truth.may_be_settled());
        overtakes.then_some("it overtakes an unsettled record of its key")
    }

    /// Some of the messages are kept, to be settled again with a stale receipt.
    pub fn settle_some(&mut self, member: usize) {
        let delay = self.dice.pick(&[0, 0, SECOND]);
        let action = match self.dice.below(12) {
            0..7 => Action::Ack,
            7..9 => {
                Action::Nack { delay, reason: None, detail: None, together: self.dice.one_in(4) }
            }
            9 => Action::Release,
            10 if self.scale < 100 => {
                Action::Reject { reason: None, detail: None, together: false }
            }
            _ => Action::Extend { visibility: SECOND },
        };
        let (odds, mut chosen) = (self.dice.between(1, 3), Vec::new());
        self.members[member].held.retain(|&held| {
            let is_chosen = self.dice.one_in(odds);
            chosen.extend(is_chosen.then_some(held));
            !is_chosen || self.dice.one_in(8)
        });
        self.settle(member, chosen, &action);
    }

    pub fn settle(&mut self, member: usize, mut held: Vec<Held>, action: &Action) {
        let deliveries: Vec<_> = held.iter().map(|held| held.delivery).collect();
        let (outcomes, tickets) =
            self.members[member].state.settle(self.now, &deliveries, action).unwrap();
        let mut outcomes = outcomes.into_iter();
        held.retain(|_| outcomes.next().flatten().is_some());
        for &Held { name, attempt, .. } in &held {
            match (action, self.truth(name)) {
                (Action::Ack, Some(truth)) => truth.acks += 1,
                (Action::Release, Some(truth)) => truth.attempts = truth.attempts.min(attempt - 1),
                (Action::Reject { .. }, Some(truth)) => truth.was_rejected = true,
                _ => {}
            }
        }
        for ticket in tickets.into_iter().filter(|_| *action == Action::Ack) {
            let names = held.iter().map(|held| held.name);
            let effect =
                Effect::Ack(names.filter(|name| name.partition == ticket.partition).collect());
            self.members[member].calls.push(Call { ticket, effect });
        }
    }

    /// Ends each call whose ticket has an outcome.
    pub fn hear_answers(&mut self, member: usize) {
        for call in std::mem::take(&mut self.members[member].calls) {
            match self.members[member].state.status(&call.ticket) {
                TicketStatus::Waiting => self.members[member].calls.push(call),
                TicketStatus::Stored => self.answer(member, call.effect, Some(true)),
                TicketStatus::Lost => self.answer(member, call.effect, Some(false)),
                TicketStatus::Failed(_) => self.answer(member, call.effect, None),
            }
        }
    }

    /// `is_stored` is `None` for an error, after which either may be so.
    fn answer(&mut self, member: usize, effect: Effect, is_stored: Option<bool>) {
        match (effect, is_stored) {
            (Effect::Lease(all), Some(true)) => {
                for (held, objection) in all {
                    assert_eq!(objection, None, "{:?} is handed out", held.name);
                    let event = if held.attempt > 1 { "redelivery" } else { "first delivery" };
                    self.learn(event, &[held.name], |truth| {
                        truth.attempts = truth.attempts.max(held.attempt);
                    });
                    self.members[member].held.push(held);
                }
            }
            (Effect::Lease(all), None) => {
                self.settle(member, all.iter().map(|(held, _)| *held).collect(), &Action::Release);
            }
            (Effect::Ack(names), Some(true)) => {
                self.learn("confirmed ack", &names, |truth| truth.is_confirmed = true);
            }
            (Effect::Ack(names), Some(false)) => {
                self.learn("ack refused by a rebalance", &names, |truth| truth.acks -= 1);
            }
            (Effect::Ack(names), None) => self.learn("ack of unknown fate", &names, |_| ()),
            (Effect::Letters(names), Some(true)) => {
                self.learn("dead letter", &names, |truth| truth.is_confirmed = true);
            }
            (Effect::Lease(_) | Effect::Letters(_), _) => {}
        }
    }

    fn learn(&mut self, event: &'static str, names: &[Name], change: impl Fn(&mut Truth)) {
        for &name in names {
            self.count(event);
            self.truth(name).map(&change);
            self.logs[name.partition as usize].check(name.offset);
        }
    }
}
