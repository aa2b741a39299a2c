//! Takes the place of the C library's calls that change or sync files, for everything that is
//! linked into this program: SQLite and Ackline alike.
//!
//! A change is recorded after it is made, so a sync covers no more than it really would. Nothing
//! is really synced, since the power stays on.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use libc::{SYS_ftruncate, SYS_pwrite64, SYS_unlinkat, syscall};

use super::journal::{Event, Journal, Operation};

static WATCHED: OnceLock<(PathBuf, Journal)> = OnceLock::new();
static IS_DOOMED: AtomicBool = AtomicBool::new(false);

/// From now on, records what this process does to the files in `folder`.
pub fn watch(folder: &Path, journal: Journal) {
    WATCHED.get_or_init(|| (folder.canonicalize().unwrap(), journal));
}

/// Ends the process where a kill leaves the most in doubt: after writes, and before their sync.
pub fn die_at_next_sync() {
    IS_DOOMED.store(true, Ordering::Relaxed);
}

pub fn die() -> ! {
    // SAFETY: it ends the process without running anything more.
    unsafe { libc::_exit(0) }
}

/// The other files are shared memory, which no one syncs or trusts after a restart.
pub fn holds_data(name: &str) -> bool {
    ![".db-shm", ".db-bell", " (deleted)"].iter().any(|ending| name.ends_with(ending))
}

fn record(path: Option<PathBuf>, data: &[u8], operation: impl FnOnce(String) -> Operation) {
    if let (Some((folder, journal)), Some(path)) = (WATCHED.get(), path)
        && let Some(name) = path.strip_prefix(folder).ok().and_then(Path::to_str)
        && holds_data(name)
    {
        journal.append(&Event::Disk(operation(name.to_owned())), data);
    }
}

fn path_of(descriptor: c_int) -> Option<PathBuf> {
    WATCHED.get().and_then(|_| std::fs::read_link(format!("/proc/self/fd/{descriptor}")).ok())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pwrite64(
    descriptor: c_int,
    data: *const c_void,
    size: usize,
    at: i64,
) -> isize {
    // SAFETY: these are the caller's own arguments.
    let written = unsafe { syscall(SYS_pwrite64, descriptor, data, size, at) };
    if written > 0 {
        // SAFETY: the kernel has just read this much.
        let data = unsafe { std::slice::from_raw_parts(data.cast(), written as usize) };
        record(path_of(descriptor), data, |file| Operation::Write { file, at: at as usize });
    }
    written as isize
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pwrite(descriptor: c_int, data: *const c_void, size: usize, at: i64) -> isize {
    // SAFETY: these are the caller's own arguments.
    unsafe { pwrite64(descriptor, data, size, at) }
}

#[unsafe(no_mangle)]
extern "C" fn ftruncate64(descriptor: c_int, size: i64) -> c_int {
    // SAFETY: the call takes no pointer.
    let result = unsafe { syscall(SYS_ftruncate, descriptor, size) };
    if result == 0 {
        record(path_of(descriptor), &[], |file| Operation::Truncate { file, size: size as usize });
    }
    result as c_int
}

#[unsafe(no_mangle)]
extern "C" fn ftruncate(descriptor: c_int, size: i64) -> c_int {
    ftruncate64(descriptor, size)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn unlink(path: *const c_char) -> c_int {
    // SAFETY: the caller passes a C string.
    let (result, path) =
        unsafe { (syscall(SYS_unlinkat, libc::AT_FDCWD, path, 0), CStr::from_ptr(path)) };
    if result == 0 {
        record(path.to_str().ok().map(PathBuf::from), &[], |file| Operation::Remove { file });
    }
    result as c_int
}

#[unsafe(no_mangle)]
extern "C" fn fsync(descriptor: c_int) -> c_int {
    if IS_DOOMED.load(Ordering::Relaxed) {
        die();
    }
    record(path_of(descriptor), &[], |file| match WATCHED.get() {
        Some((folder, _)) if file.is_empty() => Operation::SyncFolder { files: data_files(folder) },
        _ => Operation::Sync { file },
    });
    0
}

#[unsafe(no_mangle)]
extern "C" fn fdatasync(descriptor: c_int) -> c_int {
    fsync(descriptor)
}

pub fn data_files(folder: &Path) -> Vec<String> {
    let entries = std::fs::read_dir(folder).unwrap();
    let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names.filter(|name| holds_data(name)).collect()
}
