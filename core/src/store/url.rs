//! Chooses the store that a URL names.

#[cfg(feature = "redis")]
use super::redis::open as open_redis;
use super::sqlite::{self, Location};
use super::{Settings, Store};
use crate::{Error, Result};

pub fn open(url: &str, settings: &Settings) -> Result<Box<dyn Store>> {
    let Some((scheme, rest)) = split_scheme(url) else {
        return sqlite::open(&Location::of_path(url)?, settings);
    };
    match scheme.to_ascii_lowercase().as_str() {
        "sqlite" => sqlite::open(&Location::of_sqlite_url(rest)?, settings),
        "memory" => sqlite::open(&Location::of_memory_url(rest)?, settings),
        #[cfg(feature = "postgres")]
        "postgres" | "postgresql" => Ok(Box::new(super::postgres::Postgres::open(url, settings)?)),
        #[cfg(not(feature = "postgres"))]
        "postgres" | "postgresql" => Err(Error::new(
            crate::ErrorCode::Unsupported,
            "this build has no PostgreSQL support; turn on the cargo feature `postgres`",
        )),
        "redis" | "rediss" | "redis+cluster" | "rediss+cluster" | "redis+sentinel"
        | "rediss+sentinel" => open_redis(url, settings),
        other => Err(unknown_scheme(other)),
    }
}

/// Only the scheme is shown: the rest may hold a password.
pub(super) fn unknown_scheme(scheme: &str) -> Error {
    Error::invalid(format!(
        "unknown URL scheme {scheme:?}; use a file path, sqlite://, memory://, postgres://, \
         redis://, kafka:// or sqs://"
    ))
}

#[cfg(not(feature = "redis"))]
fn open_redis(_: &str, _: &Settings) -> Result<Box<dyn Store>> {
    let message = "this build has no Redis support; turn on the cargo feature `redis`";
    Err(Error::new(crate::ErrorCode::Unsupported, message))
}

/// Splits at `://`, or at a lone `:` where what precedes it cannot be a drive or a folder.
pub(super) fn split_scheme(url: &str) -> Option<(&str, &str)> {
    let (scheme, rest) = url.split_once(':')?;
    let is_word = scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-_".contains(c));
    (rest.starts_with("//") || (is_word && scheme.len() > 1)).then_some((scheme, rest))
}
