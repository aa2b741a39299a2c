//! What the facades hand to the bridge: packed batches and JSON calls.
//!
//! The JSON for `connect` is left out, as it would open a fuzzed address.

use std::time::Duration;

use ackline::{Client, ErrorCode, LeaseOptions, Outgoing, SubscribeOptions};
use ackline_bridge::{self as bridge, Call, Consumer, Interrupt, wire};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::{Index, select};

use ackline_fuzzing::{binary_edits, frugally, seeded, text_edits};

const CALLS: &[&str] = &[
    r#"{"call":"create_topic","topic":"t","retention":1,"max_age":1,"dedup_window":1}"#,
    r#"{"call":"subscribe","topic":"t","subscription":"new","start":{"offset":1},"max_attempts":1,"ordered":true}"#,
    r#"{"call":"seek","topic":"t","subscription":"s","to":{"time":1}}"#,
    r#"{"call":"seek","topic":"t","subscription":"s","to":{"offset":1}}"#,
    r#"{"call":"ack_topic","topic":"t","subscription":"s","offset":1}"#,
    r#"{"call":"read_topic","topic":"t","subscription":"s","limit":1}"#,
    r#"{"call":"pending","topic":"t","subscription":"s","limit":1}"#,
    r#"{"call":"dead_letters","topic":"t","subscription":"s","limit":1,"after":"ffffffffffffffffffffffffffffffff"}"#,
    r#"{"call":"redrive","topic":"t","subscription":"s","ids":["00000000000000000000000000000000"]}"#,
];
const CONSUMERS: &[&str] = &[
    r#"{"kind":"consume","topic":"t","subscription":"s","ack_mode":"manual","concurrency":1,"max_in_flight":1,"visibility":1,"max_processing":1,"backoff":1,"max_backoff":1,"batch_size":1,"batch_wait":1}"#,
    r#"{"kind":"messages","topic":"t","subscription":"s","max_in_flight":1,"exit_on_empty":true}"#,
    r#"{"kind":"pipeline","topic":"t","subscription":"s","stages":[{"kind":"batch","size":1,"wait":1},{"kind":"branch","branches":[[{"kind":"call","call":0,"concurrency":1}],[{"kind":"batch","size":1}]]},{"kind":"publish","call":2,"topic":"u"}]}"#,
];
const WORDS: &[&str] =
    &["\"", "{", "}", "[", "]", ",", "null", "-", "e9", "\\ud800", "\\u0000", "é"];
const NUMBERS: &[&str] = &[
    "0",
    "-0.0",
    "-1",
    "0.5",
    "1e-320",
    "4294967295",
    "4294967296",
    "9007199254740993",
    "9223372036854775807",
    "18446744073709551616",
    "1e308",
    "-1e308",
    "\"NaN\"",
    "\"Infinity\"",
    "null",
    "[]",
];

fn client() -> Client {
    let client = ackline::connect("memory://").unwrap();
    client.subscribe("t", "s", SubscribeOptions::new()).unwrap();
    client
}

/// Either broken text, or sound JSON in which some of the numbers are extreme.
fn requests(seeds: &'static [&'static str]) -> impl Strategy<Value = String> {
    let with_numbers = |(seed, numbers): (&str, Vec<(Index, &str)>)| {
        let mut parts: Vec<_> = seed.split_inclusive(":1").map(str::to_owned).collect();
        for (place, number) in numbers {
            let part = place.get_mut(&mut parts);
            *part = part.strip_suffix(":1").map_or(part.clone(), |name| format!("{name}:{number}"));
        }
        parts.concat()
    };
    prop_oneof![
        (select(seeds), text_edits(WORDS)).prop_map(|(seed, edits)| edits.apply_to_text(seed)),
        (select(seeds), vec((any::<Index>(), select(NUMBERS)), 1..4)).prop_map(with_numbers),
    ]
}

/// Each with its packed form, as `wire` describes it.
fn items() -> impl Strategy<Value = Vec<(Outgoing, Vec<u8>)>> {
    let text = || prop::option::of("(?s).{1,4}");
    let parts =
        (vec(any::<u8>(), 0..9), text(), text(), btree_map(".{0,3}", ".{0,3}", 0..3), 0..3u8);
    let item = parts.prop_map(|(payload, key, dedup_id, headers, delay)| {
        let texts = headers.iter().flat_map(|(name, value)| [name, value]);
        let pairs: Vec<u8> = texts.flat_map(|text| blob(Some(text.as_bytes()))).collect();
        let mut packed = f64::from(delay).to_le_bytes().to_vec();
        packed.extend(
            [&key, &dedup_id].into_iter().flat_map(|text| blob(text.as_deref().map(str::as_bytes))),
        );
        packed.extend([blob(Some(&pairs)), blob(Some(&payload))].concat());

        let item = Outgoing::new(payload).delay(Duration::from_secs(delay.into()));
        let item = key.into_iter().fold(item, Outgoing::key);
        let item = dedup_id.into_iter().fold(item, Outgoing::dedup_id);
        (headers.into_iter().fold(item, |item, (name, value)| item.header(name, value)), packed)
    });
    vec(item, 0..4)
}

fn blob(bytes: Option<&[u8]>) -> Vec<u8> {
    let size = bytes.map_or(u32::MAX, |bytes| bytes.len() as u32);
    [&size.to_le_bytes()[..], bytes.unwrap_or_default()].concat()
}

fn is_no_panic<T>(outcome: ackline::Result<T>) -> Result<(), TestCaseError> {
    match outcome {
        Err(error) if error.code() == ErrorCode::Internal => {
            Err(TestCaseError::fail(error.to_string()))
        }
        _ => Ok(()),
    }
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn a_packed_batch_comes_back_and_a_mutated_one_is_stored_or_refused(
        items in items(),
        mutations in vec(binary_edits(), 1..10),
    ) {
        let (client, count) = (client(), items.len() as u32);
        let (items, parts): (Vec<_>, Vec<_>) = items.into_iter().unzip();
        let packed = [count.to_le_bytes().to_vec(), parts.concat()].concat();
        let unpacked = wire::outgoing(packed.clone().into()).unwrap();
        prop_assert_eq!(format!("{unpacked:?}"), format!("{items:?}"));
        for edits in mutations {
            if let Ok(items) = frugally(|| wire::outgoing(edits.apply(&packed).into())) {
                is_no_panic(client.publish_batch("t", items))?;
            }
        }
        client.lease_topic("t", "s", LeaseOptions::new()).unwrap();
    }

    #[test]
    fn a_mutated_call_is_answered_and_leaves_the_topic_usable(requests in vec(requests(CALLS), 1..6)) {
        let client = client();
        client.publish_batch("t", ["a", "b", "c"]).unwrap();
        client.lease_topic("t", "s", LeaseOptions::new().limit(2)).unwrap()[0].reject(None).unwrap();
        for request in requests {
            is_no_panic(frugally(|| bridge::run(&client, Call::Admin(request), &Interrupt::new())))?;
        }
        client.publish("t", Outgoing::new("d").dedup_id("d")).unwrap();
        client.clean_up("t").unwrap();
        client.stats("t", "s").unwrap();
    }

    #[test]
    fn a_mutated_consumer_starts_and_stops_or_is_refused(request in requests(CONSUMERS)) {
        let client = client();
        client.publish_batch("t", ["a", "b"]).unwrap();
        let turn = frugally(|| Consumer::start(&client, &request, None)).and_then(|consumer| {
            consumer.next(0, bridge::Outcome::None, Duration::from_millis(1))?;
            consumer.stop(Some(0.0))?;
            Ok(consumer.join(Duration::from_secs(120))?.expect("it ends"))
        });
        is_no_panic(turn)?;
    }
}
