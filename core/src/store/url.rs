//! Chooses the store that a URL names.

use super::{Settings, Store};
use crate::{Error, Result};

pub fn open(url: &str, settings: &Settings) -> Result<Box<dyn Store>> {
    let _ = settings;
    match scheme(url).map(str::to_ascii_lowercase).as_deref() {
        // Only the scheme is shown: the rest may hold a password.
        other => Err(Error::invalid(format!(
            "unknown URL scheme {other:?}; use a file path, sqlite://, memory://, postgres:// or redis://"
        ))),
    }
}

/// What comes before `://`, or before a lone `:` where that cannot be a drive or a folder.
fn scheme(url: &str) -> Option<&str> {
    let (scheme, rest) = url.split_once(':')?;
    let is_word = scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-_".contains(c));
    (rest.starts_with("//") || (is_word && scheme.len() > 1)).then_some(scheme)
}
