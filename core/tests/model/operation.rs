//! The operations, and how often each is drawn. Times are whole seconds.

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;

pub type Seconds = u64;
pub type Name = &'static str;

#[derive(Debug, Clone)]
pub enum Operation {
    Configure { retention: Seconds, max_age: Option<Seconds> },
    Publish(Vec<Item>),
    Subscribe { name: Name, start: Place, max_attempts: u32, ordered: bool },
    On(Name, Call),
    Settle(Pick, How),
    SettleMany(Vec<Pick>, Option<Seconds>),
    AckAndPublish(Vec<Pick>, Vec<Item>),
    Pass(Seconds),
    CleanUp,
    DeleteTopic,
}

/// A call on one subscription, which need not exist.
#[derive(Debug, Clone)]
pub enum Call {
    Lease {
        limit: u32,
        visibility: Seconds,
    },
    /// Leases, then acks all that it got.
    Consume {
        limit: u32,
    },
    Read {
        limit: u32,
    },
    /// Counted from the lowest unsettled offset.
    AckThrough(u64),
    Seek(Place),
    Pause(bool),
    /// Every letter, or every other one.
    Redrive {
        all: bool,
    },
    Discard {
        all: bool,
    },
    Inspect,
    Unsubscribe,
}

#[derive(Debug, Clone)]
pub struct Item {
    pub key: Option<u8>,
    pub delay: Seconds,
    pub dedup_id: Option<u8>,
}

#[derive(Debug, Clone, Copy)]
pub enum Place {
    Earliest,
    Latest,
    BeforeEnd(u64),
    Ago(Seconds),
}

/// One of the receipts handed out so far, counted from the newest.
#[derive(Debug, Clone, Copy)]
pub enum Pick {
    Live(usize),
    Any(usize),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum How {
    Ack,
    Nack(Seconds),
    Reject,
    Extend(Seconds),
    Release,
}

pub fn sequence() -> impl Strategy<Value = Vec<Operation>> {
    (configure(), subscribe(Just("a")), vec(operation(), 0..120))
        .prop_map(|(topic, first, rest)| [vec![topic, first], rest].concat())
}

fn operation() -> impl Strategy<Value = Operation> {
    prop_oneof![
        2 => configure(),
        30 => items().prop_map(Operation::Publish),
        8 => subscribe(name()),
        100 => (name(), call()).prop_map(|(name, call)| Operation::On(name, call)),
        60 => (pick(), how()).prop_map(|(pick, how)| Operation::Settle(pick, how)),
        12 => (vec(pick(), 0..8), option::of(delay()))
            .prop_map(|(picks, nack)| Operation::SettleMany(picks, nack)),
        6 => (vec(pick(), 1..3), items())
            .prop_map(|(picks, items)| Operation::AckAndPublish(picks, items)),
        28 => (1..8u64).prop_map(Operation::Pass),
        8 => Just(Operation::CleanUp),
        1 => Just(Operation::DeleteTopic),
    ]
}

fn call() -> impl Strategy<Value = Call> {
    prop_oneof![
        40 => (limit(), 1..10u64).prop_map(|(limit, visibility)| Call::Lease { limit, visibility }),
        10 => limit().prop_map(|limit| Call::Consume { limit }),
        5 => limit().prop_map(|limit| Call::Read { limit }),
        4 => (0..6u64).prop_map(Call::AckThrough),
        5 => place().prop_map(Call::Seek),
        4 => prop::bool::weighted(0.25).prop_map(Call::Pause),
        8 => any::<bool>().prop_map(|all| Call::Redrive { all }),
        2 => any::<bool>().prop_map(|all| Call::Discard { all }),
        10 => Just(Call::Inspect),
        1 => Just(Call::Unsubscribe),
    ]
}

fn configure() -> impl Strategy<Value = Operation> {
    (prop_oneof![Just(0), 1..20u64, Just(3600)], option::weighted(0.3, 5..40u64))
        .prop_map(|(retention, max_age)| Operation::Configure { retention, max_age })
}

fn subscribe(name: impl Strategy<Value = Name>) -> impl Strategy<Value = Operation> {
    (name, place(), 0..4u32, any::<bool>()).prop_map(|(name, start, max_attempts, ordered)| {
        Operation::Subscribe { name, start, max_attempts, ordered }
    })
}

fn name() -> impl Strategy<Value = Name> {
    prop_oneof![3 => Just("a"), 1 => Just("b")]
}

/// Now and then enough to cross the stores' chunks and pages of 128.
fn items() -> impl Strategy<Value = Vec<Item>> {
    let item = || {
        (option::weighted(0.7, 0..3u8), delay(), option::weighted(0.1, 0..4u8))
            .prop_map(|(key, delay, dedup_id)| Item { key, delay, dedup_id })
    };
    let plain = || option::of(0..3u8).prop_map(|key| Item { key, delay: 0, dedup_id: None });
    prop_oneof![
        15 => vec(plain(), 1..5),
        15 => vec(item(), 1..5),
        1 => (plain(), 100..140usize).prop_map(|(item, count)| vec![item; count]),
    ]
}

fn limit() -> impl Strategy<Value = u32> {
    prop_oneof![3 => Just(1), 5 => 2..8u32, 1 => 100..150u32]
}

fn delay() -> impl Strategy<Value = Seconds> {
    prop_oneof![2 => Just(0), 1 => 1..10u64]
}

fn place() -> impl Strategy<Value = Place> {
    prop_oneof![
        Just(Place::Earliest),
        Just(Place::Latest),
        (0..12u64).prop_map(Place::BeforeEnd),
        (0..20u64).prop_map(Place::Ago),
    ]
}

fn pick() -> impl Strategy<Value = Pick> {
    prop_oneof![4 => (0..12usize).prop_map(Pick::Live), 1 => (0..30usize).prop_map(Pick::Any)]
}

fn how() -> impl Strategy<Value = How> {
    prop_oneof![
        3 => Just(How::Ack),
        3 => delay().prop_map(How::Nack),
        2 => Just(How::Reject),
        2 => (1..10u64).prop_map(How::Extend),
        1 => Just(How::Release),
    ]
}
