//! SQLite's errors, put in the user's terms.

use std::time::Duration;

use rusqlite::ErrorCode as Sqlite;

use crate::{Error, ErrorCode};

pub type Outcome<T> = Result<T, Fault>;

/// Keeps rusqlite's error type out of the public API.
#[derive(Debug)]
pub enum Fault {
    /// Somebody else holds a lock. Nothing changed, and the call is tried again.
    Busy,
    Sqlite(rusqlite::Error),
    Explained(Error),
}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(Sqlite::DatabaseBusy | Sqlite::FileLockingProtocolFailed) => Self::Busy,
            _ => Self::Sqlite(error),
        }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Explained(error)
    }
}

impl Fault {
    pub fn explain(self, database: &str) -> Error {
        let error = match self {
            Self::Busy => return locked(database, Duration::ZERO),
            Self::Explained(error) => return error,
            Self::Sqlite(error) => error,
        };
        let advice = match error.sqlite_error_code() {
            Some(Sqlite::NotADatabase) => return not_a_database(database),
            Some(Sqlite::DiskFull) => "the disk is full; free some space",
            Some(Sqlite::ReadOnly | Sqlite::PermissionDenied) => return read_only(database),
            Some(Sqlite::CannotOpen) => {
                "check that it is a file, that it and its folder are writable, and that the \
                 process has file descriptors left"
            }
            Some(Sqlite::SystemIoFailure) => "check the disk, its free space and any quota",
            Some(Sqlite::OutOfMemory) => "the process is out of memory; use smaller batches",
            // No code means that a value had the wrong type or range.
            Some(Sqlite::DatabaseCorrupt | Sqlite::ConstraintViolation | Sqlite::Unknown)
            | None => "it is damaged, or another program changed it; restore it from a backup",
            Some(_) => {
                let message = format!("SQLite failed on {database} ({error}); please report this");
                return Error::new(ErrorCode::Internal, message);
            }
        };
        storage(format!("cannot use the database {database} ({error}): {advice}"))
    }
}

pub fn storage(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::Storage, message)
}

pub fn read_only(database: &str) -> Error {
    storage(format!("the database {database} is read-only; make it and its folder writable"))
}

pub fn not_a_database(database: &str) -> Error {
    let message = format!(
        "{database} is not a SQLite database, or its header is damaged; choose another file, or \
         restore this one from a backup"
    );
    Error::new(ErrorCode::Incompatible, message)
}

pub fn locked(database: &str, waited: Duration) -> Error {
    let message = format!(
        "another connection kept the database {database} locked for {waited:?}; end its \
         transaction, or connect with a longer timeout"
    );
    Error::new(ErrorCode::Unavailable, message)
}
