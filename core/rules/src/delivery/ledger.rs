//! One subscription during one transaction: what has been read of it, and what has changed.
//!
//! The rules change runs and entries here. Indexes and counters are derived from them at the end.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::Range;

use bytes::Bytes;

use super::blocks::BlockSet;
use super::keys::{Space, field, page_number};
use super::labels::Names;
use super::lanes::Indexes;
use super::limiting::LiveLeases;
use super::lines::ByLine;
use super::page::{Entry, PAGE_SIZE, Page, Phase, Summary, Tally};
use super::queued::Queued;
use super::rows::{Delivery, Keyspace, Offset, Pair, SubscriptionRow, Token};
use super::runs::OpenRun;
use super::settle::Action;
use super::subscription::{SubscriptionState, not_found};
use super::tenant_table::TenantTable;
use super::topic::Topic;
use super::view::{PairChanges, Scan, SubscriptionChanges, TopicChanges, View};
use crate::filter::Filter;
use crate::time::{Micros, NEVER};
use crate::{Result, SubscriptionInfo};

/// Pairs to put, or with `None` to delete.
pub(super) type Edits = BTreeMap<Vec<u8>, Option<Bytes>>;

pub struct Ledger<'a> {
    pub(super) view: &'a mut dyn View,
    pub(super) now: Micros,
    pub(super) topic: Topic<'a>,
    pub(super) name: &'a str,
    pub(super) cursor: Offset,
    /// Its `parked` and `next_timer` stay as they were stored until the end.
    pub(super) state: SubscriptionState,
    pub(super) pages: BTreeMap<u64, Page>,
    pub(super) runs: BTreeMap<Token, OpenRun>,
    /// The line and offset of each entry that has a line.
    pub(super) lines: BlockSet,
    /// Lines whose turn has yet to pass on, each with the follower of the message that had it.
    pub(super) freed_lines: ByLine<Option<Offset>>,
    /// Followers that were settled before their turn, each with its own follower.
    pub(super) settled_links: Vec<(Offset, Offset)>,
    pub(super) filter: Filter,
    pub(super) queued: Queued,
    pub(super) tenants: TenantTable,
    pub(super) indexes: Indexes,
    pub(super) names: Names,
    pub(super) live: LiveLeases,
    /// Messages whose tenants have yet to be held back, each until a time.
    pub(super) tenant_holds: Vec<(Offset, Micros)>,
    pub(super) applied_notes: Vec<u64>,
    applied_acks: Vec<Delivery>,
    pub(super) kept: Edits,
    pub(super) pinned: HashSet<u64>,
    pub(super) wake: bool,
    /// The stored runs and open keyspace are void.
    pub(super) reset: bool,
    stored_row: SubscriptionRow,
}

impl<'a> Ledger<'a> {
    /// Fails as `not_found` if the topic or the subscription is missing.
    pub fn open(view: &'a mut dyn View, topic: &'a str, name: &'a str) -> Result<Self> {
        let topic = Topic::require(view, topic)?;
        let row =
            view.subscription(topic.name, name)?.ok_or_else(|| not_found(topic.name, name))?;
        let outside = view.outside(topic.name, name)?;
        let state = SubscriptionState::of(&row)?;
        let in_lines = if state.ordered { state.parked.total() } else { 0 };
        let mut ledger = Self {
            now: view.now(),
            view,
            topic,
            name,
            cursor: row.cursor,
            filter: state.filter()?,
            queued: Queued::new(state.lanes.queued),
            tenants: TenantTable::new(state.lanes.tenant_rows),
            indexes: Indexes::new(&state.lanes),
            names: Names::default(),
            live: LiveLeases::default(),
            tenant_holds: Vec::new(),
            state,
            pages: BTreeMap::new(),
            runs: BTreeMap::new(),
            lines: BlockSet::new(Space::Lines, in_lines as usize),
            freed_lines: ByLine::default(),
            settled_links: Vec::new(),
            applied_notes: Vec::new(),
            applied_acks: Vec::new(),
            kept: Edits::new(),
            pinned: HashSet::new(),
            wake: false,
            reset: false,
            stored_row: row,
        };
        ledger.apply_notes()?;
        ledger.apply(&[(&Action::Ack, &outside.acked)])?;
        (ledger.applied_acks, ledger.pinned) = (outside.acked, outside.pinned);
        Ok(ledger)
    }

    pub fn info(&self) -> SubscriptionInfo {
        self.state.info(self.name)
    }

    pub fn has_max_age(&self) -> bool {
        self.topic.state.max_age.is_some()
    }

    /// Whether a lease must publish what a schedule owes before it looks for messages.
    pub fn has_due_schedule(&self) -> bool {
        self.topic.state.next_schedule.is_some_and(|time| time <= self.now)
    }

    /// Makes sure that the row changes, so that a lease that has read the topic as it was before
    /// this transaction cannot commit.
    pub(super) fn outdate_leases(&mut self) {
        self.state.revision = self.state.revision.wrapping_add(1);
    }

    /// Resuming also ends a wait that a handler asked of the whole subscription.
    pub fn set_paused(&mut self, paused: bool) {
        self.wake |= (self.state.paused || self.state.held_until > 0) && !paused;
        self.state.paused = paused;
        if !paused {
            self.state.held_until = 0;
        }
    }

    /// Must come before any use of the entries at `offsets`.
    pub(super) fn load_entries(&mut self, offsets: impl IntoIterator<Item = Offset>) -> Result<()> {
        let mut numbers: Vec<_> = offsets.into_iter().map(|offset| offset / PAGE_SIZE).collect();
        numbers.dedup();
        let missing: BTreeSet<_> =
            numbers.into_iter().filter(|number| !self.pages.contains_key(number)).collect();
        let keys = missing.iter().map(|&number| Space::Pages.key(&[number]));
        let stored = self.get_open(keys, self.state.parked.total() > 0)?;
        for (number, bytes) in missing.into_iter().zip(stored) {
            self.pages.insert(number, Page::parse(number, bytes)?);
        }
        Ok(())
    }

    /// It reads nothing unless they `may_exist`.
    pub(super) fn get_open(
        &mut self,
        keys: impl ExactSizeIterator<Item = Vec<u8>>,
        may_exist: bool,
    ) -> Result<Vec<Option<Bytes>>> {
        match keys.len() > 0 && may_exist {
            true => {
                self.view.get(self.topic.name, Keyspace::Open(self.name), &Vec::from_iter(keys))
            }
            false => Ok(vec![None; keys.len()]),
        }
    }

    pub(super) fn scan_open(&mut self, scan: Scan) -> Result<Vec<Pair>> {
        self.topic.scan(self.view, Keyspace::Open(self.name), scan)
    }

    /// The first `limit` offsets in `range` that have an entry: any for [`Space::Pages`], and those
    /// of that kind for the other indexes of pages. It loads them.
    pub(super) fn parked(
        &mut self,
        index: Space,
        range: Range<Offset>,
        limit: usize,
    ) -> Result<Vec<Offset>> {
        let (stored, is_wanted): (u64, fn(&Entry) -> bool) = match index {
            Space::Retries => (self.state.parked.retries, Entry::is_retry),
            Space::Fresh => (self.state.parked.fresh, Entry::is_fresh),
            Space::Leases => {
                (self.state.parked.leased, |it| matches!(it.phase, Phase::Leased { .. }))
            }
            _ => (self.state.parked.total(), |_| true),
        };
        let (mut from, until) = (range.start / PAGE_SIZE, range.end.div_ceil(PAGE_SIZE));
        let mut found = Vec::new();
        // Pages are usually full, so start with few.
        let mut batch = 2;
        while from < until && found.len() < limit {
            let pairs = if stored > 0 {
                self.scan_open(index.between(from, until, batch))?
            } else {
                Vec::new()
            };
            let numbers =
                pairs.iter().map(|(key, _)| page_number(key, 0)).collect::<Result<Vec<_>>>()?;
            let horizon =
                numbers.last().filter(|_| numbers.len() == batch).map_or(until, |last| last + 1);
            if index == Space::Pages {
                for (&number, (_, bytes)) in numbers.iter().zip(pairs) {
                    if let std::collections::btree_map::Entry::Vacant(slot) =
                        self.pages.entry(number)
                    {
                        slot.insert(Page::parse(number, Some(bytes))?);
                    }
                }
            }
            self.load_entries(numbers.iter().map(|number| number * PAGE_SIZE))?;
            let entries = self.pages.range(from..horizon).flat_map(|(_, page)| &page.entries);
            let wanted =
                entries.filter(|(offset, entry)| range.contains(offset) && is_wanted(entry));
            found.extend(wanted.map(|(offset, _)| offset).take(limit - found.len()));
            (from, batch) = (horizon, (batch * 4).min(128));
        }
        Ok(found)
    }

    pub(super) fn entry(&self, offset: Offset) -> Option<&Entry> {
        self.pages.get(&(offset / PAGE_SIZE))?.entries.get(&offset)
    }

    pub(super) fn has_page_of(&self, offset: Offset) -> bool {
        self.pages.contains_key(&(offset / PAGE_SIZE))
    }

    /// Whether the log no longer has it, so that the subscription keeps a copy.
    pub(super) fn is_copy(&self, offset: Offset) -> bool {
        self.entry(offset).is_some_and(|entry| entry.copy_size.is_some())
    }

    pub(super) fn entry_mut(&mut self, offset: Offset) -> Option<&mut Entry> {
        self.entries_mut(offset).get_mut(&offset)
    }

    fn entries_mut(&mut self, offset: Offset) -> &mut BTreeMap<Offset, Entry> {
        let page =
            self.pages.get_mut(&(offset / PAGE_SIZE)).expect("entries are loaded before use");
        page.touched = true;
        &mut page.entries
    }

    pub(super) fn park(&mut self, offset: Offset, entry: Entry) {
        if let Some(line) = entry.line {
            self.lines.insert((line, offset));
        }
        self.put_entry(offset, entry);
    }

    /// For an entry that has no line, or is in its line already.
    pub(super) fn put_entry(&mut self, offset: Offset, entry: Entry) {
        self.entries_mut(offset).insert(offset, entry);
    }

    /// Settles a parked message.
    pub(super) fn remove(&mut self, offset: Offset) {
        let Some(entry) = self.entries_mut(offset).remove(&offset) else { return };
        if entry.copy_size.is_some() {
            self.kept.insert(Space::Copies.key(&[offset]), None);
        }
        if let Some(line) = entry.line {
            self.lines.remove((line, offset));
            match entry.blocked {
                true => self.settled_links.extend(entry.follower.map(|next| (offset, next))),
                false => _ = self.freed_lines.insert(line, entry.follower),
            }
        }
    }

    /// The present count of all entries, loaded or not.
    pub(super) fn tally(&self) -> Tally {
        let mut tally = self.state.parked;
        for page in self.pages.values().filter(|page| page.touched) {
            tally.replace(page.stored_summary.tally, page.summary().tally);
        }
        tally
    }

    /// The present soonest due time of all entries, loaded or not.
    pub(super) fn next_timer(&mut self) -> Result<Micros> {
        let loaded =
            self.pages.values().map(|page| page.summary().next_timer).min().unwrap_or(NEVER);
        let stored = self.state.next_timer;
        let timed: Vec<_> = self
            .pages
            .values()
            .map(|page| page.stored_summary)
            .filter(|page| page.next_timer < NEVER)
            .collect();
        if loaded <= stored || timed.iter().all(|page| page.next_timer != stored) {
            return Ok(loaded.min(stored));
        }
        if timed.iter().map(|page| page.tally.timed()).sum::<u64>() < self.state.parked.timed() {
            for (key, _) in
                self.scan_open(Space::Timers.between(0, loaded as u64, timed.len() + 1))?
            {
                if !self.pages.contains_key(&field(&key, 1)?) {
                    return Ok(field(&key, 0)? as Micros);
                }
            }
        }
        Ok(loaded)
    }

    /// What to write, if anything.
    pub fn finish(mut self) -> Result<TopicChanges> {
        self.pass_turns()?;
        (self.state.next_timer, self.state.parked) = (self.next_timer()?, self.tally());
        let (topic, keyspace, mut open) =
            (self.topic.name, Keyspace::Open(self.name), self.page_edits());
        self.finish_lanes(&mut open)?;
        let row = self.topic.gated(self.state.row(self.cursor));
        self.lines
            .finish(&mut open, &mut |scans| self.view.scan(topic, keyspace, scans, usize::MAX))?;
        let mut changes = SubscriptionChanges {
            name: self.name.to_owned(),
            row: (row != self.stored_row).then_some(row),
            reset: self.reset,
            delete_notes: self.applied_notes,
            delete_acks: self.applied_acks,
            takes_from_runs: self.reset,
            open: pair_changes(open),
            kept: pair_changes(self.kept),
            ..SubscriptionChanges::default()
        };
        self.runs.into_iter().for_each(|(token, run)| run.finish(token, &mut changes));
        let mut all = TopicChanges { wake: self.wake, ..self.topic.changes() };
        all.subscriptions.extend((!changes.is_empty()).then_some(changes));
        Ok(all)
    }

    fn page_edits(&self) -> Edits {
        let mark = |present: bool| present.then(Bytes::new);
        let mut edits = Edits::new();
        for (&number, page) in self.pages.iter().filter(|(_, page)| page.touched) {
            let bytes = page.encode();
            if bytes != page.stored {
                edits.insert(Space::Pages.key(&[number]), bytes);
            }
            let (before, after) = (page.stored_summary, page.summary());
            for (index, before, after) in [
                (Space::Retries, before.tally.retries, after.tally.retries),
                (Space::Fresh, before.tally.fresh, after.tally.fresh),
                (Space::Leases, before.tally.leased, after.tally.leased),
            ] {
                if (before > 0) != (after > 0) {
                    edits.insert(index.key(&[number]), mark(after > 0));
                }
            }
            let timer = |summary: Summary| Some(summary.next_timer).filter(|&due| due < NEVER);
            for (index, before, after) in [
                (Space::Timers, timer(before), timer(after)),
                (Space::DueSince, before.due_since[0], after.due_since[0]),
                (Space::DueSince, before.due_since[1], after.due_since[1]),
            ] {
                if before != after {
                    let key = |time: Micros| index.key(&[time as u64, number]);
                    edits.extend(before.map(|time| (key(time), mark(false))));
                    edits.extend(after.map(|time| (key(time), mark(true))));
                }
            }
        }
        edits
    }
}

pub(super) fn pair_changes(edits: Edits) -> PairChanges {
    let mut changes = PairChanges::default();
    for (key, value) in edits {
        match value {
            Some(value) => changes.put.push((key, value)),
            None => changes.delete.push(key),
        }
    }
    changes
}
