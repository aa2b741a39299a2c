//! Errors, and the guard around every call that can fail.

use std::ffi::c_char;

use ackline::{ErrorCode, Result};

use crate::convert::Text;

/// The kind of an error. Later releases may add kinds.
#[repr(C)]
#[derive(Debug, PartialEq)]
pub enum Code {
    /// There was no error.
    Ok = 0,
    /// The call can never succeed with these arguments.
    InvalidArgument = 1,
    /// The topic or subscription does not exist.
    NotFound = 2,
    /// This back end cannot do that.
    Unsupported = 3,
    /// A payload, key, header set or batch is over its limit.
    TooLarge = 4,
    /// The back end did not answer in time. A write may or may not have happened.
    Unavailable = 5,
    /// The back end refused the credentials or lacks a permission.
    Unauthorized = 6,
    /// The back end is full, read-only or damaged.
    Storage = 7,
    /// The data was stored by a newer release, or by another program.
    Incompatible = 8,
    /// The client was closed.
    Closed = 9,
    /// A fault in Ackline itself.
    Internal = 10,
    /// An ack in a transaction came too late. No call of this API gives it.
    Stale = 11,
}

/// A failed call.
pub struct Error {
    cause: ackline::Error,
    message: Text,
}

/// Runs `work`, and turns its error or its panic into a handle.
pub fn call(work: impl FnOnce() -> Result<()>) -> Option<Box<Error>> {
    let cause = ackline_bridge::guard(work).err()?;
    Some(Box::new(Error { message: Text::new(cause.to_string()), cause }))
}

/// Runs clean-up whose caller can do nothing about a panic.
pub fn quietly(work: impl FnOnce()) {
    call(|| {
        work();
        Ok(())
    });
}

/// The error's kind, or `ACKLINE_CODE_OK` for NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ackline_error_code(error: Option<&Error>) -> Code {
    match error.map(|error| error.cause.code()) {
        None => Code::Ok,
        Some(ErrorCode::InvalidArgument) => Code::InvalidArgument,
        Some(ErrorCode::NotFound) => Code::NotFound,
        Some(ErrorCode::Unsupported) => Code::Unsupported,
        Some(ErrorCode::TooLarge) => Code::TooLarge,
        Some(ErrorCode::Unavailable) => Code::Unavailable,
        Some(ErrorCode::Unauthorized) => Code::Unauthorized,
        Some(ErrorCode::Storage) => Code::Storage,
        Some(ErrorCode::Incompatible) => Code::Incompatible,
        Some(ErrorCode::Closed) => Code::Closed,
        Some(ErrorCode::Stale) => Code::Stale,
        Some(_) => Code::Internal,
    }
}

/// The cause, and what to do about it.
#[unsafe(no_mangle)]
pub extern "C" fn ackline_error_message(error: Option<&Error>) -> *const c_char {
    Text::lend(error.map(|error| &error.message), None)
}

/// Whether the same call may succeed later.
#[unsafe(no_mangle)]
pub extern "C" fn ackline_error_retryable(error: Option<&Error>) -> bool {
    error.is_some_and(|error| error.cause.retryable())
}

/// Whether a write was sent and its outcome is unknown.
#[unsafe(no_mangle)]
pub extern "C" fn ackline_error_maybe_applied(error: Option<&Error>) -> bool {
    error.is_some_and(|error| error.cause.maybe_applied())
}

#[unsafe(no_mangle)]
pub extern "C" fn ackline_error_free(error: Option<Box<Error>>) {
    drop(error);
}

#[cfg(test)]
mod tests {
    use std::ffi::CStr;

    use super::*;

    #[test]
    fn a_panic_becomes_an_internal_error() {
        let error = call(|| panic!("on purpose"));
        assert_eq!(ackline_error_code(error.as_deref()), Code::Internal);
        // SAFETY: the error is alive, and its message ends with NUL.
        let message = unsafe { CStr::from_ptr(ackline_error_message(error.as_deref())) };
        assert!(message.to_str().unwrap().contains("on purpose"));
    }
}
