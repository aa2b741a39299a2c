//! The `dedup_id`s that a topic has seen.

use rusqlite::{Connection, OptionalExtension};

use crate::error::SqliteResult;
use crate::view::find_topic;
use ackline_rules::MessageId;
use ackline_rules::time::Micros;

const FORGOTTEN_AT_ONCE: usize = 512;

/// For each, the message that used it after the time `since`.
pub fn first_uses<'a>(
    sql: &Connection,
    slot: i64,
    dedup_ids: impl Iterator<Item = &'a str>,
    since: Micros,
) -> SqliteResult<Vec<Option<MessageId>>> {
    let first_use = |dedup_id| {
        let mut select = sql.prepare_cached(
            "SELECT message FROM dedup_ids WHERE topic = ? AND dedup_id = ? AND at > ?",
        )?;
        Ok(select.query_row((slot, dedup_id, since), |row| row.get(0).map(MessageId)).optional()?)
    };
    dedup_ids.map(first_use).collect()
}

pub fn remember(
    sql: &Connection,
    slot: i64,
    uses: &[(String, MessageId)],
    now: Micros,
) -> SqliteResult<()> {
    for (dedup_id, message) in uses {
        sql.prepare_cached("INSERT OR REPLACE INTO dedup_ids VALUES (?, ?, ?, ?)")?
            .execute((slot, dedup_id, message.0, now))?;
    }
    Ok(())
}

/// Returns whether there may be more.
pub fn forget_lapsed(sql: &Connection, topic: &str, now: Micros) -> SqliteResult<bool> {
    let Some((slot, row)) = find_topic(sql, topic)? else { return Ok(false) };
    let mut delete = sql.prepare_cached(
        "DELETE FROM dedup_ids WHERE topic = ?1 AND dedup_id IN
             (SELECT dedup_id FROM dedup_ids WHERE topic = ?1 AND at <= ?2 LIMIT ?3)",
    )?;
    Ok(delete.execute((slot, now - row.dedup_window, FORGOTTEN_AT_ONCE as i64))?
        == FORGOTTEN_AT_ONCE)
}
