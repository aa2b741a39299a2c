//! Copying a log store to another, on virtual time, so that both must give the very same answers.

#![cfg(all(feature = "postgres", feature = "redis"))]

mod history;
mod place;
mod refusals;

use ackline::{Error, ErrorCode, LeaseOptions, Outgoing, TopicOptions};
use ackline_engine::hooks::{self, Stage};

use self::history::{HOUR, MINUTE};
use self::place::{Kind, Place, copy, pair};

macro_rules! on_pairs {
    ($case:ident: $($name:ident $from:ident $to:ident),+ $(,)?) => {
        mod $case {
            $(#[test]
            fn $name() {
                super::$case(super::Kind::$from, super::Kind::$to);
            })+
        }
    };
}

macro_rules! on_each_pair {
    ($case:ident) => {
        on_pairs!($case:
            sqlite_to_sqlite Sqlite Sqlite, sqlite_to_postgres Sqlite Postgres,
            sqlite_to_redis Sqlite Redis, postgres_to_sqlite Postgres Sqlite,
            postgres_to_postgres Postgres Postgres, postgres_to_redis Postgres Redis,
            redis_to_sqlite Redis Sqlite, redis_to_postgres Redis Postgres,
            redis_to_redis Redis Redis,
        );
    };
}

on_each_pair!(both_stores_answer_and_go_on_alike);

fn both_stores_answer_and_go_on_alike(from: Kind, to: Kind) {
    let (source, target) = pair(from, to);
    let held = history::make(&source);
    assert!(copy(&source, &target).unwrap().left_behind.is_empty());
    assert_eq!(history::describe(&target), history::describe(&source));
    assert_eq!(history::go_on(&target, &held), history::go_on(&source, &held));
    source.clock.advance(2 * HOUR);
    assert_eq!(history::go_on(&target, &[]), history::go_on(&source, &[]));
    assert_eq!(target.client.list_topics().unwrap(), source.client.list_topics().unwrap());
}

on_each_pair!(dedup_ids_keep_their_window_or_are_reported);

fn dedup_ids_keep_their_window_or_are_reported(from: Kind, to: Kind) {
    let (source, target) = pair(from, to);
    let item = |dedup_id: String| Outgoing::new("x").dedup_id(dedup_id);
    let short = |place: &Place| {
        let ids = (0..2500).map(|number| format!("é{number:061}"));
        place.client.publish_batch("t", ids.map(item)).unwrap()
    };
    let long = |place: &Place| place.client.publish("t", item("d".repeat(64))).unwrap();
    source.client.create_topic("t", TopicOptions::new().dedup_window(2 * HOUR)).unwrap();
    source.client.publish("t", item("lapsed".into())).unwrap();
    source.clock.advance(2 * HOUR);
    let (short_ids, long_id) = (short(&source), long(&source));
    source.clock.advance(HOUR);

    let expected = match (from, to) {
        _ if from == to => 0,
        (Kind::Sqlite, Kind::Redis) => 0,
        (Kind::Sqlite, Kind::Postgres) => 1,
        _ => 2501,
    };
    let left = copy(&source, &target).unwrap().left_behind;
    assert_eq!(left.iter().map(|it| it.dedup_ids).sum::<u64>(), expected);
    assert!(left.iter().all(|it| it.lapse_in == HOUR));
    assert_eq!(short(&target) == short_ids, expected <= 1);
    assert_eq!(long(&target) == long_id, expected == 0);
    source.clock.advance(HOUR);
    assert_ne!(long(&target), long_id);
}

on_pairs!(a_copy_that_stops_after_any_commit_is_completed_by_the_next:
    sqlite Sqlite Sqlite, postgres Sqlite Postgres, redis Sqlite Redis,
);

fn a_copy_that_stops_after_any_commit_is_completed_by_the_next(from: Kind, to: Kind) {
    let (source, first) = pair(from, to);
    history::make_small(&source);
    let whole = history::describe(&source);
    let mut steps = 0;
    let mut count = |_: hooks::Progress| {
        steps += 1;
        Ok(())
    };
    hooks::copy(&source.client, &first.client, &mut count).unwrap();
    for stop_at in 0..steps {
        let target = Place::new(to, &source.clock);
        let mut is_done = false;
        // The second run is stopped too, while it deals with what the first has left.
        for stop_at in [stop_at, stop_at % 3] {
            let mut steps = 0..stop_at;
            let mut stop = |_: hooks::Progress| steps.next().map(drop).ok_or_else(killed);
            if let Err(error) = hooks::copy(&source.client, &target.client, &mut stop) {
                assert_eq!(error, killed());
            }
            let seen = history::describe(&target);
            assert!(seen.iter().all(|(topic, it)| whole[topic] == *it), "stopped at {stop_at}");
            is_done = seen == whole;
            if is_done {
                break;
            }
            for topic in whole.keys().filter(|topic| !seen.contains_key(*topic)) {
                let leased = target.client.lease_topic(topic, "s", LeaseOptions::new());
                for error in [leased.unwrap_err(), target.client.stats(topic, "s").unwrap_err()] {
                    let is_missing = error.code() == ErrorCode::NotFound;
                    assert!(is_missing || error.to_string().contains("unfinished copy"), "{error}");
                }
            }
        }
        if !is_done {
            assert_eq!(copy(&source, &target).unwrap().messages, 8, "stopped at {stop_at}");
        }
        assert_eq!(history::describe(&target), whole, "stopped at {stop_at}");
    }
}

fn killed() -> Error {
    Error::unavailable("killed")
}

#[test]
fn what_applications_have_committed_in_postgres_goes_too() {
    let (source, target) = pair(Kind::Postgres, Kind::Sqlite);
    source.subscribe("t", "s");
    source.client.publish_batch("t", ["acked", "held"]).unwrap();
    let options = LeaseOptions::new().limit(2).visibility(HOUR);
    let receipt = source.client.lease_topic("t", "s", options).unwrap()[0].receipt().unwrap();
    source.sql(&format!(
        "SELECT ackline.ack('{receipt}'), ackline.publish('t', 'staged'), ackline.publish('new', 'x')"
    ));
    assert_eq!(copy(&source, &target).unwrap().messages, 4);
    source.clock.advance(HOUR + MINUTE);
    let unsettled = target.client.read_topic("t", "s", 10).unwrap();
    assert_eq!(Vec::from_iter(unsettled.iter().map(|it| it.text().unwrap())), ["held", "staged"]);
    assert_eq!(history::describe(&target), history::describe(&source));
}

#[test]
fn a_log_goes_in_bounded_steps() {
    let (source, target) = pair(Kind::Sqlite, Kind::Sqlite);
    source.client.publish_batch("t", (0..40).map(|_| vec![7_u8; 256 << 10])).unwrap();
    let mut counts = vec![0];
    let mut watch = |progress: hooks::Progress| {
        counts.extend((progress.stage == Stage::Copying).then_some(progress.messages));
        Ok(())
    };
    hooks::copy(&source.client, &target.client, &mut watch).unwrap();
    assert_eq!(counts, [0, 8, 16, 24, 32, 40]);
}
