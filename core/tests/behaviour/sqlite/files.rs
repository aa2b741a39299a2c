//! The files on disk: their size, and what happens when they are tampered with.

use std::fs;

use super::file;
use crate::harness::*;

cases![
    a_removed_file_fails_the_next_publish_and_every_later_call,
    a_replaced_file_fails_the_next_publish_and_is_left_alone,
    a_new_file_in_place_of_a_removed_one_starts_clean,
    commits_in_a_removed_log_are_rescued,
    a_consumer_notices_a_removed_file_too,
    an_unusable_sidecar_falls_back_to_polling,
    a_backup_made_during_use_has_every_commit,
    the_file_stays_flat_under_steady_load,
    a_deleted_topics_space_is_used_again,
];

fn size(w: &World, suffix: &str) -> u64 {
    fs::metadata(file(w, suffix)).unwrap().len()
}

fn a_removed_file_fails_the_next_publish_and_every_later_call(w: &World) {
    w.close();
    for suffix in ["", "-wal", "-shm"] {
        let client = w.other_client();
        client.publish(T, "before").unwrap();
        fs::remove_file(file(w, suffix)).unwrap();
        let text = fails(ErrorCode::Storage, client.publish(T, "after"));
        assert!(text.contains(&format!("queue.db{suffix} was removed")), "{text}");

        w.other_client().publish(T, "from a new client").unwrap();
        fails(ErrorCode::Storage, client.list_topics());
    }
}

fn a_replaced_file_fails_the_next_publish_and_is_left_alone(w: &World) {
    w.fill(["old"]);
    let backup = ackline::connect(file(w, ".backup").to_str().unwrap()).unwrap();
    backup.publish(T, "restored").unwrap();
    backup.close();
    let restored = fs::read(file(w, ".backup")).unwrap();
    fs::rename(file(w, ".backup"), &w.url).unwrap();

    let text = fails(ErrorCode::Storage, w.publish(T, "lost"));
    w.close();
    assert!(fs::read(&w.url).unwrap() == restored);
    assert!(text.contains("delete the old -wal"), "{text}");
    fs::remove_file(file(w, "-wal")).unwrap();
    let client = w.other_client();
    client.subscribe(T, S, SubscribeOptions::new()).unwrap();
    assert_eq!(texts(&client.lease_topic(T, S, LeaseOptions::new()).unwrap()), ["restored"]);
}

fn a_new_file_in_place_of_a_removed_one_starts_clean(w: &World) {
    w.close();
    let old = w.in_real_time();
    old.subscribe(T, S, SubscribeOptions::new()).unwrap();
    old.publish_batch(T, numbers(1000)).unwrap();
    // This process stays idle, so it goes on holding the old log and its index.
    let mut holder = child::Child::start("holder", &w.url);
    holder.hear();
    old.close();
    fs::remove_file(&w.url).unwrap();

    let new = w.other_client();
    new.subscribe(T, S, SubscribeOptions::new()).unwrap();
    new.publish(T, "new").unwrap();
    holder.tell("leave");
    holder.finish();
    new.publish(T, "newer").unwrap();
    new.close();
    let leased = w.other_client().lease_topic(T, S, LeaseOptions::new()).unwrap();
    assert_eq!(texts(&leased), ["new", "newer"]);
}

fn commits_in_a_removed_log_are_rescued(w: &World) {
    w.fill(["a", "b"]);
    fs::remove_file(file(w, "-wal")).unwrap();
    fails(ErrorCode::Storage, w.publish(T, "refused"));
    let leased = w.other_client().lease_topic(T, S, LeaseOptions::new()).unwrap();
    assert_eq!(texts(&leased), ["a", "b"]);
}

fn a_consumer_notices_a_removed_file_too(w: &World) {
    w.fill(["a"]);
    fs::remove_file(&w.url).unwrap();
    eventually("a lease fails", || w.lease_topic(T, S, LeaseOptions::new()).is_err());
    fails(ErrorCode::Storage, w.lease_topic(T, S, LeaseOptions::new()));
}

fn an_unusable_sidecar_falls_back_to_polling(w: &World) {
    w.close();
    fs::write(file(w, "-bell"), "somebody's notes").unwrap();
    let client = w.in_real_time();
    client.subscribe(T, S, SubscribeOptions::new()).unwrap();
    let mut waiter = child::Child::start_with("waiter", |command| {
        command.env("ACKLINE_TEST_ROLE_URL", &w.url).env_remove("ACKLINE_TEST_NO_RECHECK")
    });
    assert_eq!(waiter.hear(), "waiting");
    client.publish(T, "a").unwrap();
    assert_eq!(waiter.finish(), ["a#1"]);
    assert_eq!(fs::read_to_string(file(w, "-bell")).unwrap(), "somebody's notes");
}

fn a_backup_made_during_use_has_every_commit(w: &World) {
    w.fill(["leased", "waiting"]);
    let receipt = w.take(1)[0].receipt().unwrap();
    let copy = format!("{}.copy", w.url);
    rusqlite::Connection::open(&w.url).unwrap().execute("VACUUM INTO ?", [&copy]).unwrap();
    w.fill(["later"]);

    let restored = Client::connect(w.options().url(copy)).unwrap();
    assert_eq!(texts(&restored.lease_topic(T, S, LeaseOptions::new()).unwrap()), ["waiting"]);
    assert!(restored.ack_message(receipt).unwrap());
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
    let mut tables = sql.prepare("SELECT name FROM sqlite_schema WHERE type = 'table'").unwrap();
    for table in tables.query_map([], |row| row.get::<_, String>(0)).unwrap().map(Result::unwrap) {
        let has_rows = sql.prepare(&format!("SELECT 1 FROM {table}")).unwrap().exists([]).unwrap();
        assert!(!has_rows, "{table} still has rows");
    }
}
