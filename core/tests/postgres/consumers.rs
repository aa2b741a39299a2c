//! A consumer whose server crashes and is started again.

use std::time::Duration;

use ackline::{Client, ConnectOptions, ConsumeOptions, ErrorCode};

use crate::support::server::Server;
use crate::support::*;

#[test]
fn a_consumer_goes_on_after_a_crash() {
    let mut server = Server::trusting("");
    let fixture = Fixture::on(&server.url("postgres"), ConnectOptions::new().timeout(PATIENCE));
    let hasty = ConnectOptions::new().url(&fixture.url).timeout(Duration::from_secs(2));
    let hasty = Client::connect(hasty).unwrap();
    // The crash may undo the first ack, and leave its message leased.
    let options = ConsumeOptions::new().visibility(Duration::from_secs(2));
    let consumer = hasty.consume(TOPIC, SUBSCRIPTION, options, |_| Ok(())).unwrap();
    let pass_one = || {
        fixture.publish(&["one"]);
        eventually("it is acked", || fixture.lag() == 0);
    };
    pass_one();
    server.crash();
    assert_eq!(hasty.publish(TOPIC, "never").unwrap_err().code(), ErrorCode::Unavailable);
    assert!(!consumer.join(Duration::from_secs(1)).unwrap());
    server.start();
    pass_one();
    assert!(!consumer.join(Duration::ZERO).unwrap());
    hasty.close();
}
