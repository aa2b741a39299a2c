//! Turns cases into trials, and gives each a fresh store.

mod backend;
pub mod child;
mod world;

use std::fmt::Debug;
use std::time::{Duration, Instant};

pub use ackline::{
    Capability, Client, ConnectOptions, Durability, ErrorCode, LeaseOptions, Message, NackOptions,
    Outgoing, PendingState, Position, SubscribeOptions, TopicOptions,
};
use libtest_mimic::Trial;

pub use self::backend::{Backend, Kind};
pub use self::world::World;

/// The topic and subscription of every case that needs only one.
pub const T: &str = "orders";
pub const S: &str = "billing";

/// The default visibility.
pub const LEASE: Duration = secs(30);
/// The smallest step of a store's clock.
pub const TICK: Duration = Duration::from_micros(1);
/// How long anything may take in real time, on however busy a machine.
pub const PATIENCE: Duration = secs(120);
pub const NONE: [&str; 0] = [];

pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub struct Case {
    pub name: String,
    pub needs: &'static [Capability],
    pub run: fn(&World),
}

/// Lists a file's cases, each with the capabilities it needs.
macro_rules! cases {
    ($($case:ident $([$($need:ident),+])?),+ $(,)?) => {
        pub fn cases() -> Vec<$crate::harness::Case> {
            let file = module_path!().rsplit("::").next().unwrap();
            vec![$($crate::harness::Case {
                name: format!("{file}::{}", stringify!($case)),
                needs: &[$($(ackline::Capability::$need),+)?],
                run: $case,
            }),+]
        }
    };
}

impl Case {
    /// A back end that lacks a needed capability must refuse it instead.
    pub fn on(self, backend: &Backend) -> Trial {
        let backend = backend.clone();
        Trial::test(format!("{}::{}", backend.name, self.name), move || {
            let world = World::new(&backend);
            let lacking: Vec<_> = self.needs.iter().filter(|&&need| !world.can(need)).collect();
            if lacking.is_empty() {
                (self.run)(&world);
            }
            for &capability in lacking {
                fails(ErrorCode::Unsupported, use_capability(&world, capability));
            }
            Ok(())
        })
    }
}

/// Makes the simplest call that needs `capability`.
pub fn use_capability(w: &World, capability: Capability) -> ackline::Result<()> {
    w.fill(["a"]);
    match capability {
        Capability::AckAndPublish => w.ack_and_publish(w.take(1), "next", ["b"]).map(drop),
        Capability::AtomicBatch => w.publish_batch(T, ["b", "c"]).map(drop),
        Capability::Cursor => w.read_topic(T, S, 1).map(drop),
        Capability::Dedup => w.publish(T, Outgoing::new("b").dedup_id("b")).map(drop),
        Capability::Delay => w.publish(T, delayed("b", 1)).map(drop),
        Capability::Ordered => w.subscribe(T, "in order", ordered()),
        Capability::Pause => w.pause(T, S).and_then(|()| w.resume(T, S)),
        Capability::Pending => w.pending(T, S, 1).map(drop),
        Capability::Redrive => w.redrive(T, S, None).map(drop),
        Capability::Retention => w.clean_up(T).map(drop),
        Capability::Seek => w.seek(T, S, Position::Earliest),
        other => panic!("the suite does not know how to use {other:?}"),
    }
}

/// Returns the error's text.
#[track_caller]
pub fn fails<V: Debug>(code: ErrorCode, result: ackline::Result<V>) -> String {
    let error = result.expect_err("the call should have failed");
    assert_eq!(error.code(), code, "{error}");
    assert_eq!(error.retryable(), code == ErrorCode::Unavailable);
    error.to_string()
}

#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

pub fn texts(messages: &[Message]) -> Vec<String> {
    messages.iter().map(|message| message.text().unwrap().to_owned()).collect()
}

pub fn offsets(messages: &[Message]) -> Vec<u64> {
    messages.iter().map(Message::offset).collect()
}

/// Each message as `text#attempt`.
pub fn attempts(messages: &[Message]) -> Vec<String> {
    messages.iter().map(|m| format!("{}#{}", m.text().unwrap(), m.attempt())).collect()
}

pub fn numbers(count: u64) -> Vec<String> {
    (0..count).map(|number| number.to_string()).collect()
}

/// The key is the text's first letter.
pub fn keyed(text: &'static str) -> Outgoing {
    Outgoing::new(text).key(&text[..1])
}

pub fn delayed(text: &'static str, seconds: u64) -> Outgoing {
    Outgoing::new(text).delay(secs(seconds))
}

pub fn ordered() -> SubscribeOptions {
    SubscribeOptions::new().ordered(true)
}

pub fn max_attempts(count: u32) -> SubscribeOptions {
    SubscribeOptions::new().max_attempts(count)
}

pub fn retention(seconds: u64) -> TopicOptions {
    TopicOptions::new().retention(secs(seconds))
}

pub fn at_once() -> NackOptions {
    NackOptions::new()
}

pub fn after(seconds: u64) -> NackOptions {
    NackOptions::new().delay(secs(seconds))
}
