//! Listings of dead letters, which Java takes one letter at a time.
//!
//! Each is freed as it crosses, so the process never holds the listing twice.

use std::sync::{Arc, Mutex, PoisonError};

use ackline::DeadLetter;
use ackline_bridge::wire;

use crate::handles::Handles;
use crate::natives::natives;
use crate::{fault, reply};

static LISTINGS: Handles<Arc<Mutex<Vec<DeadLetter>>>> = Handles::new();

/// Replies with `handle:i64 count:u32`.
pub fn hold(letters: Vec<DeadLetter>) -> Vec<u8> {
    let count = (letters.len() as u32).to_le_bytes();
    [&reply::handle(LISTINGS.insert(Arc::new(Mutex::new(letters))))[..], &count].concat()
}

natives! {
    /// Replies with the last letter that is left, as a batch of one.
    fn popLetter(listing: i64) {
        let letter = LISTINGS.get(listing)?.lock().unwrap_or_else(PoisonError::into_inner).pop();
        Ok(wire::dead_letters(&[letter.ok_or_else(|| fault("a listing was read past its end"))?]))
    }

    fn dropLetters(listing: i64) {
        LISTINGS.remove(listing);
        reply::NOTHING
    }
}
