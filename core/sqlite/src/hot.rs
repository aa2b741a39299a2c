//! Append, claim and clear: the three operations that need no rules.

use rusqlite::{Connection, OptionalExtension};

use crate::apply;
use crate::error::SqliteResult;
use crate::log::{Log, unsigned};
use crate::view::{find_run, find_subscription_id};
use ackline_backend::{Claim, Claimed};
use ackline_rules::delivery::rows::{Delivery, NewChunk, Offset, Run};
use ackline_rules::time::{Micros, NEVER};

pub fn append(
    sql: &Connection,
    topic: &str,
    chunks: &[NewChunk],
    now: Micros,
) -> SqliteResult<bool> {
    let found = sql
        .prepare_cached("SELECT slot, plain_from FROM topics WHERE name = ?")?
        .query_row([topic], |row| Ok((row.get(0)?, unsigned(row, 1)?)))
        .optional()?;
    let Some((slot, plain_from)) = found else { return Ok(false) };
    let log = Log { sql, slot };
    log.append(log.head(plain_from)?, chunks, now)?;
    Ok(true)
}

/// What a claim needs to know of a subscription.
struct CursorState {
    slot: i64,
    plain_from: Offset,
    id: i64,
    cursor: Offset,
    next_due: Micros,
}

fn cursor_state(sql: &Connection, claim: &Claim) -> SqliteResult<Option<CursorState>> {
    let mut select = sql.prepare_cached(
        "SELECT t.slot, t.plain_from, s.id, s.cursor, s.gate,
                (SELECT min(due) FROM runs WHERE subscription = s.id)
         FROM topics t JOIN subscriptions s ON s.topic = t.slot WHERE t.name = ? AND s.name = ?",
    )?;
    let found = select.query_row((claim.topic, claim.subscription), |row| {
        let (gate, first_run): (Micros, Option<Micros>) = (row.get(4)?, row.get(5)?);
        Ok(CursorState {
            slot: row.get(0)?,
            plain_from: unsigned(row, 1)?,
            id: row.get(2)?,
            cursor: unsigned(row, 3)?,
            next_due: gate.min(first_run.unwrap_or(NEVER)),
        })
    });
    Ok(found.optional()?)
}

pub fn claim(sql: &Connection, claim: &Claim, now: Micros) -> SqliteResult<Claimed> {
    let plain = cursor_state(sql, claim)?.filter(|s| s.next_due > now && s.cursor >= s.plain_from);
    let Some(CursorState { slot, id, cursor: first, next_due, .. }) = plain else {
        return Ok(Claimed::NeedsRules);
    };
    let wanted = first..first + Offset::from(claim.limit);
    let chunks = Log { sql, slot }.read(std::slice::from_ref(&wanted), claim.max_bytes)?;
    let Some(final_chunk) = chunks.last() else { return Ok(Claimed::Nothing { now, next_due }) };
    let end = wanted.end.min(final_chunk.outline.last + 1);
    let count = (end - first) as u32;

    sql.prepare_cached("UPDATE subscriptions SET cursor = ? WHERE topic = ? AND name = ?")?
        .execute((end as i64, slot, claim.subscription))?;
    let run = Run {
        token: claim.token,
        first,
        open: Run::all_open(count),
        due: now + claim.visibility,
        holder: claim.holder.to_owned(),
    };
    apply::put_run(sql, id, &run)?;
    Ok(Claimed::Run { now, first, count, chunks })
}

pub fn clear(
    sql: &Connection,
    topic: &str,
    subscription: &str,
    acks: &[Delivery],
) -> SqliteResult<Vec<bool>> {
    let mut cleared = vec![false; acks.len()];
    let Some(id) = find_subscription_id(sql, topic, subscription)? else { return Ok(cleared) };
    let mut by_token: Vec<usize> = (0..acks.len()).collect();
    by_token.sort_by_key(|&index| acks[index].token);

    for members in by_token.chunk_by(|&a, &b| acks[a].token == acks[b].token) {
        let Some(mut run) = find_run(sql, id, acks[members[0]].token)? else { continue };
        for &index in members {
            cleared[index] = run.clear(acks[index].offset);
        }
        if run.is_settled() {
            apply::delete_run(sql, id, run.token)?;
        } else {
            // Naming only this column leaves the index's page clean.
            sql.prepare_cached("UPDATE runs SET open = ? WHERE subscription = ? AND token = ?")?
                .execute((&run.open, id, run.token.bits() as i64))?;
        }
    }
    Ok(cleared)
}
