//! The public API of release 0.1.0. Items that were hidden from its documentation are left out.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::iter::FusedIterator;
use std::ops::Deref;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use ackline::{
    Ack, AckMode, Bytes, Capabilities, Capability, Client, ConnectOptions, ConsumeOptions,
    Consumer, ConsumerStats, DeadLetter, Durability, Error, ErrorCode, HandlerError, HandlerResult,
    Headers, LeaseOptions, Message, MessageId, Messages, NackOptions, OffsetTracker, Outgoing,
    Pending, PendingState, Pipeline, Position, RawHeader, Receipt, Reject, Result, Stats,
    StopReport, SubscribeOptions, SubscriptionInfo, ToReceipt, TopicInfo, TopicOptions, connect,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Each of the types has all of the traits, besides those that every released type has.
macro_rules! implement {
    ($($type:ty),+ => $($bounds:tt)+) => {{
        fn check<T: Send + Sync + Unpin + 'static + $($bounds)+>() {}
        $(check::<$type>();)+
    }};
}

/// Each item is a function of exactly this type.
macro_rules! functions {
    ($($item:path: $type:ty;)+) => { $(let _: $type = $item;)+ };
}

macro_rules! fields {
    ($struct:ty { $($field:ident: $type:ty),+ $(,)? }) => {
        let _ = |value: &mut $struct| { $(let _: &mut $type = &mut value.$field;)+ };
    };
}

/// A program may cast these variants to numbers, so their order counts.
macro_rules! variants {
    ($enum:ident: $($variant:ident),+ $(,)?) => {
        const _: () = {
            let mut number = 0;
            $(assert!($enum::$variant as usize == number); number += 1;)+
        };
    };
}

fn traits() {
    implement!(Client, Consumer, Message, DeadLetter => Debug + Clone);
    implement!(Messages => Debug + Iterator<Item = Result<Message>> + FusedIterator);
    implement!(ConsumeOptions => Debug + Clone + Default);
    implement!(
        Ack, AckMode, Capability, ConnectOptions, ConsumerStats, Durability, Error, ErrorCode,
        LeaseOptions, MessageId, NackOptions, OffsetTracker, Outgoing, Pending, PendingState,
        Position, Receipt, Reject, Stats, StopReport, SubscribeOptions, SubscriptionInfo, TopicInfo,
        TopicOptions => UnwindSafe + RefUnwindSafe
    );
    implement!(Ack => Debug);
    implement!(ConnectOptions => Clone + Default);
    implement!(
        LeaseOptions, NackOptions, OffsetTracker, Outgoing, SubscribeOptions, TopicOptions
            => Debug + Clone + Default
    );
    implement!(
        AckMode, ConsumerStats, Durability, Position, StopReport => Debug + Copy + Default + Eq
    );
    implement!(Error, Reject => std::error::Error + Clone + Eq);
    implement!(ErrorCode => Debug + Display + Copy + Eq + Hash);
    implement!(MessageId => Debug + Display + Copy + Ord + Hash + FromStr<Err = Error>);
    implement!(Receipt => Debug + Display + Clone + Eq + Hash + FromStr<Err = Error>);
    implement!(Capability => Debug + Copy + Ord + Hash + Serialize);
    implement!(Pending, Stats, SubscriptionInfo, TopicInfo => Debug + Clone + Eq + Serialize);
    implement!(PendingState => Debug + Copy + Eq + Serialize);
    implement!(Stats => Default);
    implement!(ConsumerStats => Serialize);
    implement!(AckMode, Durability => DeserializeOwned);
    implement!(DeadLetter => Deref<Target = Message>);
    implement!(Outgoing => From<Bytes> + From<Vec<u8>> + From<String> + From<Message>);
    implement!(Outgoing => for<'a> From<&'a [u8]> + for<'a> From<&'a str>);
    implement!(Message, Receipt, String => ToReceipt);
}

fn a_pipeline_has_its_traits_whatever_it_carries<T: 'static>() {
    implement!(Pipeline<T> => Debug);
}

/// A program may implement `ToReceipt` with its one method, and use it as a trait object.
struct OwnReceipt;

impl ToReceipt for OwnReceipt {
    fn to_receipt(&self) -> Result<Receipt> {
        <str as ToReceipt>::to_receipt("")
    }
}

fn references_name_receipts<T: ToReceipt + ?Sized>(own: &T, object: &dyn ToReceipt) {
    let _: Result<Receipt> = <&T as ToReceipt>::to_receipt(&own);
}

fn aliases<T, E>() {
    let _: fn(Bytes) -> bytes::Bytes = |same| same;
    let _: fn(Capabilities) -> BTreeSet<Capability> = |same| same;
    let _: fn(HandlerError) -> Box<dyn std::error::Error + Send + Sync> = |same| same;
    let _: fn(HandlerResult) -> std::result::Result<(), HandlerError> = |same| same;
    let _: fn(HandlerResult<T>) -> std::result::Result<T, HandlerError> = |same| same;
    let _: fn(Headers) -> BTreeMap<String, String> = |same| same;
    let _: fn(RawHeader) -> (Bytes, Option<Bytes>) = |same| same;
    let _: fn(Result<T>) -> std::result::Result<T, Error> = |same| same;
    let _: fn(Result<T, E>) -> std::result::Result<T, E> = |same| same;
}

variants!(AckMode: Eager, OnSuccess, Manual);
variants!(Durability: Strict, Standard, Relaxed);
variants!(PendingState: Ready, Leased, Delayed, Blocked);
variants!(
    ErrorCode: InvalidArgument, NotFound, Unsupported, TooLarge, Unavailable, Unauthorized, Storage,
    Incompatible, Closed, Internal
);
variants!(
    Capability: AckAndPublish, AtomicBatch, AttemptAlone, AutoCreate, Cursor, Dedup, Delay,
    ExactLeases, FanOut, FreeRelease, Offsets, Ordered, Pause, Pending, Redrive, Retention, Seek,
    SharedState, Unsubscribe, WorkSharing
);

fn positions(offset: u64, time: SystemTime) -> [Position; 4] {
    [Position::Earliest, Position::Latest, Position::Offset(offset), Position::Time(time)]
}

fn reports() {
    fields!(ConsumerStats {
        received: u64, acked: u64, failed: u64, released: u64, unconfirmed: u64, lost: u64,
        errors: u64, in_flight: u64, running: u64,
    });
    fields!(DeadLetter { message: Message, reason: Option<String>, dead_at: SystemTime });
    fields!(Pending {
        offset: u64, state: PendingState, attempt: u32, holder: Option<String>,
        due_at: Option<SystemTime>, reason: Option<String>,
    });
    fields!(Stats {
        ready: u64, leased: u64, delayed: u64, lag: u64, dead: u64, expired: u64,
        oldest_age: Option<Duration>, committed_offset: u64,
    });
    fields!(StopReport { acked: u64, released: u64, unconfirmed: u64 });
    fields!(SubscriptionInfo { name: String, max_attempts: u32, ordered: bool, paused: bool });
    fields!(TopicInfo {
        name: String, retention: Duration, max_age: Option<Duration>, dedup_window: Duration,
        next_offset: u64,
    });
}

fn plain_functions() {
    functions! {
        connect: fn(&str) -> Result<Client>;
        Client::connect: fn(ConnectOptions) -> Result<Client>;
        Client::capabilities: fn(&Client) -> Result<Capabilities>;
        Client::close: fn(&Client);
        Client::create_topic: fn(&Client, &str, TopicOptions) -> Result<()>;
        Client::delete_topic: fn(&Client, &str) -> Result<bool>;
        Client::list_topics: fn(&Client) -> Result<Vec<TopicInfo>>;
        Client::clean_up: fn(&Client, &str) -> Result<u64>;
        Client::subscribe: fn(&Client, &str, &str, SubscribeOptions) -> Result<()>;
        Client::unsubscribe: fn(&Client, &str, &str) -> Result<bool>;
        Client::pause: fn(&Client, &str, &str) -> Result<()>;
        Client::resume: fn(&Client, &str, &str) -> Result<()>;
        Client::seek: fn(&Client, &str, &str, Position) -> Result<()>;
        Client::list_subscriptions: fn(&Client, &str) -> Result<Vec<SubscriptionInfo>>;
        Client::read_topic: fn(&Client, &str, &str, u32) -> Result<Vec<Message>>;
        Client::ack_topic: fn(&Client, &str, &str, u64) -> Result<bool>;
        Client::stats: fn(&Client, &str, &str) -> Result<Stats>;
        Client::pending: fn(&Client, &str, &str, u32) -> Result<Vec<Pending>>;
        Client::lease_topic: fn(&Client, &str, &str, LeaseOptions) -> Result<Vec<Message>>;
        Client::dead_letters:
            fn(&Client, &str, &str, u32, Option<MessageId>) -> Result<Vec<DeadLetter>>;
        Client::redrive: fn(&Client, &str, &str, Option<&[MessageId]>) -> Result<u64>;
        Client::discard_dead_letters: fn(&Client, &str, &str, Option<&[MessageId]>) -> Result<u64>;
        Client::messages: fn(&Client, &str, &str, ConsumeOptions) -> Result<Messages>;
        Client::pipeline: fn(&Client, &str, &str, ConsumeOptions) -> Pipeline<Message>;

        Message::id: fn(&Message) -> MessageId;
        Message::topic: fn(&Message) -> &str;
        Message::subscription: fn(&Message) -> &str;
        Message::partition: fn(&Message) -> u32;
        Message::offset: fn(&Message) -> u64;
        Message::key: fn(&Message) -> Option<&str>;
        Message::raw_key: fn(&Message) -> Option<&[u8]>;
        Message::raw_headers: fn(&Message) -> Vec<RawHeader>;
        Message::is_tombstone: fn(&Message) -> bool;
        Message::headers: fn(&Message) -> Headers;
        Message::payload: fn(&Message) -> &[u8];
        Message::payload_bytes: fn(&Message) -> Bytes;
        Message::text: fn(&Message) -> Result<&str>;
        Message::published_at: fn(&Message) -> SystemTime;
        Message::attempt: fn(&Message) -> u32;
        Message::deadline: fn(&Message) -> Option<SystemTime>;
        Message::receipt: fn(&Message) -> Option<Receipt>;
        Message::lease_lost: fn(&Message) -> bool;
        Message::ack: fn(&Message) -> Result<bool>;
        Message::nack: fn(&Message, NackOptions) -> Result<bool>;
        Message::reject: fn(&Message, Option<&str>) -> Result<bool>;
        Message::extend: fn(&Message, Duration) -> Result<bool>;
        Message::release: fn(&Message) -> Result<bool>;

        Ack::of: fn(&Message) -> Result<Ack>;
        Ack::done: fn(&Ack) -> bool;
        Ack::skip: fn(&Ack) -> bool;
        Ack::fail: fn(&Ack, Option<&str>) -> bool;
        Ack::fanout: fn(&Ack, usize) -> Result<Vec<Ack>>;
        Ack::branch: fn(&Ack) -> Result<Ack>;

        Consumer::stats: fn(&Consumer) -> ConsumerStats;
        Consumer::run: fn(&Consumer) -> Result<StopReport>;
        Messages::consumer: fn(&Messages) -> Consumer;

        OffsetTracker::new: fn() -> OffsetTracker;
        OffsetTracker::track: fn(&mut OffsetTracker, u64, u32);
        OffsetTracker::ack: fn(&mut OffsetTracker, u64, u32) -> Option<u64>;
        OffsetTracker::revoke: fn(&mut OffsetTracker, u32);

        Error::code: fn(&Error) -> ErrorCode;
        Error::retryable: fn(&Error) -> bool;
        ErrorCode::as_str: fn(ErrorCode) -> &'static str;

        ConnectOptions::new: fn() -> ConnectOptions;
        ConnectOptions::durability: fn(ConnectOptions, Durability) -> ConnectOptions;
        ConnectOptions::timeout: fn(ConnectOptions, Duration) -> ConnectOptions;
        ConsumeOptions::new: fn() -> ConsumeOptions;
        ConsumeOptions::ack_mode: fn(ConsumeOptions, AckMode) -> ConsumeOptions;
        ConsumeOptions::concurrency: fn(ConsumeOptions, u32) -> ConsumeOptions;
        ConsumeOptions::max_in_flight: fn(ConsumeOptions, u32) -> ConsumeOptions;
        ConsumeOptions::visibility: fn(ConsumeOptions, Duration) -> ConsumeOptions;
        ConsumeOptions::max_processing: fn(ConsumeOptions, Duration) -> ConsumeOptions;
        ConsumeOptions::backoff: fn(ConsumeOptions, Duration) -> ConsumeOptions;
        ConsumeOptions::max_backoff: fn(ConsumeOptions, Duration) -> ConsumeOptions;
        ConsumeOptions::batch_wait: fn(ConsumeOptions, Duration) -> ConsumeOptions;
        ConsumeOptions::exit_on_empty: fn(ConsumeOptions, bool) -> ConsumeOptions;
        LeaseOptions::new: fn() -> LeaseOptions;
        LeaseOptions::limit: fn(LeaseOptions, u32) -> LeaseOptions;
        LeaseOptions::visibility: fn(LeaseOptions, Duration) -> LeaseOptions;
        LeaseOptions::wait: fn(LeaseOptions, Duration) -> LeaseOptions;
        NackOptions::new: fn() -> NackOptions;
        NackOptions::delay: fn(NackOptions, Duration) -> NackOptions;
        Outgoing::delay: fn(Outgoing, Duration) -> Outgoing;
        SubscribeOptions::new: fn() -> SubscribeOptions;
        SubscribeOptions::start: fn(SubscribeOptions, Position) -> SubscribeOptions;
        SubscribeOptions::max_attempts: fn(SubscribeOptions, u32) -> SubscribeOptions;
        SubscribeOptions::ordered: fn(SubscribeOptions, bool) -> SubscribeOptions;
        TopicOptions::new: fn() -> TopicOptions;
        TopicOptions::retention: fn(TopicOptions, Duration) -> TopicOptions;
        TopicOptions::dedup_window: fn(TopicOptions, Duration) -> TopicOptions;
    }
}

/// The type parameters have the released bounds and no more, so a stricter bound fails here.
fn generic_functions<'a, Text, OtherText, Payload, Span, Item, Items, Handle, Handles, Acks>()
where
    Text: Into<String>,
    OtherText: Into<String>,
    Payload: Into<Bytes>,
    Span: Into<Option<Duration>>,
    Item: Into<Outgoing>,
    Items: IntoIterator<Item = Item>,
    Handle: ToReceipt,
    Handles: IntoIterator<Item = Handle>,
    Acks: IntoIterator<Item = &'a Ack>,
{
    functions! {
        Client::publish: fn(&Client, &str, Item) -> Result<MessageId>;
        Client::publish_batch: fn(&Client, &str, Items) -> Result<Vec<MessageId>>;
        Client::ack_and_publish: fn(&Client, Handles, &str, Items) -> Result<bool>;
        Client::ack_message: fn(&Client, Handle) -> Result<bool>;
        Client::nack_message: fn(&Client, Handle, NackOptions) -> Result<bool>;
        Client::reject_message: fn(&Client, Handle, Option<&str>) -> Result<bool>;
        Client::extend_message: fn(&Client, Handle, Duration) -> Result<bool>;
        Client::release_message: fn(&Client, Handle) -> Result<bool>;
        Client::ack_messages: fn(&Client, Handles) -> Result<Vec<bool>>;
        Client::nack_messages: fn(&Client, Handles, NackOptions) -> Result<Vec<bool>>;
        Ack::join: fn(Acks) -> Result<Ack>;
        Consumer::join: fn(&Consumer, Span) -> Result<bool>;
        Consumer::stop: fn(&Consumer, Span) -> Result<StopReport>;
        ConnectOptions::url: fn(ConnectOptions, Text) -> ConnectOptions;
        NackOptions::reason: fn(NackOptions, Text) -> NackOptions;
        Outgoing::new: fn(Payload) -> Outgoing;
        Outgoing::key: fn(Outgoing, Text) -> Outgoing;
        Outgoing::header: fn(Outgoing, Text, OtherText) -> Outgoing;
        Outgoing::dedup_id: fn(Outgoing, Text) -> Outgoing;
        Reject::new: fn(Text) -> Reject;
        TopicOptions::max_age: fn(TopicOptions, Span) -> TopicOptions;
    }
}

fn functions_that_take_handlers<Handler, BatchHandler, OnError, OnComplete>()
where
    Handler: Fn(Message) -> HandlerResult + Send + Sync + 'static,
    BatchHandler: Fn(Vec<Message>) -> HandlerResult + Send + Sync + 'static,
    OnError: Fn(&HandlerError, &[Message]) + Send + Sync + 'static,
    OnComplete: FnOnce(bool) + Send + 'static,
{
    functions! {
        Client::consume: fn(&Client, &str, &str, ConsumeOptions, Handler) -> Result<Consumer>;
        Client::consume_batches:
            fn(&Client, &str, &str, u32, ConsumeOptions, BatchHandler) -> Result<Consumer>;
        ConsumeOptions::on_error: fn(ConsumeOptions, OnError) -> ConsumeOptions;
        Ack::new: fn(OnComplete) -> Ack;
    }
}

/// A program may name the type parameters of a stage, so they are named here.
fn pipelines<T, U, Item, Rows, Tries, Map, Expand, TryExpand, Keep, First, Second, Sink, Size, Span>()
where
    T: Clone + Send + Sync + 'static,
    U: Clone + Send + Sync + 'static,
    Item: Clone + Send + Sync + 'static + Into<Outgoing>,
    Rows: IntoIterator<Item = U>,
    Tries: IntoIterator<Item = HandlerResult<U>>,
    Map: Fn(T) -> HandlerResult<U> + Send + Sync + 'static,
    Expand: Fn(T) -> HandlerResult<Rows> + Send + Sync + 'static,
    TryExpand: Fn(T) -> HandlerResult<Tries> + Send + Sync + 'static,
    Keep: Fn(&T) -> HandlerResult<bool> + Send + Sync + 'static,
    First: FnOnce(Pipeline<T>) -> Pipeline<U>,
    Second: FnOnce(Pipeline<T>) -> Pipeline<U>,
    Sink: Fn(T) -> HandlerResult + Send + Sync + 'static,
    Size: Into<Option<u32>>,
    Span: Into<Option<Duration>>,
{
    functions! {
        Pipeline::concurrency: fn(Pipeline<T>, u32) -> Pipeline<T>;
        Pipeline::map::<U>: fn(Pipeline<T>, Map) -> Pipeline<U>;
        Pipeline::flat_map::<Rows>: fn(Pipeline<T>, Expand) -> Pipeline<U>;
        Pipeline::try_flat_map::<U, Tries>: fn(Pipeline<T>, TryExpand) -> Pipeline<U>;
        Pipeline::filter: fn(Pipeline<T>, Keep) -> Pipeline<T>;
        Pipeline::branch::<U>: fn(Pipeline<T>, First, Second) -> Pipeline<U>;
        Pipeline::batch: fn(Pipeline<T>, Size, Span) -> Pipeline<Vec<T>>;
        Pipeline::sink: fn(Pipeline<T>, Sink) -> Result<Consumer>;
        Pipeline::publish_to: fn(Pipeline<Item>, &str) -> Result<Consumer>;
        Pipeline::start: fn(Pipeline<T>) -> Result<Consumer>;
    }
}
