//! The methods behind `io.ackline.OffsetTracker`.

use std::sync::Arc;

use ackline_bridge::Offsets;

use crate::handles::Handles;
use crate::natives::natives;
use crate::reply;

static TRACKERS: Handles<Arc<Offsets>> = Handles::new();

natives! {
    /// Replies with a handle.
    fn newTracker() {
        Ok(reply::handle(TRACKERS.insert(Arc::default())))
    }

    /// Notes a record that was received.
    fn track(tracker: i64, offset: i64, partition: i32) {
        TRACKERS.get(tracker)?.track(offset, partition.into())?;
        reply::NOTHING
    }

    /// Replies with the offset to commit, or with nothing.
    fn ackOffset(tracker: i64, offset: i64, partition: i32) {
        let commit = TRACKERS.get(tracker)?.ack(offset, partition.into())?;
        Ok(commit.into_iter().flat_map(i64::to_le_bytes).collect())
    }

    /// Forgets a partition.
    fn revoke(tracker: i64, partition: i32) {
        TRACKERS.get(tracker)?.revoke(partition.into())?;
        reply::NOTHING
    }

    /// Forgets a tracker that Java can no longer reach.
    fn dropTracker(tracker: i64) {
        TRACKERS.remove(tracker);
        reply::NOTHING
    }
}
