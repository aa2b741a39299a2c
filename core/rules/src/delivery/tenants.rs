//! `set_tenant`, holding a tenant back, and counting each tenant's messages.

use std::collections::HashMap;
use std::sync::Arc;

use super::STEP;
use super::keys::Space;
use super::labels::TenantId;
use super::ledger::Ledger;
use super::rows::Offset;
use crate::flow::{TenantInfo, TenantOptions};
use crate::limits::READ_BYTES;
use crate::time::duration;
use crate::{Error, Result};

/// The most tenants of one subscription that may have settings.
const MOST_CONFIGURED: u64 = 1_000_000;
/// How many messages one step of a [`Census`] counts.
const CENSUS_STEP: usize = 8 * STEP;

/// A count of each tenant's unsettled messages, which takes a transaction for each of its steps.
///
/// Nothing keeps these counts as messages come and go, because an ack would then have to know its
/// tenant. They are made from the labels.
#[derive(Default)]
pub struct Census {
    next: CensusStep,
    tenants: HashMap<TenantId, Count>,
}

#[derive(Default, Clone, Copy)]
enum CensusStep {
    #[default]
    Start,
    /// Later messages are left out, so that a fast publisher cannot keep it going.
    Messages {
        from: Offset,
        until: Offset,
    },
    /// Finds the tenants that have only settings.
    Settings {
        from: TenantId,
    },
    Report,
}

#[derive(Clone, Default)]
struct Count {
    name: Arc<str>,
    lag: u64,
    leased: u64,
    oldest: Option<Offset>,
}

/// What one step found.
pub enum Counted {
    Part(Census),
    All(Vec<TenantInfo>),
}

impl Census {
    pub fn add(&mut self, part: Self) {
        self.next = part.next;
        for (id, Count { name, lag, leased, oldest }) in part.tenants {
            let count = self.tenants.entry(id).or_insert(Count { name, ..Count::default() });
            (count.lag, count.leased) = (count.lag + lag, count.leased + leased);
            count.oldest = count.oldest.or(oldest);
        }
    }
}

impl Ledger<'_> {
    pub fn set_tenant(&mut self, name: &str, options: &TenantOptions) -> Result<()> {
        if options.weight.is_some_and(|weight| weight > 1) && !self.state.fair {
            return Err(Error::invalid(format!(
                "subscription {:?} is not fair, so a weight would do nothing; make one with fair",
                self.name
            )));
        }
        let label = self.names.label(name, 0);
        self.load_tenants([&label])?;
        let (tenant, lanes) = (self.tenants.change(label.tenant), &mut self.state.lanes);
        lanes.configured = lanes.configured.saturating_sub(tenant.has_settings().into());
        lanes.capped = lanes.capped.saturating_sub(tenant.limits.max_leased.is_some().into());
        tenant.extra_weight = options.weight.map_or(tenant.extra_weight, |weight| weight - 1);
        tenant.limits.change(&options.limits);
        tenant.paused = options.paused.unwrap_or(tenant.paused);
        if options.paused == Some(false) {
            tenant.held_until = 0;
        }
        tenant.name = if tenant.has_settings() { name.to_owned() } else { String::new() };
        lanes.configured += u64::from(tenant.has_settings());
        lanes.capped += u64::from(tenant.limits.max_leased.is_some());
        if lanes.configured > MOST_CONFIGURED {
            return Err(Error::invalid(format!(
                "at most {MOST_CONFIGURED} tenants of a subscription can have settings of their \
                 own; use tenant_max_leased and tenant_rate for the common ones"
            )));
        }
        self.wake = true;
        Ok(())
    }

    /// Holds back the tenants of the messages that were just put off for them.
    pub(super) fn hold_tenants(&mut self) -> Result<()> {
        let mut holds = std::mem::take(&mut self.tenant_holds);
        holds.retain(|&(_, until)| until > self.now);
        holds.sort_unstable();
        let mut offsets: Vec<_> = holds.iter().map(|&(offset, _)| offset).collect();
        offsets.dedup();
        let labels = self.labels_at(&offsets)?;
        self.load_tenants(&labels)?;
        for (offset, until) in holds {
            let tenant =
                self.tenants.change(labels[offsets.partition_point(|&it| it < offset)].tenant);
            tenant.held_until = tenant.held_until.max(until);
            self.state.tenants_held_until = self.state.tenants_held_until.max(until);
        }
        Ok(())
    }

    /// Takes the next step of a census whose report is to have `limit` tenants.
    pub fn count_tenants(&mut self, census: &Census, limit: usize) -> Result<Counted> {
        let mut tenants = HashMap::new();
        let next = match census.next {
            CensusStep::Start if !self.has_filtered_to(self.topic.head)? => CensusStep::Start,
            CensusStep::Start => CensusStep::Messages { from: 0, until: self.topic.head },
            CensusStep::Messages { from, until } => {
                match self.count_messages(from, until, &mut tenants)? {
                    Some(from) => CensusStep::Messages { from, until },
                    None if self.state.lanes.configured > 0 => CensusStep::Settings { from: 0 },
                    None => CensusStep::Report,
                }
            }
            CensusStep::Settings { from } if census.tenants.len() < limit || from > 0 => {
                let (ids, next) = self.tenants_from(from)?;
                for tenant in ids.iter().map(|&id| &self.tenants[id]).filter(|it| it.has_settings())
                {
                    tenants.insert(
                        tenant.id,
                        Count { name: tenant.name[..].into(), ..Count::default() },
                    );
                }
                next.map_or(CensusStep::Report, |from| CensusStep::Settings { from })
            }
            CensusStep::Settings { .. } | CensusStep::Report => {
                return self.report_tenants(census, limit).map(Counted::All);
            }
        };
        Ok(Counted::Part(Census { next, tenants }))
    }

    /// Returns where to go on.
    fn count_messages(
        &mut self,
        from: Offset,
        until: Offset,
        tenants: &mut HashMap<TenantId, Count>,
    ) -> Result<Option<Offset>> {
        let until = until.min(self.topic.head);
        if from >= until {
            return Ok(None);
        }
        self.load_earliest_runs(usize::MAX)?;
        let mut in_runs: Vec<_> = self.runs.values().flat_map(|run| run.members.iter()).collect();
        in_runs.sort_unstable();
        let (unread, dense_from) = (from.max(self.cursor), self.topic.state.dense_from);
        let (mut offsets, mut end) = if unread < dense_from.min(until) {
            let (messages, next) = self.topic.read_on(self.view, unread, STEP, READ_BYTES)?;
            (messages.iter().map(|message| message.offset).collect(), next.min(until))
        } else {
            let end = until.min(unread + CENSUS_STEP as u64);
            (Vec::from_iter(unread..end), end)
        };
        offsets.extend(self.parked(Space::Pages, from..end, CENSUS_STEP + 1)?);
        offsets.extend(self.queued_in(from..end, CENSUS_STEP + 1)?);
        offsets.extend(&in_runs);
        offsets.retain(|offset| (from..end).contains(offset));
        offsets.sort_unstable();
        offsets.dedup();
        end = offsets.get(CENSUS_STEP).copied().unwrap_or(end);
        offsets.truncate(CENSUS_STEP);

        for (label, offset) in self.labels_at(&offsets)?.into_iter().zip(offsets) {
            let first = || Count { name: label.name, oldest: Some(offset), ..Count::default() };
            let count = tenants.entry(label.tenant).or_insert_with(first);
            let is_leased = in_runs.binary_search(&offset).is_ok()
                || self.entry(offset).is_some_and(|entry| entry.is_leased());
            (count.lag, count.leased) = (count.lag + 1, count.leased + u64::from(is_leased));
        }
        Ok((end < until).then_some(end))
    }

    fn report_tenants(&mut self, census: &Census, limit: usize) -> Result<Vec<TenantInfo>> {
        let mut largest: Vec<_> = census.tenants.iter().collect();
        largest.sort_unstable_by(|(_, a), (_, b)| b.lag.cmp(&a.lag).then(a.name.cmp(&b.name)));
        largest.truncate(limit);
        self.load_tenant_ids(&largest.iter().map(|&(&id, _)| id).collect::<Vec<_>>())?;
        let ages = self.ages_at(largest.iter().filter_map(|(_, count)| count.oldest).collect())?;
        let of_all = self.binding_limit()?;
        let describe = |(&id, count): (&TenantId, &Count)| {
            let waits_for = self.binding_limit_of(id)?.or(of_all);
            let tenant = &self.tenants[id];
            let limits = tenant.limits.or(self.state.tenant_limits);
            Ok(TenantInfo {
                name: count.name.to_string(),
                lag: count.lag,
                leased: count.leased,
                oldest_age: count.oldest.and_then(|offset| ages.get(&offset).copied()),
                weight: tenant.weight(),
                max_leased: limits.max_leased,
                rate: limits.rate(),
                paused: tenant.paused,
                waits_for: waits_for.filter(|_| count.lag > count.leased),
            })
        };
        largest.into_iter().map(describe).collect()
    }

    /// Leaves out the messages that have been deleted since they were counted.
    fn ages_at(
        &mut self,
        mut offsets: Vec<Offset>,
    ) -> Result<HashMap<Offset, std::time::Duration>> {
        offsets.sort_unstable();
        self.load_entries(offsets.iter().copied())?;
        let (copies, in_log): (Vec<_>, _) = offsets.into_iter().partition(|&it| self.is_copy(it));
        let mut ages = HashMap::new();
        for (mut rest, are_copies) in [(&copies[..], true), (&in_log[..], false)] {
            while !rest.is_empty() {
                let messages = match are_copies {
                    true => self.fetch(rest, READ_BYTES)?,
                    false => self.topic.pick(self.view, rest, READ_BYTES)?,
                };
                ages.extend(
                    messages.iter().map(|it| (it.offset, duration(self.now - it.published_at))),
                );
                let last = messages.last().map_or(Offset::MAX, |message| message.offset);
                rest = &rest[rest.partition_point(|&offset| offset <= last)..];
            }
        }
        Ok(ages)
    }
}
