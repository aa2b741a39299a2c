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
    /// A limit has little room left, so the message should start at once.
    pub is_rationed: bool,
    /// `None` if it is left for the store to pick.
    pub message: Option<Stored>,
}

#[derive(Default)]
pub struct LeaseResult {
    /// When the leases begin, which is `begins_in` after the store's present time.
    pub now: Micros,
    pub begins_in: Micros,
    pub granted: Vec<Granted>,
    /// The one message granted is an isolated retry: nothing may run beside it.
    pub isolated: bool,
    /// Nothing was granted, because an isolated retry is next and the caller is busy.
    pub isolated_waiting: bool,
    /// Other consumers have lately asked this ordered subscription for messages.
    pub is_shared: bool,
    /// When an empty lease is worth trying again. At once, if this step left work undone.
    pub next_due: Micros,
    /// Nothing was granted, and a cap or a rate may be why.
    pub is_limited: bool,
    /// For the next look's [`Request::sort_until`].
    pub sort_until: Option<Offset>,
}

impl LeaseResult {
    /// The offsets, ascending, whose messages the store is to pick.
    pub fn unread(&self) -> Vec<Offset> {
        unread(&self.granted)
    }

    /// Fills in what the store picked for `offsets`. The messages that did not fit stay `None`.
    pub fn complete(&mut self, offsets: &[Offset], chunks: &[Chunk]) -> Result<()> {
        if offsets.is_empty() {
            return Ok(());
        }
        let mut picked: Vec<_> = expected(chunks, offsets)?.into_iter().map(Some).collect();
        for granted in self.granted.iter_mut().filter(|it| it.message.is_none()) {
            let place = offsets.binary_search(&granted.delivery.offset).ok();
            granted.message = place.and_then(|place| picked.get_mut(place)?.take());
        }
        Ok(())
    }

    /// A pick that is cut short has the lowest offsets, and those need not be the most urgent.
    /// This keeps as many of the first messages instead, and returns the offsets still to pick.
    pub fn prefer_first(&mut self) -> Vec<Offset> {
        let count = self.granted.iter().filter(|granted| granted.message.is_some()).count();
        let (first, later) = self.granted.split_at_mut(count);
        later.iter_mut().for_each(|granted| granted.message = None);
        unread(first)
    }
}

fn unread(granted: &[Granted]) -> Vec<Offset> {
    let unread = granted.iter().filter(|granted| granted.message.is_none());
    let mut offsets: Vec<_> = unread.map(|granted| granted.delivery.offset).collect();
    offsets.sort_unstable();
    offsets
}

/// A message chosen for the lease.
pub(super) struct Choice {
    pub offset: Offset,
    pub message: Option<Stored>,
    /// It has an entry.
    pub is_parked: bool,
    /// The offset of the message before it in its line, if it is a follower.
    pub follows: Option<Offset>,
    pub is_rationed: bool,
}

impl Choice {
    pub fn new(offset: Offset, message: Option<Stored>, is_parked: bool) -> Self {
        Self { offset, message, is_parked, follows: None, is_rationed: false }
    }
}

impl Ledger<'_> {
    pub(super) fn grant(
        &mut self,
        chosen: Vec<Choice>,
        request: &Request,
        mut outcome: LeaseResult,
    ) -> Result<LeaseResult> {
        if let [Choice { offset, follows: None, .. }] = chosen[..] {
            let is_last = self.state.is_last(self.next_attempt(offset));
            outcome.isolated = !request.is_busy && (is_last || self.must_be_isolated(offset));
        }
        if outcome.isolated {
            self.load_entries([chosen[0].offset])?;
        }
        let tokens = self.make_runs(&chosen, request, &outcome);
        for (Choice { offset, message, follows, is_rationed, .. }, token) in
            chosen.into_iter().zip(tokens)
        {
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
            outcome.granted.push(Granted { delivery, attempt, turn, is_rationed, message });
        }
        Ok(outcome)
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
    fn make_runs(
        &mut self,
        chosen: &[Choice],
        request: &Request,
        outcome: &LeaseResult,
    ) -> Vec<Token> {
        let with_entries = if self.state.ordered { RunKind::Ordered } else { RunKind::Parked };
        let key_batch = request.followers.map_or(1, |followers| followers.key_batch);
        let (until, isolated) = (outcome.now + request.visibility, outcome.isolated);
        let first_token = request.token.counted(self.state.has_caps());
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
            let token = first_token.sibling(number, kind);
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
