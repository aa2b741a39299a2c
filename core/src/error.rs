//! The one error type, shared by every language.

use std::fmt;

/// The result of an Ackline call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of failure an [`Error`] is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorCode {
    /// The call can never succeed with these arguments.
    InvalidArgument,
    /// The topic or subscription does not exist.
    NotFound,
    /// This back end cannot do that.
    Unsupported,
    /// A payload, key, header set or batch is over its limit.
    TooLarge,
    /// The back end did not answer in time. A write may or may not have happened.
    Unavailable,
    /// The back end refused the credentials or lacks a permission.
    Unauthorized,
    /// The back end is full, read-only or damaged.
    Storage,
    /// The data was stored by a newer release, or by another program.
    Incompatible,
    /// The client was closed.
    Closed,
    /// A fault in Ackline itself.
    Internal,
}

impl ErrorCode {
    /// The code as every SDK spells it, such as `not_found`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::InvalidArgument => "invalid_argument",
            Self::NotFound => "not_found",
            Self::Unsupported => "unsupported",
            Self::TooLarge => "too_large",
            Self::Unavailable => "unavailable",
            Self::Unauthorized => "unauthorized",
            Self::Storage => "storage",
            Self::Incompatible => "incompatible",
            Self::Closed => "closed",
            Self::Internal => "internal",
        }
    }
}

impl fmt::Display for ErrorCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// A failed call. Its text names the cause and what to do.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error {
    code: ErrorCode,
    message: String,
}

impl Error {
    #[doc(hidden)]
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }

    /// The kind of failure.
    pub fn code(&self) -> ErrorCode {
        self.code
    }

    /// Whether the same call may succeed later.
    pub fn retryable(&self) -> bool {
        self.code == ErrorCode::Unavailable
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::InvalidArgument, message)
    }

    pub(crate) fn damaged(what: &str) -> Self {
        let message = format!("the stored {what} is damaged; restore the data from a backup");
        Self::new(ErrorCode::Storage, message)
    }

    /// `place` reads on from "there is no Ackline data".
    pub(crate) fn not_set_up(place: &str) -> Self {
        let message = format!(
            "there is no Ackline data {place}; check the URL, or subscribe or publish to create it"
        );
        Self::new(ErrorCode::NotFound, message)
    }

    pub(crate) fn closed() -> Self {
        Self::new(ErrorCode::Closed, "the client is closed; connect again")
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
