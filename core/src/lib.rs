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

mod ack;
#[doc(hidden)]
pub mod bridge;
mod broker;
mod client;
mod consumer;
mod delivery;
mod error;
#[cfg(test)]
mod fuzz;
mod limits;
mod message;
mod open_offsets;
mod options;
mod outgoing;
mod pace;
mod pipeline;
mod pool;
mod process;
mod receipt;
mod report;
mod store;
mod sync;
mod time;

pub use ack::Ack;
pub use bytes::Bytes;
pub use client::{Client, connect};
pub use consumer::{
    AckMode, ConsumeOptions, Consumer, ConsumerStats, HandlerError, HandlerResult, Messages,
    OffsetTracker, Reject, StopReport,
};
pub use delivery::record::MessageId;
pub use error::{Error, ErrorCode, Result};
pub use message::{DeadLetter, Message, RawHeader};
pub use options::{
    ConnectOptions, Durability, LeaseOptions, NackOptions, Position, SubscribeOptions, TopicOptions,
};
pub use outgoing::{Headers, Outgoing};
pub use pipeline::Pipeline;
pub use receipt::{Receipt, ToReceipt};
pub use report::{
    Capabilities, Capability, Pending, PendingState, Stats, SubscriptionInfo, TopicInfo,
};
#[doc(hidden)]
pub use time::ManualClock;
