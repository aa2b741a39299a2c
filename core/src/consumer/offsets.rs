//! Turning acks in any order into offsets that are safe to commit.

use std::collections::HashMap;

use crate::open_offsets::OpenOffsets;

/// Tells which offset to commit as the records of one topic finish out of order.
///
/// Only tracked offsets count, so gaps never stall it, and its memory follows the number of open
/// offsets.
///
/// ```
/// let mut tracker = ackline::OffsetTracker::new();
/// for offset in [5, 6, 7] {
///     tracker.track(offset, 0);
/// }
/// assert_eq!(tracker.ack(7, 0), None);
/// assert_eq!(tracker.ack(5, 0), Some(6));
/// assert_eq!(tracker.ack(6, 0), Some(8));
/// ```
#[derive(Debug, Clone, Default)]
pub struct OffsetTracker {
    partitions: HashMap<u32, OpenOffsets<()>>,
}

impl OffsetTracker {
    /// One that tracks nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Notes that a record was received. An offset that is not above the last one is a seek back,
    /// which forgets the offsets from there up.
    pub fn track(&mut self, offset: u64, partition: u32) {
        self.partitions.entry(partition).or_default().track(offset, ());
    }

    /// Notes that a record is finished. Returns the offset to commit, if that has moved: the next
    /// one to read after a restart. Repeated and unknown acks return `None`.
    pub fn ack(&mut self, offset: u64, partition: u32) -> Option<u64> {
        let partition = self.partitions.get_mut(&partition)?;
        let was_open = partition.open.remove(&offset).is_some();
        let commit = partition.commit_point();
        (was_open && commit > offset).then_some(commit)
    }

    /// Forgets a partition, so that late acks for it return `None`.
    pub fn revoke(&mut self, partition: u32) {
        self.partitions.remove(&partition);
    }
}
