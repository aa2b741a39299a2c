//! One logged-in connection to one server.

use std::io::{self, BufReader, Read};
use std::sync::Arc;
use std::time::{Duration, Instant};

use redis::{Cmd, Value, cmd};
use rustls::ClientConfig;

use super::failure::{Attempt, Failure};
use super::resp::read_reply;
use super::wire::Wire;
use crate::store::redis::config::{Address, Login};
use crate::time::CENTURY;
use crate::{Error, ErrorCode};

/// A server that says nothing for this long may have been replaced, so its successor is looked for.
const CONNECT_WITHIN: Duration = Duration::from_secs(5);

/// Holds a lease of a hundred small messages, which then takes one read.
const READ_BUFFER: usize = 32 << 10;

pub struct Connection {
    address: Address,
    replies: BufReader<Source>,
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
        let source = Source { wire: Arc::new(wire), deadline: soon };
        let replies = BufReader::with_capacity(READ_BUFFER, source);
        let mut connection = Self { address: address.clone(), replies, reusable: true };
        connection.log_in(login).map_err(Failure::harmless)?;
        connection.set_deadline(deadline);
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
        self.replies.get_mut().deadline = deadline;
    }

    pub fn is_reusable(&self) -> bool {
        self.reusable
    }

    pub fn is_quiet(&self) -> bool {
        self.replies.get_ref().wire.is_quiet()
    }

    pub fn call(&mut self, command: &Cmd) -> Attempt<Value> {
        self.call_packed(&command.get_packed_command())
    }

    pub fn call_packed(&mut self, command: &[u8]) -> Attempt<Value> {
        self.reusable = false;
        let Source { wire, deadline } = self.replies.get_ref();
        if let Err(unsent) = send(wire, &self.address, command, *deadline) {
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
        let reply = read_reply(&mut self.replies);
        self.reusable = reply.is_ok();
        match reply.map_err(|error| self.lost(&error))? {
            Value::ServerError(error) => Err(Failure::from_server(&self.address, &error)),
            value => Ok(value),
        }
    }

    /// From now on [`receive`](Self::receive) waits for as long as the sender lives.
    pub fn split(&mut self) -> Attempt<Sender> {
        self.set_deadline(Instant::now() + CENTURY);
        let wire = self.replies.get_ref().wire.clone();
        wire.stop_ticking().map_err(|error| Failure::Unreachable(error.to_string()))?;
        Ok(Sender { address: self.address.clone(), wire })
    }

    fn lost(&self, cause: &io::Error) -> Failure {
        let address = &self.address;
        refused_tls(address, cause)
            .unwrap_or_else(|| Failure::Lost(format!("no reply from Redis at {address}: {cause}")))
    }
}

struct Source {
    wire: Arc<Wire>,
    deadline: Instant,
}

impl Read for Source {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.wire.until(self.deadline).read(buffer)
    }
}

/// Writes to a connection that another thread reads. Dropping it ends the connection.
pub struct Sender {
    address: Address,
    wire: Arc<Wire>,
}

impl Sender {
    pub fn send(&self, command: &Cmd) -> Attempt<()> {
        let deadline = Instant::now() + CONNECT_WITHIN;
        send(&self.wire, &self.address, &command.get_packed_command(), deadline)
    }
}

impl Drop for Sender {
    fn drop(&mut self) {
        self.wire.shut_down();
    }
}

/// The server runs a command only once it has all of it.
fn send(wire: &Wire, address: &Address, command: &[u8], deadline: Instant) -> Attempt<()> {
    let sent = wire.until(deadline).send(command);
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
