//! The adapter without a broker. What needs one is in `tests/kafka`.

mod advance;
mod fuzz;
mod simulation;

use super::record::{self, Fetched, Wire};
use crate::delivery::rows::Offset;

fn fetched(offset: Offset, key: Option<&[u8]>, value: &[u8]) -> Fetched {
    let wire = Wire { key, value: Some(value), headers: Vec::new() };
    let (body, native) = wire.convert(record::id("t", 0, offset));
    Fetched { offset, published_at: 0, body, native }
}

/// A number from the environment.
fn setting<T: std::str::FromStr>(name: &str) -> Option<T> {
    let text = std::env::var(name).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}
