//! The text of receipts.

use ackline::{Client, ErrorCode, LeaseOptions, Receipt, SubscribeOptions};
use proptest::prelude::*;

use ackline_fuzzing::{frugally, seeded, text_edits};

const WORDS: &[&str] = &[".", "0", "f", "F", "8", "00", "a2.", "é", "\n", "+", " "];

fn leased(topic: &str, subscription: &str) -> (Client, Receipt) {
    let client = ackline::connect("memory://").unwrap();
    client.subscribe(topic, subscription, SubscribeOptions::new()).unwrap();
    client.publish(topic, "a").unwrap();
    let leased = client.lease_topic(topic, subscription, LeaseOptions::new()).unwrap();
    (client, leased[0].receipt().unwrap())
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn only_the_receipt_itself_settles_its_message(
        [topic, subscription] in prop::array::uniform2("\\PC{1,8}"),
        mutations in prop::collection::vec(text_edits(WORDS), 1..20),
    ) {
        let (client, receipt) = leased(&topic, &subscription);
        let text = receipt.to_string();
        prop_assert_eq!(text.parse(), Ok(receipt));
        let mutants = mutations.iter().map(|edits| edits.apply_to_text(&text));
        for mutant in mutants.filter(|mutant| !mutant.eq_ignore_ascii_case(&text)) {
            use ErrorCode::{Incompatible, InvalidArgument, NotFound};
            let outcome = frugally(|| client.ack_message(&mutant)).map_err(|error| error.code());
            let is_refused = matches!(outcome, Ok(false) | Err(InvalidArgument | Incompatible | NotFound));
            prop_assert!(is_refused, "{mutant}: {outcome:?}");
        }
        prop_assert_eq!(client.ack_message(&text), Ok(true));
    }
}
