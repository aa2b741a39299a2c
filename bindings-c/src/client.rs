//! Connecting and closing.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use ackline::Durability;

use crate::convert::{hand_over, invalid, milliseconds, optional_text, required};
use crate::error::{Error, call, quietly};

/// Publishes and settings survive a power loss. The last leases and acks may be undone.
pub const ACKLINE_DURABILITY_STANDARD: u32 = 0;
/// Everything survives a power loss.
pub const ACKLINE_DURABILITY_STRICT: u32 = 1;
/// A power loss may also lose the last publishes.
pub const ACKLINE_DURABILITY_RELAXED: u32 = 2;

/// A connection to one back end.
pub struct Client(pub(crate) ackline::Client);

/// Options for `ackline_connect`.
#[derive(Default)]
pub struct ConnectOptions(ackline::ConnectOptions);

/// The defaults. Never NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ackline_connect_options_new() -> Box<ConnectOptions> {
    Box::default()
}

/// One of the `ACKLINE_DURABILITY_` values. Standard by default.
#[unsafe(no_mangle)]
pub extern "C" fn ackline_connect_options_set_durability(
    options: Option<&mut ConnectOptions>,
    durability: u32,
) -> Option<Box<Error>> {
    call(|| {
        let ConnectOptions(options) = required("options", options)?;
        *options = options.clone().durability(match durability {
            ACKLINE_DURABILITY_STANDARD => Durability::Standard,
            ACKLINE_DURABILITY_STRICT => Durability::Strict,
            ACKLINE_DURABILITY_RELAXED => Durability::Relaxed,
            other => Err(invalid(format!("{other} is not an ACKLINE_DURABILITY_ value")))?,
        });
        Ok(())
    })
}

/// How long a call waits for the back end before it fails as unavailable. 30 s by default.
#[unsafe(no_mangle)]
pub extern "C" fn ackline_connect_options_set_timeout(
    options: Option<&mut ConnectOptions>,
    timeout_ms: i64,
) -> Option<Box<Error>> {
    call(|| {
        let ConnectOptions(options) = required("options", options)?;
        *options = options.clone().timeout(milliseconds("timeout_ms", timeout_ms)?);
        Ok(())
    })
}

/// The most connections to PostgreSQL or Redis. Other back ends ignore it. With 0,
/// `ackline_connect` fails.
#[unsafe(no_mangle)]
pub extern "C" fn ackline_connect_options_set_pool_size(
    options: Option<&mut ConnectOptions>,
    pool_size: u32,
) -> Option<Box<Error>> {
    call(|| {
        let ConnectOptions(options) = required("options", options)?;
        *options = options.clone().pool_size(pool_size);
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn ackline_connect_options_free(options: Option<Box<ConnectOptions>>) {
    drop(options);
}

/// Opens the back end, and sets it up on first use. A NULL `url` stands for `ACKLINE_URL`, or else
/// the file "ackline.db". `options` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ackline_connect(
    url: *const c_char,
    options: Option<&ConnectOptions>,
    client: Option<&mut MaybeUninit<*mut Client>>,
) -> Option<Box<Error>> {
    call(|| {
        hand_over("client", client, || {
            let mut options = options.map(|options| options.0.clone()).unwrap_or_default();
            // SAFETY: the caller's promise.
            if let Some(url) = unsafe { optional_text("url", url) }? {
                options = options.url(url);
            }
            ackline::Client::connect(options).map(Client)
        })
    })
}

/// Ends other threads' waiting leases and lets their other calls finish. Later calls fail as
/// closed. Open leases last until their deadlines.
#[unsafe(no_mangle)]
pub extern "C" fn ackline_client_close(client: Option<&Client>) {
    if let Some(Client(client)) = client {
        quietly(|| client.close());
    }
}

/// Closes the client and frees it. No other thread may still be using it.
#[unsafe(no_mangle)]
pub extern "C" fn ackline_client_free(client: Option<Box<Client>>) {
    ackline_client_close(client.as_deref());
    quietly(|| drop(client));
}
