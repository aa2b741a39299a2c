//! The stored layout and its version.

use rusqlite::Connection;

use crate::error::SqliteResult;
use ackline_rules::delivery::rows::Keyspace;
use ackline_rules::{Error, ErrorCode};

/// "Ackl", in the file's header.
const APPLICATION_ID: i32 = 0x4163_6b6c;
const FORMAT: i32 = 2;

// A table without rowids saves a page per write, but SQLite loads its rows whole to compare their
// keys. So the two tables that hold payloads keep their rowids.
const TABLES: &str = "
CREATE TABLE topics (
    name TEXT PRIMARY KEY,
    slot INTEGER NOT NULL UNIQUE,
    plain_from INTEGER NOT NULL,
    state BLOB NOT NULL,
    delayed_end INTEGER NOT NULL DEFAULT 0,
    delayed_until INTEGER NOT NULL DEFAULT 0,
    dedup_window INTEGER NOT NULL DEFAULT 0,
    has_max_age INTEGER NOT NULL DEFAULT 0
) WITHOUT ROWID;
CREATE TABLE chunks (
    id INTEGER PRIMARY KEY, -- topics.slot << 46 | last offset
    first INTEGER NOT NULL,
    count INTEGER NOT NULL,
    published_at INTEGER NOT NULL,
    body BLOB NOT NULL
);
CREATE TABLE subscriptions (
    topic INTEGER NOT NULL, -- topics.slot
    name TEXT NOT NULL,
    id INTEGER NOT NULL UNIQUE,
    cursor INTEGER NOT NULL,
    gate INTEGER NOT NULL,
    state BLOB NOT NULL,
    PRIMARY KEY (topic, name)
) WITHOUT ROWID;
CREATE TABLE runs (
    subscription INTEGER NOT NULL,
    token INTEGER NOT NULL,
    first INTEGER NOT NULL,
    due INTEGER NOT NULL,
    holder TEXT NOT NULL,
    open BLOB NOT NULL,
    state BLOB NOT NULL DEFAULT x'',
    PRIMARY KEY (subscription, token)
) WITHOUT ROWID;
CREATE INDEX runs_by_due ON runs (subscription, due);
CREATE TABLE notes (
    subscription INTEGER NOT NULL,
    id INTEGER NOT NULL,
    at INTEGER NOT NULL,
    token INTEGER NOT NULL,
    first INTEGER NOT NULL,
    open BLOB NOT NULL,
    body BLOB NOT NULL,
    PRIMARY KEY (subscription, id)
) WITHOUT ROWID;
CREATE TABLE dedup_ids (
    topic INTEGER NOT NULL, -- topics.slot
    dedup_id TEXT NOT NULL,
    message BLOB NOT NULL,
    at INTEGER NOT NULL,
    PRIMARY KEY (topic, dedup_id)
) WITHOUT ROWID;
CREATE INDEX dedup_ids_by_age ON dedup_ids (topic, at);
CREATE TABLE topic_cells (
    owner INTEGER NOT NULL, -- topics.slot
    key BLOB NOT NULL,
    value BLOB NOT NULL,
    PRIMARY KEY (owner, key)
) WITHOUT ROWID;
CREATE TABLE open_cells (
    owner INTEGER NOT NULL, -- subscriptions.id
    key BLOB NOT NULL,
    value BLOB NOT NULL,
    PRIMARY KEY (owner, key)
) WITHOUT ROWID;
CREATE TABLE kept_cells (
    owner INTEGER NOT NULL, -- subscriptions.id
    key BLOB NOT NULL,
    value BLOB NOT NULL,
    UNIQUE (owner, key)
);";

/// The statements for one of the three tables of pairs.
pub struct PairTable {
    pub get: &'static str,
    pub scan: &'static str,
    pub put: &'static str,
    pub delete: &'static str,
    pub empty: &'static str,
}

macro_rules! pairs {
    ($table:literal) => {
        PairTable {
            get: concat!("SELECT value FROM ", $table, " WHERE owner = ? AND key = ?"),
            scan: concat!(
                "SELECT key, value FROM ",
                $table,
                " WHERE owner = ? AND key >= ? AND key < ? ORDER BY key"
            ),
            put: concat!("INSERT OR REPLACE INTO ", $table, " VALUES (?, ?, ?)"),
            delete: concat!("DELETE FROM ", $table, " WHERE owner = ? AND key = ?"),
            empty: concat!("DELETE FROM ", $table, " WHERE owner = ?"),
        }
    };
}

impl PairTable {
    pub const TOPIC: Self = pairs!("topic_cells");
    pub const OPEN: Self = pairs!("open_cells");
    pub const KEPT: Self = pairs!("kept_cells");

    pub fn of(keyspace: Keyspace) -> Self {
        match keyspace {
            Keyspace::Topic => Self::TOPIC,
            Keyspace::Open(_) => Self::OPEN,
            Keyspace::Kept(_) => Self::KEPT,
        }
    }
}

/// Whether the database is still blank. Refuses one that is neither blank nor in our format.
pub fn is_blank(sql: &Connection, database: &str) -> SqliteResult<bool> {
    // One statement, so that all three come from before or after another process's set-up.
    let header: (i32, i32, bool) = sql.query_row(
        "SELECT application_id, user_version, EXISTS (SELECT 1 FROM sqlite_schema)
         FROM pragma_application_id, pragma_user_version",
        [],
        |row| row.try_into(),
    )?;
    let refusal = match header {
        (0, 0, false) => return Ok(true),
        (APPLICATION_ID, FORMAT, _) => return Ok(false),
        (APPLICATION_ID, format, _) => format!(
            "{database} is in format {format}, and this release reads only format {FORMAT}; \
             upgrade Ackline"
        ),
        _ => format!("{database} is another program's database; give Ackline a file of its own"),
    };
    Err(Error::new(ErrorCode::Incompatible, refusal).into())
}

/// Makes the tables, unless another process gets there first. After an error, close the connection.
pub fn create(sql: &Connection, database: &str) -> SqliteResult<()> {
    sql.execute_batch("BEGIN IMMEDIATE")?;
    if is_blank(sql, database)? {
        sql.execute_batch(TABLES)?;
        sql.pragma_update(None, "application_id", APPLICATION_ID)?;
        sql.pragma_update(None, "user_version", FORMAT)?;
    }
    Ok(sql.execute_batch("COMMIT")?)
}
