//! A topic's chunks. Their row ids put each topic's log in one ascending stretch of one table, so
//! an append usually writes a single page.

use std::ops::Range;

use bytes::Bytes;
use rusqlite::{Connection, Row};

use crate::error::{SqliteResult, storage};
use ackline_rules::delivery::rows::{Chunk, NewChunk, Offset, Outline};
use ackline_rules::time::Micros;

const OFFSET_BITS: u32 = 46;
const MAX_OFFSET: Offset = (1 << OFFSET_BITS) - 1;
pub const MAX_SLOT: i64 = i64::MAX >> OFFSET_BITS;

#[derive(Clone, Copy)]
pub struct Log<'a> {
    pub sql: &'a Connection,
    pub slot: i64,
}

impl Log<'_> {
    fn id(self, offset: Offset) -> i64 {
        self.slot << OFFSET_BITS | offset.min(MAX_OFFSET) as i64
    }

    /// No row stores the head. Clean-up moves `plain_from` past each chunk that it removes.
    pub fn head(self, plain_from: Offset) -> SqliteResult<Offset> {
        let mut select = self
            .sql
            .prepare_cached("SELECT id FROM chunk WHERE id BETWEEN ? AND ? ORDER BY id DESC")?;
        let mut rows = select.query((self.id(plain_from), self.id(MAX_OFFSET)))?;
        Ok(match rows.next()? {
            Some(row) => last_offset(row)? + 1,
            None => plain_from,
        })
    }

    pub fn append(self, mut head: Offset, chunks: &[NewChunk], now: Micros) -> SqliteResult<()> {
        let mut insert = self.sql.prepare_cached("INSERT INTO chunk VALUES (?, ?, ?, ?, ?)")?;
        for chunk in chunks {
            let next = head + Offset::from(chunk.count);
            if next > MAX_OFFSET {
                return Err(storage("the topic has used all its offsets; use a new topic").into());
            }
            insert.execute((self.id(next - 1), head as i64, chunk.count, now, &*chunk.body))?;
            head = next;
        }
        Ok(())
    }

    /// As [`View::read_log`](ackline_rules::delivery::view::View::read_log).
    pub fn read(self, ranges: &[Range<Offset>], max_bytes: usize) -> SqliteResult<Vec<Chunk>> {
        // The CASE spares loading the body of a chunk that turns out to lie beyond the range.
        let mut select = self.sql.prepare_cached(
            "SELECT id, first, count, published_at, CASE WHEN first < ?3 THEN body END
             FROM chunk WHERE id BETWEEN ?1 AND ?2 ORDER BY id",
        )?;
        let mut chunks = Vec::new();
        let (mut unread, mut bytes) = (0, 0);
        for range in ranges {
            let (start, end) = (range.start.max(unread), range.end.min(MAX_OFFSET));
            if start >= end {
                continue;
            }
            let mut rows = select.query((self.id(start), self.id(MAX_OFFSET), end as i64))?;
            while unread < end
                && let Some(row) = rows.next()?
            {
                let outline = outline(row)?;
                if outline.first >= end {
                    break;
                }
                let body = Bytes::from(row.get::<_, Vec<u8>>(4)?);
                unread = outline.last + 1;
                bytes += body.len();
                chunks.push(Chunk { outline, body });
                if bytes >= max_bytes {
                    return Ok(chunks);
                }
            }
        }
        Ok(chunks)
    }

    pub fn outlines(self, from: Offset, limit: usize) -> SqliteResult<Vec<Outline>> {
        let mut select = self.sql.prepare_cached(
            "SELECT id, first, count, published_at FROM chunk WHERE id BETWEEN ? AND ? ORDER BY id",
        )?;
        let rows = select.query_map((self.id(from), self.id(MAX_OFFSET)), outline)?;
        Ok(rows.take(limit).collect::<Result<_, _>>()?)
    }

    pub fn put(self, Chunk { outline, body }: &Chunk) -> SqliteResult<()> {
        let Outline { first, last, count, published_at } = *outline;
        let mut insert = self.sql.prepare_cached("INSERT INTO chunk VALUES (?, ?, ?, ?, ?)")?;
        insert.execute((self.id(last), first as i64, count, published_at, &**body))?;
        Ok(())
    }

    pub fn rewrite(self, chunk: &Chunk) -> SqliteResult<()> {
        self.sql.prepare_cached("UPDATE chunk SET count = ?, body = ? WHERE id = ?")?.execute((
            chunk.outline.count,
            &*chunk.body,
            self.id(chunk.outline.last),
        ))?;
        Ok(())
    }

    pub fn delete(self, lasts: &[Offset]) -> SqliteResult<()> {
        let mut delete = self.sql.prepare_cached("DELETE FROM chunk WHERE id = ?")?;
        for &last in lasts {
            delete.execute([self.id(last)])?;
        }
        Ok(())
    }

    pub fn delete_all(self) -> SqliteResult<()> {
        let mut delete = self.sql.prepare_cached("DELETE FROM chunk WHERE id BETWEEN ? AND ?")?;
        delete.execute((self.id(0), self.id(MAX_OFFSET)))?;
        Ok(())
    }
}

/// Reads an offset or a token, which SQLite keeps as a signed number.
pub fn unsigned(row: &Row, column: usize) -> rusqlite::Result<u64> {
    let value: i64 = row.get(column)?;
    value.try_into().map_err(|_| rusqlite::Error::IntegralValueOutOfRange(column, value))
}

fn last_offset(row: &Row) -> rusqlite::Result<Offset> {
    Ok(unsigned(row, 0)? & MAX_OFFSET)
}

fn outline(row: &Row) -> rusqlite::Result<Outline> {
    Ok(Outline {
        first: unsigned(row, 1)?,
        last: last_offset(row)?,
        count: row.get(2)?,
        published_at: row.get(3)?,
    })
}
