//! Moving a file from one format to the next, and clients of other formats.

use std::fs;

use ackline::MessageId;
use ackline_bridge::tooling::{FORMAT, migrated_from};
use rusqlite::Connection;

use super::{file, go_back_to_format_1, number};
use crate::harness::child::{Child, Roles};
use crate::harness::*;

cases![
    an_upgraded_file_has_the_layout_of_a_new_one,
    only_the_client_that_upgraded_says_so,
    of_processes_that_start_together_one_upgrades,
    a_killed_upgrade_is_done_again_in_bounded_memory,
    a_failed_upgrade_changes_nothing,
    every_statement_of_a_connected_format_1_client_fails,
    a_client_stops_writing_once_a_newer_format_shuts_it_out,
    a_newer_format_that_still_admits_this_one_is_used_and_stays_recorded,
];

pub const ROLES: Roles = &[("upgrader", upgrader)];

/// A topic of the format 1 file.
const DEDUP: &str = "dedup";

/// Prints the format that it upgraded, and the most memory that SQLite took.
fn upgrader() {
    child::await_start();
    let client = Client::connect(quick(&child::url())).unwrap();
    println!("{:?}", migrated_from(&client));
    // SAFETY: it takes no pointers, and any thread may call it.
    println!("{}", unsafe { rusqlite::ffi::sqlite3_memory_highwater(0) });
    client.publish(T, "after the upgrade").unwrap();
}

fn layout(w: &World) -> Vec<(String, Option<String>)> {
    let sql = Connection::open(&w.url).unwrap();
    let mut select = sql.prepare("SELECT name, sql FROM sqlite_schema ORDER BY name").unwrap();
    select.query_map([], |row| row.try_into()).unwrap().map(Result::unwrap).collect()
}

/// The oldest format that may write, and the newest that has.
fn formats(w: &World) -> [u32; 2] {
    ["PRAGMA user_version", "SELECT newest FROM format"].map(|query| number(w, query) as u32)
}

fn old_dedup_id(index: u32) -> (String, [u8; 16]) {
    (format!("{index:060}"), u128::from(index).to_be_bytes())
}

fn add_old_dedup_ids(w: &World, count: u32) {
    let slot = number(w, &format!("SELECT slot FROM topics WHERE name = '{DEDUP}'"));
    let now = w.now().duration_since(std::time::UNIX_EPOCH).unwrap().as_micros() as i64;
    let sql = Connection::open(&w.url).unwrap();
    sql.execute_batch("BEGIN").unwrap();
    let mut insert = sql.prepare("INSERT INTO topic_cells VALUES (?, ?, ?)").unwrap();
    for (dedup_id, message) in (0..count).map(old_dedup_id) {
        let key = [b"\x08", dedup_id.as_bytes()].concat();
        insert.execute((slot, key, postcard::to_stdvec(&(message, now)).unwrap())).unwrap();
    }
    sql.execute_batch("COMMIT").unwrap();
}

fn an_upgraded_file_has_the_layout_of_a_new_one(w: &World) {
    let new = (layout(w), formats(w));
    go_back_to_format_1(w);
    assert_ne!(layout(w), new.0);
    w.other_client().close();
    assert_eq!((layout(w), formats(w)), new);
    assert_eq!(new.1, [FORMAT; 2]);
}

fn only_the_client_that_upgraded_says_so(w: &World) {
    assert_eq!(migrated_from(w), None);
    go_back_to_format_1(w);
    let clients = [w.other_client(), w.other_client()];
    assert_eq!(clients.each_ref().map(migrated_from), [Some(1), None]);
    clients.iter().for_each(Client::close);
    assert_eq!(migrated_from(&w.other_client()), None);
}

fn of_processes_that_start_together_one_upgrades(w: &World) {
    go_back_to_format_1(w);
    // These make the upgrade last, so that the others meet it.
    add_old_dedup_ids(w, 20_000);
    let upgraders = child::start_together(5, "upgrader", &w.url);
    let mut reports = Vec::from_iter(upgraders.into_iter().map(|one| one.finish().remove(0)));
    reports.sort();
    assert_eq!(reports, ["None", "None", "None", "None", "Some(1)"]);
    let client = w.other_client();
    client.subscribe(T, S, SubscribeOptions::new()).unwrap();
    assert_eq!(client.stats(T, S).unwrap().ready, 5);
}

fn a_killed_upgrade_is_done_again_in_bounded_memory(w: &World) {
    const COUNT: u32 = 250_000;
    go_back_to_format_1(w);
    add_old_dedup_ids(w, COUNT);
    assert!(fs::metadata(&w.url).unwrap().len() > 20 << 20);
    let start = || -> Child { child::start_together(1, "upgrader", &w.url).remove(0) };

    // A busy machine may let an upgrade finish before the kill, so this tries until one does not.
    let before = (fs::read(&w.url).unwrap(), layout(w));
    let size = |suffix| fs::metadata(file(w, suffix)).map_or(0, |file| file.len());
    eventually("a kill interrupts the upgrade", || {
        fs::write(&w.url, &before.0).unwrap();
        let upgrader = start();
        eventually("the upgrade writes", || size("-wal") > 0 || size("") > before.0.len() as u64);
        upgrader.kill();
        number(w, "PRAGMA user_version") == 1
    });
    assert_eq!(layout(w), before.1);

    let [upgraded, memory] = &start().finish()[..] else { panic!("expected two lines") };
    assert_eq!(upgraded, "Some(1)");
    assert!((1..12 << 20).contains(&memory.parse::<u64>().unwrap()), "it took {memory} bytes");
    let (dedup_ids, messages): (Vec<_>, Vec<_>) =
        (0..COUNT).rev().step_by(999).map(old_dedup_id).unzip();
    let repeats = dedup_ids.into_iter().map(|id| Outgoing::new("again").dedup_id(id));
    let reported = w.other_client().publish_batch(DEDUP, repeats).unwrap();
    assert_eq!(reported, Vec::from_iter(messages.into_iter().map(MessageId)));
}

fn a_failed_upgrade_changes_nothing(w: &World) {
    go_back_to_format_1(w);
    let sql = Connection::open(&w.url).unwrap();
    sql.execute("UPDATE topics SET plain_from = 'text' WHERE name = ?", [DEDUP]).unwrap();
    drop(sql);
    let before = fs::read(&w.url).unwrap();
    fails(ErrorCode::Storage, Client::connect(w.options()));
    assert!(fs::read(&w.url).unwrap() == before);
}

/// Such a client checks the format only when it connects, and keeps its statements prepared.
fn every_statement_of_a_connected_format_1_client_fails(w: &World) {
    go_back_to_format_1(w);
    let old_client = Connection::open(&w.url).unwrap();
    let is_table = |sql: &Option<String>| sql.as_ref().is_some_and(|it| it.contains("TABLE"));
    let tables = Vec::from_iter(layout(w).into_iter().filter(|(_, sql)| is_table(sql)));
    assert_eq!(tables.len(), 7);
    let statements = tables.iter().flat_map(|(table, _)| {
        [format!("DELETE FROM {table}"), format!("SELECT 1 FROM {table}")]
            .map(|text| old_client.prepare(&text).unwrap())
    });
    let statements = Vec::from_iter(statements);

    let client = w.other_client();
    for mut statement in statements {
        let error = statement.exists([]).unwrap_err().to_string();
        assert!(error.contains("no such table"), "{error}");
    }
    assert_eq!(old_client.total_changes(), 0);
    assert_eq!(client.stats("plain", "paused").unwrap().ready, 134);
}

fn a_client_stops_writing_once_a_newer_format_shuts_it_out(w: &World) {
    w.fill(["leased", "ready"]);
    let leased = w.take(1).remove(0);
    let newer = Connection::open(&w.url).unwrap();
    newer.pragma_update(None, "user_version", FORMAT + 1).unwrap();
    // This changes whenever another connection commits.
    let version = || newer.query_row("PRAGMA data_version", [], |row| row.get::<_, i64>(0));
    let before = version().unwrap();

    assert!(fails(ErrorCode::Incompatible, w.publish(T, "refused")).contains("upgrade"));
    fails(ErrorCode::Incompatible, w.lease_topic(T, S, LeaseOptions::new()));
    fails(ErrorCode::Incompatible, leased.ack());
    fails(ErrorCode::Incompatible, leased.nack(at_once()));
    fails(ErrorCode::Incompatible, w.subscribe(T, "new", SubscribeOptions::new()));
    fails(ErrorCode::Incompatible, w.clean_up(T));
    fails(ErrorCode::Incompatible, w.delete_topic(T));
    w.close();
    assert_eq!(version().unwrap(), before);
}

fn a_newer_format_that_still_admits_this_one_is_used_and_stays_recorded(w: &World) {
    w.fill(["a"]);
    w.close();
    let newer = Connection::open(&w.url).unwrap();
    newer.execute_batch("UPDATE format SET newest = newest + 1; CREATE TABLE added (x)").unwrap();

    let client = w.other_client();
    client.publish(T, "b").unwrap();
    assert_eq!(texts(&client.lease_topic(T, S, LeaseOptions::new()).unwrap()), ["a", "b"]);
    assert_eq!((migrated_from(&client), formats(w)), (None, [FORMAT, FORMAT + 1]));
}
