//! Leasing, and the list that a lease returns.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use ackline::Result;

use crate::client::Client;
use crate::convert::{hand_over, milliseconds, required, text};
use crate::error::{Error, call, quietly};
use crate::message::{Message, ackline_message_receipt};

/// Options for `ackline_lease_topic`.
#[derive(Default)]
pub struct LeaseOptions(ackline::LeaseOptions);

fn change(
    options: Option<&mut LeaseOptions>,
    how: impl FnOnce(ackline::LeaseOptions) -> Result<ackline::LeaseOptions>,
) -> Option<Box<Error>> {
    call(|| {
        let LeaseOptions(options) = required("options", options)?;
        *options = how(options.clone())?;
        Ok(())
    })
}

/// The defaults. Never NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ackline_lease_options_new() -> Box<LeaseOptions> {
    Box::default()
}

/// The most messages to return. 100 by default.
#[unsafe(no_mangle)]
pub extern "C" fn ackline_lease_options_set_limit(
    options: Option<&mut LeaseOptions>,
    limit: u32,
) -> Option<Box<Error>> {
    change(options, |options| Ok(options.limit(limit)))
}

/// How long the lease lasts. 30 s by default.
#[unsafe(no_mangle)]
pub extern "C" fn ackline_lease_options_set_visibility(
    options: Option<&mut LeaseOptions>,
    visibility_ms: i64,
) -> Option<Box<Error>> {
    change(options, |options| Ok(options.visibility(milliseconds("visibility_ms", visibility_ms)?)))
}

/// How long to wait for a first message. Not at all by default.
#[unsafe(no_mangle)]
pub extern "C" fn ackline_lease_options_set_wait(
    options: Option<&mut LeaseOptions>,
    wait_ms: i64,
) -> Option<Box<Error>> {
    change(options, |options| Ok(options.wait(milliseconds("wait_ms", wait_ms)?)))
}

#[unsafe(no_mangle)]
pub extern "C" fn ackline_lease_options_free(options: Option<Box<LeaseOptions>>) {
    drop(options);
}

/// The messages of one lease. It may outlive its client.
pub struct Messages {
    messages: Vec<Message>,
    /// Each points into its message.
    receipts: Vec<*const c_char>,
}

/// Takes messages that nobody else on the subscription gets while the lease lasts: due
/// redeliveries, then new messages. The list may be empty. `options` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ackline_lease_topic(
    client: Option<&Client>,
    topic: *const c_char,
    subscription: *const c_char,
    options: Option<&LeaseOptions>,
    messages: Option<&mut MaybeUninit<*mut Messages>>,
) -> Option<Box<Error>> {
    call(|| {
        hand_over("messages", messages, || {
            // SAFETY: the caller's promise.
            let (topic, subscription) =
                unsafe { (text("topic", topic)?, text("subscription", subscription)?) };
            let options = options.map(|options| options.0.clone()).unwrap_or_default();
            let leased = required("client", client)?.0.lease_topic(topic, subscription, options)?;
            let messages: Vec<_> = leased.into_iter().map(Message::new).collect::<Result<_>>()?;
            let receipts = messages.iter().map(|one| ackline_message_receipt(Some(one))).collect();
            Ok(Messages { messages, receipts })
        })
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn ackline_messages_count(messages: Option<&Messages>) -> usize {
    messages.map_or(0, |list| list.messages.len())
}

/// One message, or NULL past the end.
#[unsafe(no_mangle)]
pub extern "C" fn ackline_messages_at(
    messages: Option<&Messages>,
    index: usize,
) -> Option<&Message> {
    messages?.messages.get(index)
}

/// The receipt of each message, for the calls that settle many.
#[unsafe(no_mangle)]
pub extern "C" fn ackline_messages_receipts(messages: Option<&Messages>) -> *const *const c_char {
    messages.map_or(std::ptr::null(), |list| list.receipts.as_ptr())
}

/// Frees the list and its messages. It settles nothing: they come again at their deadlines.
#[unsafe(no_mangle)]
pub extern "C" fn ackline_messages_free(messages: Option<Box<Messages>>) {
    quietly(|| drop(messages));
}
