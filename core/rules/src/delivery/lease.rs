//! Choosing what a lease gets, when it is more than the next plain messages.

use super::expiry::PINNED_RECHECK;
use super::keys::Space;
use super::ledger::Ledger;
use super::lines::Fronts;
use super::page::{Entry, Phase};
use super::record::Stored;
use super::rows::{Delivery, Offset, Run, Token};
use crate::Result;
use crate::limits::{CALL_MESSAGES, HALF_READ_BYTES, READ_BYTES};
use crate::time::{Micros, NEVER};

/// The most offsets that a run's bits cover.
const RUN_SPAN: u64 = 1 << 15;

pub struct Request<'a> {
    pub limit: usize,
    pub visibility: Micros,
    /// For members of the run. Other messages get its [`Token::outside_run`].
    pub token: Token,
    pub holder: &'a str,
    /// The caller is working on other messages, so it cannot take an isolated retry.
    pub is_busy: bool,
}

pub struct Granted {
    pub message: Stored,
    pub attempt: u32,
    pub token: Token,
}

#[derive(Default)]
pub struct LeaseResult {
    pub now: Micros,
    pub granted: Vec<Granted>,
    /// The one message granted is an isolated retry: nothing may run beside it.
    pub isolated: bool,
    /// Nothing was granted, because an isolated retry is next and the caller is busy.
    pub isolated_waiting: bool,
    /// When an empty lease is worth trying again. At once, if this step left work undone.
    pub next_due: Micros,
}

/// A message chosen for the lease. A new one from the log has no entry yet.
struct Choice {
    message: Stored,
    is_parked: bool,
}

/// How much one read may return. Two reads that share a call get half each.
fn read_bytes(shares_call: bool) -> usize {
    if shares_call { HALF_READ_BYTES } else { READ_BYTES }
}

impl Ledger<'_> {
    /// Hands out due retries and new messages. Each kind gets half of the places, and any that the
    /// other leaves, so neither can starve the other.
    pub fn lease(&mut self, request: &Request) -> Result<LeaseResult> {
        let empty = LeaseResult { now: self.now, next_due: NEVER, ..LeaseResult::default() };
        if self.state.paused {
            return Ok(empty);
        }
        let next_run_due = self.catch_up()?;
        // One more than the limit shows whether any are left for the next lease.
        let due = self.due_retries(request.limit + 1 + self.pinned.len())?;
        let (retries, limit) = match due.iter().position(|&offset| self.must_be_isolated(offset)) {
            Some(0) if request.is_busy => {
                return Ok(LeaseResult { isolated_waiting: true, ..empty });
            }
            Some(0) => (&due[..1], 1),
            // The isolated retry is left for a later lease, in which it comes first.
            Some(isolated) => (&due[..isolated], request.limit),
            None => (&due[..], request.limit),
        };

        // A single place cannot be halved, so the two kinds take turns.
        let is_fresh_turn = request.limit == 1 && self.state.fresh_owed_at == Some(self.cursor);
        let retry_places = if is_fresh_turn { 0 } else { limit.div_ceil(2).min(retries.len()) };
        let fresh = self.choose_fresh(limit - retry_places, read_bytes(!retries.is_empty()))?;
        let retries = &retries[..retries.len().min(limit - fresh.len())];
        let mut chosen = self.choose_retries(retries, due.len(), read_bytes(!fresh.is_empty()))?;

        let fresh_waits = self.cursor < self.topic.head || self.tally().fresh > 0;
        let fresh_lost_turn = fresh_waits && fresh.is_empty() && !chosen.is_empty();
        self.state.fresh_owed_at = fresh_lost_turn.then_some(self.cursor);
        chosen.extend(fresh);
        match chosen.is_empty() {
            true => Ok(LeaseResult { next_due: self.next_chance(next_run_due)?, ..empty }),
            false => Ok(self.grant(chosen, request, empty)),
        }
    }

    /// When a lease that got nothing is worth trying again.
    fn next_chance(&mut self, next_run_due: Micros) -> Result<Micros> {
        if self.cursor < self.topic.head {
            return Ok(self.now);
        }
        // A retry that was due and yet not chosen is pinned by an application's open transaction.
        let unpinned = if self.tally().retries > 0 { self.now + PINNED_RECHECK } else { NEVER };
        Ok(next_run_due.min(self.next_timer()?).min(unpinned))
    }

    /// In the order of their turns: from where the last lease stopped, and around again.
    fn due_retries(&mut self, limit: usize) -> Result<Vec<Offset>> {
        let from = self.state.retry_from;
        let mut offsets = self.parked(Space::Retries, from..self.topic.head, limit)?;
        offsets.extend(self.parked(Space::Retries, 0..from, limit - offsets.len())?);
        // A late ack may still be on its way from an open transaction.
        offsets.retain(|&offset| {
            let token = self.entry(offset).and_then(|entry| entry.token);
            token.is_none_or(|token| !self.pinned.contains(&Delivery { token, offset }.pin()))
        });
        Ok(offsets)
    }

    fn must_be_isolated(&self, offset: Offset) -> bool {
        self.entry(offset).is_some_and(|entry| entry.isolate || self.state.is_last(entry.attempt))
    }

    fn choose_retries(
        &mut self,
        turns: &[Offset],
        due_count: usize,
        max_bytes: usize,
    ) -> Result<Vec<Choice>> {
        let mut offsets = turns.to_vec();
        offsets.sort_unstable();
        let messages = self.fetch(&offsets, max_bytes)?;
        if let Some(last_turn) = turns.last() {
            self.state.retry_from = match offsets.get(messages.len()) {
                Some(&first_left_out) => first_left_out,
                None if turns.len() == due_count => 0,
                None => last_turn + 1,
            };
        }
        Ok(messages.into_iter().map(|message| Choice { message, is_parked: true }).collect())
    }

    /// New messages, oldest first: those that were parked, then the log's. What cannot go yet is
    /// parked on the way, so that no later lease reads it again.
    fn choose_fresh(&mut self, limit: usize, max_bytes: usize) -> Result<Vec<Choice>> {
        let offsets = self.parked(Space::Fresh, 0..self.topic.head, limit)?;
        let parked = self.fetch(&offsets, max_bytes)?;
        let is_full = parked.len() < offsets.len();
        let mut bytes: usize = parked.iter().map(|message| message.record.size()).sum();
        let mut chosen: Vec<_> =
            parked.into_iter().map(|message| Choice { message, is_parked: true }).collect();
        let (mut passed, mut passed_bytes) = (0, 0);
        while !is_full && chosen.len() < limit && bytes < max_bytes && self.cursor < self.topic.head
        {
            if passed >= CALL_MESSAGES || passed_bytes >= READ_BYTES {
                break;
            }
            let window = (limit - chosen.len()).max(passed.min(super::STEP));
            let (messages, next) =
                self.topic.read_on(self.view, self.cursor, window, max_bytes - bytes)?;
            let mut fronts = self.prepare_to_admit(&messages)?;
            self.cursor = next;
            for message in messages {
                if chosen.len() == limit {
                    self.cursor = message.offset;
                    break;
                }
                let entry = self.admit(&message, &mut fronts);
                let (is_leasable, is_parked) = (entry.is_fresh(), entry != Entry::default());
                if is_parked {
                    self.park(message.offset, entry);
                }
                if is_leasable {
                    bytes += message.record.size();
                    chosen.push(Choice { message, is_parked });
                } else {
                    (passed, passed_bytes) = (passed + 1, passed_bytes + message.record.size());
                }
            }
        }
        Ok(chosen)
    }

    /// Reads what admitting and parking `messages` needs.
    pub(super) fn prepare_to_admit(&mut self, messages: &[Stored]) -> Result<Fronts> {
        self.load_entries(messages.iter().map(|message| message.offset))?;
        self.fronts_for(messages)
    }

    /// The entry for a message that the cursor passes.
    pub(super) fn admit(&self, message: &Stored, fronts: &mut Fronts) -> Entry {
        let line = self.line_of(message);
        let blocked = line
            .is_some_and(|line| *fronts.entry(line).or_insert(message.offset) != message.offset);
        let phase =
            message.delayed_until(self.now).map_or(Phase::Ready, |until| Phase::Delayed { until });
        Entry { phase, line, blocked, ..Entry::default() }
    }

    fn grant(
        &mut self,
        chosen: Vec<Choice>,
        request: &Request,
        mut outcome: LeaseResult,
    ) -> LeaseResult {
        let until = self.now + request.visibility;
        let is_by_itself = chosen.len() == 1 && !request.is_busy;
        let holder = request.holder.to_owned();
        let first = chosen
            .iter()
            .find(|choice| !choice.is_parked)
            .map_or(0, |choice| choice.message.offset);
        let mut run = Run { token: request.token, first, open: Vec::new(), due: until, holder };
        for Choice { message, is_parked } in chosen {
            let offset = message.offset;
            let attempt = self.entry(offset).map_or(0, |entry| entry.attempt).saturating_add(1);
            outcome.isolated =
                is_by_itself && (self.state.is_last(attempt) || self.must_be_isolated(offset));
            let joins_run = !is_parked && !outcome.isolated && offset - first < RUN_SPAN;
            let token = if joins_run { request.token } else { request.token.outside_run() };
            if joins_run {
                run.add(offset);
            } else {
                let entry = Entry {
                    phase: Phase::Leased { until },
                    attempt,
                    returned: true,
                    token: Some(token),
                    holder: Some(run.holder.clone()),
                    was_isolated: outcome.isolated,
                    ..self.entry(offset).cloned().unwrap_or_default()
                };
                match self.entry_mut(offset) {
                    Some(parked) => *parked = entry,
                    None => self.park(offset, entry),
                }
            }
            outcome.granted.push(Granted { message, attempt, token });
        }
        if !run.is_settled() {
            self.runs.insert(run.token, run);
        }
        outcome
    }
}
