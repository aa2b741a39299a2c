//! Records, pages and the other cells, which all stores keep as the same bytes. Each case damages
//! one of them in a SQLite file that has every kind of state, and then uses its topic.

use std::fs;
use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use rusqlite::Connection;

use crate::exercise::exercise;
use crate::scenario;
use ackline_fuzzing::{binary_edits, seeded};

/// A table, a column of bytes, and the slot of the topic that a row belongs to.
type Column = (&'static str, &'static str, &'static str);

const OF_OWNER: &str = "(SELECT topic FROM subscriptions WHERE id = owner)";
const COLUMNS: &[Column] = &[
    ("topics", "state", "slot"),
    ("chunks", "body", "id >> 46"),
    ("subscriptions", "state", "topic"),
    ("runs", "open", "(SELECT topic FROM subscriptions WHERE id = subscription)"),
    ("topic_cells", "key", "owner"),
    ("topic_cells", "value", "owner"),
    ("open_cells", "key", OF_OWNER),
    ("open_cells", "value", OF_OWNER),
    ("kept_cells", "key", OF_OWNER),
    ("kept_cells", "value", OF_OWNER),
];

static SOUND: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("queue.db");
    scenario::fill(path.to_str().unwrap());
    fs::read(path).unwrap()
});

fn use_damaged((table, column, slot): Column, row: Index, damage: impl Fn(&[u8]) -> Vec<u8>) {
    // Closing syncs, which costs nothing in memory.
    let folder = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
    let path = folder.path().join("queue.db");
    fs::write(&path, &*SOUND).unwrap();
    let sql = Connection::open(&path).unwrap();
    let query = format!(
        "SELECT {column}, {slot}, (SELECT name FROM topics t WHERE t.slot = {}) FROM {table} d
         WHERE length({column}) > 0",
        slot.replace("slot", "d.slot")
    );
    let mut select = sql.prepare(&query).unwrap();
    let rows = select.query_map([], |row| row.try_into()).unwrap();
    let rows: Vec<(Vec<u8>, i64, String)> = rows.map(Result::unwrap).collect();
    let (bytes, owner, topic) = row.get(&rows);
    let update =
        format!("UPDATE OR REPLACE {table} SET {column} = ? WHERE {column} = ? AND {slot} = ?");
    assert_ne!(sql.execute(&update, (damage(bytes), bytes, owner)).unwrap(), 0);
    let (client, clock) = scenario::connect(path.to_str().unwrap());
    exercise(client, clock, topic.clone());
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 0, ..seeded(300) })]

    #[test]
    fn damaged_bytes_cause_errors_and_nothing_worse(
        column in select(COLUMNS),
        row: Index,
        edits in binary_edits(),
    ) {
        use_damaged(column, row, |bytes| edits.apply(bytes));
    }
}
