//! Opens the files that a power loss left, and finds out what they hold.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::{Duration, SystemTime};

use ackline::{Client, ConnectOptions, ErrorCode, LeaseOptions, Message, SubscribeOptions};
use ackline_engine::hooks::{ConnectHooks, ManualClock};

use super::journal::Number;
use super::promises::Promises;
use super::writer::{COPIES, DATABASE, SUBSCRIPTION, TOPIC, VISIBILITY, number_of, set_up};

pub struct Found {
    pub unsettled: BTreeSet<Number>,
    pub copies: BTreeSet<Number>,
    pub retentions: BTreeMap<String, Duration>,
    /// Of the leases that writers kept, those whose receipts still work.
    pub leases: BTreeSet<Number>,
    /// How many old receipts were refused at an offset that a new message now has.
    pub reused_offsets: usize,
}

pub fn recover(folder: &Path, promises: &Promises) -> Found {
    let (path, clock) = (folder.join(DATABASE), ManualClock::starting_at(SystemTime::now()));
    let options = ConnectOptions::new().url(path.to_str().unwrap()).clock(clock.clone());
    let client = Client::connect(options).expect("the file opens");
    let sql = rusqlite::Connection::open(&path).unwrap();
    assert_eq!(sql.query_row("PRAGMA integrity_check", [], |row| row.get(0)), Ok("ok".to_owned()));

    let topics = client.list_topics().unwrap();
    let head = topics.iter().find(|topic| topic.name == TOPIC).map_or(0, |topic| topic.next_offset);
    if let Err(error) = client.stats(TOPIC, SUBSCRIPTION) {
        assert_eq!((error.code(), head), (ErrorCode::NotFound, 0), "{error}");
        set_up(&client);
    }
    let holds = |receipt: &String| client.extend_message(receipt, VISIBILITY).unwrap();
    let leases = promises.kept.iter().filter(|(_, receipt)| holds(receipt));
    let leases = leases.map(|(&number, _)| number).collect();

    // New messages take the offsets of the lost ones, and the same number of leases takes them.
    let lost = || promises.receipts.iter().filter(|(offset, _)| *offset >= head);
    let end = lost().map(|(offset, _)| offset + 1).max().unwrap_or(head);
    client.publish_batch(TOPIC, (head..end).map(|_| "new")).unwrap();
    let settles_any =
        |receipts: Vec<&String>| client.ack_messages(receipts).unwrap().contains(&true);
    assert!(!settles_any(lost().map(|(_, receipt)| receipt).collect()), "an unleased one went");
    clock.advance(2 * VISIBILITY);
    let messages = lease_all(&client, TOPIC);
    let old_receipts = promises.receipts.iter().map(|(_, receipt)| receipt);
    assert!(!settles_any(old_receipts.collect()), "an old receipt settled a new delivery");
    assert!(!client.ack_messages(&messages).unwrap().contains(&false));
    assert_eq!(client.stats(TOPIC, SUBSCRIPTION).unwrap().lag, 0);

    let (old, new): (Vec<_>, Vec<_>) = messages.into_iter().partition(|m| m.offset() < head);
    assert_eq!(new.len() as u64, end - head);
    client.subscribe(COPIES, SUBSCRIPTION, SubscribeOptions::new()).unwrap();
    Found {
        unsettled: numbers(&old),
        copies: numbers(&lease_all(&client, COPIES)),
        retentions: topics.into_iter().map(|topic| (topic.name, topic.retention)).collect(),
        leases,
        reused_offsets: lost().count(),
    }
}

fn lease_all(client: &Client, topic: &str) -> Vec<Message> {
    let lease =
        || client.lease_topic(topic, SUBSCRIPTION, LeaseOptions::new().limit(1000)).unwrap();
    std::iter::repeat_with(lease).take_while(|messages| !messages.is_empty()).flatten().collect()
}

fn numbers(messages: &[Message]) -> BTreeSet<Number> {
    let numbers: BTreeSet<_> = messages.iter().map(number_of).collect();
    assert_eq!(numbers.len(), messages.len(), "a message is stored twice");
    numbers
}
