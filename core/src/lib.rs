//! At-least-once messaging as a library.
//!
//! ```
//! use ackline::{LeaseOptions, SubscribeOptions};
//!
//! let client = ackline::connect("memory://")?;
//! client.subscribe("orders", "billing", SubscribeOptions::new())?;
//! client.publish("orders", "two teapots")?;
//!
//! for message in client.lease_topic("orders", "billing", LeaseOptions::new())? {
//!     assert_eq!(message.text()?, "two teapots");
//!     message.ack()?;
//! }
//! assert_eq!(client.stats("orders", "billing")?.lag, 0);
//! # Ok::<(), ackline::Error>(())
//! ```

#![warn(missing_docs)]

pub mod aio;
mod bundled;

pub use ackline_engine::{
    Ack, AckMode, Bytes, Capabilities, Capability, ConnectOptions, ConsumeOptions, Consumer,
    ConsumerStats, DeadLetter, Durability, Error, ErrorCode, HandlerError, HandlerResult, Headers,
    LeaseOptions, Message, MessageId, Messages, NackOptions, OffsetTracker, Outgoing, Pending,
    PendingState, Pipeline, Position, RawHeader, Receipt, Reject, Result, Stats, StopReport,
    SubscribeOptions, SubscriptionInfo, ToReceipt, TopicInfo, TopicOptions,
};
pub use bundled::Bundled;

/// A connection to one back end. Clones share it, and any thread may use one.
///
/// Every call blocks until the back end has answered. [`aio::Client`] has the same calls as futures.
pub type Client = ackline_engine::Client<Bundled>;

/// Connects to `url` with the default options.
pub fn connect(url: &str) -> Result<Client> {
    Client::connect(ConnectOptions::new().url(url))
}

#[cfg(doctest)]
#[doc = include_str!("../../docs/consumers.md")]
#[doc = include_str!("../../docs/pipelines.md")]
struct Manual;
