//! The standard streams' descriptors, on Unix.

use libc::{F_GETFL, F_SETFL, O_NONBLOCK, STDOUT_FILENO, c_int, fcntl};

/// A descriptor's flags, to be put back.
struct Flags(c_int, c_int);

/// Until the result is dropped. The commands that `consume` runs inherit the streams, so retrying
/// our own reads and writes would not be enough.
pub fn make_blocking() -> impl Sized {
    // SAFETY: these calls take only numbers and a constant string.
    [0, 1, 2].map(|stream| unsafe {
        match fcntl(stream, F_GETFL) {
            -1 => {
                // Otherwise the back end's socket would get this number, and our output with it.
                libc::open(c"/dev/null".as_ptr(), libc::O_RDWR);
                None
            }
            flags if flags & O_NONBLOCK != 0 => {
                fcntl(stream, F_SETFL, flags & !O_NONBLOCK);
                Some(Flags(stream, flags))
            }
            _ => None,
        }
    })
}

impl Drop for Flags {
    fn drop(&mut self) {
        // SAFETY: it takes only numbers.
        unsafe { fcntl(self.0, F_SETFL, self.1) };
    }
}

/// Whether the reader of standard output has gone.
pub fn is_output_closed() -> bool {
    let mut stream = libc::pollfd { fd: STDOUT_FILENO, events: libc::POLLOUT, revents: 0 };
    // SAFETY: it is given one valid entry.
    unsafe { libc::poll(&mut stream, 1, 0) };
    stream.revents & (libc::POLLERR | libc::POLLHUP) != 0
}

/// Whether standard output is a pipe that still holds some of what we wrote. Only Linux tells.
pub fn has_unread_output() -> bool {
    // SAFETY: all zeros is a valid `stat`, and each call fills in the type that it is given.
    unsafe {
        let (mut file, mut unread): (libc::stat, c_int) = std::mem::zeroed();
        cfg!(target_os = "linux")
            && libc::fstat(STDOUT_FILENO, &mut file) == 0
            && file.st_mode & libc::S_IFMT == libc::S_IFIFO
            && libc::ioctl(STDOUT_FILENO, libc::FIONREAD, &mut unread) == 0
            && unread > 0
    }
}
