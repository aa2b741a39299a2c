//! `ackline.ack` in an application's transaction.

use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use ackline::{LeaseOptions, Message, NackOptions, Outgoing, Position, SubscribeOptions};

use crate::support::*;

const PAST_THE_DEADLINE: Duration = Duration::from_secs(601);

fn stale() -> Result<(), String> {
    Err("AK001".to_owned())
}

/// First deliveries and redeliveries are stored differently, so each test runs on both.
fn on_each_kind_of_delivery(test: impl Fn(&Fixture, &dyn Fn(), Vec<Message>)) {
    for redelivered in [false, true] {
        let (fixture, clock) = Fixture::with_clock();
        // These three straddle the edge between two pages of 128 offsets.
        fixture.publish(&["filler"; 126]);
        fixture.client.ack_messages(fixture.lease(126)).unwrap();
        fixture.publish(&["a", "b", "c"]);
        let mut messages = fixture.lease(3);
        if redelivered {
            fixture.client.nack_messages(&messages, NackOptions::new()).unwrap();
            messages = fixture.lease(3);
        }
        assert_eq!(texts(&messages), ["a", "b", "c"]);
        test(&fixture, &|| clock.advance(PAST_THE_DEADLINE), messages);
    }
}

#[test]
fn a_committed_ack_is_final() {
    on_each_kind_of_delivery(|fixture, expire, messages| {
        let sql = fixture.sql();
        assert_eq!(sql.ack(&messages[1]), Ok(()));
        assert_eq!(sql.ack(&messages[2]), Ok(()));
        assert_eq!(sql.ack(&messages[1]), stale());
        assert!(!messages[1].ack().unwrap());
        assert_eq!(sql.ack(&messages[1]), stale());
        expire();
        assert_eq!(texts(&fixture.lease(10)), ["a"]);
        assert_eq!(sql.value("SELECT count(*) FROM ackline.acks"), "0");
    });
}

#[test]
fn acks_do_not_pile_up_while_leases_drain_a_backlog() {
    let (fixture, _frozen) = Fixture::with_clock();
    fixture.publish(&["backlog"; 5120]);
    let sql = fixture.sql();
    assert_eq!(sql.ack(&fixture.lease(128)[0]), Ok(()));
    for _ in 1..40 {
        assert_eq!(fixture.lease(128).len(), 128);
    }
    assert_eq!(sql.value("SELECT count(*) FROM ackline.acks"), "0");
}

#[test]
fn a_rolled_back_ack_leaves_the_lease_as_it_was() {
    on_each_kind_of_delivery(|fixture, expire, messages| {
        let sql = fixture.sql();
        sql.run("BEGIN");
        assert_eq!((sql.ack(&messages[0]), sql.ack(&messages[1])), (Ok(()), Ok(())));
        sql.run("ROLLBACK");
        assert!(messages[0].ack().unwrap());
        expire();
        assert_eq!(texts(&fixture.lease(10)), ["b", "c"]);
    });
}

#[test]
fn a_stale_receipt_raises() {
    on_each_kind_of_delivery(|fixture, expire, messages| {
        let sql = fixture.sql();
        assert!(messages[0].ack().unwrap());
        assert_eq!(sql.ack(&messages[0]), stale());

        expire();
        let taken = fixture.lease(1);
        assert_eq!(texts(&taken), ["b"]);
        assert_eq!(sql.ack(&messages[1]), stale());
        assert_eq!(sql.ack(&messages[2]), Ok(()), "it expired, but nobody took it");

        fixture.client.seek(TOPIC, SUBSCRIPTION, Position::Earliest).unwrap();
        assert_eq!(sql.ack(&taken[0]), stale());
        let last = fixture.lease(1);
        fixture.client.unsubscribe(TOPIC, SUBSCRIPTION).unwrap();
        assert_eq!(sql.ack(&last[0]), stale());
    });
}

#[test]
fn an_open_ack_holds_only_its_own_message_past_the_deadline() {
    for (ending, left) in [("COMMIT", &[][..]), ("ROLLBACK", &["b"])] {
        on_each_kind_of_delivery(|fixture, expire, messages| {
            let sql = fixture.sql();
            sql.run("BEGIN");
            assert_eq!(sql.ack(&messages[1]), Ok(()));
            assert_eq!(fixture.sql().ack(&messages[1]), stale());
            assert_eq!(fixture.client.ack_messages(&messages[..2]).unwrap(), [true, false]);

            expire();
            fixture.publish(&["d"]);
            let neighbours = fixture.lease(10);
            assert_eq!(texts(&neighbours), ["c", "d"]);
            assert_eq!(fixture.sql().ack(&neighbours[0]), Ok(()));
            assert!(neighbours[1].ack().unwrap());
            expire();
            assert!(fixture.lease(10).is_empty());

            sql.run(ending);
            expire();
            assert_eq!(texts(&fixture.lease(10)), left);
            assert_eq!(fixture.lag(), left.len() as u64);
        });
    }
}

#[test]
fn an_old_snapshot_cannot_ack_what_was_leased_again() {
    on_each_kind_of_delivery(|fixture, expire, messages| {
        let sql = fixture.sql();
        sql.run("BEGIN ISOLATION LEVEL REPEATABLE READ");
        assert_eq!(sql.ack(&messages[0]), Ok(()));
        sql.run("COMMIT; BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
        expire();
        assert_eq!(texts(&fixture.lease(10)), ["b", "c"]);
        assert_eq!(sql.ack(&messages[1]), Err("40001".to_owned()));
    });
}

#[test]
fn a_committed_ack_frees_its_key() {
    let fixture = Fixture::new();
    let client = &fixture.client;
    client.subscribe(TOPIC, "in order", SubscribeOptions::new().ordered(true)).unwrap();
    client
        .publish_batch(TOPIC, ["first", "second"].map(|text| Outgoing::new(text).key("k")))
        .unwrap();
    let lease = || client.lease_topic(TOPIC, "in order", LeaseOptions::new()).unwrap();
    let first = lease();
    assert!(lease().is_empty());
    assert_eq!(fixture.sql().ack(&first[0]), Ok(()));
    assert_eq!(texts(&lease()), ["second"]);
}

#[test]
fn of_an_ack_in_sql_and_a_rival_call_exactly_one_wins() {
    let fixture = Fixture::new();
    fixture.publish(&["contested"; 200]);
    let (messages, sql, start) = (fixture.lease(200), fixture.sql(), Barrier::new(2));
    let rival = |message: &Message| {
        start.wait();
        match message.offset() % 2 {
            0 => message.ack().unwrap(),
            _ => message.reject(None).unwrap(),
        }
    };
    thread::scope(|scope| {
        let rivals = scope.spawn(|| messages.iter().map(rival).collect::<Vec<_>>());
        let loses = |message| {
            start.wait();
            sql.ack(message) == stale()
        };
        let lost: Vec<_> = messages.iter().map(loses).collect();
        assert_eq!(lost, rivals.join().unwrap());
    });
    assert_eq!(fixture.lag(), 0);
}

#[test]
fn acks_that_outlive_their_subscription_are_swept_up() {
    let fixture = Fixture::new();
    fixture.publish(&["a"]);
    let sql = fixture.sql();
    sql.run("BEGIN");
    assert_eq!(sql.ack(&fixture.lease(1)[0]), Ok(()));
    fixture.client.unsubscribe(TOPIC, SUBSCRIPTION).unwrap();
    fixture.client.subscribe(TOPIC, SUBSCRIPTION, SubscribeOptions::new()).unwrap();
    sql.run("COMMIT");
    assert_eq!(texts(&fixture.lease(1)), ["a"]);
    fixture.client.delete_topic(TOPIC).unwrap();
    assert_eq!(sql.value("SELECT count(*) FROM ackline.acks"), "0");
}

#[test]
fn an_open_ack_holds_back_no_other_message_of_its_lease() {
    let fixture = Fixture::new();
    fixture.publish(&["x"; 64]);
    fixture.client.nack_messages(fixture.lease(8), NackOptions::new()).unwrap();
    let (messages, sql) = (fixture.lease(64), fixture.sql());
    let (retries, fresh): (Vec<_>, Vec<_>) = messages.iter().partition(|it| it.attempt() == 2);
    sql.run("BEGIN");
    retries.iter().for_each(|message| assert_eq!(sql.ack(message), Ok(())));
    assert_eq!(fixture.client.ack_messages(fresh).unwrap(), [true; 56]);
}

#[test]
fn text_that_is_no_receipt_is_refused() {
    let sql = Fixture::new().sql();
    for text in [
        "NULL",
        "''",
        "'a1.6f.62.00'",
        "'a1.6.62.' || repeat('0', 32)",
        "'a1.6f.62.' || repeat('f', 32)",
    ] {
        assert_eq!(sql.error_state(&format!("SELECT ackline.ack({text})")), "22023", "{text}");
    }
}

#[test]
fn work_commits_once_while_leases_keep_expiring_under_it() {
    let fixture = Fixture::new();
    fixture.client.subscribe(TOPIC, SUBSCRIPTION, SubscribeOptions::new().max_attempts(0)).unwrap();
    fixture.sql().run(
        "CREATE TABLE ackline.work (n integer);
         SELECT count(ackline.publish('orders', n::text)) FROM generate_series(1, 200) n",
    );
    let work = || {
        let (client, sql) = (fixture.connect(), fixture.sql());
        let brief = LeaseOptions::new().limit(20).visibility(Duration::from_millis(2));
        eventually("all is done", || {
            for message in client.lease_topic(TOPIC, SUBSCRIPTION, brief.clone()).unwrap() {
                sql.run(&format!(
                    "BEGIN; INSERT INTO ackline.work VALUES ({})",
                    message.text().unwrap()
                ));
                let fails = (message.offset() + u64::from(message.attempt())).is_multiple_of(5);
                let acked = sql.ack(&message);
                assert!(acked.is_ok() || acked == stale(), "{acked:?}");
                sql.run(if fails { "ROLLBACK" } else { "COMMIT" });
            }
            client.stats(TOPIC, SUBSCRIPTION).unwrap().lag == 0
        });
    };
    thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(work))));
    let done = fixture.sql().run("SELECT n FROM ackline.work ORDER BY n");
    assert_eq!(done, (1..=200).map(|n| n.to_string()).collect::<Vec<_>>());
}
