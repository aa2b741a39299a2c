//! Reads a URL as libpq does, and fills the gaps from its environment variables.
//!
//! No error repeats a value: a password with an unescaped character can end up in any part.

use std::collections::BTreeMap;
use std::path::PathBuf;

use ackline_backend::url::{self, Parts};
use ackline_rules::{Error, ErrorCode, Result};

/// Each parameter, with the variable that stands in for it.
const SUPPORTED: &[(&str, Option<&str>)] = &[
    ("application_name", Some("PGAPPNAME")),
    ("channel_binding", Some("PGCHANNELBINDING")),
    ("client_encoding", None),
    ("connect_timeout", Some("PGCONNECT_TIMEOUT")),
    ("dbname", Some("PGDATABASE")),
    ("fallback_application_name", None),
    ("gssencmode", Some("PGGSSENCMODE")),
    ("host", Some("PGHOST")),
    ("hostaddr", Some("PGHOSTADDR")),
    ("keepalives", None),
    ("keepalives_count", None),
    ("keepalives_idle", None),
    ("keepalives_interval", None),
    ("load_balance_hosts", Some("PGLOADBALANCEHOSTS")),
    ("options", Some("PGOPTIONS")),
    ("passfile", Some("PGPASSFILE")),
    ("password", Some("PGPASSWORD")),
    ("pool_size", None),
    ("port", Some("PGPORT")),
    ("schema", None),
    ("ssl_min_protocol_version", Some("PGSSLMINPROTOCOLVERSION")),
    ("sslcert", Some("PGSSLCERT")),
    ("sslcrl", Some("PGSSLCRL")),
    ("sslkey", Some("PGSSLKEY")),
    ("sslmode", Some("PGSSLMODE")),
    ("sslnegotiation", Some("PGSSLNEGOTIATION")),
    ("sslrootcert", Some("PGSSLROOTCERT")),
    ("sslsni", Some("PGSSLSNI")),
    ("target_session_attrs", Some("PGTARGETSESSIONATTRS")),
    ("tcp_user_timeout", None),
    ("user", Some("PGUSER")),
];

/// Ignoring one of these could reach another server, or reach it less safely, than the user meant.
const UNSUPPORTED: &[(&str, Option<&str>)] = &[
    ("require_auth", Some("PGREQUIREAUTH")),
    ("requirepeer", Some("PGREQUIREPEER")),
    ("requiressl", Some("PGREQUIRESSL")),
    ("service", Some("PGSERVICE")),
    ("sslcertmode", Some("PGSSLCERTMODE")),
    ("sslcrldir", Some("PGSSLCRLDIR")),
    ("sslpassword", None),
];

const ESCAPE: &str = "percent-encode any of @ / ? & = % in the user, password or database";

pub struct Parameters {
    values: BTreeMap<&'static str, String>,
    home: Option<PathBuf>,
}

impl Parameters {
    pub fn parse(url: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let malformed = || Error::invalid(format!("the PostgreSQL URL is malformed; {ESCAPE}"));
        let url = Parts::of(url).ok_or_else(|| {
            Error::invalid(
                "a PostgreSQL URL looks like postgres://user:password@host:5432/database",
            )
        })?;
        let ((user, password), database) = (url.user_and_password(), url.path);
        let (hosts, ports): (Vec<_>, Vec<_>) =
            url.addresses().map(|(host, port)| (host, port.unwrap_or_default())).unzip();
        let is_number = |port: &&str| port.bytes().all(|byte| byte.is_ascii_digit());
        if database.contains('@') || !ports.iter().all(is_number) {
            return Err(malformed());
        }

        let mut values = BTreeMap::new();
        let (hosts, ports) = (hosts.join(","), ports.join(","));
        let parts = [
            ("user", user),
            ("password", password),
            ("host", &hosts),
            ("port", &ports),
            ("dbname", database),
        ];
        for (name, value) in parts.into_iter().filter(|(_, value)| !value.is_empty()) {
            values.insert(name, decode(value).ok_or_else(malformed)?);
        }

        let mut may_be_password = url.query.contains('@');
        for (name, value) in url.parameters() {
            let value = value.ok_or_else(malformed)?;
            let name = decode(name).ok_or_else(malformed)?;
            let mut known = SUPPORTED.iter().chain(UNSUPPORTED).map(|&(known, _)| known);
            let name = known
                .find(|known| *known == name)
                .ok_or_else(|| unknown(&name, may_be_password))?;
            may_be_password |= name == "password";
            values.insert(name, decode(value).ok_or_else(malformed)?);
        }

        for &(name, stand_in) in SUPPORTED.iter().chain(UNSUPPORTED) {
            if let Some(value) = stand_in.and_then(&variable).filter(|value| !value.is_empty()) {
                values.entry(name).or_insert(value);
            }
        }
        if let Some((name, stand_in)) =
            UNSUPPORTED.iter().find(|(name, _)| values.contains_key(name))
        {
            let unset =
                stand_in.map(|variable| format!(" and unset {variable}")).unwrap_or_default();
            let message = format!(
                "the PostgreSQL parameter {name} is not supported; leave it out of the URL{unset}"
            );
            return Err(Error::new(ErrorCode::Unsupported, message));
        }
        Ok(Self { values, home: variable("HOME").map(PathBuf::from) })
    }

    /// An empty value counts as none.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.given(name).filter(|value| !value.is_empty())
    }

    pub fn given(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str)
    }

    pub fn list(&self, name: &str) -> Vec<&str> {
        self.get(name).map(|value| value.split(',').collect()).unwrap_or_default()
    }

    pub fn number(&self, name: &str) -> Result<Option<u32>> {
        let number = self.get(name).map(str::parse).transpose();
        number.map_err(|_| {
            Error::invalid(format!("the PostgreSQL parameter {name} must be a whole number"))
        })
    }

    pub fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let Some(value) = self.get(name) else {
            return Ok(None);
        };
        let chosen = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(value));
        chosen.map(|&(_, meaning)| Some(meaning)).ok_or_else(|| {
            let words: Vec<_> = choices.iter().map(|&(word, _)| word).collect();
            Error::invalid(format!(
                "the PostgreSQL parameter {name} must be one of: {}",
                words.join(", ")
            ))
        })
    }

    /// The file that `name` gives, or else libpq's default in the home folder, if that exists.
    pub fn file(&self, name: &str, default: &str) -> Option<PathBuf> {
        let default = || Some(self.home.as_ref()?.join(default)).filter(|path| path.exists());
        self.get(name).map(PathBuf::from).or_else(default)
    }
}

fn decode(text: &str) -> Option<String> {
    url::decode(text).filter(|text| !text.contains('\0'))
}

fn unknown(name: &str, may_be_password: bool) -> Error {
    let known: Vec<_> = SUPPORTED.iter().map(|&(known, _)| known).collect();
    let known = known.join(", ");
    Error::invalid(if may_be_password {
        format!("the PostgreSQL URL has an unknown parameter; {ESCAPE}, and use only: {known}")
    } else {
        format!("the PostgreSQL URL has an unknown parameter {name:?}; use only: {known}")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(url: &str, variables: &[(&str, &str)]) -> Result<Parameters> {
        let variable =
            |name: &str| Some(variables.iter().find(|pair| pair.0 == name)?.1.to_owned());
        Parameters::parse(url, variable)
    }

    #[test]
    fn the_query_beats_the_address_which_beats_the_environment() {
        let variables = [("PGUSER", "env"), ("PGDATABASE", "env"), ("PGPASSWORD", "env")];
        let url = "postgres://me@[::1]:1,%2Frun,b:3/path?dbname=a+b%26";
        let parameters = parse(url, &variables).unwrap();
        let values = ["user", "dbname", "password"].map(|name| parameters.get(name).unwrap());
        assert_eq!(values, ["me", "a+b&", "env"]);
        assert_eq!(parameters.list("host"), ["::1", "/run", "b"]);
        assert_eq!(parameters.list("port"), ["1", "", "3"]);
    }

    #[test]
    fn a_variable_that_cannot_be_honoured_is_refused() {
        let error = parse("postgres://", &[("PGSERVICE", "main")]).err().unwrap();
        assert!(error.to_string().contains("unset PGSERVICE"), "{error}");
    }

    #[test]
    fn no_part_of_a_badly_escaped_password_is_shown() {
        for url in [
            "postgres://me:secret/secret@host/db",
            "postgres://me:12/secret@host/db",
            "postgres://me:secret?secret@host/db",
            "postgres://me:12?secret=secret@host/db",
            "postgres://me:a@secret?secret=secret@host/db",
            "postgres://me:secret%ff@host/db",
            "postgres://me:secret",
            "postgres:me:secret@host",
            "postgres://host/db?password=a&secret=secret",
        ] {
            let error = parse(url, &[]).err().unwrap();
            assert!(!error.to_string().contains("secret"), "{url}: {error}");
        }
    }
}
