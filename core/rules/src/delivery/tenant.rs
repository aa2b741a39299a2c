//! What a subscription keeps for one tenant: its settings, its use of them, and its lanes.

use super::allowance::{Bucket, Limits};
use super::are_possible;
use super::labels::TenantId;
use super::queue::Queue;
use crate::flow::PRIORITIES;
use crate::time::Micros;

#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Tenant {
    #[prost(fixed64, tag = "1")]
    pub id: TenantId,
    /// Stored only while it has settings. Otherwise its messages' labels tell it.
    #[prost(string, tag = "2")]
    pub name: String,
    /// Its weight less 1.
    #[prost(uint32, tag = "3")]
    pub extra_weight: u32,
    #[prost(message, required, tag = "4")]
    pub limits: Limits,
    #[prost(bool, tag = "5")]
    pub paused: bool,
    /// No lease of it begins before this time.
    #[prost(int64, tag = "6")]
    pub held_until: Micros,
    #[prost(message, required, tag = "7")]
    pub bucket: Bucket,
    #[prost(message, repeated, tag = "8")]
    pub lanes: Vec<Lane>,
    /// The groups in which the index of ready lanes has it.
    #[prost(fixed64, repeated, tag = "9")]
    pub listed: Vec<u64>,
    /// Its time in the index of waiting tenants.
    #[prost(int64, optional, tag = "10")]
    pub timer: Option<Micros>,
}

/// One tenant's leasable messages of one priority.
#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Lane {
    #[prost(sint32, tag = "1")]
    pub priority: i32,
    /// Those that are [queued](super::queued), oldest first.
    #[prost(message, required, tag = "2")]
    new: Queue,
    /// Those that have entries, in the order in which they became ready.
    #[prost(message, required, tag = "3")]
    parked: Queue,
    /// The two take turns, so that neither can starve the other.
    #[prost(bool, tag = "4")]
    pub is_new_turn: bool,
}

/// One of a lane's two queues.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Parked,
    New,
}

impl Kind {
    pub const ALL: [Self; 2] = [Self::Parked, Self::New];
}

impl Tenant {
    pub fn is_sound(&self) -> bool {
        let is_sound = |lane: &Lane| {
            i8::try_from(lane.priority).is_ok_and(|it| PRIORITIES.contains(&it))
                && Kind::ALL.iter().all(|&kind| lane.queue(kind).is_sound())
        };
        self.limits.is_sound()
            && self.bucket.is_sound()
            && are_possible(self.timer.into_iter().chain([self.held_until]))
            && self.lanes.iter().all(is_sound)
    }

    pub fn weight(&self) -> u32 {
        self.extra_weight.saturating_add(1)
    }

    pub fn has_settings(&self) -> bool {
        self.extra_weight > 0 || self.limits.is_set() || self.paused
    }

    /// Whether there is any reason to store it.
    pub fn is_needed(&self) -> bool {
        self.has_settings() || !self.lanes.is_empty() || self.timer.is_some()
    }

    pub fn lane(&mut self, priority: i8) -> &mut Lane {
        let priority = i32::from(priority);
        let place = self.lanes.partition_point(|lane| lane.priority < priority);
        if self.lanes.get(place).is_none_or(|lane| lane.priority != priority) {
            self.lanes.insert(place, Lane { priority, ..Lane::default() });
        }
        &mut self.lanes[place]
    }
}

impl Lane {
    pub fn queue(&self, kind: Kind) -> &Queue {
        if kind == Kind::New { &self.new } else { &self.parked }
    }

    pub fn queue_mut(&mut self, kind: Kind) -> &mut Queue {
        if kind == Kind::New { &mut self.new } else { &mut self.parked }
    }

    pub fn is_empty(&self) -> bool {
        self.new.peek().or(self.parked.peek()).is_none()
    }
}
