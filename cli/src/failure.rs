//! Why a command failed, and the exit code that says so.

use std::any::Any;
use std::io;

use ackline::ErrorCode;
use serde_json::{Map, Value};

pub type Result<T = (), E = Failure> = std::result::Result<T, E>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Whoever read the output has seen enough, which is no error.
    OutputClosed,
    Io,
    Internal,
    InvalidArgument,
    NotFound,
    Unavailable,
    Unauthorized,
    Unsupported,
    BadInput,
    Storage,
    Incompatible,
    NotConfirmed,
    CannotRun,
    Interrupted,
}

impl Kind {
    pub fn name(self) -> &'static str {
        self.published_as().0
    }

    pub fn exit_code(self) -> u8 {
        self.published_as().1
    }

    fn published_as(self) -> (&'static str, u8) {
        match self {
            Self::OutputClosed => ("output_closed", 0),
            Self::Io => ("io", 1),
            Self::Internal => ("internal", 1),
            Self::InvalidArgument => ("invalid_argument", 2),
            Self::NotFound => ("not_found", 3),
            Self::Unavailable => ("unavailable", 4),
            Self::Unauthorized => ("unauthorized", 5),
            Self::Unsupported => ("unsupported", 6),
            Self::BadInput => ("bad_input", 7),
            Self::Storage => ("storage", 8),
            Self::Incompatible => ("incompatible", 9),
            Self::NotConfirmed => ("not_confirmed", 10),
            Self::CannotRun => ("cannot_run", 127),
            Self::Interrupted => ("interrupted", 130),
        }
    }
}

#[derive(Debug, Clone)]
pub struct Failure {
    pub kind: Kind,
    pub message: String,
    /// Further fields of its JSON form.
    pub details: Map<String, Value>,
}

impl Failure {
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), details: Map::new() }
    }

    pub fn io(doing: &str, error: &io::Error) -> Self {
        Self::new(Kind::Io, format!("cannot {doing}: {error}"))
    }

    pub fn of_output(error: io::Error) -> Self {
        let is_closed = error.kind() == io::ErrorKind::BrokenPipe;
        let kind = if is_closed { Kind::OutputClosed } else { Kind::Io };
        Self { kind, ..Self::io("write the output", &error) }
    }

    pub fn of_panic(panic: &(dyn Any + Send)) -> Self {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no details");
        Self::new(Kind::Internal, format!("this is a fault in Ackline: {text}"))
    }

    /// The field is left out when false, so other errors keep the JSON form that was released.
    pub fn maybe_applied(self, maybe_applied: bool) -> Self {
        if maybe_applied { self.with("maybe_applied", true) } else { self }
    }

    pub fn with(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.details.insert(field.to_owned(), value.into());
        self
    }
}

impl From<ackline::Error> for Failure {
    fn from(error: ackline::Error) -> Self {
        let kind = match error.code() {
            ErrorCode::InvalidArgument => Kind::InvalidArgument,
            ErrorCode::NotFound => Kind::NotFound,
            ErrorCode::Unavailable => Kind::Unavailable,
            ErrorCode::Unauthorized => Kind::Unauthorized,
            ErrorCode::Unsupported => Kind::Unsupported,
            ErrorCode::TooLarge => Kind::BadInput,
            ErrorCode::Storage => Kind::Storage,
            ErrorCode::Incompatible => Kind::Incompatible,
            _ => Kind::Internal,
        };
        Self::new(kind, error.to_string()).maybe_applied(error.maybe_applied())
    }
}
