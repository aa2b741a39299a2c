//! Reads the values of flags.

use std::time::{Duration, SystemTime};

use ackline::{Durability, Position};
use clap::builder::{PossibleValuesParser, TypedValueParser};

const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub struct MaxAge(pub Option<Duration>);

pub fn duration(text: &str) -> Result<Duration, &'static str> {
    humantime::parse_duration(text)
        .map_err(|_| "write a number and a unit, such as 500ms, 30s, 5m, 2h or 7d")
}

pub fn interval(text: &str) -> Result<Duration, &'static str> {
    Some(duration(text)?).filter(|&given| given >= SHORTEST_INTERVAL).ok_or("the least is 100ms")
}

pub fn max_age(text: &str) -> Result<MaxAge, &'static str> {
    (text != "none").then(|| duration(text)).transpose().map(MaxAge)
}

pub fn durability() -> impl TypedValueParser<Value = Durability> {
    PossibleValuesParser::new(["strict", "standard", "relaxed"]).map(|name| match name.as_str() {
        "strict" => Durability::Strict,
        "relaxed" => Durability::Relaxed,
        _ => Durability::Standard,
    })
}

pub fn header(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

/// A time without its zone is refused, since either guess would replay or skip the wrong hours.
pub fn position(text: &str) -> Result<Position, &'static str> {
    let position = match (text, text.strip_suffix("ago")) {
        ("earliest", _) => Some(Position::Earliest),
        ("latest", _) => Some(Position::Latest),
        (_, Some(age)) => SystemTime::now().checked_sub(duration(age.trim())?).map(Position::Time),
        _ => (text.parse().ok().map(Position::Offset))
            .or_else(|| humantime::parse_rfc3339(text).ok().map(Position::Time)),
    };
    position.ok_or(
        "write earliest, latest, an offset, a UTC time like 2026-01-31T09:00:00Z, or '2h ago'",
    )
}

/// Hands a flag to a builder only if it was given.
pub trait Maybe: Sized {
    fn maybe<T>(self, value: Option<T>, set: impl FnOnce(Self, T) -> Self) -> Self {
        match value {
            Some(value) => set(self, value),
            None => self,
        }
    }
}

impl<T> Maybe for T {}
