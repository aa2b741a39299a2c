//! Numbers, times and states, for people.

use std::time::{Duration, SystemTime};

use ackline::{Limit, PendingState, Rate};
use serde_json::{Value, json};

/// Stands for what is absent or unknown.
pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}

pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Its two largest units.
pub fn span(duration: Duration) -> String {
    let seconds = duration.as_secs();
    let (large, unit, small, next) = match seconds {
        0..60 => (seconds, 's', 0, 's'),
        60..3600 => (seconds / 60, 'm', seconds % 60, 's'),
        3600..86_400 => (seconds / 3600, 'h', seconds / 60 % 60, 'm'),
        _ => (seconds / 86_400, 'd', seconds / 3600 % 24, 'h'),
    };
    if small == 0 { format!("{large}{unit}") } else { format!("{large}{unit}{small}{next}") }
}

/// As it can be typed again.
pub fn exact_span(duration: Duration) -> String {
    humantime::format_duration(duration).to_string().replace(' ', "")
}

/// As it can be typed again.
pub fn rate(rate: Rate) -> String {
    let per = exact_span(rate.per);
    let unit = per.strip_prefix('1').filter(|rest| rest.chars().all(char::is_alphabetic));
    let burst = if rate.burst == 1 { String::new() } else { format!(",burst={}", rate.burst) };
    format!("{}/{}{burst}", rate.count, unit.unwrap_or(&per))
}

pub fn when(time: SystemTime) -> String {
    match time.elapsed() {
        Ok(age) => format!("{} ago", span(age)),
        Err(ahead) => format!("in {}", span(ahead.duration())),
    }
}

pub fn yes_or_no(holds: bool) -> String {
    if holds { "yes" } else { "no" }.to_owned()
}

pub fn tenant(name: &str) -> String {
    or_dash(Some(name).filter(|name| !name.is_empty()))
}

pub fn state(state: PendingState) -> String {
    name(json!(state))
}

pub fn limit(limit: Limit) -> String {
    name(json!(limit))
}

/// The word that JSON has for an enum's value.
pub fn name(value: Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
