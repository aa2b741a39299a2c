//! Crashes, rebalances, and what Kafka does to a log.

use ackline_rules::time::SECOND;

use super::{MEMBERS, Member, World};
use crate::owned::Owned;

impl World {
    pub fn strike(&mut self, member: usize, number: i32) {
        match self.dice.below(8) {
            0 | 1 => self.crash(member),
            2 => self.expel(member),
            3 | 4 => {
                let owned = self.members[member].state.owned.get_mut(&number);
                owned.into_iter().for_each(Owned::depart);
            }
            5 => self.delete_records(number),
            _ => self.truncate(number),
        }
    }

    /// A commit that it had sent may still arrive.
    pub fn crash(&mut self, member: usize) {
        if self.dice.one_in(2) {
            self.advance_commit(member, true);
        }
        self.members[member] = Member::new(&self.settings);
        self.count("crash");
    }

    /// It was frozen or cut off for longer than its session, and goes on as if nothing had happened.
    pub fn expel(&mut self, member: usize) {
        self.now += SECOND;
        self.members[member].is_expelled = true;
    }

    /// A revoked partition goes once its last commit has been tried, or that has taken too long.
    pub fn follow_rebalance(&mut self, member: usize) {
        let is_patient = !self.dice.one_in(4);
        let Member { state, is_expelled, round, .. } = &mut self.members[member];
        state.owned.retain(|_, owned| {
            !*is_expelled && (!owned.is_departing || (is_patient && owned.has_untried_work()))
        });
        *is_expelled &= round.is_some();
    }

    /// Compaction takes a few records from anywhere, and retention some from the start.
    fn delete_records(&mut self, number: i32) {
        let log = &mut self.logs[number as usize];
        if self.dice.one_in(2) {
            return log.records.retain(|_, _| !self.dice.one_in(8));
        }
        log.low += self.dice.below((log.end - log.low) / 2 + 1);
        log.records = log.records.split_off(&log.low);
    }

    /// An unclean election takes the end of the log. Some member notices before it crashes: if none
    /// did before the log had grown again, Kafka's offsets would name other records.
    fn truncate(&mut self, number: i32) {
        let log = &self.logs[number as usize];
        let cut = log.end - self.dice.below((log.end - log.low) / 2 + 1);
        match self.owner_of(number) {
            Some(owner) => self.truncate_under(owner, number, cut),
            None => self.truncate_before_takeover(number, cut),
        }
        self.logs[number as usize].is_cut = false;
        let log = &self.logs[number as usize];
        log.records.keys().for_each(|&offset| log.check(offset));
    }

    fn truncate_under(&mut self, owner: usize, number: i32, cut: u64) {
        self.fetch(owner, number, u64::MAX);
        if self.members[owner].positions[&number] < self.logs[number as usize].end {
            return;
        }
        self.cut(number, cut);
        self.append(number, 1);
        // librdkafka's queue does not wait for room in the window.
        let partition = &mut self.members[owner].state.owned.get_mut(&number).unwrap().partition;
        partition.byte_budget = 96 << 20;
        self.fetch(owner, number, u64::MAX);
        self.commit(owner);
        self.count("truncation under an owner");
    }

    fn truncate_before_takeover(&mut self, number: i32, cut: u64) {
        let Some(heir) = (0..MEMBERS).find(|&member| self.can_assign(member, number)) else {
            return;
        };
        self.cut(number, cut);
        let log = &mut self.logs[number as usize];
        if log.stored.untouched_from > cut {
            log.replay_from(if log.stored.committed > cut { 0 } else { log.stored.committed });
            self.count("truncation before a takeover");
        }
        self.assign(heir, number);
        self.commit(heir);
    }

    fn cut(&mut self, number: i32, cut: u64) {
        let log = &mut self.logs[number as usize];
        log.records.split_off(&cut);
        (log.end, log.is_cut) = (cut, true);
        let positions = self.members.iter_mut().filter_map(|each| each.positions.get_mut(&number));
        positions.for_each(|position| *position = cut.min(*position));
    }
}
