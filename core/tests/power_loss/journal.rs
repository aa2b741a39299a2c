//! One file to which all writers append what they did, in the order in which it happened.

use std::fs::{self, File};
use std::io::Write;
use std::ops::Range;
use std::path::Path;

use ackline::Durability;
use bytes::{Buf, Bytes};
use serde::{Deserialize, Serialize};

/// Names a message, and decides its payload.
pub type Number = u64;

#[derive(Serialize, Deserialize)]
pub enum Event {
    Disk(Operation),
    /// With the level of the client that made it, as an index into [`LEVELS`].
    Call(usize, Call),
}

pub const LEVELS: [Durability; 3] = [Durability::Strict, Durability::Standard, Durability::Relaxed];

#[derive(Serialize, Deserialize)]
pub enum Operation {
    /// The bytes follow the event.
    Write {
        file: String,
        at: usize,
    },
    Truncate {
        file: String,
        size: usize,
    },
    Sync {
        file: String,
    },
    Remove {
        file: String,
    },
    SyncFolder {
        files: Vec<String>,
    },
}

/// What a writer is about to do, or has had confirmed.
#[derive(Serialize, Deserialize)]
pub enum Call {
    Publishing(Range<Number>),
    Published(Range<Number>),
    Leased {
        number: Number,
        offset: u64,
        receipt: String,
        is_kept: bool,
    },
    Acking(Vec<Number>),
    Acked(Vec<Number>),
    /// `ack_and_publish`, of a copy to another topic.
    Forwarding(Number),
    Forwarded(Number),
    Configured {
        topic: String,
        seconds: u64,
    },
    CleanedUp {
        messages: u64,
    },
}

pub struct Journal(File);

impl Journal {
    pub fn open(folder: &Path) -> Self {
        Self(File::options().create(true).append(true).open(folder.join("journal")).unwrap())
    }

    /// One system call, so that processes cannot interleave.
    pub fn append(&self, event: &Event, data: &[u8]) {
        let mut entry = postcard::to_stdvec(&(event, data.len())).unwrap();
        entry.extend_from_slice(data);
        assert_eq!((&self.0).write(&entry).unwrap(), entry.len());
    }

    pub fn read(folder: &Path) -> Vec<(Event, Bytes)> {
        let mut rest = Bytes::from(fs::read(folder.join("journal")).unwrap());
        let mut entries = Vec::new();
        while !rest.is_empty() {
            let ((event, size), after) = postcard::take_from_bytes(&rest).unwrap();
            rest.advance(rest.len() - after.len());
            entries.push((event, rest.split_to(size)));
        }
        entries
    }
}
