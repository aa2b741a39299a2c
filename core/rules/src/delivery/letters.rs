//! Dead letters, and the copies that stand in for the log once they are redriven.

use std::collections::BTreeSet;

use bytes::{BufMut, Bytes};
use serde::{Deserialize, Serialize};

use super::keys::Space;
use super::ledger::Ledger;
use super::lines::Fronts;
use super::page::{Entry, Phase};
use super::record::{MessageId, Record, Stored};
use super::rows::{Keyspace, Offset};
use super::settle::shortened;
use super::{are_possible, encode};
use crate::time::{CENTURY, Micros, micros};
use crate::{Error, ErrorCode, Result};

const REASON_BYTES: usize = 16 << 10;

/// A message with the outcome of its last attempt. Stored as a [`Header`] followed by the record.
pub struct Letter {
    pub message: Stored,
    pub attempt: u32,
    pub reason: Option<String>,
    pub dead_at: Micros,
}

#[derive(Serialize, Deserialize)]
struct Header {
    offset: Offset,
    published_at: Micros,
    attempt: u32,
    reason: Option<String>,
    dead_at: Micros,
}

impl Letter {
    pub fn parse(bytes: &Bytes) -> Result<Self> {
        let (header, record) =
            postcard::take_from_bytes(bytes).map_err(|_| Error::damaged("dead letter"))?;
        let Header { offset, published_at, attempt, reason, dead_at } = header;
        if !(are_possible([offset]) && are_possible([published_at, dead_at])) {
            return Err(Error::damaged("dead letter"));
        }
        let record = Record::parse(bytes.slice_ref(record))?;
        Ok(Self { message: Stored { offset, published_at, record }, attempt, reason, dead_at })
    }

    fn encode(self) -> Bytes {
        let Self { message: Stored { offset, published_at, record }, attempt, reason, dead_at } =
            self;
        let mut out = Vec::from(encode(&Header { offset, published_at, attempt, reason, dead_at }));
        out.put_slice(record.as_bytes());
        out.into()
    }
}

fn letter_key(id: MessageId) -> Vec<u8> {
    Space::Letters.key_with(&[], &id.0)
}

impl Ledger<'_> {
    /// The unsettled messages at `offsets`, which ascend: the first of them, up to about `max_bytes`.
    pub(super) fn fetch(&mut self, offsets: &[Offset], max_bytes: usize) -> Result<Vec<Stored>> {
        let copy_size =
            |ledger: &Self, offset| ledger.entry(offset).and_then(|entry| entry.copy_size);
        let is_copy = |offset: &Offset| copy_size(self, *offset).is_some();
        let stretches: Vec<_> = offsets.chunk_by(|a, b| is_copy(a) == is_copy(b)).collect();
        let (mut messages, mut bytes) = (Vec::with_capacity(offsets.len()), 0);
        for stretch in stretches {
            let found = match copy_size(self, stretch[0]) {
                Some(_) => self.copies(stretch, max_bytes - bytes)?,
                None => self.topic.pick(self.view, stretch, max_bytes - bytes)?,
            };
            if found.is_empty()
                || found.iter().zip(stretch).any(|(message, &offset)| message.offset != offset)
            {
                return Err(Error::damaged("log"));
            }
            bytes += found.iter().map(|message| message.record.size()).sum::<usize>();
            let is_cut_short = found.len() < stretch.len();
            messages.extend(found);
            if is_cut_short || bytes >= max_bytes {
                break;
            }
        }
        Ok(messages)
    }

    fn copies(&mut self, offsets: &[Offset], max_bytes: usize) -> Result<Vec<Stored>> {
        let (mut keys, mut bytes) = (Vec::new(), 0);
        for &offset in offsets {
            if bytes < max_bytes {
                keys.push(Space::Copies.key(&[offset]));
                bytes += self.entry(offset).and_then(|entry| entry.copy_size).unwrap_or(0) as usize;
            }
        }
        let copies = self.view.get(self.topic.name, Keyspace::Kept(self.name), &keys)?;
        copies.iter().flatten().map(|bytes| Ok(Letter::parse(bytes)?.message)).collect()
    }

    /// Turns parked messages into dead letters, each with its reason.
    pub(super) fn bury(
        &mut self,
        mut doomed: Vec<(Offset, Option<&str>)>,
        max_bytes: usize,
    ) -> Result<()> {
        if doomed.is_empty() {
            return Ok(());
        }
        doomed.sort_unstable();
        let (offsets, reasons): (Vec<_>, Vec<_>) = doomed.into_iter().unzip();
        let messages = self.fetch(&offsets, max_bytes)?;
        if messages.len() < offsets.len() {
            return Err(match max_bytes {
                usize::MAX => Error::damaged("log"),
                _ => Error::new(ErrorCode::TooLarge, "these dead letters do not fit one commit"),
            });
        }
        let keys: Vec<_> = messages.iter().map(|message| letter_key(message.record.id())).collect();
        // After a seek a message can die twice, and its newer letter replaces the older.
        let earlier = self.view.get(self.topic.name, Keyspace::Kept(self.name), &keys)?;
        self.state.dead += earlier.iter().filter(|letter| letter.is_none()).count() as u64;
        for ((key, message), reason) in keys.into_iter().zip(messages).zip(reasons) {
            let attempt = self.entry(message.offset).map_or(0, |entry| entry.attempt);
            match self.view.stores_letters_later() {
                true => self.set_aside(message.offset),
                false => self.remove(message.offset),
            }
            let reason = reason.map(|reason| shortened(reason, REASON_BYTES));
            self.kept
                .insert(key, Some(Letter { message, attempt, reason, dead_at: self.now }.encode()));
        }
        Ok(())
    }

    /// Puts a message beyond the reach of every lease and receipt.
    fn set_aside(&mut self, offset: Offset) {
        let until = self.now + micros(CENTURY);
        if let Some(entry) = self.entry_mut(offset) {
            (entry.phase, entry.token, entry.holder) = (Phase::Delayed { until }, None, None);
        }
    }

    /// Settles the messages whose letters were to be stored later, and now have been.
    pub fn letters_stored(&mut self, offsets: &[Offset]) -> Result<()> {
        self.load_entries(offsets.iter().copied())?;
        offsets.iter().for_each(|&offset| self.remove(offset));
        Ok(())
    }

    /// The stored letters in the order of their ids.
    pub fn letters(&mut self, after: Option<MessageId>, limit: usize) -> Result<Vec<Letter>> {
        let from = after.map_or(Space::Letters.key(&[]), |id| [letter_key(id), vec![0]].concat());
        let pairs = self.topic.scan(
            self.view,
            Keyspace::Kept(self.name),
            Space::Letters.onward(from, limit),
        )?;
        pairs.iter().map(|(_, bytes)| Letter::parse(bytes)).collect()
    }

    /// The stored letters that have these ids.
    pub fn letters_by_id(&mut self, ids: &[MessageId]) -> Result<Vec<Letter>> {
        let keys: BTreeSet<_> = ids.iter().map(|&id| letter_key(id)).collect();
        let found =
            self.view.get(self.topic.name, Keyspace::Kept(self.name), &Vec::from_iter(keys))?;
        found.iter().flatten().map(Letter::parse).collect()
    }

    pub fn discard(&mut self, letters: &[Letter]) {
        self.kept
            .extend(letters.iter().map(|letter| (letter_key(letter.message.record.id()), None)));
        self.state.dead = self.state.dead.saturating_sub(letters.len() as u64);
    }

    /// Makes each letter's message unsettled again, with no attempt spent.
    pub fn redrive(&mut self, mut letters: Vec<Letter>) -> Result<()> {
        self.discard(&letters);
        letters.sort_by_key(|letter| letter.message.offset);
        let messages: Vec<_> = letters.iter().map(|letter| letter.message.clone()).collect();
        let offsets: Vec<_> = messages.iter().map(|message| message.offset).collect();
        let in_log = self.topic.pick(self.view, &offsets, usize::MAX)?;
        let mut fronts = self.prepare_to_admit(&messages)?;
        self.load_entries(fronts.values().copied())?;
        self.load_earliest_runs(usize::MAX)?;
        for letter in letters {
            let offset = letter.message.offset;
            let is_in_log = in_log.binary_search_by_key(&offset, |message| message.offset).is_ok();
            // A seek may have made it unsettled already.
            let is_open =
                self.entry(offset).is_some() || self.runs.values().any(|run| run.holds(offset));
            if is_open || (is_in_log && offset >= self.cursor) {
                continue;
            }
            self.readmit(&letter.message, !is_in_log, &mut fronts);
            if !is_in_log {
                self.kept.insert(Space::Copies.key(&[offset]), Some(letter.encode()));
            }
        }
        Ok(())
    }

    /// Parks a message that was settled. It goes before later ones of its key, unless one is out.
    pub(super) fn readmit(&mut self, message: &Stored, is_copy: bool, fronts: &mut Fronts) {
        let copy_size = is_copy.then_some(message.record.size() as u32);
        let mut entry = Entry { returned: true, copy_size, ..self.admit(message, fronts) };
        if let Some(line) = entry.line
            && let Some(front) = fronts.get_mut(&line).filter(|front| **front > message.offset)
        {
            let overtaken = self.entry_mut(std::mem::replace(front, message.offset));
            if let Some(overtaken) = overtaken.filter(|other| !other.blocked && !other.is_leased())
            {
                // A late extend must not put two messages of the key out at once.
                (overtaken.blocked, overtaken.token) = (true, None);
                entry.blocked = false;
            }
        }
        self.park(message.offset, entry);
        self.wake = true;
    }
}
