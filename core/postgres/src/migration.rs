//! Bringing an older schema's tables to this release's format, inside the caller's transaction.

use crate::connection::Connection;
use crate::failure::Attempt;
use crate::schema::Schema;
use crate::statement::{Statement, bigint, column, offset};
use crate::values::Uuid;
use ackline_rules::delivery::format1;

/// How many rows are converted at once, which bounds the memory that it takes.
const PAGE: i64 = 2000;

type Migration = fn(&Schema, &mut Connection) -> Attempt<()>;

/// Each with the format that it leads to.
const MIGRATIONS: [(i32, Migration); 1] = [(2, to_format_2)];

pub fn migrate(schema: &Schema, connection: &mut Connection, from: i32) -> Attempt<()> {
    let mut due = MIGRATIONS.iter().filter(|&&(format, _)| format > from);
    due.try_for_each(|(_, migration)| migration(schema, connection))
}

fn to_format_2(schema: &Schema, connection: &mut Connection) -> Attempt<()> {
    connection.script(&schema.expand(include_str!("sql/migrations/2.sql")))?;
    let select = schema.expand(
        "SELECT t.name, t.id, t.plain_from, t.state,
             (SELECT max(c.last) + 1 FROM ackline.chunks c WHERE c.topic_id = t.id)
         FROM ackline.topics t WHERE t.name > $1 ORDER BY t.name LIMIT 1",
    );
    let update = schema.expand(
        "UPDATE ackline.topics SET plain_from = $2, state = $3, delayed_end = $4,
             delayed_until = $5, dedup_window = $6, has_max_age = $7
         WHERE name = $1",
    );
    let mut name = String::new();
    loop {
        let rows = connection.query(Statement::new(&select).arg(name.as_str()))?;
        let Some(old) = rows.first() else { return Ok(()) };
        name = column(old, 0)?;
        let (plain_from, end) = (offset(old, 2)?, column::<Option<i64>>(old, 4)?);
        let head = plain_from.max(end.unwrap_or(0).cast_unsigned());
        let row = format1::topic_row(head, plain_from, column(old, 3)?);
        let put = Statement::new(&update).arg(name.as_str()).arg(bigint(row.plain_from));
        let put = put.arg(&row.state[..]).arg(bigint(row.delays.end)).arg(row.delays.until);
        connection.query(put.arg(row.dedup_window).arg(row.has_max_age))?;
        move_dedup_ids(schema, connection, &name, column(old, 1)?)?;
    }
}

/// Format 1 kept them, and nothing else, in the topic's keyspace.
fn move_dedup_ids(
    schema: &Schema,
    connection: &mut Connection,
    topic: &str,
    topic_id: i64,
) -> Attempt<()> {
    let take = schema.expand(
        "DELETE FROM ackline.pairs WHERE ctid = ANY (ARRAY(
             SELECT ctid FROM ackline.pairs WHERE owner_id = $1 AND keyspace = 0 AND key > $2
             ORDER BY key LIMIT $3
         )) RETURNING key, value",
    );
    let insert = schema.expand(
        "INSERT INTO ackline.dedup_ids (topic_id, digest, message, at)
         SELECT $1, * FROM unnest($2, $3, $4)",
    );
    let mut after = Vec::new();
    loop {
        connection.renew_deadline();
        let rows =
            connection.query(Statement::new(&take).arg(topic_id).arg(&after[..]).arg(PAGE))?;
        let mut uses = Vec::new();
        for row in &rows {
            let key: &[u8] = column(row, 0)?;
            uses.extend(format1::dedup_id(key, column(row, 1)?));
            after = after.max(key.to_vec());
        }
        if rows.is_empty() {
            return Ok(());
        }
        connection.query(
            Statement::new(&insert)
                .arg(topic_id)
                .each(&uses, |(dedup_id, ..)| Uuid::of_dedup_id(topic, dedup_id))
                .each(&uses, |(_, message, _)| Uuid(message.0))
                .each(&uses, |&(.., at)| at),
        )?;
    }
}
