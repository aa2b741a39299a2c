//! The model of flow control. A rate is checked against the times of all earlier leases, straight
//! from its definition.

use std::collections::{BTreeMap, BTreeSet};

use ackline::{Limit, Rate, RetryScope, TenantInfo, TenantOptions};
use proptest::option;
use proptest::prelude::*;

use super::operation::Seconds;
use super::subscription::{Open, Subscription};
use crate::harness::*;

pub const TENANTS: u8 = 4;

pub fn tenant_name(tenant: u8) -> &'static str {
    ["", "acme", "Acme", "b'; {é}"][usize::from(tenant)]
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Label {
    pub tenant: u8,
    pub priority: i8,
    is_refund: bool,
}

/// The options that are fixed at creation.
#[derive(Debug, Clone, Copy, Default)]
pub struct Fixed {
    fair: bool,
    only_orders: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Limits {
    cap: Option<u32>,
    /// Count, seconds and burst.
    rate: Option<(u32, Seconds, u32)>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct TenantSettings {
    extra_weight: u32,
    limits: Limits,
    paused: bool,
}

#[derive(Default)]
pub struct Flow {
    pub fixed: Fixed,
    /// Something has happened after which leases need not go oldest first.
    pub is_in_use: bool,
    all: Account,
    each: Limits,
    tenants: [Account; TENANTS as usize],
    /// For a priority and two tenants: how many leases the first has had, in a row, while the
    /// second could have had one.
    overtaken: BTreeMap<(i8, u8, u8), u32>,
}

#[derive(Default)]
struct Account {
    settings: TenantSettings,
    held_until: Seconds,
    /// When leases began under its present rate.
    starts: Vec<Seconds>,
    last_start: Option<Seconds>,
    /// What it used under an earlier rate may still count, up to a whole burst at this time.
    last_start_before_change: Option<Seconds>,
}

pub fn label() -> impl Strategy<Value = Label> {
    let priority = prop_oneof![12 => Just(0), 1 => Just(-4), 1 => Just(1), 1 => Just(4)];
    (0..TENANTS, priority, prop::bool::weighted(0.3))
        .prop_map(|(tenant, priority, is_refund)| Label { tenant, priority, is_refund })
}

pub fn fixed() -> impl Strategy<Value = Fixed> {
    (any::<bool>(), prop::bool::weighted(0.3))
        .prop_map(|(fair, only_orders)| Fixed { fair, only_orders })
}

pub fn limits() -> impl Strategy<Value = Limits> {
    (option::weighted(0.4, 1..6u32), option::weighted(0.4, (1..4u32, 1..8u64, 1..5u32)))
        .prop_map(|(cap, rate)| Limits { cap, rate })
}

pub fn tenant_settings() -> impl Strategy<Value = TenantSettings> {
    (0..3u32, limits(), prop::bool::weighted(0.2))
        .prop_map(|(extra_weight, limits, paused)| TenantSettings { extra_weight, limits, paused })
}

impl Label {
    pub fn put_on(self, item: Outgoing) -> Outgoing {
        let kind = if self.is_refund { "refund.issued" } else { "order.placed" };
        item.tenant(tenant_name(self.tenant)).priority(self.priority).header("type", kind)
    }
}

impl Fixed {
    pub fn add_to(self, options: SubscribeOptions) -> SubscribeOptions {
        let options = options.fair(self.fair);
        if self.only_orders { options.where_header("type", ["order.*"]) } else { options }
    }

    pub fn passes(self, label: Label) -> bool {
        !(self.only_orders && label.is_refund)
    }
}

impl Limits {
    fn rate(self) -> Option<Rate> {
        self.rate.map(|(count, per, burst)| Rate::new(count).per(secs(per)).burst(burst))
    }
}

/// The most leases that may begin at `now`, after those that began at `starts`.
fn allowed(rate: Option<(u32, Seconds, u32)>, starts: &[Seconds], now: Seconds) -> usize {
    let Some((count, per, burst)) = rate else { return usize::MAX };
    let since = |(place, start): (usize, &Seconds)| {
        let most = u64::from(burst) + u64::from(count) * (now - start) / per;
        (most as usize).saturating_sub(starts.len() - place)
    };
    starts.iter().enumerate().map(since).fold(burst as usize, usize::min)
}

impl Account {
    fn note_change_of_rate(&mut self) {
        self.starts.clear();
        self.last_start_before_change = self.last_start;
    }

    /// The fewest and the most leases that its rate may allow.
    fn rate_room(&self, limits: Limits, now: Seconds) -> (usize, usize) {
        let burst = limits.rate.map_or(0, |(.., burst)| burst as usize);
        let owed = self.last_start_before_change.into_iter().flat_map(|at| vec![at; burst]);
        let worst: Vec<_> = owed.chain(self.starts.iter().copied()).collect();
        (allowed(limits.rate, &worst, now), allowed(limits.rate, &self.starts, now))
    }
}

impl Flow {
    pub fn new(fixed: Fixed) -> Self {
        Self { fixed, is_in_use: fixed.fair || fixed.only_orders, ..Self::default() }
    }

    fn account(&self, tenant: Option<u8>) -> (&Account, Limits) {
        let Some(tenant) = tenant else { return (&self.all, self.all.settings.limits) };
        let account = &self.tenants[usize::from(tenant)];
        let own = account.settings.limits;
        (account, Limits { cap: own.cap.or(self.each.cap), rate: own.rate.or(self.each.rate) })
    }

    fn change(&mut self, change: impl FnOnce(&mut Self)) {
        let everyone = || (0..TENANTS).map(Some).chain([None]);
        let before: Vec<_> = everyone().map(|who| self.account(who).1.rate).collect();
        change(self);
        for (who, before) in everyone().zip(before) {
            if self.account(who).1.rate != before {
                who.map_or(&mut self.all, |it| &mut self.tenants[usize::from(it)])
                    .note_change_of_rate();
            }
        }
        self.is_in_use = true;
        self.forget_turns();
    }

    pub fn set_limits(&mut self, all: Limits, each: Limits) -> SubscribeOptions {
        self.change(|flow| (flow.all.settings.limits, flow.each) = (all, each));
        let options = SubscribeOptions::new().max_leased(all.cap).rate(all.rate());
        options.tenant_max_leased(each.cap).tenant_rate(each.rate())
    }

    pub fn set_tenant(&mut self, tenant: u8, mut settings: TenantSettings) -> TenantOptions {
        settings.extra_weight *= u32::from(self.fixed.fair);
        self.change(|flow| {
            let account = &mut flow.tenants[usize::from(tenant)];
            account.settings = settings;
            account.held_until *= u64::from(settings.paused);
        });
        let options =
            TenantOptions::new().weight(settings.extra_weight + 1).paused(settings.paused);
        options.max_leased(settings.limits.cap).rate(settings.limits.rate())
    }

    pub fn note_pause(&mut self, paused: bool) {
        self.all.held_until *= u64::from(paused);
    }

    pub fn hold(&mut self, tenant: u8, scope: RetryScope, until: Seconds) {
        let account = match scope {
            RetryScope::Tenant => &mut self.tenants[usize::from(tenant)],
            RetryScope::Subscription => &mut self.all,
            _ => return,
        };
        account.held_until = account.held_until.max(until);
        self.is_in_use = true;
    }

    pub fn note_lease(&mut self, tenant: u8, now: Seconds) {
        for account in [&mut self.all, &mut self.tenants[usize::from(tenant)]] {
            account.starts.push(now);
            account.last_start = Some(now);
        }
    }

    pub fn forget_turns(&mut self) {
        self.overtaken.clear();
    }

    pub fn has_caps(&self) -> bool {
        (0..TENANTS).map(Some).chain([None]).any(|who| self.account(who).1.cap.is_some())
    }
}

fn belongs_to(open: &Open, who: Option<u8>) -> bool {
    who.is_none_or(|tenant| open.record.label.tenant == tenant)
}

impl Subscription {
    fn live(&self, who: Option<u8>) -> usize {
        self.open.values().filter(|open| open.is_leased && belongs_to(open, who)).count()
    }

    /// The fewest and the most leases that a tenant's limits, or the subscription's, may allow.
    fn room(&self, who: Option<u8>, now: Seconds) -> (usize, usize) {
        let (account, limits) = self.flow.account(who);
        let under_cap =
            limits.cap.map_or(usize::MAX, |cap| (cap as usize).saturating_sub(self.live(who)));
        let is_held = account.settings.paused || account.held_until > now;
        let (fewest, most) = if is_held { (0, 0) } else { account.rate_room(limits, now) };
        (fewest.min(under_cap), most.min(under_cap))
    }

    /// The messages that a lease could surely have taken next, after it took `got`.
    fn passed_over(&self, got: &[&Open], now: Seconds) -> Vec<&Open> {
        let has_room = |tenant| {
            got.iter().filter(|it| belongs_to(it, tenant)).count() < self.room(tenant, now).0
        };
        let open_tenants: BTreeSet<_> = (0..TENANTS).filter(|&it| has_room(Some(it))).collect();
        let is_left = |open: &&Open| {
            open_tenants.contains(&open.record.label.tenant)
                && got.iter().all(|it| it.record.offset != open.record.offset)
                && !self.is_shuffled(open)
                && self.state(open, now) == PendingState::Ready
        };
        self.open.values().filter(is_left).collect()
    }

    pub fn check_flow(&self, got: &[&Open], limit: usize, now: Seconds) {
        for who in (0..TENANTS).map(Some).chain([None]) {
            let count = got.iter().filter(|open| belongs_to(open, who)).count();
            assert!(count <= self.room(who, now).1, "a limit of {who:?} was passed: {got:?}");
        }
        let priority = |open: &Open| open.record.label.priority;
        assert!(got.is_sorted_by_key(|open| -priority(open)), "out of order: {got:?}");
        let left = self.passed_over(got, now);
        for (taken, left) in got.iter().flat_map(|it| left.iter().map(move |left| (it, left))) {
            assert!(priority(taken) >= priority(left), "{taken:?} went before {left:?}");
            // A message that waited for a delay or a key may come at any time after that.
            let is_new = |open: &Open| {
                !open.is_redelivery
                    && !self.ordered
                    && open.record.available_at == open.record.published_at
            };
            let shares_turns =
                !self.flow.fixed.fair || belongs_to(left, Some(taken.record.label.tenant));
            let is_peer =
                shares_turns && priority(taken) == priority(left) && is_new(taken) && is_new(left);
            let has_delays =
                self.open.values().any(|it| it.record.available_at > it.record.published_at);
            assert!(
                !is_peer || has_delays || taken.record.offset < left.record.offset,
                "{left:?} was skipped"
            );
        }
        let is_isolating = self.open.values().any(|open| open.due <= now && self.is_spent(open));
        let most = limit.min(self.room(None, now).0).min(if is_isolating { 1 } else { limit });
        assert!(got.len() >= most || left.is_empty(), "too few: {got:?} left {left:?}");
    }

    /// While one tenant could have a lease, no other has more than its weight of them.
    pub fn check_turns(&mut self, offsets: &[u64], now: Seconds) {
        let (mut overtaken, mut got) = (std::mem::take(&mut self.flow.overtaken), Vec::new());
        for offset in offsets.iter().filter(|_| self.flow.fixed.fair) {
            let labels = self.passed_over(&got, now).into_iter().map(|open| open.record.label);
            let waiting: BTreeSet<_> = labels.map(|it| (it.priority, it.tenant)).collect();
            let Label { tenant, priority, .. } = self.open[offset].record.label;
            overtaken.retain(|&(at, _, other), _| {
                waiting.contains(&(at, other)) && (at, other) != (priority, tenant)
            });
            for &(_, other) in waiting.iter().filter(|it| it.0 == priority && it.1 != tenant) {
                let count = overtaken.entry((priority, tenant, other)).or_default();
                *count += 1;
                let weight = self.flow.account(Some(tenant)).0.settings.extra_weight + 1;
                assert!(*count <= weight, "tenant {tenant} took the turn of {other}");
            }
            got.push(&self.open[offset]);
        }
        self.flow.overtaken = overtaken;
    }

    /// For a rate that has changed, this takes the answer that holds fewer back.
    pub fn binding_limit(&self, who: Option<u8>, now: Seconds) -> Option<Limit> {
        let (account, limits) = self.flow.account(who);
        let names = match who {
            None => [Limit::Paused, Limit::RetryLater, Limit::MaxLeased, Limit::Rate],
            Some(_) => [
                Limit::TenantPaused,
                Limit::TenantRetryLater,
                Limit::TenantMaxLeased,
                Limit::TenantRate,
            ],
        };
        let binds = [
            if who.is_none() { self.paused } else { account.settings.paused },
            account.held_until > now,
            limits.cap.is_some_and(|cap| self.live(who) >= cap as usize),
            account.rate_room(limits, now).1 == 0,
        ];
        names.into_iter().zip(binds).find_map(|(name, binds)| binds.then_some(name))
    }

    /// Whether `found` names a rate that may be owed something from before it changed.
    pub fn may_be_old_debt(&self, found: Option<Limit>, tenant: Option<u8>, now: Seconds) -> bool {
        let who = match found {
            Some(Limit::Rate) => None,
            Some(Limit::TenantRate) => tenant,
            _ => return false,
        };
        let (account, limits) = self.flow.account(who);
        account.last_start_before_change.is_some() && account.rate_room(limits, now).0 == 0
    }

    pub fn check_limit(&self, found: Option<Limit>, tenant: u8, now: Seconds) {
        if !self.may_be_old_debt(found, Some(tenant), now) {
            assert_eq!(
                found,
                self.binding_limit(Some(tenant), now).or(self.binding_limit(None, now))
            );
        }
    }

    pub fn check_tenants(&self, listed: &[TenantInfo], now: Seconds) {
        assert!(listed.is_sorted_by_key(|tenant| std::cmp::Reverse(tenant.lag)));
        for tenant in 0..TENANTS {
            let own: Vec<_> =
                self.open.values().filter(|it| belongs_to(it, Some(tenant))).collect();
            let (Account { settings, .. }, limits) = self.flow.account(Some(tenant));
            let Some(found) = listed.iter().find(|it| it.name == tenant_name(tenant)) else {
                assert_eq!((own.len(), *settings), (0, TenantSettings::default()));
                continue;
            };
            assert!(!own.is_empty() || *settings != TenantSettings::default(), "{found:?}");
            assert_eq!(
                (found.lag as usize, found.leased as usize),
                (own.len(), self.live(Some(tenant)))
            );
            assert_eq!(found.oldest_age, own.first().map(|it| secs(now - it.record.published_at)));
            assert_eq!((found.weight, found.paused), (settings.extra_weight + 1, settings.paused));
            assert_eq!((found.max_leased, found.rate), (limits.cap, limits.rate()));
            if found.lag > found.leased {
                self.check_limit(found.waits_for, tenant, now);
            }
        }
    }
}
