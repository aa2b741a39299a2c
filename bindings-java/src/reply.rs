//! Writes what `io.ackline.Reply` reads.
//!
//! A reply is a body and then one byte that says whether the body is a result or an error. That
//! byte comes last so that a packed batch need not be moved to make room for it.

use std::time::{SystemTime, UNIX_EPOCH};

use ackline::Result;
use ackline_bridge::{Reply, wire};
use bytes::BufMut;

pub const NOTHING: Result<Vec<u8>> = Ok(Vec::new());

pub fn pack(reply: &mut Reply) -> Vec<u8> {
    match reply {
        Reply::Ids(ids) => wire::ids(ids),
        Reply::Messages(messages) => wire::messages(messages),
        Reply::DeadLetters(letters) => crate::letters::hold(std::mem::take(letters)),
        Reply::Described { messages, json } => wire::described(json, messages),
        Reply::Settled(outcomes) => outcomes.iter().map(|&settled| u8::from(settled)).collect(),
        Reply::Extended(deadlines) => {
            deadlines.iter().flat_map(|deadline| deadline.map_or(0, micros).to_le_bytes()).collect()
        }
        Reply::Json(json) => json.as_bytes().to_vec(),
    }
}

pub fn handle(handle: i64) -> Vec<u8> {
    handle.to_le_bytes().to_vec()
}

/// An error's body is `code:blob text:blob retryable:u8 maybe_applied:u8`, then `cause:blob` if it
/// has one.
pub fn seal(result: Result<Vec<u8>>) -> Vec<u8> {
    let failed = result.is_err();
    let mut out = result.unwrap_or_else(|error| {
        let mut body = Vec::new();
        put_blob(&mut body, error.code().as_str());
        put_blob(&mut body, error.to_string());
        body.put_u8(error.retryable().into());
        body.put_u8(error.maybe_applied().into());
        if let Some(cause) = ackline_bridge::cause(&error) {
            put_blob(&mut body, cause);
        }
        body
    });
    out.put_u8(failed.into());
    out
}

pub fn put_blob(out: &mut Vec<u8>, blob: impl AsRef<[u8]>) {
    out.put_u32_le(blob.as_ref().len() as u32);
    out.put_slice(blob.as_ref());
}

fn micros(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as i64
}
