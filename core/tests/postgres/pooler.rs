//! Through PgBouncer.

use std::thread;

use ackline::{ConnectOptions, ErrorCode};

use crate::support::server::Pooler;
use crate::support::*;

#[test]
fn in_transaction_mode_everything_works_and_nothing_stays_in_a_session() {
    let pooler = Pooler::before(&shared_url(), "transaction");
    let fixture = Fixture::on(&pooler.url, ConnectOptions::new());
    let waiter = waiting_lease(&fixture.client);
    thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| {
                let client = fixture.connect();
                (0..5).for_each(|_| round_trip(&client));
            });
        }
    });

    let sql = fixture.sql();
    assert!(!sql.is_awaited(TOPIC));
    fixture.connect().publish(TOPIC, "from afar").unwrap();
    let messages = woken(waiter);
    assert_eq!(texts(&messages), ["from afar"]);
    assert_eq!(sql.ack(&messages[0]), Ok(()));
    assert_eq!(fixture.lag(), 0);

    // The pooler hands its sessions out in turn.
    for _ in 0..6 {
        let leftovers = sql.run(
            "SELECT name FROM pg_settings
             WHERE source = 'session' AND name NOT IN ('application_name', 'client_encoding')
             UNION ALL SELECT name FROM pg_prepared_statements
             UNION ALL SELECT mode FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()",
        );
        assert_eq!(leftovers, [""; 0]);
    }
}

#[test]
fn its_refusal_of_a_password_is_unauthorized() {
    let pooler = Pooler::before(&shared_url(), "transaction");
    let error = refusal(&with(&pooler.url, "password=mistaken"));
    assert_eq!(error.code(), ErrorCode::Unauthorized, "{error}");
}

#[test]
fn in_session_mode_notifications_are_used() {
    let pooler = Pooler::before(&shared_url(), "session");
    let fixture = Fixture::on(&pooler.url, ConnectOptions::new());
    let (waiter, sql) = (waiting_lease(&fixture.client), fixture.sql());
    eventually("the client listens", || sql.is_awaited(TOPIC));
    sql.run("SELECT ackline.publish('orders', 'heard')");
    assert_eq!(texts(&woken(waiter)), ["heard"]);
}
