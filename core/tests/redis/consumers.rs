//! A consumer whose server is killed and started again.

use std::time::Duration;

use ackline::{Client, ConsumeOptions, ErrorCode};

use crate::server::Server;
use crate::support::*;

#[test]
fn a_consumer_goes_on_after_a_restart() {
    let mut server = Server::start("appendonly yes");
    let client = subscribed(&server.url());
    let hasty = Client::connect(options(&server.url()).timeout(Duration::from_secs(1))).unwrap();
    let subscription = client.list_subscriptions("t").unwrap().remove(0).name;
    let consumer = hasty.consume("t", &subscription, ConsumeOptions::new(), |_| Ok(())).unwrap();
    let pass_one = || {
        client.publish("t", "one").unwrap();
        wait_until("it is acked", || client.stats("t", &subscription).unwrap().lag == 0);
    };
    pass_one();
    server.kill();
    assert_eq!(hasty.publish("t", "never").unwrap_err().code(), ErrorCode::Unavailable);
    assert!(!consumer.join(Duration::from_secs(1)).unwrap());
    server.resume();
    pass_one();
    assert!(!consumer.join(Duration::ZERO).unwrap());
    hasty.close();
}
