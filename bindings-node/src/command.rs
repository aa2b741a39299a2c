//! The `ackline` command.

use std::ffi::OsString;

use napi_derive::napi;

/// Runs the command, and returns its exit code. `words` are those after the program's name.
#[napi]
pub fn run_command(words: Vec<String>) -> u8 {
    #[cfg(unix)]
    pass_on_standard_streams();
    ackline_cli::run(["ackline".into()].into_iter().chain(with_original_bytes(words)))
}

/// Node replaces the bytes of an argument that are not UTF-8, as those of a file name may be.
fn with_original_bytes(words: Vec<String>) -> impl Iterator<Item = OsString> {
    let mut originals: Vec<_> = std::env::args_os().collect();
    let mut originals =
        originals.split_off(originals.len().saturating_sub(words.len())).into_iter();
    words.into_iter().map(move |word| {
        let original = originals.next().filter(|original| original.to_string_lossy() == word);
        original.unwrap_or_else(|| word.into())
    })
}

/// Node marks them close-on-exec, so the programs that `consume` runs would have no output.
#[cfg(unix)]
fn pass_on_standard_streams() {
    for descriptor in 0..=2 {
        // SAFETY: it only clears a descriptor's flags.
        unsafe { libc::fcntl(descriptor, libc::F_SETFD, 0) };
    }
}
