//! What the server's settings promise.

use std::sync::{Mutex, Once};

use ackline::{Client, Durability, ErrorCode};
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

use crate::server::Server;
use crate::support::*;

static WARNINGS: Mutex<Vec<String>> = Mutex::new(Vec::new());

struct Recorder;

impl Subscriber for Recorder {
    fn enabled(&self, metadata: &Metadata) -> bool {
        *metadata.level() == Level::WARN
    }

    fn event(&self, event: &Event) {
        event.record(&mut |_: &tracing::field::Field, text: &dyn std::fmt::Debug| {
            WARNINGS.lock().unwrap().push(format!("{text:?}"));
        });
    }

    fn new_span(&self, _: &Attributes) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

/// What a new client warns of while it works and reconnects.
fn warnings(server: &Server, durability: Durability) -> Vec<String> {
    static RECORD: Once = Once::new();
    RECORD.call_once(|| tracing::subscriber::set_global_default(Recorder).unwrap());
    let client = Client::connect(options(&server.url()).durability(durability)).unwrap();
    subscribe(&client, "t");
    server.run("CLIENT KILL TYPE normal");
    exercise(&client, "t");
    WARNINGS.lock().unwrap().extract_if(.., |warning| warning.contains(&server.address())).collect()
}

#[test]
fn a_server_that_promises_less_gets_one_warning_and_no_strict_client() {
    for (change, advice, matters_when_relaxed) in [
        ("appendonly no", "appendonly yes", true),
        ("maxmemory 1gb\nmaxmemory-policy allkeys-lru", "noeviction", true),
        ("appendfsync everysec", "appendfsync always", false),
        ("no-appendfsync-on-rewrite yes", "no-appendfsync-on-rewrite no", false),
        ("user default on nopass ~* &* +@all -config", "CONFIG GET", false),
    ] {
        let server = Server::start(&format!("{DURABLE}\n{change}"));
        let standard = warnings(&server, Durability::Standard);
        assert!(standard.len() == 1 && standard[0].contains(advice), "{standard:?}");
        assert_eq!(warnings(&server, Durability::Relaxed).len(), usize::from(matters_when_relaxed));
        let strict = Client::connect(options(&server.url()).durability(Durability::Strict));
        assert_fails(strict, ErrorCode::Unsupported, advice);
    }
}

#[test]
fn strict_works_for_as_long_as_the_server_is_durable() {
    let server = Server::start(&format!("{DURABLE}\nmaxmemory 1gb\nmaxmemory-policy volatile-lru"));
    assert_eq!(warnings(&server, Durability::Strict), [""; 0]);
    assert_eq!(warnings(&server, Durability::Standard), [""; 0]);

    let client = Client::connect(options(&server.url()).durability(Durability::Strict)).unwrap();
    server.run("CONFIG SET appendfsync no");
    server.run("CLIENT KILL TYPE normal");
    assert_fails(client.publish("t", "unsafe"), ErrorCode::Unsupported, "strict");
}
