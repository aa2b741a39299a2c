//! How much of the disk a file takes.

use std::fs;

use super::{file, go_back_to_format_1, number};
use crate::harness::*;

cases![
    the_file_stays_flat_under_steady_load,
    a_deleted_topics_space_is_used_again,
    a_drained_file_shrinks_while_clients_are_open,
    a_file_from_format_1_shrinks_too,
    a_deleted_topics_space_is_given_back,
    tenants_without_messages_or_settings_leave_nothing,
    what_settles_without_a_lease_leaves_its_lane,
    dedup_ids_last_for_their_window_and_are_gone_after_two,
];

fn size(w: &World, suffix: &str) -> u64 {
    fs::metadata(file(w, suffix)).unwrap().len()
}

fn the_file_stays_flat_under_steady_load(w: &World) {
    w.create_topic(T, retention(0)).unwrap();
    w.fill(["stuck"]);
    assert!(w.take(1)[0].nack(after(3600)).unwrap());
    // 100 MB pass through, with no call to `clean_up`.
    for _ in 0..1000 {
        w.publish_batch(T, vec![Outgoing::new(vec![7; 1000]); 100]).unwrap();
        assert_eq!(w.ack_messages(w.take(100)).unwrap(), [true; 100]);
    }
    assert!(size(w, "") < 10 << 20, "the database grew to {}", size(w, ""));
    assert!(size(w, "-wal") < 12 << 20, "the log grew to {}", size(w, "-wal"));
}

fn a_deleted_topics_space_is_used_again(w: &World) {
    w.close();
    let size_after_a_round = || {
        let client = w.other_client();
        client.subscribe(T, S, ordered()).unwrap();
        client.subscribe(T, "runs", SubscribeOptions::new()).unwrap();
        let item = |id: String| Outgoing::new(vec![7; 500]).key(&id).dedup_id(id);
        client.publish_batch(T, numbers(500).into_iter().map(item)).unwrap();
        for subscription in [S.as_str(), "runs"] {
            for message in client.lease_topic(T, subscription, LeaseOptions::new()).unwrap() {
                assert!(message.offset() % 2 == 0 || message.reject(None).unwrap());
            }
        }
        assert!(client.delete_topic(T).unwrap());
        client.close();
        size(w, "")
    };
    assert_eq!(size_after_a_round(), size_after_a_round());

    let sql = rusqlite::Connection::open(&w.url).unwrap();
    let mut tables = sql
        .prepare("SELECT name FROM sqlite_schema WHERE type = 'table' AND name != 'format'")
        .unwrap();
    for table in tables.query_map([], |row| row.get::<_, String>(0)).unwrap().map(Result::unwrap) {
        let has_rows = sql.prepare(&format!("SELECT 1 FROM {table}")).unwrap().exists([]).unwrap();
        assert!(!has_rows, "{table} still has rows");
    }
}

fn tenants_without_messages_or_settings_leave_nothing(w: &World) {
    let stored_after = |tenants: u64| {
        let item = |number: String| Outgoing::new("x").tenant(number).priority(1);
        let ids = w.publish_batch(T, numbers(tenants).into_iter().map(item)).unwrap();
        assert!(w.cancel(T, ids[0]).unwrap());
        // A miss builds the index of ids.
        assert!(w.get_message(T, ids[0]).unwrap().is_none());
        assert_eq!(w.ack_messages(w.take(10_000)).unwrap().len() as u64, tenants - 1);
        w.pass(secs(3600));
        assert!(w.take(1).is_empty());
        w.clean_up(T).unwrap();
        ["open_pair", "kept_pair", "topic_pair"]
            .map(|table| number(w, &format!("SELECT count(*) FROM {table}")))
    };
    w.create_topic(T, retention(0)).unwrap();
    let limits = SubscribeOptions::new().tenant_max_leased(3).tenant_rate(ackline::Rate::new(5));
    w.subscribe(T, S, limits.fair(true)).unwrap();
    assert_eq!(stored_after(5000), [0; 3]);
}

fn what_settles_without_a_lease_leaves_its_lane(w: &World) {
    let rows = || number(w, "SELECT count(*) FROM open_pair");
    w.create_topic(T, retention(0).max_age(secs(60))).unwrap();
    w.subscribe(T, S, SubscribeOptions::new().where_header("type", ["*"])).unwrap();
    let item = |tenant: String| Outgoing::new("x").tenant(tenant).header("type", "a");
    w.publish_batch(T, numbers(6000).into_iter().map(item)).unwrap();
    assert_eq!(w.state().lag, 6000);
    assert!(w.ack_topic(T, S, 5999).unwrap());
    assert_eq!(rows(), 0);

    w.set_tenant(T, S, "0", ackline::TenantOptions::new().paused(true)).unwrap();
    w.publish_batch(T, (0..6000).map(|it| item((it % 2).to_string()))).unwrap();
    assert_eq!(w.ack_messages(w.take(10_000)).unwrap().len(), 3000);
    w.pass(secs(61));
    w.clean_up(T).unwrap();
    assert_eq!((w.state().expired, rows()), (3000, 1));
}

/// Publishes 40 MB.
fn inflate(w: &World, client: &Client) {
    client.create_topic(T, retention(0)).unwrap();
    client.subscribe(T, S, SubscribeOptions::new()).unwrap();
    for _ in 0..40 {
        client.publish_batch(T, vec![Outgoing::new(vec![7; 10_000]); 100]).unwrap();
    }
    assert!(size(w, "") > 30 << 20);
}

/// The last message is kept, so its pages must move to the front.
fn assert_shrinks_after_a_backlog(w: &World, client: &Client) {
    client.subscribe(T, S, SubscribeOptions::new()).unwrap();
    let mut other_process = child::Child::start("holder", &w.url);
    other_process.hear();
    inflate(w, client);
    let kept = "kept".repeat(10_000);
    client.publish(T, kept.as_str()).unwrap();
    client.ack_topic(T, S, 3999).unwrap();
    client.clean_up(T).unwrap();

    assert!(size(w, "") < 10 << 20, "the database still has {} bytes", size(w, ""));
    assert!(texts(&client.lease_topic(T, S, LeaseOptions::new()).unwrap()) == [kept]);
    assert_eq!(number(w, "SELECT integrity_check = 'ok' FROM pragma_integrity_check"), 1);
    assert_eq!(number(w, "PRAGMA auto_vacuum"), 2);
    other_process.tell("leave");
    other_process.finish();
}

fn a_drained_file_shrinks_while_clients_are_open(w: &World) {
    assert_eq!(number(w, "PRAGMA auto_vacuum"), 2);
    assert_shrinks_after_a_backlog(w, w);
}

fn a_file_from_format_1_shrinks_too(w: &World) {
    go_back_to_format_1(w);
    assert_shrinks_after_a_backlog(w, &w.other_client());
}

fn a_deleted_topics_space_is_given_back(w: &World) {
    inflate(w, w);
    assert!(w.delete_topic(T).unwrap());
    w.publish("another", "a").unwrap();
    w.pass(secs(10));
    w.publish("another", "b").unwrap();
    assert!(size(w, "") < 10 << 20, "the database still has {} bytes", size(w, ""));
}

fn dedup_ids_last_for_their_window_and_are_gone_after_two(w: &World) {
    w.create_topic(T, TopicOptions::new().dedup_window(secs(100))).unwrap();
    let publish = |round: usize| {
        // The long ones differ only past the part that is stored as it is.
        let ids = (0..600).map(|n| format!("{}{round}-{n}", "x".repeat(n % 100)));
        w.publish_batch(T, ids.map(|id| Outgoing::new("a").dedup_id(id))).unwrap()
    };
    let mut first_uses = Vec::new();
    for round in 0..12 {
        first_uses.push(publish(round));
        w.clean_up(T).unwrap();
        let oldest_in_window = round.saturating_sub(3);
        assert!(publish(oldest_in_window) == first_uses[oldest_in_window], "round {round}");
        assert!(number(w, "SELECT count(*) FROM dedup_id") <= 8 * 600, "round {round}");
        w.pass(secs(25));
    }
    assert_eq!(w.list_topics().unwrap()[0].next_offset, 12 * 600);
    for _ in 0..2 {
        w.pass(secs(100));
        w.clean_up(T).unwrap();
    }
    assert_eq!(number(w, "SELECT count(*) FROM dedup_id"), 0);
}
