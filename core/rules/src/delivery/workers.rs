//! Who is consuming a subscription. Each client stores a report for each of its consumers, and
//! stores it again every [`REPORT_EVERY`].
//!
//! ```text
//! value    the store's time:i64, which the store puts in front, then the report
//! ```

use bytes::{Buf, Bytes};

use super::keys::Space;
use super::rows::Pair;
use super::view::Scan;
use super::{are_possible, format};
use crate::report::WorkerInfo;
use crate::time::{Micros, SECOND, system_time};

pub const REPORT_EVERY: Micros = 20 * SECOND;
/// A worker counts as live for this long after its last report, so one report may be lost.
const LIVE_FOR: Micros = 50 * SECOND;
/// The most workers of one subscription that are listed and counted.
const MOST_WORKERS: usize = 10_000;

#[derive(Clone, prost::Message)]
pub struct WorkerReport {
    #[prost(string, tag = "1")]
    pub holder: String,
    #[prost(string, tag = "2")]
    pub language: String,
    #[prost(string, tag = "3")]
    pub version: String,
    /// How long it had been running. Its host's clock may differ from the store's.
    #[prost(int64, tag = "4")]
    pub age: Micros,
    #[prost(uint32, tag = "5")]
    pub concurrency: u32,
    #[prost(uint64, tag = "6")]
    pub received: u64,
    #[prost(uint64, tag = "7")]
    pub acked: u64,
    #[prost(uint64, tag = "8")]
    pub failed: u64,
    #[prost(uint64, tag = "9")]
    pub released: u64,
    #[prost(uint64, tag = "10")]
    pub unconfirmed: u64,
    #[prost(uint64, tag = "11")]
    pub lost: u64,
    #[prost(uint64, tag = "12")]
    pub errors: u64,
    #[prost(uint64, tag = "13")]
    pub in_flight: u64,
    #[prost(uint64, tag = "14")]
    pub running: u64,
}

impl WorkerReport {
    pub fn encode(&self) -> Bytes {
        format::encode(self)
    }

    fn info(self, seen_at: Micros) -> WorkerInfo {
        WorkerInfo {
            holder: self.holder,
            language: self.language,
            version: self.version,
            started_at: system_time(seen_at.saturating_sub(self.age)),
            seen_at: system_time(seen_at),
            concurrency: self.concurrency,
            received: self.received,
            acked: self.acked,
            failed: self.failed,
            released: self.released,
            unconfirmed: self.unconfirmed,
            lost: self.lost,
            errors: self.errors,
            in_flight: self.in_flight,
            running: self.running,
        }
    }
}

/// Of a consumer's report, in its subscription's kept keyspace.
pub fn key(consumer: u64) -> Vec<u8> {
    Space::Workers.key(&[consumer])
}

/// Finds the reports in a kept keyspace.
pub fn scan() -> Scan {
    Space::Workers.onward(Space::Workers.key(&[]), MOST_WORKERS)
}

/// The live workers, oldest first, and the keys of the reports that are to be deleted.
pub fn read(pairs: Vec<Pair>, now: Micros) -> (Vec<WorkerInfo>, Vec<Vec<u8>>) {
    let (mut live, mut lapsed) = (Vec::new(), Vec::new());
    for (key, mut value) in pairs {
        let is_recent =
            |&seen_at: &Micros| are_possible([seen_at]) && (now - seen_at).abs() < LIVE_FOR;
        let Some(seen_at) = value.try_get_i64().ok().filter(is_recent) else {
            lapsed.push(key);
            continue;
        };
        let report = format::decode("worker", &value, |it: &WorkerReport| are_possible([it.age]));
        live.extend(report.map(|report| report.info(seen_at)));
    }
    live.sort_by_key(|worker| worker.started_at);
    (live, lapsed)
}
