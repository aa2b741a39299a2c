//! Makes our connections lock with open-file-description locks.
//!
//! A process loses all its POSIX locks on a file when it closes any descriptor of it, as Python's
//! `sqlite3` or a backup copy would. The next outside reader then thinks itself alone and deletes
//! the log, with our commits in it. These locks belong to the descriptor instead, and still
//! exclude other programs' POSIX locks.
//!
//! A Rust program may use the same copy of SQLite for its own files, so only descriptors opened
//! during an [`Opening`] are treated this way.

use std::cell::Cell;

thread_local! {
    static OPENING: Cell<bool> = const { Cell::new(false) };
}

/// While it lives, the files that SQLite opens on this thread are ours.
pub struct Opening(());

impl Opening {
    pub fn begin() -> Self {
        #[cfg(all(target_os = "linux", target_pointer_width = "64"))]
        linux::install();
        OPENING.set(true);
        Self(())
    }
}

impl Drop for Opening {
    fn drop(&mut self) {
        OPENING.set(false);
    }
}

#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
mod linux {
    use std::ffi::{CStr, c_char, c_int, c_void};
    use std::sync::Once;
    use std::sync::atomic::{AtomicBool, Ordering};

    use rusqlite::ffi;

    /// Indexed by descriptor, up to Linux's default ceiling. Untouched pages cost no memory.
    static OURS: [AtomicBool; 1 << 20] = [const { AtomicBool::new(false) }; 1 << 20];

    fn mark(descriptor: c_int) -> Option<&'static AtomicBool> {
        OURS.get(usize::try_from(descriptor).ok()?)
    }

    pub fn install() {
        static INSTALL: Once = Once::new();
        // SAFETY: each replacement takes what SQLite passes to the call of that name. On 64-bit
        // Linux, a variadic call passes its integers and pointers as a plain call does.
        INSTALL.call_once(|| unsafe {
            replace(c"open", open as *const ());
            replace(c"close", close as *const ());
            replace(c"fcntl", fcntl as *const ());
        });
    }

    unsafe fn replace(name: &CStr, function: *const ()) {
        // SAFETY: the VFS is static, and the caller vouches for the function's signature.
        unsafe {
            let vfs = ffi::sqlite3_vfs_find(c"unix".as_ptr());
            let set = vfs.as_ref().and_then(|vfs| vfs.xSetSystemCall);
            let function = std::mem::transmute::<*const (), unsafe extern "C" fn()>(function);
            let code = set.map(|set| set(vfs, name.as_ptr(), Some(function)));
            assert_eq!(code, Some(ffi::SQLITE_OK), "SQLite lets {name:?} be replaced");
        }
    }

    unsafe extern "C" fn open(path: *const c_char, flags: c_int, mode: c_int) -> c_int {
        // SAFETY: these are SQLite's own arguments to `open`.
        let descriptor = unsafe { libc::open(path, flags, mode) };
        if let Some(mark) = mark(descriptor) {
            mark.store(super::OPENING.get(), Ordering::Release);
        }
        descriptor
    }

    /// These locks last until every copy of the descriptor is closed, and a program that another
    /// thread is starting holds copies until its `exec`. The next connection would think that the
    /// files are still in use, and trust a stale index of the log.
    unsafe extern "C" fn close(descriptor: c_int) -> c_int {
        let is_ours = mark(descriptor).is_some_and(|mark| mark.swap(false, Ordering::AcqRel));
        // SAFETY: the descriptor is SQLite's to close. All zeros is a `flock` of the whole file.
        unsafe {
            if is_ours {
                let unlock = libc::flock { l_type: libc::F_UNLCK as _, ..std::mem::zeroed() };
                libc::fcntl(descriptor, libc::F_OFD_SETLK, &raw const unlock);
            }
            libc::close(descriptor)
        }
    }

    unsafe extern "C" fn fcntl(descriptor: c_int, command: c_int, argument: *mut c_void) -> c_int {
        let replacement = match command {
            libc::F_GETLK => Some(libc::F_OFD_GETLK),
            libc::F_SETLK => Some(libc::F_OFD_SETLK),
            libc::F_SETLKW => Some(libc::F_OFD_SETLKW),
            _ => None,
        };
        let is_ours = mark(descriptor).is_some_and(|mark| mark.load(Ordering::Acquire));
        // SAFETY: these are SQLite's own arguments to `fcntl`, and a lock command's is a `flock`.
        unsafe {
            if is_ours && let Some(replacement) = replacement {
                (*argument.cast::<libc::flock>()).l_pid = 0;
                let result = libc::fcntl(descriptor, replacement, argument);
                // Some sandboxes lack these locks.
                if result != -1 || *libc::__errno_location() != libc::EINVAL {
                    return result;
                }
            }
            libc::fcntl(descriptor, command, argument)
        }
    }
}
