//! Reads a Redis URL. No error quotes a part that could be a piece of a password.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use percent_encoding::percent_decode_str;

use crate::{Error, Result};

const PARAMETERS: &str =
    "prefix, tls_ca, tls_cert, tls_key, sentinel_username and sentinel_password";

pub struct Config {
    pub mode: Mode,
    /// The server, some nodes of the Cluster, or the Sentinels.
    pub addresses: Vec<Address>,
    pub login: Login,
    pub prefix: String,
    pub tls: Option<TlsFiles>,
}

pub enum Mode {
    Single,
    Cluster,
    Sentinel { service: String, login: Login },
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

#[derive(Default)]
pub struct Login {
    pub username: Option<Vec<u8>>,
    pub password: Option<Vec<u8>>,
    pub database: u32,
}

pub struct TlsFiles {
    /// Replaces the system's authorities.
    pub authorities: Option<PathBuf>,
    /// A certificate and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
}

impl Config {
    pub fn parse(url: &str) -> Result<Self> {
        let (scheme, rest) =
            url.split_once("://").ok_or_else(|| bad("must begin like redis://"))?;
        let scheme = scheme.to_ascii_lowercase();
        let (transport, kind) = scheme.split_once('+').unwrap_or((&scheme, ""));
        let (authority, rest) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        if rest.contains('@') || url.contains('#') {
            return Err(bad(
                "has a stray @, /, ? or #; percent-encode those in passwords and values",
            ));
        }
        let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (user, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (username, password) = user.split_once(':').unwrap_or((user, ""));
        let mut path = path.split('/').filter(|segment| !segment.is_empty());
        let mut parameters = Parameters::parse(query)?;

        let mode = match kind {
            "cluster" => Mode::Cluster,
            "sentinel" => {
                let example =
                    "needs the service's name, as in redis+sentinel://host:26379/mymaster";
                let service = text(path.next().ok_or_else(|| bad(example))?)?;
                let username = parameters.take("sentinel_username").and_then(secret);
                let password = parameters.take("sentinel_password").and_then(secret);
                Mode::Sentinel { service, login: Login { username, password, database: 0 } }
            }
            _ => Mode::Single,
        };
        let database = match (path.next().map(str::parse), path.next()) {
            (None, _) => 0,
            (Some(Ok(database)), None) => database,
            _ => return Err(bad("must end its path with a database number, as in redis://host/0")),
        };
        let port = if matches!(mode, Mode::Sentinel { .. }) { 26379 } else { 6379 };
        let addresses: Vec<_> =
            hosts.split(',').map(|host| Address::parse(host, port)).collect::<Result<_>>()?;
        match mode {
            Mode::Single if addresses.len() > 1 => {
                return Err(bad("names several hosts; use redis+cluster:// or redis+sentinel://"));
            }
            Mode::Cluster if database != 0 => {
                return Err(bad(
                    "names a database, and a Cluster has only 0; use `prefix` instead",
                ));
            }
            _ => {}
        }

        let prefix = text(parameters.take("prefix").unwrap_or("ackline"))?;
        if prefix.is_empty() || prefix.chars().any(|c| c.is_control() || c == '{' || c == '}') {
            return Err(bad(
                "needs a `prefix` that is not empty and has no braces or control characters",
            ));
        }
        let tls = (transport == "rediss").then(|| TlsFiles::parse(&mut parameters)).transpose()?;
        parameters.refuse_the_rest()?;
        let login = Login { username: secret(username), password: secret(password), database };
        Ok(Self { mode, addresses, login, prefix, tls })
    }
}

impl TlsFiles {
    fn parse(parameters: &mut Parameters) -> Result<Self> {
        let mut path =
            |name| parameters.take(name).map(|value| text(value).map(PathBuf::from)).transpose();
        let identity = match (path("tls_cert")?, path("tls_key")?) {
            (Some(certificate), Some(key)) => Some((certificate, key)),
            (None, None) => None,
            _ => return Err(bad("needs both `tls_cert` and `tls_key`, or neither")),
        };
        Ok(Self { authorities: path("tls_ca")?, identity })
    }
}

impl Address {
    fn parse(text: &str, default_port: u16) -> Result<Self> {
        let wrong = || bad("needs hosts like example.com, example.com:6379 or [::1]:6379");
        let (host, port) = match text.strip_prefix('[') {
            Some(bracketed) => bracketed.split_once(']').ok_or_else(wrong)?,
            None => text.split_at(text.find(':').unwrap_or(text.len())),
        };
        let port = match port.strip_prefix(':') {
            Some(digits) => digits.parse().map_err(|_| wrong())?,
            None if port.is_empty() => default_port,
            None => return Err(wrong()),
        };
        if host.is_empty() || !host.chars().all(|c| c.is_ascii_alphanumeric() || "-._:".contains(c))
        {
            return Err(wrong());
        }
        Ok(Self { host: host.to_owned(), port })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

struct Parameters<'a> {
    values: BTreeMap<&'a str, &'a str>,
    has_password: bool,
}

impl<'a> Parameters<'a> {
    fn parse(query: &'a str) -> Result<Self> {
        let mut values = BTreeMap::new();
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) =
                pair.split_once('=').ok_or_else(|| bad("has a parameter with no `=`"))?;
            if values.insert(name, value).is_some() {
                return Err(bad("has the same parameter twice"));
            }
        }
        Ok(Self { values, has_password: query.contains("password=") })
    }

    fn take(&mut self, name: &str) -> Option<&'a str> {
        self.values.remove(name)
    }

    fn refuse_the_rest(self) -> Result<()> {
        let Some(&name) = self.values.keys().next() else { return Ok(()) };
        Err(bad(&match name {
            "tls_ca" | "tls_cert" | "tls_key" => {
                format!("has `{name}` but no TLS; begin it with rediss")
            }
            "sentinel_username" | "sentinel_password" => {
                format!("has `{name}` but is not redis+sentinel://")
            }
            _ if self.has_password => format!("has an unknown parameter; there are {PARAMETERS}"),
            _ => format!("has the unknown parameter {name:?}; there are {PARAMETERS}"),
        }))
    }
}

fn secret(encoded: &str) -> Option<Vec<u8>> {
    (!encoded.is_empty()).then(|| percent_decode_str(encoded).collect())
}

fn text(encoded: &str) -> Result<String> {
    let decoded = percent_decode_str(encoded).decode_utf8();
    Ok(decoded.map_err(|_| bad("has a percent-encoded value that is not UTF-8"))?.into_owned())
}

fn bad(problem: &str) -> Error {
    Error::invalid(format!("the Redis URL {problem}"))
}
