//! One partition as Kafka holds it, what has truly happened to each record, and the checks of the
//! one against the other.

use std::collections::BTreeMap;

use ackline_rules::delivery::rows::Offset;

use crate::progress::Progress;
use crate::takeover::Committed;

/// A broker's default `offset.metadata.max.bytes`.
const METADATA_LIMIT: usize = 4096;
/// The metadata always has room for this many stretches of equal attempts.
const SURE_STRETCHES: usize = 200;

/// Names a record. Its offset alone does not, once the log has been truncated.
#[derive(Debug, Clone, Copy)]
pub struct Name {
    pub partition: i32,
    pub offset: Offset,
    pub serial: u64,
}

#[derive(Debug, Default)]
pub struct Truth {
    pub serial: u64,
    pub key: Option<u8>,
    /// Acks of a live lease that have not been answered with `false`.
    pub acks: u32,
    pub was_rejected: bool,
    pub has_letter: bool,
    /// The application has been told that it is settled.
    pub is_confirmed: bool,
    /// Those that were handed out and not given back.
    pub attempts: u32,
    /// Its attempts once lay beyond what the metadata holds.
    pub may_be_forgotten: bool,
}

impl Truth {
    pub fn may_be_settled(&self) -> bool {
        self.acks > 0 || self.has_letter
    }
}

pub struct Log {
    pub records: BTreeMap<Offset, Truth>,
    pub low: Offset,
    pub end: Offset,
    pub committed: Option<Committed>,
    /// What `committed` means.
    pub stored: Progress,
    /// The commit may speak of records that a truncation took, so it is not checked.
    pub is_cut: bool,
    serials: u64,
}

impl Log {
    pub fn starting_at(low: Offset) -> Self {
        let (records, stored) = (BTreeMap::new(), Progress::at(low));
        Self { records, low, end: low, committed: None, stored, is_cut: false, serials: 0 }
    }

    pub fn append(&mut self, key: Option<u8>) {
        self.serials += 1;
        self.records.insert(self.end, Truth { serial: self.serials, key, ..Truth::default() });
        self.end += 1;
    }

    /// `None` if Kafka no longer has the record.
    pub fn truth(&mut self, name: Name) -> Option<&mut Truth> {
        self.records.get_mut(&name.offset).filter(|truth| truth.serial == name.serial)
    }

    /// From `offset` on, records are to be delivered again as if they were new.
    pub fn replay_from(&mut self, offset: Offset) {
        for truth in self.records.range_mut(offset..).map(|(_, truth)| truth) {
            self.serials += 1;
            *truth = Truth { serial: self.serials, key: truth.key, ..Truth::default() };
        }
    }

    pub fn is_drained(&self) -> bool {
        self.stored.committed == self.end
    }

    /// Stores a commit and checks it. Returns the events that it shows.
    pub fn store(&mut self, progress: &Progress) -> Vec<&'static str> {
        let metadata = progress.encode().into_bytes();
        assert!(metadata.len() <= METADATA_LIMIT, "{} bytes of metadata", metadata.len());
        let mut events =
            Vec::from_iter((metadata.len() > 3000).then_some("metadata near its limit"));
        let end = if self.is_cut { Offset::MAX } else { self.end };
        assert!(progress.committed <= end, "the commit passes the end of the log");
        self.stored = Progress::decode(&metadata, progress.committed, end).unwrap();
        self.committed = Some((progress.committed, metadata));

        let open = Vec::from_iter(&progress.open);
        let beyond = open.chunk_by(|a, b| a.1 == b.1).skip(SURE_STRETCHES).flatten();
        let forgotten: Vec<_> =
            beyond.filter(|(offset, attempts)| self.stored.open[offset] < **attempts).collect();
        events.extend((!forgotten.is_empty()).then_some("attempts beyond the metadata"));
        for (offset, _) in forgotten {
            self.records.entry(**offset).and_modify(|truth| truth.may_be_forgotten = true);
        }
        self.records.iter().for_each(|(&offset, truth)| self.check_truth(offset, truth));
        events
    }

    /// Holds the stored commit to what is known of a record, as if its owner crashed now.
    pub fn check(&self, offset: Offset) {
        self.records.get(&offset).inspect(|truth| self.check_truth(offset, truth));
    }

    fn check_truth(&self, offset: Offset, truth: &Truth) {
        let Progress { committed, untouched_from, open } = &self.stored;
        let is_untouched = offset >= *untouched_from;
        let problem = match if is_untouched { Some(&0) } else { open.get(&offset) } {
            _ if self.is_cut => return,
            _ if offset < *committed && !truth.may_be_settled() => "the offset passes it unsettled",
            None if !truth.may_be_settled() => "the metadata calls it settled, and it is not",
            Some(_) if truth.is_confirmed => "it was confirmed as settled, and is stored as open",
            Some(&attempts) if attempts < truth.attempts && !truth.may_be_forgotten => {
                "an attempt was handed out and is not stored"
            }
            _ => return,
        };
        panic!("offset {offset}, with {committed} committed: {problem}: {truth:?}");
    }
}
