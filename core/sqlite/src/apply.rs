//! Writes what the rules decided.

use rusqlite::{Connection, OptionalExtension};

use crate::dedup;
use crate::error::{SqliteResult, storage};
use crate::log::{Log, MAX_SLOT};
use crate::pair_table::PairTable;
use crate::view::{find_slot, find_subscription_id, known};
use ackline_backend::WorkerWrite;
use ackline_rules::delivery::copying::Copied;
use ackline_rules::delivery::labels;
use ackline_rules::delivery::rows::{
    Append, Delays, Offset, Run, SubscriptionRow, Token, TopicRow,
};
use ackline_rules::delivery::view::{PairChanges, SubscriptionChanges, TopicChanges};
use ackline_rules::time::Micros;

pub fn topic(sql: &Connection, changes: &TopicChanges, now: Micros) -> SqliteResult<()> {
    let found = find_slot(sql, &changes.topic)?;
    if changes.delete {
        return found.map_or(Ok(()), |slot| delete_topic(sql, slot));
    }
    let slot = match &changes.row {
        Some(row) => put_topic(sql, found, &changes.topic, row)?,
        None => known(found)?,
    };
    let log = Log { sql, slot };
    if let Some(row) = &changes.row {
        append(sql, slot, row.head - changes.append.count(), &changes.append, now)?;
    }
    if let Some(copied) = &changes.copied {
        put_copied(log, copied)?;
    }
    changes.rewrite.iter().try_for_each(|chunk| log.rewrite(chunk))?;
    log.delete(&changes.delete_chunks)?;
    pairs(sql, &PairTable::TOPIC, slot, &changes.pairs)?;
    changes.subscriptions.iter().try_for_each(|one| subscription(sql, &changes.topic, slot, one))
}

pub fn append(
    sql: &Connection,
    slot: i64,
    head: Offset,
    append: &Append,
    now: Micros,
) -> SqliteResult<()> {
    Log { sql, slot }.append(head, &append.chunks, now)?;
    let put = labels::pairs(head, &append.chunks);
    pairs(sql, &PairTable::TOPIC, slot, &PairChanges { put, delete: Vec::new() })?;
    if append.has_priority {
        let mut raise = sql.prepare_cached(
            "UPDATE topic SET priority_end = ?2 + ?3 WHERE slot = ?1 AND priority_end < ?2",
        )?;
        raise.execute((slot, (head + append.count()) as i64, Delays::SPARE.end as i64))?;
    }
    if append.longest_delay > 0 {
        let delays = Delays { end: head + append.count(), until: now + append.longest_delay };
        cover_delays(sql, slot, delays)?;
    }
    dedup::remember(sql, slot, &append.dedup_ids, now)
}

fn put_copied(log: Log, copied: &Copied) -> SqliteResult<()> {
    if let Some((Delays { end, until }, priority_end)) = copied.bounds {
        log.sql.execute(
            "UPDATE topic SET delayed_end = ?, delayed_until = ?, priority_end = ? WHERE slot = ?",
            (end as i64, until, priority_end as i64, log.slot),
        )?;
    }
    copied.chunks.iter().try_for_each(|chunk| log.put(chunk))?;
    let uses = copied.dedup_uses.iter();
    let uses = uses.filter_map(|it| Some((dedup::copied_key(&it.key)?, it.message, it.at)));
    dedup::insert(log.sql, log.slot, uses)
}

pub fn reports(sql: &Connection, writes: &[WorkerWrite], now: Micros) -> SqliteResult<()> {
    for WorkerWrite { topic, subscription, key, report } in writes {
        let Some(id) = find_subscription_id(sql, topic, subscription)? else { continue };
        let mut changes = PairChanges::default();
        match report {
            Some(report) => {
                changes.put.push((key.clone(), [&now.to_be_bytes(), &report[..]].concat().into()))
            }
            None => changes.delete.push(key.clone()),
        }
        pairs(sql, &PairTable::KEPT, id, &changes)?;
    }
    Ok(())
}

fn cover_delays(sql: &Connection, slot: i64, Delays { end, until }: Delays) -> SqliteResult<()> {
    let mut raise = sql.prepare_cached(
        "UPDATE topic
         SET delayed_end = max(delayed_end, ?2 + ?4), delayed_until = max(delayed_until, ?3 + ?5)
         WHERE slot = ?1 AND (delayed_end < ?2 OR delayed_until < ?3)",
    )?;
    raise.execute((slot, end as i64, until, Delays::SPARE.end as i64, Delays::SPARE.until))?;
    Ok(())
}

pub fn put_topic(
    sql: &Connection,
    found: Option<i64>,
    name: &str,
    row: &TopicRow,
) -> SqliteResult<i64> {
    let (slot, statement) = match found {
        Some(slot) => (
            slot,
            "UPDATE topic SET plain_from = ?3, state = ?4, dedup_window = ?5, has_max_age = ?6
             WHERE name = ?1",
        ),
        None => (
            free_slot(sql)?,
            "INSERT INTO topic (name, slot, plain_from, state, dedup_window, has_max_age)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6)",
        ),
    };
    sql.prepare_cached(statement)?.execute((
        name,
        slot,
        row.plain_from as i64,
        &*row.state,
        row.dedup_window,
        row.has_max_age,
    ))?;
    Ok(slot)
}

fn free_slot(sql: &Connection) -> SqliteResult<i64> {
    let next = sql
        .prepare_cached("SELECT coalesce(max(slot), 0) + 1 FROM topic")?
        .query_row([], |row| row.get(0))?;
    if next <= MAX_SLOT {
        return Ok(next);
    }
    let gap = sql.query_row(
        "SELECT slot - 1 FROM topic t
         WHERE slot > 1 AND NOT EXISTS (SELECT 1 FROM topic WHERE slot = t.slot - 1)
         ORDER BY slot DESC",
        [],
        |row| row.get(0),
    );
    gap.optional()?.ok_or_else(|| {
        storage(format!("a SQLite file holds at most {MAX_SLOT} topics; delete some")).into()
    })
}

fn delete_topic(sql: &Connection, slot: i64) -> SqliteResult<()> {
    let subscriptions: Vec<i64> = sql
        .prepare_cached("SELECT id FROM subscription WHERE topic = ?")?
        .query_map([slot], |row| row.get(0))?
        .collect::<Result<_, _>>()?;
    subscriptions.into_iter().try_for_each(|id| delete_subscription(sql, id))?;
    Log { sql, slot }.delete_all()?;
    delete_each(
        sql,
        [
            PairTable::TOPIC.empty,
            "DELETE FROM dedup_id WHERE topic = ?",
            "DELETE FROM topic WHERE slot = ?",
        ],
        slot,
    )
}

fn subscription(
    sql: &Connection,
    topic: &str,
    slot: i64,
    changes: &SubscriptionChanges,
) -> SqliteResult<()> {
    let found = find_subscription_id(sql, topic, &changes.name)?;
    if changes.delete {
        return found.map_or(Ok(()), |id| delete_subscription(sql, id));
    }
    let id = match &changes.row {
        Some(row) => put_subscription(sql, found, slot, &changes.name, row)?,
        None => known(found)?,
    };
    if changes.reset {
        reset_subscription(sql, id)?;
    }
    changes.delete_runs.iter().try_for_each(|&token| delete_run(sql, id, token))?;
    changes.put_runs.iter().try_for_each(|run| put_run(sql, id, run))?;
    for Run { token, due, state, .. } in &changes.renew_runs {
        sql.prepare_cached(
            "UPDATE run SET due = ?, state = ? WHERE subscription = ? AND token = ?",
        )?
        .execute((due, &**state, id, token.bits() as i64))?;
    }
    for &note in &changes.delete_notes {
        sql.prepare_cached("DELETE FROM note WHERE subscription = ? AND id = ?")?
            .execute((id, note as i64))?;
    }
    pairs(sql, &PairTable::OPEN, id, &changes.open)?;
    pairs(sql, &PairTable::KEPT, id, &changes.kept)
}

fn put_subscription(
    sql: &Connection,
    found: Option<i64>,
    slot: i64,
    name: &str,
    row: &SubscriptionRow,
) -> SqliteResult<i64> {
    let (id, statement) = match found {
        Some(id) => (
            id,
            "UPDATE subscription SET cursor = ?4, gate = ?5, state = ?6
             WHERE topic = ?1 AND name = ?2",
        ),
        None => (
            sql.prepare_cached("SELECT coalesce(max(id), 0) + 1 FROM subscription")?
                .query_row([], |row| row.get(0))?,
            "INSERT INTO subscription VALUES (?1, ?2, ?3, ?4, ?5, ?6)",
        ),
    };
    let values = (slot, name, id, row.cursor as i64, row.gate, &*row.state);
    sql.prepare_cached(statement)?.execute(values)?;
    Ok(id)
}

fn reset_subscription(sql: &Connection, id: i64) -> SqliteResult<()> {
    delete_each(
        sql,
        [
            "DELETE FROM run WHERE subscription = ?",
            "DELETE FROM note WHERE subscription = ?",
            PairTable::OPEN.empty,
        ],
        id,
    )
}

fn delete_subscription(sql: &Connection, id: i64) -> SqliteResult<()> {
    reset_subscription(sql, id)?;
    delete_each(sql, [PairTable::KEPT.empty, "DELETE FROM subscription WHERE id = ?"], id)
}

fn delete_each<const N: usize>(
    sql: &Connection,
    statements: [&str; N],
    owner: i64,
) -> SqliteResult<()> {
    for statement in statements {
        sql.prepare_cached(statement)?.execute([owner])?;
    }
    Ok(())
}

pub fn put_run(sql: &Connection, subscription: i64, run: &Run) -> SqliteResult<()> {
    let Run { token, members, due, holder, state } = run;
    let values = (
        subscription,
        token.bits() as i64,
        members.first as i64,
        due,
        holder,
        &members.open,
        &**state,
    );
    sql.prepare_cached("INSERT OR REPLACE INTO run VALUES (?, ?, ?, ?, ?, ?, ?)")?
        .execute(values)?;
    Ok(())
}

pub fn delete_run(sql: &Connection, subscription: i64, token: Token) -> SqliteResult<()> {
    sql.prepare_cached("DELETE FROM run WHERE subscription = ? AND token = ?")?
        .execute((subscription, token.bits() as i64))?;
    Ok(())
}

fn pairs(
    sql: &Connection,
    table: &PairTable,
    owner: i64,
    changes: &PairChanges,
) -> SqliteResult<()> {
    if changes.is_empty() {
        return Ok(());
    }
    let mut delete = sql.prepare_cached(table.delete)?;
    for key in &changes.delete {
        delete.execute((owner, key))?;
    }
    let mut put = sql.prepare_cached(table.put)?;
    for (key, value) in &changes.put {
        put.execute((owner, key, &**value))?;
    }
    Ok(())
}
