//! Runs the service as a process, and talks to it over loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};

fn post(address: &str, body: &str) -> String {
    let mut socket = TcpStream::connect(address).unwrap();
    let length = body.len();
    let head = format!("Host: {address}\r\nConnection: close\r\nContent-Length: {length}");
    write!(socket, "POST /orders HTTP/1.1\r\n{head}\r\n\r\n{body}").unwrap();
    let mut response = String::new();
    socket.read_to_string(&mut response).unwrap();
    response
}

#[test]
fn it_bills_what_it_takes_and_finishes_a_running_handler_on_sigterm() {
    let folder = tempfile::tempdir().unwrap();
    let url = folder.path().join("orders.db").to_str().unwrap().to_owned();
    let mut command = Command::new(env!("CARGO_BIN_EXE_orders_service"));
    let mut service =
        command.arg("127.0.0.1:0").env("ACKLINE_URL", &url).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(service.stdout.take().unwrap()).lines().map(Result::unwrap);
    let address = lines.next().unwrap().replace("listening on ", "");

    for order in ["", "two teapots"] {
        assert!(post(&address, order).starts_with("HTTP/1.1 202"));
    }
    assert_eq!(lines.next().unwrap(), "billing \"two teapots\"");
    assert!(Command::new("kill").arg(service.id().to_string()).status().unwrap().success());
    assert_eq!(
        Vec::from_iter(lines),
        ["billed \"two teapots\"", "stopped with 1 billed and 0 unconfirmed"]
    );
    assert!(service.wait().unwrap().success());

    let stats = ackline::connect(&url).unwrap().stats("orders", "billing").unwrap();
    assert_eq!((stats.lag, stats.dead), (0, 1));
}
