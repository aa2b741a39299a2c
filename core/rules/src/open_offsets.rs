//! The offsets of one partition that are still open, and so the offset that is safe to commit.

use std::collections::BTreeMap;

/// Only tracked offsets count, so a gap never stalls the commit or costs memory.
#[derive(Debug, Clone)]
pub struct OpenOffsets<T> {
    pub open: BTreeMap<u64, T>,
    /// The next offset that can arrive.
    pub end: u64,
}

impl<T> Default for OpenOffsets<T> {
    fn default() -> Self {
        Self { open: BTreeMap::new(), end: 0 }
    }
}

impl<T> OpenOffsets<T> {
    /// An offset below `end` is a seek back, which forgets the offsets from there up.
    pub fn track(&mut self, offset: u64, value: T) {
        if offset < self.end {
            self.open.split_off(&offset);
        }
        self.open.insert(offset, value);
        self.end = offset.saturating_add(1);
    }

    /// The next offset to read after a restart.
    pub fn commit_point(&self) -> u64 {
        self.open.first_key_value().map_or(self.end, |(offset, _)| *offset)
    }
}
