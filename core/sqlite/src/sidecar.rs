//! A page of memory that a database's processes share through the file `<database>-bell`.
//!
//! It holds only hints. Whatever it contains, no message is lost and no call waits for long.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::{AtomicI64, AtomicU32, Ordering};
use std::time::Duration;

use memmap2::{MmapOptions, MmapRaw};

use crate::file_check::beside;
use crate::futex::Counter;

/// "Ack" and the layout's version.
const MAGIC: u32 = u32::from_le_bytes(*b"Ack1");
pub const TOPIC_COUNTERS: usize = 1008;
const SIZE: usize = size_of::<Page>();

#[repr(C)]
pub struct Page {
    magic: AtomicU32,
    /// When a starving writer last asked for the next turn, or 0.
    pub turn: AtomicI64,
    /// Counts the notifications that found their topic awaited. Release 0.1.0 leaves it alone.
    pub any_topic: Counter,
    _reserved: [AtomicU32; 11],
    pub topics: [Counter; TOPIC_COUNTERS],
}

// Processes of every release map the same file.
const _: () = assert!(SIZE == 4096 && std::mem::offset_of!(Page, topics) == 64);

pub struct Sidecar {
    memory: Memory,
    /// How long a waiting lease may trust the counters before it looks for itself.
    pub longest_wait: Duration,
}

enum Memory {
    Shared(MmapRaw),
    Private(Box<Page>),
}

impl Sidecar {
    /// A process can be killed between its commit and its notification.
    const RECHECK: Duration = Duration::from_secs(1);
    const POLL: Duration = Duration::from_millis(25);

    pub fn private() -> Self {
        let page = Page {
            magic: MAGIC.into(),
            turn: 0.into(),
            _reserved: Default::default(),
            any_topic: Counter::default(),
            topics: std::array::from_fn(|_| Counter::default()),
        };
        Self { memory: Memory::Private(Box::new(page)), longest_wait: Self::RECHECK }
    }

    /// Falls back to polling if the file cannot be used.
    pub fn of(database: &Path) -> Self {
        Self::shared(database).unwrap_or_else(|error| {
            tracing::warn!(
                "cannot use {}-bell ({error}), so waiting leases will poll; remove that file or \
                 make it writable",
                database.display()
            );
            Self { longest_wait: Self::POLL, ..Self::private() }
        })
    }

    fn shared(database: &Path) -> io::Result<Self> {
        let mut file = open_beside(database)?;
        if file.metadata()?.len() == 0 {
            share_like(&file, database);
            // Real bytes, since touching a hole on a full disk is a crash. Appending cannot
            // overwrite what a racing process has begun to use.
            let mut blank = [0; SIZE];
            blank[..4].copy_from_slice(&MAGIC.to_ne_bytes());
            file.write_all(&blank)?;
        }
        if file.metadata()?.len() >= SIZE as u64 {
            let memory = Memory::Shared(MmapOptions::new().len(SIZE).map_raw(&file)?);
            let sidecar = Self { memory, longest_wait: Self::RECHECK };
            if sidecar.page().magic.load(Ordering::Relaxed) == MAGIC {
                return Ok(sidecar);
            }
        }
        Err(io::Error::other("its layout is unknown to this release"))
    }

    /// Whether other processes can write it.
    pub fn is_shared(&self) -> bool {
        matches!(self.memory, Memory::Shared(_))
    }

    pub fn page(&self) -> &Page {
        match &self.memory {
            // SAFETY: the mapping is page-aligned, as long as a `Page`, and lives as long as
            // `self`. A `Page` is all atomics, so any bytes are valid and others may write them.
            Memory::Shared(mapping) => unsafe { &*mapping.as_ptr().cast() },
            Memory::Private(page) => page,
        }
    }
}

fn open_beside(database: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, libc::O_NOFOLLOW);
    options.read(true).append(true).create(true).open(beside(database, "-bell"))
}

/// Whoever may write the database may write its sidecar. If this fails, other users poll.
fn share_like(file: &File, database: &Path) {
    let Ok(database) = database.metadata() else { return };
    let _ = file.set_permissions(database.permissions());
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        let _ = fchown(file, Some(database.uid()), Some(database.gid()));
    }
}
