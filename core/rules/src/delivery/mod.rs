//! The delivery rules, written once for every log store.
//!
//! They do no I/O and read no clock: each is a function from a [`view::View`] to
//! [`view::Changes`]. Those about one subscription are methods of [`ledger::Ledger`].

mod allowance;
mod blocks;
pub mod browse;
pub mod chunk;
pub mod clean_up;
pub mod copying;
pub mod detail;
pub mod expiry;
pub mod followers;
pub mod format;
pub mod format1;
mod grant;
mod inspect;
mod keys;
pub mod labels;
mod lane_lease;
mod lanes;
pub mod lease;
pub mod ledger;
pub mod letters;
mod limiting;
mod lines;
pub mod locate;
pub mod notes;
mod page;
pub mod parcel;
mod picker;
mod position;
mod pruning;
pub mod publish;
mod queue;
mod queued;
pub mod record;
pub mod rows;
mod runs;
pub mod schedules;
pub mod settle;
pub mod single;
mod sorting;
mod stats;
pub mod subscription;
mod tenant;
mod tenant_table;
pub mod tenants;
mod timetable;
pub mod topic;
mod trimming;
mod turns;
pub mod view;
pub mod workers;

/// About how many messages one transaction handles when a call has more to do than it asked for.
const STEP: usize = 4096;

/// About how many bytes of dead letters one transaction makes, reads or redrives.
const STEP_BYTES: usize = 16 << 20;

/// Whether Ackline could have stored these counts, offsets or times. Refusing others keeps sums
/// of them from overflowing.
fn are_possible<T: Into<i128>>(numbers: impl IntoIterator<Item = T>) -> bool {
    numbers.into_iter().all(|number| (0..1 << 60).contains(&number.into()))
}
