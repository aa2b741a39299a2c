//! Reads a Redis URL. No error quotes a part that could be a piece of a password.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use percent_encoding::percent_decode_str;

use ackline_backend::url::{Parts, decode};
use ackline_rules::{Error, Result};

const PARAMETERS: &str =
    "prefix, pool_size, tls_ca, tls_cert, tls_key, sentinel_username and sentinel_password";

const DEFAULT_POOL_SIZE: u32 = 32;

pub struct Config {
    pub mode: Mode,
    /// The server, some nodes of the Cluster, or the Sentinels.
    pub addresses: Vec<Address>,
    pub login: Login,
    pub prefix: String,
    /// The most connections for calls to each server.
    pub pool_size: u32,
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
        let parts = Parts::of(url).ok_or_else(|| bad("must begin like redis://"))?;
        let scheme = parts.scheme.to_ascii_lowercase();
        let (transport, kind) = scheme.split_once('+').unwrap_or((&scheme, ""));
        if parts.path.contains('@') || parts.query.contains('@') || url.contains('#') {
            return Err(bad(
                "has a stray @, /, ? or #; percent-encode those in passwords and values",
            ));
        }
        let (username, password) = parts.user_and_password();
        let mut path = parts.path.split('/').filter(|segment| !segment.is_empty());
        let mut parameters = Parameters::parse(parts)?;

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
        let addresses: Vec<_> = parts
            .addresses()
            .map(|(host, given)| Address::new(host, given, port))
            .collect::<Result<_>>()?;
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
        let pool_size = parameters.take("pool_size").map_or(Ok(DEFAULT_POOL_SIZE), str::parse);
        let Ok(pool_size @ 1..) = pool_size else {
            return Err(bad("needs a `pool_size` that is a whole number, at least 1"));
        };
        let tls = (transport == "rediss").then(|| TlsFiles::parse(&mut parameters)).transpose()?;
        parameters.refuse_the_rest()?;
        let login = Login { username: secret(username), password: secret(password), database };
        Ok(Self { mode, addresses, login, prefix, pool_size, tls })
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
    fn new(host: &str, port: Option<&str>, default_port: u16) -> Result<Self> {
        let wrong = || bad("needs hosts like example.com, example.com:6379 or [::1]:6379");
        let port = port.map_or(Ok(default_port), str::parse).map_err(|_| wrong())?;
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
    fn parse(url: Parts<'a>) -> Result<Self> {
        let mut values = BTreeMap::new();
        for (name, value) in url.parameters() {
            let value = value.ok_or_else(|| bad("has a parameter with no `=`"))?;
            if values.insert(name, value).is_some() {
                return Err(bad("has the same parameter twice"));
            }
        }
        Ok(Self { values, has_password: url.query.contains("password=") })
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
    decode(encoded).ok_or_else(|| bad("has a percent-encoded value that is not UTF-8"))
}

fn bad(problem: &str) -> Error {
    Error::invalid(format!("the Redis URL {problem}"))
}
