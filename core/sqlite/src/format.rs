//! Which releases may use a database.
//!
//! The header's `user_version` is the oldest format that may write, and the table `format` has the
//! newest that has written.

use rusqlite::Connection;

use crate::error::SqliteResult;
use ackline_rules::delivery::format::{VERSION, too_new};
use ackline_rules::{Error, ErrorCode};

/// "Ackl", in the file's header.
const APPLICATION_ID: i32 = 0x4163_6b6c;
/// The oldest format whose releases may write beside this one.
const OLDEST_WRITER: u32 = 2;
/// Stands for the format of a database with nothing in it.
pub const BLANK: u32 = 0;

/// The newest format that has written. Refuses a database that this release may not write.
pub fn newest(sql: &Connection, database: &str) -> SqliteResult<u32> {
    // One statement, so that all three come from before or after another process's set-up.
    let header: (i32, i64, bool) = sql.query_row(
        "SELECT application_id, user_version, EXISTS (SELECT 1 FROM sqlite_schema)
         FROM pragma_application_id, pragma_user_version",
        [],
        |row| row.try_into(),
    )?;
    match header {
        (0, 0, false) => Ok(BLANK),
        // Format 1 has only the one number.
        (APPLICATION_ID, 1, _) => Ok(1),
        (APPLICATION_ID, oldest_writer @ 2.., _) => {
            refuse_newer(oldest_writer, database)?;
            Ok(sql.query_row("SELECT newest FROM format", [], |row| row.get(0))?)
        }
        _ => {
            let message =
                format!("{database} is another program's database; give Ackline a file of its own");
            Err(Error::new(ErrorCode::Incompatible, message).into())
        }
    }
}

/// For the start of every transaction, since a newer release may upgrade the file at any time.
pub fn check_writable(sql: &Connection, database: &str) -> SqliteResult<()> {
    let mut select = sql.prepare_cached("PRAGMA user_version")?;
    refuse_newer(select.query_row([], |row| row.get(0))?, database)
}

fn refuse_newer(oldest_writer: i64, database: &str) -> SqliteResult<()> {
    if oldest_writer > i64::from(VERSION) {
        return Err(too_new(database, oldest_writer).into());
    }
    Ok(())
}

/// Marks the database as written by this release.
pub fn record(sql: &Connection) -> SqliteResult<()> {
    sql.pragma_update(None, "application_id", APPLICATION_ID)?;
    sql.pragma_update(None, "user_version", OLDEST_WRITER)?;
    sql.execute("UPDATE format SET newest = ?", [VERSION])?;
    Ok(())
}
