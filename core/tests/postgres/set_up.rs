//! First use, rights and the stored format.

use std::sync::Barrier;
use std::thread;

use ackline::{Client, ConnectOptions, Durability, ErrorCode};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::support::server::Server;
use crate::support::sql::Sql;
use crate::support::*;

#[test]
fn many_can_start_at_once() {
    let url = with(&shared_url(), &format!("schema={}", unique("race")));
    let start = Barrier::new(8);
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                start.wait();
                ackline::connect(&url).unwrap().publish(TOPIC, "first").unwrap();
            });
        }
    });
    assert_eq!(ackline::connect(&url).unwrap().list_topics().unwrap()[0].next_offset, 8);
}

#[test]
fn an_ordinary_role_needs_only_a_schema_or_the_right_to_make_one() {
    let (sql, role) = (Sql::connect(&shared_url()), unique("plain"));
    sql.run(&format!("CREATE ROLE {role} LOGIN PASSWORD 'pw'"));
    let url =
        |schema: &str| with(&shared_url(), &format!("user={role}&password=pw&schema={schema}"));
    let error = refusal(&url(&role));
    assert_eq!(error.code(), ErrorCode::Unauthorized, "{error}");

    sql.run(&format!("CREATE SCHEMA {role} AUTHORIZATION {role}"));
    round_trip(&ackline::connect(&url(&role)).unwrap());

    let database = sql.value("SELECT quote_ident(current_database())");
    sql.run(&format!("GRANT CREATE ON DATABASE {database} TO {role}"));
    round_trip(&ackline::connect(&url(&unique("own"))).unwrap());
}

#[test]
fn a_newer_format_is_refused() {
    let fixture = Fixture::new();
    assert_eq!(
        fixture.sql().value("UPDATE ackline.format SET version = version + 1 RETURNING version"),
        "2"
    );
    let error = refusal(&fixture.url);
    assert_eq!(error.code(), ErrorCode::Incompatible);
    assert!(error.to_string().contains("upgrade"), "{error}");
}

#[test]
fn another_programs_tables_are_left_alone() {
    for table in ["topics (id integer)", "format (version text)", "format (id integer)"] {
        let (sql, schema) = (Sql::connect(&shared_url()), unique("taken"));
        sql.run(&format!("CREATE SCHEMA {schema}; CREATE TABLE {schema}.{table}"));
        let error = refusal(&with(&shared_url(), &format!("schema={schema}")));
        assert_eq!(error.code(), ErrorCode::Incompatible, "{error}");
        assert_eq!(
            sql.value(&format!("SELECT count(*) FROM pg_tables WHERE schemaname = '{schema}'")),
            "1"
        );
    }
}

#[test]
fn a_schema_name_is_only_ever_a_name() {
    let sql = Sql::connect(&shared_url());
    for text in [r#"a"b'c; -- \ %I"#, "$$ $body$ $1", "ackline. :lock_seed", "Größe 🐘"] {
        let name = unique(text);
        let schema = utf8_percent_encode(&name, NON_ALPHANUMERIC);
        round_trip(&ackline::connect(&with(&shared_url(), &format!("schema={schema}"))).unwrap());
        assert!(sql.run("SELECT nspname FROM pg_namespace").contains(&name));
    }
}

#[test]
fn a_dropped_schema_is_reported() {
    let fixture = Fixture::new();
    fixture.sql().run(&format!("DROP SCHEMA {} CASCADE", fixture.schema));
    assert_eq!(fixture.client.publish(TOPIC, "x").unwrap_err().code(), ErrorCode::Storage);
}

#[test]
fn strict_is_refused_by_a_server_that_never_syncs() {
    let server = Server::trusting("fsync = off");
    let strict = ConnectOptions::new().url(server.socket_url()).durability(Durability::Strict);
    assert_eq!(Client::connect(strict).unwrap_err().code(), ErrorCode::Unsupported);
    round_trip(&ackline::connect(&server.socket_url()).unwrap());
}
