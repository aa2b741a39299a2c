//! What a consumer tells of its own work.

use ackline_rules::delivery::workers::WorkerReport;
use serde::Serialize;

/// One consumer's counters, from its start, and what it is doing now.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ConsumerStats {
    /// Deliveries that it leased, repeats included.
    pub received: u64,
    /// Acked, by it or by the application while it held them.
    pub acked: u64,
    /// Nacked or rejected, likewise.
    pub failed: u64,
    /// Given back with no attempt spent.
    pub released: u64,
    /// Left unsettled at the end, or settled without the back end's confirmation.
    pub unconfirmed: u64,
    /// Leases that it lost after their work had started.
    pub lost: u64,
    /// Its leasing and settling calls that failed, as in an outage.
    pub errors: u64,
    /// Messages that it holds now, or whose outcome is on its way to the back end.
    pub in_flight: u64,
    /// Handlers and stages that are at work now.
    pub running: u64,
}

/// What a consumer did with its messages, from its start.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct StopReport {
    /// Acked, by it or by the application while it held them.
    pub acked: u64,
    /// Given back with no attempt spent.
    pub released: u64,
    /// Left unsettled at the end, or settled without the back end's confirmation. They may be
    /// delivered again.
    pub unconfirmed: u64,
}

impl ConsumerStats {
    pub(crate) fn worker_report(self) -> WorkerReport {
        let Self {
            received,
            acked,
            failed,
            released,
            unconfirmed,
            lost,
            errors,
            in_flight,
            running,
        } = self;
        WorkerReport {
            received,
            acked,
            failed,
            released,
            unconfirmed,
            lost,
            errors,
            in_flight,
            running,
            ..WorkerReport::default()
        }
    }

    pub(crate) fn report(self) -> StopReport {
        StopReport { acked: self.acked, released: self.released, unconfirmed: self.unconfirmed }
    }
}
