//! One step for each format. A new database takes them all, so it has the same layout as an
//! upgraded one. A step never changes once it is released.

mod format2;

use rusqlite::Connection;

use crate::error::SqliteResult;
use crate::format;
use ackline_rules::delivery::format::VERSION;

type Step = fn(&Connection) -> SqliteResult<()>;

/// The step at index `n` leads from format `n` to the next.
const STEPS: [Step; VERSION as usize] = [format1, format2::migrate];

fn format1(sql: &Connection) -> SqliteResult<()> {
    Ok(sql.execute_batch(include_str!("format1.sql"))?)
}

/// Takes the steps that the database lacks, and returns its older format if it had one. After an
/// error, close the connection.
///
/// All steps share one transaction, so a kill leaves the database as it was. SQLite moves the
/// changed pages to its log as its cache fills, which bounds the memory.
pub fn run(sql: &Connection, database: &str) -> SqliteResult<Option<u32>> {
    if format::newest(sql, database)? >= VERSION {
        return Ok(None);
    }
    sql.execute_batch("BEGIN IMMEDIATE")?;
    // Another process may have got there first.
    let found = format::newest(sql, database)?;
    if found < VERSION {
        STEPS[found as usize..].iter().try_for_each(|step| step(sql))?;
        format::record(sql)?;
    }
    sql.execute_batch("COMMIT")?;
    Ok((format::BLANK < found && found < VERSION).then_some(found))
}
