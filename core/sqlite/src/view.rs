//! Reads rows for the rules.

use std::ops::Range;

use bytes::Bytes;
use rusqlite::{Connection, OptionalExtension, Row};

use crate::dedup;
use crate::error::SqliteResult;
use crate::log::{Log, unsigned};
use crate::pair_table::PairTable;
use ackline_rules::delivery::rows::{
    Chunk, Delays, Keyspace, Members, Note, Offset, Outline, Pair, Run, SubscriptionRow, Token,
    TopicRow,
};
use ackline_rules::delivery::view::{Scan, View};
use ackline_rules::time::Micros;
use ackline_rules::{Error, ErrorCode, MessageId, Result};

pub struct SqliteView<'a> {
    sql: &'a Connection,
    database: &'a str,
    now: Micros,
}

impl<'a> SqliteView<'a> {
    pub fn new(sql: &'a Connection, database: &'a str, now: Micros) -> Self {
        Self { sql, database, now }
    }

    fn read<T>(&self, read: impl FnOnce(&Connection) -> SqliteResult<T>) -> Result<T> {
        read(self.sql).map_err(|error| error.explain(self.database))
    }
}

impl View for SqliteView<'_> {
    fn now(&self) -> Micros {
        self.now
    }

    fn topic(&mut self, topic: &str) -> Result<Option<TopicRow>> {
        self.read(|sql| Ok(find_topic(sql, topic)?.map(|(_, row)| row)))
    }

    fn subscription(&mut self, topic: &str, name: &str) -> Result<Option<SubscriptionRow>> {
        self.read(|sql| {
            let mut select = sql.prepare_cached(
                "SELECT s.cursor, s.gate, s.state FROM topic t
                 JOIN subscription s ON s.topic = t.slot WHERE t.name = ? AND s.name = ?",
            )?;
            let found = select.query_row((topic, name), |row| {
                let state = bytes(row, 2)?;
                Ok(SubscriptionRow { cursor: unsigned(row, 0)?, gate: row.get(1)?, state })
            });
            Ok(found.optional()?)
        })
    }

    fn subscription_names(&mut self, topic: &str) -> Result<Vec<String>> {
        self.read(|sql| {
            let mut select = sql.prepare_cached(
                "SELECT s.name FROM topic t JOIN subscription s ON s.topic = t.slot
                 WHERE t.name = ?",
            )?;
            Ok(select.query_map([topic], |row| row.get(0))?.collect::<Result<_, _>>()?)
        })
    }

    fn runs(&mut self, topic: &str, subscription: &str, tokens: &[Token]) -> Result<Vec<Run>> {
        self.read(|sql| {
            let id = subscription_id(sql, topic, subscription)?;
            tokens.iter().filter_map(|&token| find_run(sql, id, token).transpose()).collect()
        })
    }

    fn earliest_runs(&mut self, topic: &str, subscription: &str, limit: usize) -> Result<Vec<Run>> {
        self.read(|sql| {
            let id = subscription_id(sql, topic, subscription)?;
            let mut select = sql.prepare_cached(
                "SELECT token, first, open, due, holder, state FROM run INDEXED BY runs_by_due
                 WHERE subscription = ? ORDER BY due",
            )?;
            Ok(select.query_map([id], run)?.take(limit).collect::<Result<_, _>>()?)
        })
    }

    fn notes(&mut self, topic: &str, subscription: &str) -> Result<Vec<Note>> {
        self.read(|sql| {
            let id = subscription_id(sql, topic, subscription)?;
            let mut select = sql.prepare_cached(
                "SELECT token, first, open, id, at, body FROM note
                 WHERE subscription = ? ORDER BY id",
            )?;
            Ok(select.query_map([id], note)?.collect::<Result<_, _>>()?)
        })
    }

    fn first_uses(&mut self, topic: &str, dedup_ids: &[&str]) -> Result<Vec<Option<MessageId>>> {
        self.read(|sql| {
            let (slot, row) = known(find_topic(sql, topic)?)?;
            dedup::first_uses(sql, slot, dedup_ids.iter().copied(), self.now - row.dedup_window)
        })
    }

    fn get(
        &mut self,
        topic: &str,
        keyspace: Keyspace,
        keys: &[Vec<u8>],
    ) -> Result<Vec<Option<Bytes>>> {
        self.read(|sql| {
            let owner = owner(sql, topic, keyspace)?;
            let mut select = sql.prepare_cached(PairTable::of(keyspace).get)?;
            let value = |key| Ok(select.query_row((owner, key), |row| bytes(row, 0)).optional()?);
            keys.iter().map(value).collect()
        })
    }

    fn scan(
        &mut self,
        topic: &str,
        keyspace: Keyspace,
        scans: &[Scan],
        max_bytes: usize,
    ) -> Result<Vec<Vec<Pair>>> {
        self.read(|sql| {
            let owner = owner(sql, topic, keyspace)?;
            let mut select = sql.prepare_cached(PairTable::of(keyspace).scan)?;
            let (mut answers, mut bytes) = (vec![Vec::new(); scans.len()], 0);
            for (scan, pairs) in scans.iter().zip(&mut answers) {
                let mut rows = select.query_map((owner, &scan.from, &scan.until), pair)?;
                while pairs.len() < scan.limit
                    && bytes < max_bytes
                    && let Some((key, value)) = rows.next().transpose()?
                {
                    bytes += value.len();
                    pairs.push((key, value));
                }
            }
            Ok(answers)
        })
    }

    fn read_log(
        &mut self,
        topic: &str,
        ranges: &[Range<Offset>],
        max_bytes: usize,
    ) -> Result<Vec<Chunk>> {
        self.read(|sql| Log { sql, slot: slot(sql, topic)? }.read(ranges, max_bytes))
    }

    fn outline_log(&mut self, topic: &str, from: Offset, limit: usize) -> Result<Vec<Outline>> {
        self.read(|sql| Log { sql, slot: slot(sql, topic)? }.outlines(from, limit))
    }
}

/// The topic's slot and row.
pub fn find_topic(sql: &Connection, topic: &str) -> SqliteResult<Option<(i64, TopicRow)>> {
    let mut select = sql.prepare_cached(
        "SELECT slot, plain_from, state, delayed_end, delayed_until, dedup_window, has_max_age,
             priority_end
         FROM topic WHERE name = ?",
    )?;
    let read = |row: &Row| {
        let topic = TopicRow {
            head: 0,
            plain_from: unsigned(row, 1)?,
            state: bytes(row, 2)?,
            delays: Delays { end: unsigned(row, 3)?, until: row.get(4)? },
            dedup_window: row.get(5)?,
            has_max_age: row.get(6)?,
            priority_end: unsigned(row, 7)?,
        };
        Ok((row.get(0)?, topic))
    };
    let Some((slot, row)) = select.query_row([topic], read).optional()? else { return Ok(None) };
    Ok(Some((slot, TopicRow { head: Log { sql, slot }.head(row.plain_from)?, ..row })))
}

pub fn find_slot(sql: &Connection, topic: &str) -> SqliteResult<Option<i64>> {
    let mut select = sql.prepare_cached("SELECT slot FROM topic WHERE name = ?")?;
    Ok(select.query_row([topic], |row| row.get(0)).optional()?)
}

pub fn find_subscription_id(
    sql: &Connection,
    topic: &str,
    name: &str,
) -> SqliteResult<Option<i64>> {
    let mut select = sql.prepare_cached(
        "SELECT s.id FROM topic t JOIN subscription s ON s.topic = t.slot
         WHERE t.name = ? AND s.name = ?",
    )?;
    Ok(select.query_row((topic, name), |row| row.get(0)).optional()?)
}

pub fn find_run(sql: &Connection, subscription: i64, token: Token) -> SqliteResult<Option<Run>> {
    let mut select = sql.prepare_cached(
        "SELECT token, first, open, due, holder, state FROM run
         WHERE subscription = ? AND token = ?",
    )?;
    Ok(select.query_row((subscription, token.bits() as i64), run).optional()?)
}

/// For a row that the rules have already found.
pub fn known<T>(id: Option<T>) -> SqliteResult<T> {
    let message = "a missing topic or subscription was used; please report this";
    id.ok_or_else(|| Error::new(ErrorCode::Internal, message).into())
}

fn slot(sql: &Connection, topic: &str) -> SqliteResult<i64> {
    known(find_slot(sql, topic)?)
}

fn subscription_id(sql: &Connection, topic: &str, name: &str) -> SqliteResult<i64> {
    known(find_subscription_id(sql, topic, name)?)
}

fn owner(sql: &Connection, topic: &str, keyspace: Keyspace) -> SqliteResult<i64> {
    match keyspace {
        Keyspace::Topic => slot(sql, topic),
        Keyspace::Open(name) | Keyspace::Kept(name) => subscription_id(sql, topic, name),
    }
}

fn bytes(row: &Row, column: usize) -> rusqlite::Result<Bytes> {
    row.get::<_, Vec<u8>>(column).map(Bytes::from)
}

fn pair(row: &Row) -> rusqlite::Result<Pair> {
    Ok((row.get(0)?, bytes(row, 1)?))
}

fn members(row: &Row) -> rusqlite::Result<(Token, Members)> {
    Ok((
        Token::from_bits(unsigned(row, 0)?),
        Members { first: unsigned(row, 1)?, open: row.get(2)? },
    ))
}

fn run(row: &Row) -> rusqlite::Result<Run> {
    let (token, members) = members(row)?;
    Ok(Run { token, members, due: row.get(3)?, holder: row.get(4)?, state: bytes(row, 5)? })
}

fn note(row: &Row) -> rusqlite::Result<Note> {
    let (token, members) = members(row)?;
    Ok(Note { token, members, id: unsigned(row, 3)?, at: row.get(4)?, body: bytes(row, 5)? })
}
