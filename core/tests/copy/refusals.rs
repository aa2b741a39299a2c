//! What a copy refuses, and what it notices.

use ackline::{ErrorCode, LeaseOptions, Result, TopicOptions};
use ackline_engine::hooks::{self, Progress, Stage, Summary};

use crate::history::{describe, make_small};
use crate::place::{Kind, Place, copy, pair};

/// Calls `meddle` once, when the rows of topic "a" are in the target and those of "b" are not.
fn copy_meddling(source: &Place, target: &Place, meddle: impl FnOnce()) -> Result<Summary> {
    let mut meddle = Some(meddle);
    hooks::copy(&source.client, &target.client, &mut |Progress { stage, topic, .. }| {
        if let Some(meddle) = meddle.take_if(|_| (stage, topic) == (Stage::Copying, "b")) {
            meddle();
        }
        Ok(())
    })
}

fn assert_fails(outcome: Result<Summary>, code: ErrorCode, words: &str) {
    let error = outcome.unwrap_err();
    assert!(error.code() == code && error.to_string().contains(words), "{error:?}");
}

fn refuses_and_notices(kind: Kind) {
    let (source, target) = pair(kind, kind);
    assert_fails(copy(&source, &target), ErrorCode::NotFound, "no topics");
    make_small(&source);
    let before = describe(&source);
    let itself = ackline::connect(&source.url).unwrap();
    let outcome = hooks::copy(&source.client, &itself, &mut |_| Ok(()));
    assert_fails(outcome, ErrorCode::InvalidArgument, "the source itself");
    assert_eq!(describe(&source), before);

    target.client.publish("b", "its own").unwrap();
    assert_fails(copy(&source, &target), ErrorCode::InvalidArgument, "already has topic \"b\"");
    assert!(!target.client.delete_topic("a").unwrap());
    target.client.delete_topic("b").unwrap();

    let client = &source.client;
    let held = client.lease_topic("a", "s", LeaseOptions::new()).unwrap();
    let changes: [&dyn Fn(); 6] = [
        &|| assert!(held[0].ack().unwrap()),
        &|| _ = client.publish("a", "more").unwrap(),
        &|| assert_eq!(client.discard_dead_letters("a", "s", None).unwrap(), 1),
        &|| assert!(client.unsubscribe("b", "s").unwrap()),
        &|| client.create_topic("c", TopicOptions::new()).unwrap(),
        &|| assert!(client.delete_topic("c").unwrap()),
    ];
    for change in changes {
        let outcome = copy_meddling(&source, &target, change);
        assert_fails(outcome, ErrorCode::Unavailable, "changed in the source");
        assert!(describe(&target).is_empty());
    }
    assert_fails(copy(&target, &source), ErrorCode::Unavailable, "unfinished copy");

    target.client.publish("a", "too early").unwrap();
    assert_fails(copy(&source, &target), ErrorCode::InvalidArgument, "were published");
    target.client.delete_topic("a").unwrap();

    let outcome = copy_meddling(&source, &target, || _ = copy(&source, &target).unwrap());
    assert_fails(outcome, ErrorCode::Unavailable, "another copy");
    assert_eq!(describe(&target), describe(&source));
    assert_fails(copy(&source, &target), ErrorCode::InvalidArgument, "a finished copy");
}

#[test]
fn sqlite() {
    refuses_and_notices(Kind::Sqlite);
}

#[test]
fn postgres() {
    refuses_and_notices(Kind::Postgres);
}

#[test]
fn redis() {
    refuses_and_notices(Kind::Redis);
}

#[test]
fn other_topics_stay_and_an_early_publish_follows_the_copied_messages() {
    let (source, target) = pair(Kind::Sqlite, Kind::Sqlite);
    make_small(&source);
    target.client.publish("other", "x").unwrap();
    copy_meddling(&source, &target, || _ = target.client.publish("b", "early").unwrap()).unwrap();
    assert_eq!(Vec::from_iter(describe(&target).into_keys()), ["a", "b", "other"]);
    let leased = target.client.lease_topic("b", "s", LeaseOptions::new().limit(9)).unwrap();
    assert_eq!(Vec::from_iter(leased.iter().map(|it| it.text().unwrap())), ["new", "early"]);
}
