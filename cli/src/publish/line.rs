//! Turns one line into a message.

use ackline::Outgoing;
use serde_json::Value;

use crate::arguments::Publish;
use crate::values::Maybe;

/// `None` for a blank line. An error says what is wrong with it.
pub fn parse(line: Vec<u8>, arguments: &Publish) -> Result<Option<Outgoing>, String> {
    let text = String::from_utf8(line).ok().filter(|text| !text.contains('\0')).ok_or(
        "it is not text in UTF-8, or in UTF-16 with a byte-order mark; convert it, or publish \
         binary data with --whole",
    )?;
    if text.trim().is_empty() {
        return Ok(None);
    }
    let (mut key, mut dedup_id) = (None, None);
    if arguments.key_field.is_some() || arguments.dedup_field.is_some() {
        let json = serde_json::from_str(&text).map_err(|error| {
            format!("it is not JSON: {}", error.to_string().replace("line 1 column", "column"))
        })?;
        let read = |name: &Option<String>| name.as_ref().map(|name| field(&json, name)).transpose();
        (key, dedup_id) = (read(&arguments.key_field)?, read(&arguments.dedup_field)?);
    }
    let item = message(text.into_bytes(), arguments);
    Ok(Some(item.maybe(key, Outgoing::key).maybe(dedup_id, Outgoing::dedup_id)))
}

/// A payload with what the flags give to every message.
pub fn message(payload: Vec<u8>, arguments: &Publish) -> Outgoing {
    let item = Outgoing::new(payload)
        .maybe(arguments.key.as_ref(), Outgoing::key)
        .maybe(arguments.delay, Outgoing::delay);
    arguments.headers.iter().fold(item, |item, (name, value)| item.header(name, value))
}

fn field(json: &Value, name: &str) -> Result<String, String> {
    match if name.starts_with('/') { json.pointer(name) } else { json.get(name) } {
        Some(Value::String(text)) => Ok(text.clone()),
        // Any other number has been rounded, and two keys might become one.
        Some(Value::Number(number)) if !number.is_f64() => Ok(number.to_string()),
        Some(_) => Err(format!("its field {name:?} is neither a string nor a 64-bit integer")),
        None => Err(format!("it has no field {name:?}")),
    }
}
