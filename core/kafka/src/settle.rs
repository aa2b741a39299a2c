//! Settling. All the settlements of one call are applied in memory under one lock, so that they
//! share the next batch of dead letters and the next commit. Each then gets an answer of its own.

use ackline_backend::{Deadline, Notifier, Settled, Settlement};
use ackline_rules::delivery::rows::Offset;
use ackline_rules::delivery::settle::Action;
use ackline_rules::{Error, Result};

use crate::group::Group;
use crate::owned::Ticket;
use crate::partition;
use crate::state::{Applied, State};

/// A settlement that is applied in memory, and not yet known to be stored.
struct Unconfirmed {
    settled: Settled,
    /// One for each partition whose commit it needs.
    tickets: Vec<Ticket>,
    /// For each ticket, the offsets whose dead letters must be stored before that commit.
    letters: Vec<Vec<Offset>>,
}

pub fn settle(
    group: &Group,
    settlements: &[Settlement],
    deadline: &Deadline,
) -> Vec<Result<Settled>> {
    let mut state = group.lock();
    let applied = state.settle_all(group.now(), settlements);
    let applied: Vec<Result<_>> = (applied.into_iter().zip(settlements))
        .map(|(applied, settlement)| Ok(Unconfirmed::new(&mut state, settlement, applied?)))
        .collect();
    drop(state);
    group.notifier.notify();
    // The member keeps the change and goes on trying to store it, whatever the caller is told.
    let unknown = |error: Error| error.with_maybe_applied(true);
    let with_letters: Vec<_> = (applied.into_iter())
        .map(|each| each?.wait_for_letters(group, deadline).map_err(unknown))
        .collect();
    (with_letters.into_iter().zip(settlements))
        .map(|(each, settlement)| each?.confirm(group, settlement, deadline).map_err(unknown))
        .collect()
}

impl Unconfirmed {
    fn new(state: &mut State, settlement: &Settlement, (settled, mut tickets): Applied) -> Self {
        // The end of a lease is not stored, so an extend needs no commit. Every other call waits
        // even if it changed nothing, because it may repeat an ack that is not stored yet.
        if matches!(settlement.action, Action::Extend { .. }) {
            tickets.clear();
        }
        let makes_letters =
            matches!(settlement.action, Action::Nack { .. } | Action::Reject { .. });
        let letters_of = |ticket: &Ticket| {
            let Some(owned) = state.issuer_of(ticket).filter(|_| makes_letters) else {
                return Vec::new();
            };
            (settlement.deliveries.iter())
                .filter(|delivery| partition::number_in(delivery.token) == ticket.partition)
                .map(|delivery| delivery.offset)
                .filter(|offset| owned.partition.pending_letters.contains_key(offset))
                .collect()
        };
        Self { settled, letters: tickets.iter().map(letters_of).collect(), tickets }
    }

    fn wait_for_letters(mut self, group: &Group, deadline: &Deadline) -> Result<Self> {
        for (ticket, offsets) in self.tickets.iter_mut().zip(&self.letters) {
            if !offsets.is_empty() {
                ticket.version = group.wait_for_letters(ticket, offsets, deadline)?;
            }
        }
        Ok(self)
    }

    fn confirm(
        mut self,
        group: &Group,
        settlement: &Settlement,
        deadline: &Deadline,
    ) -> Result<Settled> {
        let lost = group.confirm(group.lock(), &self.tickets, deadline)?;
        for (delivery, end) in settlement.deliveries.iter().zip(&mut self.settled) {
            end.take_if(|_| lost.contains(&partition::number_in(delivery.token)));
        }
        Ok(self.settled)
    }
}
