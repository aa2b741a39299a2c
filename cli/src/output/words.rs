//! Numbers, times and states, for people.

use std::time::{Duration, SystemTime};

use ackline::PendingState;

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

pub fn when(time: SystemTime) -> String {
    match time.elapsed() {
        Ok(age) => format!("{} ago", span(age)),
        Err(ahead) => format!("in {}", span(ahead.duration())),
    }
}

pub fn state(state: PendingState) -> String {
    let name = serde_json::to_value(state).unwrap_or_default();
    name.as_str().unwrap_or_default().to_owned()
}
