//! Turns one line into a message.

use std::time::SystemTime;

use ackline::Outgoing;
use serde_json::Value;

use crate::arguments::Publish;
use crate::values::{self, Maybe};

/// `None` for a blank line. An error says what is wrong with it.
pub fn parse(line: Vec<u8>, arguments: &Publish) -> Result<Option<Outgoing>, String> {
    let text = String::from_utf8(line).ok().filter(|text| !text.contains('\0')).ok_or(
        "it is not text in UTF-8, or in UTF-16 with a byte-order mark; convert it, or publish \
         binary data with --whole",
    )?;
    if text.trim().is_empty() {
        return Ok(None);
    }
    let Publish { key_field, dedup_field, tenant_field, priority_field, at_field, .. } = arguments;
    let fields = [key_field, dedup_field, tenant_field, priority_field, at_field];
    if fields.iter().all(|name| name.is_none()) {
        return Ok(Some(message(text.into_bytes(), arguments)));
    }
    let json = serde_json::from_str(&text).map_err(|error| {
        format!("it is not JSON: {}", error.to_string().replace("line 1 column", "column"))
    })?;
    let item = message(text.into_bytes(), arguments)
        .maybe(field(&json, key_field, name)?, Outgoing::key)
        .maybe(field(&json, dedup_field, name)?, Outgoing::dedup_id)
        .maybe(field_or_null(&json, tenant_field, name)?, Outgoing::tenant)
        .maybe(field_or_null(&json, priority_field, priority)?, Outgoing::priority)
        .maybe(field_or_null(&json, at_field, time)?, Outgoing::at);
    Ok(Some(item))
}

/// A payload with what the flags give to every message.
pub fn message(payload: Vec<u8>, arguments: &Publish) -> Outgoing {
    (arguments.labels.attach_to(payload))
        .maybe(arguments.delay, Outgoing::delay)
        .maybe(arguments.at, Outgoing::at)
}

/// `None` if no flag named it. An error of `read` reads on from the field's name.
fn field<T>(
    json: &Value,
    name: &Option<String>,
    read: impl Fn(&Value) -> Result<T, String>,
) -> Result<Option<T>, String> {
    let Some(name) = name else { return Ok(None) };
    let value = if name.starts_with('/') { json.pointer(name) } else { json.get(name) };
    let value = value.ok_or_else(|| format!("it has no field {name:?}"))?;
    read(value).map(Some).map_err(|problem| format!("its field {name:?} {problem}"))
}

/// A line can opt out with `null`. A missing field is still an error, as it may be a typing slip.
fn field_or_null<T>(
    json: &Value,
    name: &Option<String>,
    read: impl Fn(&Value) -> Result<T, String>,
) -> Result<Option<T>, String> {
    field(json, name, |value| (!value.is_null()).then(|| read(value)).transpose())
        .map(Option::flatten)
}

fn name(value: &Value) -> Result<String, String> {
    match value {
        Value::String(text) => Ok(text.clone()),
        // Any other number has been rounded, and two keys might become one.
        Value::Number(number) if !number.is_f64() => Ok(number.to_string()),
        _ => Err("is neither a string nor a 64-bit integer".to_owned()),
    }
}

fn priority(value: &Value) -> Result<i8, String> {
    values::priority(&value.to_string()).map_err(not_valid)
}

fn time(value: &Value) -> Result<SystemTime, String> {
    values::time(value.as_str().unwrap_or_default()).map_err(not_valid)
}

fn not_valid(advice: &str) -> String {
    format!("is not valid: {advice}")
}
