//! Where a partition's new owner begins, given the group's commit and what the log still holds.

use std::ops::Range;

use ackline_rules::delivery::rows::Offset;
use ackline_rules::{Error, ErrorCode, Result};

use crate::progress::{Progress, Unreadable};

/// An offset and its metadata, as the group coordinator has them.
pub type Committed = (Offset, Vec<u8>);

/// `start` applies if nothing is committed. `place` names the group and the partition for `warn`,
/// which hears of whatever had to be ignored.
pub fn progress(
    committed: Option<&Committed>,
    start: Option<Offset>,
    log: Range<Offset>,
    place: &str,
    warn: impl Fn(String),
) -> Result<Progress> {
    let Range { start: low, end } = log;
    let mut progress = match committed {
        None => Progress::at(start.filter(|&start| start <= end).unwrap_or(low)),
        Some((offset, _)) if *offset > end => {
            warn(format!(
                "the offset of {place} is past the end of the log, so it starts again from {low}"
            ));
            Progress::at(low)
        }
        Some((offset, metadata)) => match Progress::decode(metadata, *offset, end) {
            Ok(progress) => progress,
            Err(Unreadable::Ignored(problem)) => {
                warn(format!(
                    "the commit metadata of {place} {problem}, so it replays from offset {offset}"
                ));
                Progress::at(*offset)
            }
            Err(Unreadable::Newer) => {
                let message = format!(
                    "{place} was last used by a newer release of Ackline; upgrade this one"
                );
                return Err(Error::new(ErrorCode::Incompatible, message));
            }
        },
    };
    if progress.committed < low {
        let (first, last) = (progress.committed, low - 1);
        warn(format!(
            "Kafka deleted offsets {first} to {last} before {place} had settled them all"
        ));
        progress = Progress {
            committed: low,
            untouched_from: progress.untouched_from.max(low),
            open: progress.open.split_off(&low),
        };
    }
    Ok(progress)
}
