//! The one error type, shared by every language.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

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
    /// The back end did not answer in time. [`Error::maybe_applied`] tells whether a write may
    /// have happened.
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
    /// An ack in a transaction came too late, so that transaction must not commit.
    Stale,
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
            Self::Stale => "stale",
        }
    }
}

impl fmt::Display for ErrorCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// A failed call. Its text names the cause and what to do.
#[derive(Clone)]
pub struct Error {
    code: ErrorCode,
    message: String,
    maybe_applied: bool,
    cause: Option<Arc<Cause>>,
}

/// A cause is only ever read, so a panic cannot leave it half changed.
type Cause = AssertUnwindSafe<Box<dyn std::error::Error + Send + Sync>>;

impl Error {
    /// The kind of failure.
    pub fn code(&self) -> ErrorCode {
        self.code
    }

    /// Whether the same call may succeed later.
    pub fn retryable(&self) -> bool {
        self.code == ErrorCode::Unavailable
    }

    /// Whether a write was sent and its outcome is unknown. Repeating such a publish can store the
    /// message twice, unless it has a `dedup_id`.
    pub fn maybe_applied(&self) -> bool {
        self.maybe_applied
    }
}

/// For Ackline's own crates.
#[doc(hidden)]
impl Error {
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), maybe_applied: false, cause: None }
    }

    pub fn with_maybe_applied(self, maybe_applied: bool) -> Self {
        Self { maybe_applied, ..self }
    }

    /// The cause's text reaches users' logs, so it must hold no password.
    pub fn caused_by(self, cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self { cause: Some(Arc::new(AssertUnwindSafe(cause.into()))), ..self }
    }

    /// The same failure with another text.
    pub fn with_message(self, message: impl Into<String>) -> Self {
        Self { message: message.into(), ..self }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::InvalidArgument, message)
    }

    pub fn unsupported(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::Unsupported, message)
    }

    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::Unavailable, message)
    }

    pub fn damaged(what: &str) -> Self {
        let message = format!("the stored {what} is damaged; restore the data from a backup");
        Self::new(ErrorCode::Storage, message)
    }

    /// `place` reads on from "there is no Ackline data".
    pub fn not_set_up(place: &str) -> Self {
        let message = format!(
            "there is no Ackline data {place}; check the URL, or subscribe or publish to create it"
        );
        Self::new(ErrorCode::NotFound, message)
    }

    pub fn closed() -> Self {
        Self::new(ErrorCode::Closed, "the client is closed; connect again")
    }
}

/// Causes cannot be compared, and are left out.
impl PartialEq for Error {
    fn eq(&self, other: &Self) -> bool {
        (self.code, &self.message, self.maybe_applied)
            == (other.code, &other.message, other.maybe_applied)
    }
}

impl Eq for Error {}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Error")
            .field("code", &self.code)
            .field("message", &self.message)
            .field("maybe_applied", &self.maybe_applied)
            .field("source", &std::error::Error::source(self))
            .finish()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&*self.cause.as_ref()?.0)
    }
}
