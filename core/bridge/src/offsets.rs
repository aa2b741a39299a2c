//! [`OffsetTracker`] for hosts, whose numbers are signed and whose threads share it.

use std::sync::Mutex;

use ackline::{Error, OffsetTracker, Result};
use ackline_backend::sync::lock;

#[derive(Default)]
pub struct Offsets(Mutex<OffsetTracker>);

impl Offsets {
    pub fn track(&self, offset: i64, partition: i64) -> Result<()> {
        lock(&self.0).track(check_offset(offset)?, check_partition(partition)?);
        Ok(())
    }

    pub fn ack(&self, offset: i64, partition: i64) -> Result<Option<i64>> {
        let commit = lock(&self.0).ack(check_offset(offset)?, check_partition(partition)?);
        Ok(commit.map(|commit| commit as i64))
    }

    pub fn revoke(&self, partition: i64) -> Result<()> {
        lock(&self.0).revoke(check_partition(partition)?);
        Ok(())
    }
}

/// The offset after it must be a signed number too.
fn check_offset(offset: i64) -> Result<u64> {
    match (0..i64::MAX).contains(&offset) {
        true => Ok(offset as u64),
        false => Err(Error::invalid(format!("offset must be from 0 to 2^63 - 2, got {offset}"))),
    }
}

fn check_partition(partition: i64) -> Result<u32> {
    u32::try_from(partition).map_err(|_| {
        Error::invalid(format!("partition must be from 0 to 2^32 - 1, got {partition}"))
    })
}
