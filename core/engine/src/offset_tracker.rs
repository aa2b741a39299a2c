//! Turning acks in any order into offsets that are safe to commit.

use std::collections::HashMap;

use ackline_rules::open_offsets::OpenOffsets;

/// Tells which offset to commit as the records of one topic finish out of order.
///
/// Only tracked offsets count, so gaps never stall it, and its memory follows the number of open
/// offsets.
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

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::OffsetTracker;
    use ackline_fuzzing::seeded;

    fn tracking(offsets: &[u64]) -> OffsetTracker {
        let mut tracker = OffsetTracker::new();
        offsets.iter().for_each(|&offset| tracker.track(offset, 0));
        tracker
    }

    #[test]
    fn the_commit_waits_for_the_lowest_open_offset_of_its_own_partition() {
        let mut tracker = tracking(&[5, 6, 7]);
        tracker.track(1, 1);
        assert_eq!([7, 5, 6].map(|offset| tracker.ack(offset, 0)), [None, Some(6), Some(8)]);
        assert_eq!(tracker.ack(1, 1), Some(2));
    }

    #[test]
    fn gaps_never_stall_it_however_wide() {
        let mut tracker = tracking(&[0, 1, 5, 9]);
        assert_eq!(
            [9, 0, 5, 1].map(|offset| tracker.ack(offset, 0)),
            [None, Some(1), None, Some(10)]
        );
        assert_eq!(tracking(&[0, 1 << 62]).ack(0, 0), Some(1 << 62));
    }

    #[test]
    fn tracking_again_forgets_only_the_offsets_from_there_up() {
        let mut tracker = tracking(&[5, 6, 7, 7]);
        assert_eq!(tracker.ack(7, 0), None);
        let mut tracker = tracking(&[5, 6, 7, 6]);
        assert_eq!([7, 6, 5].map(|offset| tracker.ack(offset, 0)), [None, None, Some(7)]);
    }

    #[test]
    fn repeated_unknown_and_revoked_acks_commit_nothing() {
        let mut tracker = tracking(&[5, 6]);
        assert_eq!([5, 5, 4, 9].map(|offset| tracker.ack(offset, 0)), [Some(6), None, None, None]);
        assert_eq!(tracker.ack(6, 1), None);
        tracker.revoke(0);
        assert_eq!(tracker.ack(6, 0), None);
    }

    proptest! {
        #![proptest_config(seeded(200))]

        #[test]
        fn commits_only_grow_and_never_pass_an_open_offset(
            acks in prop::collection::btree_set(0..1000u64, 1..50).prop_map(Vec::from_iter).prop_shuffle(),
        ) {
            let mut open = BTreeSet::from_iter(acks.clone());
            let mut tracker = tracking(&Vec::from_iter(open.clone()));
            let mut committed = 0;
            for &offset in &acks {
                open.remove(&offset);
                if let Some(commit) = tracker.ack(offset, 0) {
                    prop_assert!(commit > committed && open.iter().all(|&open| open >= commit));
                    committed = commit;
                }
            }
            prop_assert_eq!(committed, acks.iter().max().unwrap() + 1);
        }
    }
}
