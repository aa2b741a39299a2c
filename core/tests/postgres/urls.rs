//! Parameters and passwords.

use std::net::TcpListener;

use ackline::ErrorCode;

use crate::support::server::{Folder, Server};
use crate::support::sql::Sql;
use crate::support::*;

#[test]
fn bad_parameters_are_named() {
    let cases = [
        ("shema=x", "shema"),
        ("sslmode=sometimes", "sslmode"),
        ("sslmode=verify-full&sslrootcert=missing.pem", "sslrootcert"),
        ("sslmode=require&sslrootcert=system", "verify-full"),
        ("connect_timeout=soon", "connect_timeout"),
        ("gssencmode=require", "gssencmode"),
        ("pool_size=0", "pool_size"),
        ("port=70000", "port"),
        ("schema=", "schema"),
        ("schema=pg_mine", "schema"),
        (&format!("schema={}", "x".repeat(64)), "63 bytes"),
        ("dbname=absent", "absent"),
        ("options=-c%20no_such_setting%3D1", "no_such_setting"),
    ];
    for (parameters, named) in cases {
        let error = refusal(&with(&shared_url(), parameters));
        assert_eq!(error.code(), ErrorCode::InvalidArgument, "{error}");
        assert!(error.to_string().contains(named), "{error}");
    }
    assert_eq!(refusal(&with(&shared_url(), "service=main")).code(), ErrorCode::Unsupported);
}

#[test]
fn passwords_are_checked_and_never_shown() {
    let server = Server::new(Folder::new(), "", "host all all 127.0.0.1/32 scram-sha-256");
    Sql::connect(&server.socket_url()).run("CREATE ROLE app LOGIN SUPERUSER PASSWORD 'p@ss:/é'");
    round_trip(&ackline::connect(&server.url("app:p%40ss%3A%2F%C3%A9")).unwrap());

    for login in ["app:hunter2", "app"] {
        let error = refusal(&server.url(login));
        assert_eq!(error.code(), ErrorCode::Unauthorized, "{error}");
        assert!(!format!("{error:?}").contains("hunter2"), "{error}");
        assert_eq!(cause_state(&error), login.contains(':').then_some("28P01"));
    }

    let lines =
        format!("# note\n*:1:*:*:other\n127.0.0.1:{}:*:app:p@ss\\:/é\n*:*:*:*:last", server.port);
    server.folder.write("passwords", &lines);
    let passfile = format!("passfile={}", server.folder.path("passwords"));
    round_trip(&ackline::connect(&with(&server.url("app"), &passfile)).unwrap());
}

#[test]
fn a_silent_host_gives_way_to_the_next() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let hosts = format!("@{},", silent.local_addr().unwrap());
    let url = with(
        &shared_url().replacen('@', &hosts, 1),
        "connect_timeout=3&target_session_attrs=read-write",
    );
    round_trip(&ackline::connect(&with(&url, &format!("schema={}", unique("second")))).unwrap());
}
