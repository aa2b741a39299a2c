//! A socket, with or without TLS, that one thread may read while another writes.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream, ToSocketAddrs};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection};

use crate::store::patience;
use crate::store::redis::config::Address;
use crate::sync::lock;

/// How often a blocked call looks at its deadline. Setting it once spares every call a system call.
const TICK: Duration = patience::ASK_EVERY;

pub struct Wire {
    socket: TcpStream,
    tls: Option<Mutex<ClientConnection>>,
}

impl Wire {
    pub fn open(
        address: &Address,
        tls: Option<&Arc<ClientConfig>>,
        deadline: Instant,
    ) -> io::Result<Self> {
        let socket = connect(address, deadline)?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(TICK))?;
        socket.set_write_timeout(Some(TICK))?;
        let Some(config) = tls else { return Ok(Self { socket, tls: None }) };
        let name = ServerName::try_from(address.host.clone()).map_err(io::Error::other)?;
        let mut tls = ClientConnection::new(config.clone(), name).map_err(io::Error::other)?;
        while tls.is_handshaking() {
            tls.complete_io(&mut Patient { socket: &socket, deadline })?;
        }
        Ok(Self { socket, tls: Some(Mutex::new(tls)) })
    }

    pub fn until(&self, deadline: Instant) -> Stream<'_> {
        Stream { raw: Patient { socket: &self.socket, deadline }, tls: self.tls.as_ref() }
    }

    /// For a reader that waits until data comes or [`shut_down`](Self::shut_down) is called.
    pub fn stop_ticking(&self) -> io::Result<()> {
        self.socket.set_read_timeout(None)
    }

    pub fn shut_down(&self) {
        // It fails only if the peer has already gone.
        let _ = self.socket.shutdown(Shutdown::Both);
    }

    /// With no reply due, anything to read means that the server has hung up.
    #[cfg(unix)]
    pub fn is_quiet(&self) -> bool {
        let fd = std::os::fd::AsRawFd::as_raw_fd(&self.socket);
        let mut watched = libc::pollfd { fd, events: libc::POLLIN, revents: 0 };
        // SAFETY: the pointer is to one `pollfd`, which outlives the call.
        unsafe { libc::poll(&raw mut watched, 1, 0) == 0 }
    }

    #[cfg(not(unix))]
    pub fn is_quiet(&self) -> bool {
        let peeked = self.socket.set_nonblocking(true).and_then(|()| self.socket.peek(&mut [0]));
        self.socket.set_nonblocking(false).is_ok()
            && peeked.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }
}

fn connect(address: &Address, deadline: Instant) -> io::Result<TcpStream> {
    let candidates: Vec<_> = (address.host.as_str(), address.port).to_socket_addrs()?.collect();
    let mut outcome = Err(ErrorKind::AddrNotAvailable.into());
    for (tried, candidate) in candidates.iter().enumerate() {
        let share =
            deadline.saturating_duration_since(Instant::now()) / (candidates.len() - tried) as u32;
        outcome = TcpStream::connect_timeout(candidate, share.max(Duration::from_millis(1)));
        if outcome.is_ok() {
            break;
        }
    }
    outcome
}

/// Goes on after ticks and signals, until the deadline or until the caller gives up.
struct Patient<'a> {
    socket: &'a TcpStream,
    deadline: Instant,
}

impl Patient<'_> {
    fn persist(&self, mut call: impl FnMut(&TcpStream) -> io::Result<usize>) -> io::Result<usize> {
        use ErrorKind::{Interrupted, TimedOut, WouldBlock};
        loop {
            match call(self.socket) {
                Err(error) if matches!(error.kind(), Interrupted | TimedOut | WouldBlock) => {
                    if Instant::now() >= self.deadline {
                        return Err(TimedOut.into());
                    }
                    patience::check().map_err(|_| io::Error::other("the call was interrupted"))?;
                }
                outcome => return outcome,
            }
        }
    }
}

impl Read for Patient<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.persist(|mut socket| socket.read(buffer))
    }
}

impl Write for Patient<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.persist(|mut socket| socket.write(bytes))
    }

    fn write_vectored(&mut self, parts: &[io::IoSlice]) -> io::Result<usize> {
        self.persist(|mut socket| socket.write_vectored(parts))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub struct Stream<'a> {
    raw: Patient<'a>,
    tls: Option<&'a Mutex<ClientConnection>>,
}

impl Stream<'_> {
    /// After an error, the end of `bytes` has not been sent.
    pub fn send(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        let Some(tls) = self.tls else { return self.raw.write_all(bytes) };
        let mut tls = lock(tls);
        while !bytes.is_empty() {
            bytes = &bytes[tls.writer().write(bytes)?..];
            while tls.wants_write() {
                tls.write_tls(&mut self.raw)?;
            }
        }
        Ok(())
    }
}

impl Read for Stream<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(tls) = self.tls else { return self.raw.read(buffer) };
        loop {
            match lock(tls).reader().read(buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                outcome => return outcome,
            }
            // Waits without the lock, which a writer may need meanwhile.
            self.raw.persist(|socket| socket.peek(&mut [0]))?;
            let mut tls = lock(tls);
            tls.read_tls(&mut self.raw)?;
            tls.process_new_packets()
                .map_err(|error| io::Error::new(ErrorKind::InvalidData, error))?;
        }
    }
}
