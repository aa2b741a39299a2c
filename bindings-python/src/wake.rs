//! A connected pair of sockets, one of which an event loop can watch.

pub use self::system::{Socket, descriptor, pair};

#[cfg(unix)]
mod system {
    use std::os::fd::AsRawFd;
    pub use std::os::unix::net::UnixStream as Socket;

    pub fn pair() -> std::io::Result<(Socket, Socket)> {
        Socket::pair()
    }

    pub fn descriptor(socket: &Socket) -> u64 {
        socket.as_raw_fd() as u64
    }
}

#[cfg(windows)]
mod system {
    pub use std::net::TcpStream as Socket;
    use std::net::{Ipv4Addr, TcpListener};
    use std::os::windows::io::AsRawSocket;

    pub fn pair() -> std::io::Result<(Socket, Socket)> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let writer = Socket::connect(listener.local_addr()?)?;
        writer.set_nodelay(true)?;
        loop {
            // Another program may have connected first.
            let (reader, peer) = listener.accept()?;
            if peer == writer.local_addr()? {
                return Ok((writer, reader));
            }
        }
    }

    pub fn descriptor(socket: &Socket) -> u64 {
        socket.as_raw_socket()
    }
}
