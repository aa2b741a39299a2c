//! Fuzzes the reading of URLs and envelopes. Nothing connects.

use ackline_fuzzing::{SECRET, frugally, mutated_urls, seeded, text_edits, unescaped_passwords};
use ackline_rules::time::system_time;
use ackline_rules::{ErrorCode, Outgoing};
use aws_sdk_sqs::types::{Message, MessageSystemAttributeName as System};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;

use crate::encoded::Encoded;
use crate::envelope::{ENVELOPE, FailureRecord};
use crate::incoming::Incoming;
use crate::location::Location;

const URLS: &[&str] = &[
    "sqs://eu-west-1?endpoint=http%3A%2F%2F127.0.0.1%3A9324",
    "sqs://key:hunter2@eu-west-1",
    "sqs://eu-west-1?endpoint=https://key:hunter2@sqs.invalid/",
];
const WORDS: &[&str] =
    &["\"", "{", "}", "[", ",", "null", "-", "9999999999999", "e99", "\\ud800", "=", "é"];

fn items() -> impl Strategy<Value = Outgoing> {
    let text = || prop_oneof!["[a-z]{0,6}", "(?s).{0,6}", "(ackline|aws\\.x|ackline-1|\u{ffff})"];
    let payload = prop_oneof![vec(any::<u8>(), 0..20), text().prop_map(String::into_bytes)];
    (payload, prop::option::of(text()), btree_map(text(), text(), 0..13)).prop_map(
        |(payload, key, headers)| {
            let mut item = Outgoing::new(payload);
            (item.key, item.headers) = (key, headers);
            item
        },
    )
}

fn received(encoded: Encoded) -> Message {
    let group = encoded.group.map(|group| (System::MessageGroupId, group));
    Message::builder()
        .body(encoded.body)
        .set_message_attributes(Some(encoded.attributes))
        .set_attributes(Some(group.into_iter().collect()))
        .build()
}

/// As it comes from the queue, and then from the dead-letter queue.
fn journeys(item: &Outgoing, is_fifo: bool) -> [Message; 2] {
    let first = received(Encoded::of_outgoing(item, is_fifo).unwrap());
    let failure = FailureRecord { queue: "q".into(), attempt: 3, reason: item.key.clone() };
    let copy =
        Encoded::copy_of(&Incoming::parse(first.clone(), 0).unwrap(), Some(failure), is_fifo);
    [first, received(copy)]
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn no_url_keeps_or_shows_a_password(url in unescaped_passwords(URLS)) {
        let shown = match Location::parse(&url) {
            Ok(location) => format!("{:?} {:?}", location.region, location.endpoint),
            Err(error) => error.to_string(),
        };
        prop_assert!(!shown.contains(SECRET), "{shown}");
    }

    #[test]
    fn a_mutated_url_is_read_or_refused(url in mutated_urls(URLS)) {
        if let Err(error) = frugally(|| Location::parse(&url)) {
            prop_assert_eq!(error.code(), ErrorCode::InvalidArgument);
        }
    }

    #[test]
    fn any_message_comes_back_also_as_a_dead_letter(item in items(), is_fifo: bool) {
        for message in journeys(&item, is_fifo) {
            let record = Incoming::parse(message, 0).unwrap().to_received(1).unwrap().stored.record;
            prop_assert_eq!((record.payload(), record.key()), (&item.payload[..], item.key.as_deref()));
            prop_assert!(record.headers().eq(item.headers.iter().map(|(n, v)| (&**n, &**v))));
        }
    }

    /// Anything else would stop the queue at a message that another program sent.
    #[test]
    fn a_mutated_envelope_is_delivered_unless_it_is_newer(
        item in items(),
        edits in text_edits(WORDS),
        is_fifo: bool,
    ) {
        let [_, mut message] = journeys(&item, is_fifo);
        let envelope = message.message_attributes.as_mut().unwrap().get_mut(ENVELOPE).unwrap();
        envelope.string_value = envelope.string_value().map(|json| edits.apply_to_text(json));
        match frugally(|| Incoming::parse(message, 0)) {
            Ok(incoming) => {
                system_time(incoming.to_dead_letter().unwrap().message.stored.published_at);
                let copy = Incoming::parse(received(Encoded::copy_of(&incoming, None, is_fifo)), 0);
                prop_assert_eq!(copy.unwrap().content.payload, incoming.content.payload);
            }
            Err(error) => prop_assert_eq!(error.code(), ErrorCode::Incompatible),
        }
    }
}
