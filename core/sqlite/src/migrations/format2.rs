//! From format 1 to 2. Only topics and their `dedup_id`s are converted, a row at a time.

use rusqlite::Connection;

use crate::dedup;
use crate::error::SqliteResult;
use crate::log::{Log, unsigned};
use ackline_rules::delivery::format1;

pub fn migrate(sql: &Connection) -> SqliteResult<()> {
    sql.execute_batch(include_str!("format2.sql"))?;
    convert_topics(sql)?;
    convert_dedup_ids(sql)?;
    Ok(sql.execute_batch("DROP TABLE topics; DROP TABLE topic_cells")?)
}

fn convert_topics(sql: &Connection) -> SqliteResult<()> {
    let mut select = sql.prepare("SELECT name, slot, plain_from, state FROM topics")?;
    let mut insert = sql.prepare(
        "INSERT INTO topic
             (name, slot, plain_from, state, dedup_window, has_max_age, delayed_end, delayed_until)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
    )?;
    let mut rows = select.query([])?;
    while let Some(old) = rows.next()? {
        let (name, slot, state): (String, i64, Vec<u8>) = (old.get(0)?, old.get(1)?, old.get(3)?);
        let plain_from = unsigned(old, 2)?;
        let row = format1::topic_row(Log { sql, slot }.head(plain_from)?, plain_from, &state);
        insert.execute((
            name,
            slot,
            row.plain_from as i64,
            &*row.state,
            row.dedup_window,
            row.has_max_age,
            row.delays.end as i64,
            row.delays.until,
        ))?;
    }
    Ok(())
}

/// A damaged pair is left out, which can only let a duplicate through.
fn convert_dedup_ids(sql: &Connection) -> SqliteResult<()> {
    let pairs = format1::dedup_id_pairs(usize::MAX);
    let mut select =
        sql.prepare("SELECT owner, key, value FROM topic_cells WHERE key >= ? AND key < ?")?;
    let mut insert = sql.prepare(
        "INSERT INTO dedup_id (topic, generation, key, message, at) VALUES (?, 0, ?, ?, ?)",
    )?;
    let mut rows = select.query((pairs.from, pairs.until))?;
    while let Some(old) = rows.next()? {
        let (slot, key, value): (i64, Vec<u8>, Vec<u8>) = old.try_into()?;
        if let Some((dedup_id, message, at)) = format1::dedup_id(&key, &value) {
            insert.execute((slot, &*dedup::key(dedup_id), message.0, at))?;
        }
    }
    Ok(())
}
