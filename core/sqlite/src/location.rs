//! Where a path or URL says the database is.

use std::path::PathBuf;

use ackline_backend::url::{decode, require_scheme, split_scheme};
use ackline_rules::{Error, Result};

#[derive(Debug, PartialEq, Eq)]
pub enum Location {
    Memory,
    /// Absolute, so that it survives a change of the working folder.
    File(PathBuf),
}

// No refusal repeats the text: a mistyped server URL may hold a password.
impl Location {
    pub fn parse(url: &str) -> Result<Self> {
        let Some((scheme, rest)) = split_scheme(url) else { return Self::of_path(url) };
        require_scheme(url, "SQLite", crate::Sqlite::SCHEMES)?;
        match scheme.eq_ignore_ascii_case("memory") {
            true => Self::of_memory_url(rest),
            false => Self::of_sqlite_url(rest),
        }
    }

    /// A file name with no scheme, taken literally.
    fn of_path(path: &str) -> Result<Self> {
        let has_login =
            path.split_once(':').is_some_and(|(drive, rest)| drive.len() > 1 && rest.contains('@'));
        if has_login || path.contains("password=") {
            return Err(Error::invalid(
                "this looks like a server address without its scheme; start it with postgres:// \
                 or redis://, or with sqlite:/// if it is a file name",
            ));
        }
        Self::file(path)
    }

    /// `rest` is what follows `sqlite:`.
    fn of_sqlite_url(rest: &str) -> Result<Self> {
        let Some(path) = rest.strip_prefix("///") else {
            return Err(Error::invalid(
                "a SQLite URL has no host; write sqlite:///relative.db or sqlite:////absolute.db",
            ));
        };
        if path.contains(['?', '#']) {
            return Err(Error::invalid(
                "a SQLite URL takes no parameters; in a file name, write ? as %3F and # as %23",
            ));
        }
        let path = decode(path).ok_or_else(|| {
            Error::invalid("the SQLite URL's percent escapes are not UTF-8; write % as %25")
        })?;
        Self::file(&path)
    }

    /// `rest` is what follows `memory:`.
    fn of_memory_url(rest: &str) -> Result<Self> {
        if rest == "//" {
            return Ok(Self::Memory);
        }
        Err(Error::invalid(
            "write memory:// with nothing after it: each one is private to its client",
        ))
    }

    fn file(path: &str) -> Result<Self> {
        if path == ":memory:" {
            return Err(Error::invalid("for a database in memory, connect to memory://"));
        }
        if path.is_empty() || path.contains('\0') {
            return Err(Error::invalid(
                "the database's file name is empty or holds NUL; give a path such as ackline.db",
            ));
        }
        let absolute = std::path::absolute(path).map_err(|error| {
            Error::invalid(format!(
                "cannot find the working folder ({error}); use an absolute path"
            ))
        })?;
        Ok(Self::File(absolute))
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    fn relative(name: &str) -> Result<Location> {
        Ok(Location::File(std::env::current_dir().unwrap().join(name)))
    }

    #[test]
    fn three_slashes_are_relative_and_four_absolute() {
        assert_eq!(Location::of_sqlite_url("///a.db"), relative("a.db"));
        assert_eq!(Location::of_sqlite_url("////a.db"), Ok(Location::File("/a.db".into())));
    }

    #[test]
    fn another_back_ends_url_is_refused() {
        let error = Location::parse("postgres://host/db").unwrap_err();
        assert!(error.to_string().contains("only to SQLite"), "{error}");
    }

    #[test]
    fn only_urls_are_percent_decoded() {
        assert_eq!(Location::of_sqlite_url("///a%20%3F.db"), relative("a ?.db"));
        assert_eq!(Location::of_path("a%20?.db"), relative("a%20?.db"));
    }
}
