//! A subscription's tenants, stored a few dozen to a row.
//!
//! A row holds a range of ids, and is keyed by the lowest. Ids are hashes, so equal ranges fill
//! evenly, and the count of rows alone says where each begins: this is linear hashing, on the top
//! bits. Tenants take turns in the order of their ids, so one lease's are in few rows.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Index, RangeInclusive};

use bytes::Bytes;

use super::format;
use super::keys::{Space, field};
use super::labels::{Label, TenantId};
use super::ledger::{Edits, Ledger};
use super::tenant::Tenant;
use crate::Result;

/// The mean count of tenants in a row stays between these.
const ROW_TENANTS: RangeInclusive<u64> = 8..=32;
/// How many rows one step of a pass over all tenants reads.
const STEP_ROWS: usize = 128;

#[derive(Default)]
pub(super) struct TenantTable {
    /// How many rows the stored layout has. 0 if it has no tenant.
    row_count: u64,
    rows: BTreeMap<TenantId, Option<Bytes>>,
    /// Those in `rows`, and blank ones that were asked for.
    tenants: BTreeMap<TenantId, Tenant>,
    /// How many of those were stored.
    loaded: u64,
    /// Those whose places in the indexes may be out of date.
    pub unlisted: BTreeSet<TenantId>,
    pub changed: BTreeSet<TenantId>,
}

#[derive(prost::Message)]
struct StoredRow {
    #[prost(message, repeated, tag = "1")]
    tenants: Vec<Tenant>,
}

/// The ids of the row that holds `id`, in a layout of `count` rows.
fn row_of(id: TenantId, count: u64) -> RangeInclusive<TenantId> {
    let level = count.max(1).ilog2();
    let is_split = id.unbounded_shr(64 - level) < count.saturating_sub(1 << level);
    let low_bits = u64::MAX >> (level + u32::from(is_split));
    id & !low_bits..=id | low_bits
}

/// Where the row begins that a layout of `count` rows gains next.
fn split_at(count: u64) -> TenantId {
    let level = count.ilog2();
    (2 * (count - (1 << level)) + 1) << (63 - level)
}

impl TenantTable {
    pub fn new(row_count: u64) -> Self {
        Self { row_count, ..Self::default() }
    }

    /// A tenant that is loaded, to be changed.
    pub fn change(&mut self, id: TenantId) -> &mut Tenant {
        self.unlisted.insert(id);
        self.changed.insert(id);
        self.change_again(id)
    }

    /// The same for one that is already noted as changed.
    pub fn change_again(&mut self, id: TenantId) -> &mut Tenant {
        self.tenants.get_mut(&id).expect("tenants are loaded before use")
    }

    fn adopt(&mut self, first: TenantId, bytes: Option<Bytes>) -> Result<()> {
        if self.rows.contains_key(&first) {
            return Ok(());
        }
        let is_sound = |row: &StoredRow| row.tenants.iter().all(Tenant::is_sound);
        let row = bytes.as_ref().map(|it| format::decode("tenant", it, is_sound)).transpose()?;
        let tenants = row.unwrap_or_default().tenants;
        self.loaded += tenants.len() as u64;
        self.tenants.extend(tenants.into_iter().map(|tenant| (tenant.id, tenant)));
        self.rows.insert(first, bytes);
        Ok(())
    }
}

impl Index<TenantId> for TenantTable {
    type Output = Tenant;

    fn index(&self, id: TenantId) -> &Tenant {
        &self.tenants[&id]
    }
}

impl Ledger<'_> {
    pub(super) fn load_tenants<'l>(
        &mut self,
        labels: impl IntoIterator<Item = &'l Label>,
    ) -> Result<()> {
        self.load_tenant_ids(&labels.into_iter().map(|label| label.tenant).collect::<Vec<_>>())
    }

    /// Must come before any use of those tenants. One that is not stored comes as a blank.
    pub(super) fn load_tenant_ids(&mut self, ids: &[TenantId]) -> Result<()> {
        self.load_tenant_rows(ids.iter().copied())?;
        for &id in ids {
            self.tenants.tenants.entry(id).or_insert_with(|| Tenant { id, ..Tenant::default() });
        }
        Ok(())
    }

    fn load_tenant_rows(&mut self, ids: impl Iterator<Item = TenantId>) -> Result<()> {
        let TenantTable { row_count, rows, .. } = &self.tenants;
        let firsts = ids.map(|id| *row_of(id, *row_count).start());
        let missing: BTreeSet<_> = firsts.filter(|first| !rows.contains_key(first)).collect();
        let keys = missing.iter().map(|&first| Space::Tenants.key(&[first]));
        let stored = self.get_open(keys, *row_count > 0)?;
        missing.into_iter().zip(stored).try_for_each(|(first, row)| self.tenants.adopt(first, row))
    }

    /// Loads a bounded share of the tenants from the id `from` on. Returns them, and where to go on.
    pub(super) fn tenants_from(
        &mut self,
        from: TenantId,
    ) -> Result<(Vec<TenantId>, Option<TenantId>)> {
        let count = self.tenants.row_count;
        let start = Space::Tenants.key(&[*row_of(from, count).start()]);
        let (pairs, mut last) =
            (self.scan_open(Space::Tenants.onward(start, STEP_ROWS))?, u64::MAX);
        for (place, (key, bytes)) in pairs.into_iter().enumerate() {
            let first = field(&key, 0)?;
            self.tenants.adopt(first, Some(bytes))?;
            last = if place + 1 == STEP_ROWS { *row_of(first, count).end() } else { last };
        }
        let ids = self.tenants.tenants.range(from..=last.max(from)).map(|(&id, _)| id);
        Ok((ids.collect(), last.checked_add(1)))
    }

    /// Adds the rows to write and delete to `edits`.
    pub(super) fn finish_tenants(&mut self, edits: &mut Edits) -> Result<()> {
        if self.tenants.changed.is_empty() {
            return Ok(());
        }
        let TenantTable { row_count: before, tenants, loaded, changed, .. } = &self.tenants;
        let needed = tenants.values().filter(|tenant| tenant.is_needed()).count() as u64;
        let count = (self.state.lanes.tenants + needed).saturating_sub(*loaded);
        let (before, (fewest, most)) = (*before, ROW_TENANTS.into_inner());
        let after = before.clamp(count.div_ceil(most), count.div_ceil(fewest));
        (self.state.lanes.tenants, self.state.lanes.tenant_rows) = (count, after);

        let moved = (before.min(after).max(1)..before.max(after)).map(split_at);
        let affected: Vec<_> = moved.flat_map(|at| [at - 1, at]).chain(changed.clone()).collect();
        self.load_tenant_rows(affected.iter().copied())?;
        let old = affected.iter().map(|&id| (*row_of(id, before).start(), None));
        let mut rows: BTreeMap<_, _> = old.collect();
        let new: BTreeSet<_> = affected.iter().map(|&id| row_of(id, after).into_inner()).collect();
        let mut tenants = std::mem::take(&mut self.tenants.tenants);
        for (first, last) in new {
            let inside = tenants.extract_if(first..=last, |_, tenant| tenant.is_needed());
            let row = StoredRow { tenants: inside.map(|(_, tenant)| tenant).collect() };
            rows.insert(first, (!row.tenants.is_empty()).then(|| format::encode(&row)));
        }
        for (first, value) in rows {
            if value.as_ref() != self.tenants.rows.get(&first).and_then(Option::as_ref) {
                edits.insert(Space::Tenants.key(&[first]), value);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_layout_is_the_one_before_with_one_row_split() {
        let mut firsts = BTreeSet::from([0]);
        for count in 1..300 {
            let lasts = firsts.iter().skip(1).map(|next| next - 1).chain([u64::MAX]);
            for (&first, last) in firsts.iter().zip(lasts) {
                assert_eq!(
                    [row_of(first, count), row_of(last, count)],
                    [first..=last, first..=last]
                );
            }
            assert!(firsts.insert(split_at(count)));
        }
    }
}
