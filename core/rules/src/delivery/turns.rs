//! Which lanes a lease's places go to: by priority, and then by tenants' turns or by age.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::labels::TenantId;
use super::lanes::{List, TenantTurn};
use super::picker::Picker;
use super::rows::Offset;
use super::tenant::Kind;
use crate::Result;
use crate::flow::PRIORITIES;

impl Picker<'_, '_> {
    /// Picks until the lease is full, or the lanes have no more. The indexes must be up to date.
    pub fn fill(&mut self) -> Result<()> {
        for priority in PRIORITIES.rev() {
            match self.ledger.state.fair {
                true => self.take_turns(priority, usize::MAX)?,
                false => self.share_by_kind(priority)?,
            }
        }
        Ok(())
    }

    fn has_any(&self, list: List) -> bool {
        self.places() > 0 && self.ledger.state.lanes.lists.contains_key(&list.number())
    }

    /// Retries and new messages each get half of the places, and any that the other leaves.
    fn share_by_kind(&mut self, priority: i8) -> Result<()> {
        let (places, before) = (self.places(), self.chosen.len());
        let is_new_turn = places == 1 && self.ledger.state.lanes.is_new_turn;
        self.take_turns(priority, if is_new_turn { 0 } else { places.div_ceil(2) })?;
        self.take_oldest(priority)?;
        self.take_turns(priority, usize::MAX)?;
        if let Some(last) = self.chosen[before..].last() {
            self.ledger.state.lanes.is_new_turn = last.is_parked;
        }
        Ok(())
    }

    /// Goes round the tenants in the order of their ids, from where the last lease stopped.
    fn take_turns(&mut self, priority: i8, most: usize) -> Result<()> {
        let list = List { priority, kind: Kind::Parked };
        if !self.has_any(list) {
            return Ok(());
        }
        let goal = self.chosen.len().saturating_add(most);
        let first = self.ledger.state.lanes.turns.get(&list.number()).copied().unwrap_or_default();
        let (start, middle) = ((list.group(0), 0), (list.group(0), first.tenant));

        // The first round reads the tenants as it comes to them.
        let mut round = Vec::new();
        for mut range in [middle..list.end(), start..middle] {
            while !self.has_reached(goal) {
                let count = self.places() + 1;
                let items = self.ledger.ready_lanes(range.clone(), count)?;
                let tenants = self.load(&items)?;
                for &tenant in &tenants {
                    let used = if tenant == first.tenant { first.used } else { 0 };
                    if self.take_turn(list, TenantTurn { tenant, used }, goal, &tenants)? {
                        round.push(tenant);
                    }
                }
                match items.last().filter(|_| items.len() == count) {
                    Some(&(group, last)) if last < u64::MAX => range.start = (group, last + 1),
                    _ => break,
                }
            }
        }
        while !round.is_empty() {
            let tenants = std::mem::take(&mut round);
            for &tenant in &tenants {
                if self.take_turn(list, TenantTurn { tenant, used: 0 }, goal, &tenants)? {
                    round.push(tenant);
                }
            }
        }
        Ok(())
    }

    fn has_reached(&self, goal: usize) -> bool {
        self.places() == 0 || self.chosen.len() >= goal
    }

    /// Gives a tenant the rest of its turn. Says whether it may have more for this lease.
    fn take_turn(
        &mut self,
        list: List,
        TenantTurn { tenant, used }: TenantTurn,
        goal: usize,
        peers: &[TenantId],
    ) -> Result<bool> {
        for used in used..self.ledger.tenants[tenant].weight() {
            if self.has_reached(goal) || !self.take_one(tenant, list.priority, peers)? {
                return Ok(false);
            }
            let turn = TenantTurn { tenant, used: used + 1 };
            self.ledger.state.lanes.turns.insert(list.number(), turn);
        }
        Ok(true)
    }

    fn take_one(&mut self, tenant: TenantId, priority: i8, peers: &[TenantId]) -> Result<bool> {
        let kinds: &[_] = match self.ledger.tenants.change_again(tenant).lane(priority).is_new_turn
        {
            _ if !self.ledger.state.fair => &[Kind::Parked],
            true => &[Kind::New, Kind::Parked],
            false => &[Kind::Parked, Kind::New],
        };
        for &kind in kinds {
            if let Some(offset) = self.next_of(tenant, List { priority, kind }, peers)? {
                return Ok(self.take(tenant, List { priority, kind }, offset));
            }
        }
        Ok(false)
    }

    /// Merges the tenants' new messages by offset.
    fn take_oldest(&mut self, priority: i8) -> Result<()> {
        let list = List { priority, kind: Kind::New };
        if !self.has_any(list) {
            return Ok(());
        }
        // No tenant that has yet to be read has a message before `unread`.
        let (mut unread, mut tenants) = (Some((list.group(0), 0)), Vec::new());
        let mut fronts = BinaryHeap::<Reverse<(Offset, TenantId)>>::new();
        while self.places() > 0 {
            let oldest = fronts.peek().map(|Reverse((offset, _))| list.group(*offset));
            if let Some(from) = unread.filter(|from| oldest.is_none_or(|it| from.0 < it)) {
                let count = self.places() + 1;
                let mut items = self.ledger.ready_lanes(from..list.end(), count)?;
                unread = (items.len() == count).then(|| items.pop()).flatten();
                tenants.extend(self.load(&items)?);
                for (_, tenant) in items {
                    fronts.extend(
                        self.next_of(tenant, list, &tenants)?.map(|it| Reverse((it, tenant))),
                    );
                }
                continue;
            }
            let Some(Reverse((offset, tenant))) = fronts.pop() else { break };
            if self.take(tenant, list, offset) {
                fronts
                    .extend(self.next_of(tenant, list, &tenants)?.map(|it| Reverse((it, tenant))));
            }
        }
        Ok(())
    }
}
