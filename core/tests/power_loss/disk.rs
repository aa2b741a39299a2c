//! A disk that keeps only what it must: a file's writes once the file is synced, and a name once
//! its folder is. Of the rest, any sector may or may not have arrived.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use fastrand::Rng;

use super::journal::Operation;

const SECTOR: usize = 512;

/// What became of the changes that were not synced.
#[derive(Debug, Clone, Copy)]
pub enum Luck {
    AllLost,
    AllKept,
    /// Each file has its changes up to some point.
    InOrder,
    /// Each sector of each change is lost with a chance of one in so many.
    Scattered(u32),
}

#[derive(Default)]
pub struct Disk {
    files: Vec<File>,
    names: BTreeMap<String, usize>,
    synced_names: BTreeMap<String, usize>,
}

#[derive(Default)]
struct File {
    synced: Vec<u8>,
    unsynced: Vec<Change>,
}

enum Change {
    Write(usize, Bytes),
    Resize(usize),
}

impl Disk {
    pub fn apply(&mut self, operation: &Operation, data: &Bytes) {
        match operation {
            Operation::Write { file, at } => {
                self.file(file).unsynced.push(Change::Write(*at, data.clone()));
            }
            Operation::Truncate { file, size } => {
                self.file(file).unsynced.push(Change::Resize(*size));
            }
            Operation::Sync { file } => {
                let File { synced, unsynced } = self.file(file);
                unsynced.drain(..).for_each(|change| change.apply(synced, || true));
            }
            Operation::Remove { file } => _ = self.names.remove(file),
            Operation::SyncFolder { files } => {
                files.iter().for_each(|name| _ = self.file(name));
                self.synced_names = self.names.clone();
            }
        }
    }

    /// The files that are there when the power comes back.
    pub fn after_power_loss(&self, luck: Luck, rng: &mut Rng) -> BTreeMap<String, Vec<u8>> {
        let names: BTreeSet<_> = self.names.keys().chain(self.synced_names.keys()).collect();
        let survivor = |name: &String| {
            let is_current = match luck {
                Luck::AllLost => false,
                Luck::AllKept => true,
                _ => rng.bool(),
            };
            let index = if is_current { &self.names } else { &self.synced_names }.get(name)?;
            Some((name.clone(), self.files[*index].after_power_loss(luck, rng)))
        };
        names.into_iter().filter_map(survivor).collect()
    }

    fn file(&mut self, name: &str) -> &mut File {
        let index = *self.names.entry(name.to_owned()).or_insert(self.files.len());
        if index == self.files.len() {
            self.files.push(File::default());
        }
        &mut self.files[index]
    }
}

impl File {
    fn after_power_loss(&self, luck: Luck, rng: &mut Rng) -> Vec<u8> {
        let count = match luck {
            Luck::AllLost => 0,
            Luck::InOrder => rng.usize(..=self.unsynced.len()),
            Luck::AllKept | Luck::Scattered(_) => self.unsynced.len(),
        };
        let mut bytes = self.synced.clone();
        for change in &self.unsynced[..count] {
            change.apply(&mut bytes, || !matches!(luck, Luck::Scattered(n) if rng.u32(..n) == 0));
        }
        bytes
    }
}

impl Change {
    fn apply(&self, bytes: &mut Vec<u8>, mut arrives: impl FnMut() -> bool) {
        match self {
            Self::Resize(size) if arrives() => resize(bytes, *size),
            Self::Resize(_) => {}
            Self::Write(at, data) => {
                let (mut from, end) = (*at, at + data.len());
                resize(bytes, end.max(bytes.len()));
                while from < end {
                    let until = (from + 1).next_multiple_of(SECTOR).min(end);
                    if arrives() {
                        bytes[from..until].copy_from_slice(&data[from - at..until - at]);
                    }
                    from = until;
                }
            }
        }
    }
}

/// `Vec::resize` goes byte by byte in a debug build.
fn resize(bytes: &mut Vec<u8>, size: usize) {
    bytes.truncate(size);
    bytes.extend_from_slice(&vec![0; size - bytes.len()]);
}
