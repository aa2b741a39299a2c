//! Makes a server on loopback seem far away: `delaying-proxy PORT` relays to that port, adding 1 ms
//! each way. It prints its own port, and ends when its input does.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

const DELAY: Duration = Duration::from_millis(1);
const READ_BYTES: usize = 64 << 10;
/// The reads that may be on their way at once, in one direction of one connection.
const READS_IN_FLIGHT: usize = 64;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let port: u16 = std::env::args().nth(1).ok_or("give the server's port")?.parse()?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    println!("{}", listener.local_addr()?.port());
    thread::spawn(move || {
        for client in listener.incoming() {
            if let Err(error) = client.and_then(|client| connect(client, port)) {
                eprintln!("the proxy dropped a connection: {error}");
            }
        }
    });
    io::copy(&mut io::stdin(), &mut io::sink())?;
    Ok(())
}

fn connect(client: TcpStream, port: u16) -> io::Result<()> {
    let server = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    relay(client.try_clone()?, server.try_clone()?)?;
    relay(server, client)
}

/// Reading goes on while earlier bytes wait, so that a long reply is delayed once and not per read.
fn relay(mut from: TcpStream, mut to: TcpStream) -> io::Result<()> {
    to.set_nodelay(true)?;
    let (sender, on_the_way) = mpsc::sync_channel::<(Instant, Vec<u8>)>(READS_IN_FLIGHT);
    thread::spawn(move || {
        let mut buffer = vec![0; READ_BYTES];
        while let Ok(size @ 1..) = from.read(&mut buffer)
            && sender.send((Instant::now() + DELAY, buffer[..size].to_vec())).is_ok()
        {}
    });
    thread::spawn(move || {
        let relayed = on_the_way.iter().try_for_each(|(due, bytes)| {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            to.write_all(&bytes)
        });
        to.shutdown(Shutdown::Both).and(relayed)
    });
    Ok(())
}
