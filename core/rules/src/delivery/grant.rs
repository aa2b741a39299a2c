//! Putting the messages that a lease has chosen into runs, and what the lease answers.

use super::chunk::expected;
use super::followers::Turn;
use super::lease::Request;
use super::ledger::Ledger;
use super::page::{Entry, Phase};
use super::record::Stored;
use super::rows::{Chunk, Delivery, Members, Offset, RunKind, Token};
use super::runs::OpenRun;
use crate::Result;
use crate::time::Micros;

/// A message this far from the one before starts a new run, so that no run is mostly empty bits.
const WIDEST_GAP: u64 = 1024;

#[derive(Debug)]
pub struct Granted {
    pub delivery: Delivery,
    pub attempt: u32,
    pub turn: Turn,
    /// `None` if it is left for the store to pick.
    pub message: Option<Stored>,
}

#[derive(Default)]
pub struct LeaseResult {
    pub now: Micros,
    pub granted: Vec<Granted>,
    /// The one message granted is an isolated retry: nothing may run beside it.
    pub isolated: bool,
    /// Nothing was granted, because an isolated retry is next and the caller is busy.
    pub isolated_waiting: bool,
    /// Other consumers have lately asked this ordered subscription for messages.
    pub is_shared: bool,
    /// When an empty lease is worth trying again. At once, if this step left work undone.
    pub next_due: Micros,
}

impl LeaseResult {
    /// The offsets, ascending, whose messages the store is to pick.
    pub fn unread(&self) -> Vec<Offset> {
        let unread = self.granted.iter().filter(|granted| granted.message.is_none());
        let mut offsets: Vec<_> = unread.map(|granted| granted.delivery.offset).collect();
        offsets.sort_unstable();
        offsets
    }

    /// Fills in what the store picked. The messages that did not fit its read stay `None`.
    pub fn complete(&mut self, chunks: &[Chunk]) -> Result<()> {
        let mut unread: Vec<_> =
            self.granted.iter_mut().filter(|it| it.message.is_none()).collect();
        if !unread.is_empty() {
            unread.sort_by_key(|granted| granted.delivery.offset);
            let offsets: Vec<_> = unread.iter().map(|granted| granted.delivery.offset).collect();
            for (granted, message) in unread.into_iter().zip(expected(chunks, &offsets)?) {
                granted.message = Some(message);
            }
        }
        Ok(())
    }
}

/// A message chosen for the lease.
pub(super) struct Choice {
    pub offset: Offset,
    pub message: Option<Stored>,
    /// It has an entry.
    pub is_parked: bool,
    /// The offset of the message before it in its line, if it is a follower.
    pub follows: Option<Offset>,
}

impl Ledger<'_> {
    pub(super) fn grant(
        &mut self,
        chosen: Vec<Choice>,
        request: &Request,
        mut outcome: LeaseResult,
    ) -> LeaseResult {
        if let [Choice { offset, follows: None, .. }] = chosen[..] {
            let is_last = self.state.is_last(self.next_attempt(offset));
            outcome.isolated = !request.is_busy && (is_last || self.must_be_isolated(offset));
        }
        let tokens = self.make_runs(&chosen, request, outcome.isolated);
        for (Choice { offset, message, follows, .. }, token) in chosen.into_iter().zip(tokens) {
            let (mut attempt, mut turn) = (1, Turn::Unordered);
            if token.kind() != Some(RunKind::Plain) {
                let before = self.entry(offset).cloned().unwrap_or_default();
                attempt = before.attempt.saturating_add(1);
                turn = match follows.and_then(|ahead| self.link(ahead, offset)) {
                    Some(ahead) => Turn::After(ahead),
                    None if before.line.is_some() => Turn::First,
                    None => Turn::Unordered,
                };
                let entry = Entry {
                    phase: Phase::InRun,
                    attempt,
                    returned: true,
                    token: Some(token),
                    holder: None,
                    was_isolated: outcome.isolated,
                    follower: None,
                    ..before
                };
                self.put_entry(offset, entry);
            }
            let delivery = Delivery { token, offset };
            outcome.granted.push(Granted { delivery, attempt, turn, message });
        }
        outcome
    }

    fn next_attempt(&self, offset: Offset) -> u32 {
        self.entry(offset).map_or(0, |entry| entry.attempt).saturating_add(1)
    }

    /// Records that `follower` follows the message at `offset`, whose delivery it returns.
    fn link(&mut self, offset: Offset, follower: Offset) -> Option<Delivery> {
        let entry = self.entry_mut(offset)?;
        entry.follower = Some(follower);
        Some(Delivery { token: entry.token?, offset })
    }

    /// Returns each choice's token.
    fn make_runs(&mut self, chosen: &[Choice], request: &Request, isolated: bool) -> Vec<Token> {
        let with_entries = if self.state.ordered { RunKind::Ordered } else { RunKind::Parked };
        let key_batch = request.followers.map_or(1, |followers| followers.key_batch);
        let until = self.now + request.visibility;
        // A plain run cannot record that an attempt was isolated.
        let has_entry = |place: usize| chosen[place].is_parked || isolated;
        let mut places: Vec<_> = (0..chosen.len()).collect();
        places.sort_by_key(|&place| (has_entry(place), chosen[place].offset));

        let (mut tokens, mut rest) = (vec![request.token; chosen.len()], &places[..]);
        for number in 0.. {
            let Some(&start) = rest.first() else { break };
            let first = chosen[start].offset;
            let (kind, key_batch) = match has_entry(start) {
                true => (with_entries, key_batch),
                false => (RunKind::Plain, 1),
            };
            let token = request.token.sibling(number, kind);
            let (mut run, mut last) =
                (OpenRun::new(first, until, request.holder, key_batch), first);
            while let [place, later @ ..] = rest
                && has_entry(*place) == has_entry(start)
                && let offset = chosen[*place].offset
                && offset - last <= WIDEST_GAP
                && offset - first < Members::SPAN
            {
                run.members.add(offset);
                (tokens[*place], last, rest) = (token, offset, later);
            }
            self.runs.insert(token, run);
        }
        tokens
    }
}
