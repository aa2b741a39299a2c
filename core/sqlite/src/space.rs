//! Gives free pages back to the system, a few at a time.

use rusqlite::Connection;

use crate::error::SqliteResult;

/// Ackline leaves SQLite's page size at its default, 4 KiB.
const PAGES_PER_MIB: i64 = 256;
/// A file keeps this many free pages, or as many as it uses if that is more. Otherwise steady
/// traffic would make it shrink and grow all the time.
const LEAST_SPARE: i64 = 8 * PAGES_PER_MIB;
const FREED_AT_ONCE: i64 = PAGES_PER_MIB;
/// A rebuild holds the write lock while it copies every page in use through memory.
const MOST_REBUILT: i64 = 16 * PAGES_PER_MIB;
/// How `PRAGMA auto_vacuum` reports that mode.
const INCREMENTAL: i64 = 2;

/// What is left to do once a step has been committed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Next {
    Nothing,
    Again,
    /// The file itself gets shorter only when the log is copied into it.
    Checkpoint,
    /// The file was made by format 1, without the map that SQLite needs to move pages.
    Rebuild,
}

/// Takes effect on a database that has no page yet, or else at its next rebuild.
pub fn allow_shrinking(sql: &Connection) -> SqliteResult<()> {
    Ok(sql.execute_batch("PRAGMA auto_vacuum = INCREMENTAL")?)
}

/// One step, inside a transaction.
pub fn shrink(sql: &Connection) -> SqliteResult<Next> {
    let number = |pragma| sql.prepare_cached(pragma)?.query_row([], |row| row.get::<_, i64>(0));
    let free = number("PRAGMA freelist_count")?;
    if free <= LEAST_SPARE {
        return Ok(Next::Nothing);
    }
    let used = number("PRAGMA page_count")? - free;
    let excess = free - used.max(LEAST_SPARE);
    if excess <= 0 {
        return Ok(Next::Nothing);
    }
    if number("PRAGMA auto_vacuum")? != INCREMENTAL {
        return Ok(if used <= MOST_REBUILT { Next::Rebuild } else { Next::Nothing });
    }
    // It frees one page for each row that is read.
    sql.pragma(None, "incremental_vacuum", FREED_AT_ONCE, |_| Ok(()))?;
    Ok(if excess > FREED_AT_ONCE { Next::Again } else { Next::Checkpoint })
}

/// Drops every free page and adds the map. It is a transaction of its own.
pub fn rebuild(sql: &Connection) -> SqliteResult<()> {
    allow_shrinking(sql)?;
    Ok(sql.execute_batch("VACUUM")?)
}
