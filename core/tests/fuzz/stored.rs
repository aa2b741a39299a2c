//! Records, pages and the other values, which all stores keep as the same bytes. Each case damages
//! one of them in a SQLite file that has every kind of state, and then uses its topic.

use std::fs;
use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use rusqlite::Connection;

use crate::exercise::exercise;
use crate::{scenario, since_format_2};
use ackline_fuzzing::{binary_edits, seeded};

/// A table, a column of bytes, and the slot of the topic that a row belongs to.
type Column = (&'static str, &'static str, &'static str);

const OF_OWNER: &str = "(SELECT topic FROM subscription WHERE id = owner)";
const OF_SUBSCRIPTION: &str = "(SELECT s.topic FROM subscription s WHERE s.id = subscription)";
const COLUMNS: &[Column] = &[
    ("topic", "state", "slot"),
    ("chunk", "body", "id >> 46"),
    ("subscription", "state", "topic"),
    ("run", "open", OF_SUBSCRIPTION),
    ("run", "state", OF_SUBSCRIPTION),
    ("note", "open", OF_SUBSCRIPTION),
    ("note", "body", OF_SUBSCRIPTION),
    ("dedup_id", "message", "topic"),
    ("open_pair", "key", OF_OWNER),
    ("open_pair", "value", OF_OWNER),
    ("kept_pair", "key", OF_OWNER),
    ("kept_pair", "value", OF_OWNER),
];

const OF_FORMAT_1_OWNER: &str = "(SELECT topic FROM subscriptions WHERE id = owner)";
/// Format 1 has no checksums, so its damage reaches further.
const FORMAT_1_COLUMNS: &[Column] = &[
    ("topics", "state", "slot"),
    ("chunks", "body", "id >> 46"),
    ("subscriptions", "state", "topic"),
    ("topic_cells", "key", "owner"),
    ("topic_cells", "value", "owner"),
    ("open_cells", "value", OF_FORMAT_1_OWNER),
    ("kept_cells", "value", OF_FORMAT_1_OWNER),
];

/// A database's bytes, and the name of its table of topics.
type Sound = (&'static [u8], &'static str);

const FORMAT_1: Sound = (include_bytes!("../formats/fixtures/1/sqlite.sqlite3"), "topics");

static CURRENT: LazyLock<Sound> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("queue.db");
    let url = path.to_str().unwrap();
    since_format_2::fill(url, &mut scenario::fill(url));
    (fs::read(path).unwrap().leak(), "topic")
});

fn use_damaged(
    (sound, topics): Sound,
    (table, column, slot): Column,
    row: Index,
    damage: impl Fn(&[u8]) -> Vec<u8>,
) {
    // Closing syncs, which costs nothing in memory.
    let folder = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
    let path = folder.path().join("queue.db");
    fs::write(&path, sound).unwrap();
    let sql = Connection::open(&path).unwrap();
    let query = format!(
        "SELECT {column}, {slot}, (SELECT name FROM {topics} t WHERE t.slot = {}) FROM {table} d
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
        use_damaged(*CURRENT, column, row, |bytes| edits.apply(bytes));
    }

    #[test]
    fn damaged_bytes_of_format_1_do_not_stop_its_migration(
        column in select(FORMAT_1_COLUMNS),
        row: Index,
        edits in binary_edits(),
    ) {
        use_damaged(FORMAT_1, column, row, |bytes| edits.apply(bytes));
    }
}
