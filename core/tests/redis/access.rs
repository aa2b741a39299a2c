//! Passwords, ACL users and TLS.

use std::process::Command;

use ackline::{Client, ErrorCode};
use tempfile::TempDir;

use crate::server::{Server, free_port, program};
use crate::support::*;

#[test]
fn a_wrong_password_is_unauthorized_and_never_shown() {
    let guarded = Server::start("requirepass p@ss/w:rd");
    let open = Server::start("");
    let echoing = Server::start("rename-command AUTH \"\"");
    for server in [&guarded, &open, &echoing] {
        for login in [":hunter2", "nobody:hunter2"] {
            let outcome =
                Client::connect(options(&format!("redis://{login}@{}", server.address())));
            let refusal = assert_fails(outcome, ErrorCode::Unauthorized, "password");
            assert!(!refusal.contains("hunter2"), "{refusal}");
        }
    }
    assert_fails(Client::connect(options(&guarded.url())), ErrorCode::Unauthorized, "password");
    exercise(&subscribed(&format!("redis://:p%40ss%2Fw:rd@{}", guarded.address())), "t");
}

/// The rules that the manual gives.
fn documented_rules() -> &'static str {
    let manual = include_str!("../../../docs/redis.md");
    manual.lines().find_map(|line| line.strip_prefix("ACL SETUSER app ")).unwrap()
}

#[test]
fn the_documented_acl_rules_are_enough() {
    let server = Server::start("");
    server.run(&format!("ACL SETUSER app {}", documented_rules()));
    let client = subscribed(&format!("redis://app:secret@{}/1", server.address()));
    exercise(&client, "t");
    let waiting = waiting_lease(&client, "t");
    wait_until("the lease listens", || server.has_listener("ackline:{t}"));
    client.publish("t", "wake up").unwrap();
    assert_eq!(waiting.join().unwrap(), ["wake up"]);
    assert_eq!(client.list_topics().unwrap().len(), 1);
    assert!(client.delete_topic("t").unwrap());
    assert_eq!(server.call::<Vec<redis::Value>>("ACL LOG"), []);
}

#[test]
fn a_user_who_lacks_a_permission_is_refused_before_anything_is_written() {
    let server = Server::start("");
    let url = format!("redis://app:secret@{}", server.address());
    for (lack, words) in [("-zadd", "ZADD"), ("resetchannels", "SPUBLISH"), ("resetkeys", "ACL")] {
        server.run(&format!("ACL SETUSER app reset {} {lack}", documented_rules()));
        assert_fails(Client::connect(options(&url)), ErrorCode::Unauthorized, words);
    }
    assert_eq!(server.keys(), [""; 0]);

    server.run(&format!("ACL SETUSER app reset {} -info -config|get", documented_rules()));
    exercise(&subscribed(&url), "t");
}

struct Certificates(TempDir);

impl Certificates {
    /// Two authorities, and one certificate for 127.0.0.1 from the first.
    fn make() -> Self {
        let folder = TempDir::new().unwrap();
        let leaf = "-CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 \
                    -addext basicConstraints=critical,CA:FALSE";
        for (name, more) in [("ca", ""), ("stranger", ""), ("leaf", leaf)] {
            let arguments = format!(
                "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 \
                 -subj /CN={name} -keyout {name}.key -out {name}.pem {more}"
            );
            let mut openssl = Command::new(program("openssl"));
            let output =
                openssl.args(arguments.split_whitespace()).current_dir(&folder).output().unwrap();
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        }
        Self(folder)
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    /// Lines of redis.conf, and the port that they open.
    fn settings(&self, more: &str) -> (String, u16) {
        let port = free_port();
        let [ca, certificate, key] = ["ca.pem", "leaf.pem", "leaf.key"].map(|name| self.path(name));
        let files =
            format!("tls-ca-cert-file {ca}\ntls-cert-file {certificate}\ntls-key-file {key}");
        (format!("tls-port {port}\n{files}\ntls-auth-clients no\n{more}"), port)
    }

    fn start_server(&self, more: &str) -> (Server, u16) {
        let (settings, port) = self.settings(more);
        (Server::start(&settings), port)
    }
}

#[test]
fn tls_carries_calls_and_wake_ups() {
    let certificates = Certificates::make();
    let (server, port) = certificates.start_server("");
    let client =
        subscribed(&format!("rediss://127.0.0.1:{port}?tls_ca={}", certificates.path("ca.pem")));
    exercise(&client, "t");
    let large = "0123456789".repeat(300_000);
    for topic in ["first", "second"] {
        subscribe(&client, topic);
        let waiting = waiting_lease(&client, topic);
        wait_until("the lease listens", || server.has_listener(&format!("ackline:{{{topic}}}")));
        client.publish(topic, large.clone()).unwrap();
        assert!(waiting.join().unwrap() == [large.as_str()]);
    }
    server.run("CLIENT KILL TYPE normal");
    exercise(&client, "t");
}

#[test]
fn a_certificate_from_a_stranger_or_for_another_name_is_refused() {
    let certificates = Certificates::make();
    let (server, port) = certificates.start_server("");
    let [ca, stranger, key] =
        ["ca.pem", "stranger.pem", "leaf.key"].map(|name| certificates.path(name));
    let connect = |rest: String| Client::connect(options(&format!("rediss://{rest}")));
    assert_fails(connect(format!("127.0.0.1:{port}")), ErrorCode::Unauthorized, "tls_ca");
    assert_fails(
        connect(format!("127.0.0.1:{port}?tls_ca={stranger}")),
        ErrorCode::Unauthorized,
        "tls_ca",
    );
    assert_fails(
        connect(format!("localhost:{port}?tls_ca={ca}")),
        ErrorCode::Unauthorized,
        "not valid for name",
    );
    assert_fails(
        connect(format!("127.0.0.1:{port}?tls_ca={key}")),
        ErrorCode::InvalidArgument,
        "no certificate",
    );
    assert_fails(
        connect(format!("127.0.0.1:{port}?tls_ca={ca}.gone")),
        ErrorCode::InvalidArgument,
        ".gone",
    );
    assert_eq!(server.keys(), [""; 0]);
}

#[test]
fn a_server_may_ask_for_a_client_certificate() {
    let certificates = Certificates::make();
    let (_server, port) = certificates.start_server("tls-auth-clients yes");
    let [ca, certificate, key] =
        ["ca.pem", "leaf.pem", "leaf.key"].map(|name| certificates.path(name));
    let url = format!("rediss://127.0.0.1:{port}?tls_ca={ca}");
    assert_fails(Client::connect(options(&url)), ErrorCode::Unauthorized, "tls_cert");
    exercise(&subscribed(&format!("{url}&tls_cert={certificate}&tls_key={key}")), "t");
}

#[test]
fn tls_reaches_a_cluster_and_a_primary_behind_a_sentinel() {
    let certificates = Certificates::make();
    let ca = certificates.path("ca.pem");
    let clustered = format!("cluster-enabled yes\ntls-cluster yes\ncluster-port {}", free_port());
    let (node, port) = certificates.start_server(&clustered);
    node.run("CLUSTER ADDSLOTSRANGE 0 16383");
    exercise(&subscribed(&format!("rediss+cluster://127.0.0.1:{port}?tls_ca={ca}")), "t");

    let (_primary, port) = certificates.start_server("");
    let (settings, port) = certificates
        .settings(&format!("tls-replication yes\nsentinel monitor main 127.0.0.1 {port} 1"));
    let _sentinel = Server::start_sentinel(&settings);
    exercise(&subscribed(&format!("rediss+sentinel://127.0.0.1:{port}/main?tls_ca={ca}")), "t");
}
