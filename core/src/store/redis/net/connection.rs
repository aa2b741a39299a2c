//! One logged-in connection to one server.

use std::io::{self, Read};
use std::sync::Arc;
use std::time::{Duration, Instant};

use redis::{Cmd, Parser, RedisError, Value, cmd};
use rustls::ClientConfig;

use super::failure::{Attempt, Failure};
use super::wire::{Stream, Wire};
use crate::store::redis::config::{Address, Login};
use crate::time::CENTURY;
use crate::{Error, ErrorCode};

/// A server that says nothing for this long may have been replaced, so its successor is looked for.
const CONNECT_WITHIN: Duration = Duration::from_secs(5);

pub struct Connection {
    address: Address,
    wire: Arc<Wire>,
    parser: Parser,
    deadline: Instant,
    reusable: bool,
}

impl Connection {
    pub fn open(
        address: &Address,
        login: &Login,
        tls: Option<&Arc<ClientConfig>>,
        deadline: Instant,
    ) -> Attempt<Self> {
        let soon = deadline.min(Instant::now() + CONNECT_WITHIN);
        let wire = Wire::open(address, tls, soon).map_err(|error| {
            refused_tls(address, &error).unwrap_or_else(|| {
                Failure::Unreachable(format!("cannot connect to Redis at {address}: {error}"))
            })
        })?;
        let (address, wire) = (address.clone(), Arc::new(wire));
        let mut connection =
            Self { address, wire, parser: Parser::new(), deadline: soon, reusable: true };
        connection.log_in(login).map_err(Failure::harmless)?;
        connection.deadline = deadline;
        Ok(connection)
    }

    /// Always makes a round trip, so that a server that turns us away does so before a real call.
    fn log_in(&mut self, login: &Login) -> Attempt<()> {
        if login.username.is_some() || login.password.is_some() {
            let password = login.password.as_deref().unwrap_or_default();
            match self.call(cmd("AUTH").arg(login.username.as_deref()).arg(password)) {
                // The server's own words may quote the password.
                Err(Failure::Final(error)) if self.reusable => {
                    let hint = match error.code() {
                        ErrorCode::Unauthorized => "check them in the URL",
                        _ => "it may have no password set",
                    };
                    let message =
                        format!("Redis at {} refused the user or password; {hint}", self.address);
                    return Err(Error::new(ErrorCode::Unauthorized, message).into());
                }
                outcome => outcome?,
            };
        } else {
            self.call(&cmd("PING"))?;
        }
        if login.database != 0 {
            self.call(cmd("SELECT").arg(login.database))?;
        }
        Ok(())
    }

    pub fn address(&self) -> &Address {
        &self.address
    }

    pub fn set_deadline(&mut self, deadline: Instant) {
        self.deadline = deadline;
    }

    pub fn is_reusable(&self) -> bool {
        self.reusable
    }

    pub fn is_quiet(&self) -> bool {
        self.wire.is_quiet()
    }

    pub fn call(&mut self, command: &Cmd) -> Attempt<Value> {
        self.reusable = false;
        if let Err(unsent) = send(&self.wire, &self.address, command, self.deadline) {
            // A server that hangs up may have said why.
            let last_words = if self.is_quiet() { None } else { self.receive().err() };
            self.reusable = false;
            return Err(last_words
                .filter(|why| matches!(why, Failure::Final(_)))
                .unwrap_or(unsent));
        }
        let reply = self.receive();
        // After READONLY too a new connection is wanted: the name may now lead to another server.
        self.reusable &= !matches!(reply, Err(Failure::Unreachable(_)));
        reply
    }

    pub fn receive(&mut self) -> Attempt<Value> {
        let mut source = Source { stream: self.wire.until(self.deadline), error: None };
        let reply = self.parser.parse_value(&mut source);
        self.reusable = reply.is_ok();
        match reply.map_err(|error| self.lost(&error, source.error))? {
            Value::ServerError(error) => Err(Failure::from_server(&self.address, &error)),
            value => Ok(value),
        }
    }

    /// From now on [`receive`](Self::receive) waits for as long as the sender lives.
    pub fn split(&mut self) -> Attempt<Sender> {
        self.deadline = Instant::now() + CENTURY;
        self.wire.stop_ticking().map_err(|error| Failure::Unreachable(error.to_string()))?;
        Ok(Sender { address: self.address.clone(), wire: self.wire.clone() })
    }

    fn lost(&self, error: &RedisError, cause: Option<io::Error>) -> Failure {
        let address = &self.address;
        let refusal = cause.as_ref().and_then(|cause| refused_tls(address, cause));
        let cause = cause.map_or_else(|| error.to_string(), |cause| cause.to_string());
        refusal
            .unwrap_or_else(|| Failure::Lost(format!("no reply from Redis at {address}: {cause}")))
    }
}

/// Keeps the error that ended a read, which the parser does not give back.
struct Source<'a> {
    stream: Stream<'a>,
    error: Option<io::Error>,
}

impl Read for Source<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.stream.read(buffer).map_err(|error| self.error.insert(error).kind().into())
    }
}

/// Writes to a connection that another thread reads. Dropping it ends the connection.
pub struct Sender {
    address: Address,
    wire: Arc<Wire>,
}

impl Sender {
    pub fn send(&self, command: &Cmd) -> Attempt<()> {
        send(&self.wire, &self.address, command, Instant::now() + CONNECT_WITHIN)
    }
}

impl Drop for Sender {
    fn drop(&mut self) {
        self.wire.shut_down();
    }
}

/// The server runs a command only once it has all of it.
fn send(wire: &Wire, address: &Address, command: &Cmd, deadline: Instant) -> Attempt<()> {
    let sent = wire.until(deadline).send(&command.get_packed_command());
    sent.map_err(|error| {
        Failure::Unreachable(format!("cannot write to Redis at {address}: {error}"))
    })
}

/// Certificates are checked before any command runs.
fn refused_tls(address: &Address, error: &io::Error) -> Option<Failure> {
    use rustls::AlertDescription::{
        BadCertificate, CertificateExpired, CertificateRequired, UnknownCA,
    };
    let advice = match error.get_ref()?.downcast_ref::<rustls::Error>()? {
        rustls::Error::InvalidCertificate(_) => {
            "check the host's name, and name its authority with `tls_ca`"
        }
        rustls::Error::AlertReceived(
            BadCertificate | CertificateExpired | CertificateRequired | UnknownCA,
        ) => "give a client certificate that it accepts with `tls_cert` and `tls_key`",
        _ => return None,
    };
    let message = format!("TLS with Redis at {address} failed ({error}); {advice}");
    Some(Error::new(ErrorCode::Unauthorized, message).into())
}
