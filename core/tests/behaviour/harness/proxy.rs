//! A loopback proxy in front of a case's server, which counts round trips and can change bytes.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use super::{Client, World};

/// A reply is held until the server has been silent for this long. The answers to a pipeline of
/// requests then reach the client together, as they do over a real network.
const SILENCE: Duration = Duration::from_millis(10);

pub struct Proxy {
    url: String,
    address: SocketAddr,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    replies: AtomicUsize,
    reply_bytes: AtomicUsize,
    change: Mutex<Option<Change>>,
    stopped: AtomicBool,
}

type Change = Box<dyn Fn(&mut [u8]) + Send>;

/// What some calls cost.
#[derive(Debug)]
pub struct Cost {
    pub round_trips: usize,
    pub bytes_read: usize,
}

impl Proxy {
    pub fn before(w: &World) -> Self {
        let mut url = url::Url::parse(&w.url).unwrap();
        let server = url.socket_addrs(|| None).unwrap()[0];
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        url.set_port(Some(address.port())).unwrap();
        let state = Arc::new(State::default());
        let shared = state.clone();
        thread::spawn(move || {
            for client in listener.incoming().take_while(|_| !shared.stopped.load(SeqCst)) {
                relay(client.unwrap(), TcpStream::connect(server).unwrap(), &shared);
            }
        });
        Self { url: url.into(), address, state }
    }

    /// A client that talks through it, on the case's virtual time.
    pub fn client(&self, w: &World) -> Client {
        Client::connect(w.options().url(&self.url)).unwrap()
    }

    /// Lets `change` alter every request from now on.
    pub fn change_requests(&self, change: impl Fn(&mut [u8]) + Send + 'static) {
        *self.state.change.lock().unwrap() = Some(Box::new(change));
    }

    pub fn cost_of(&self, calls: impl FnOnce()) -> Cost {
        // The reply to a request that nobody waited for may still be on its way.
        thread::sleep(3 * SILENCE);
        self.state.replies.store(0, SeqCst);
        self.state.reply_bytes.store(0, SeqCst);
        calls();
        let State { replies, reply_bytes, .. } = &*self.state;
        Cost { round_trips: replies.load(SeqCst), bytes_read: reply_bytes.load(SeqCst) }
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.state.stopped.store(true, SeqCst);
        let _ = TcpStream::connect(self.address);
    }
}

fn relay(client: TcpStream, server: TcpStream, state: &Arc<State>) {
    client.set_nodelay(true).unwrap();
    server.set_nodelay(true).unwrap();
    let requests = Arc::new((client, server, state.clone()));
    let replies = requests.clone();
    thread::spawn(move || {
        let ((client, server, state), mut buffer) = (&*requests, vec![0; 1 << 16]);
        while let Ok(size @ 1..) = (&*client).read(&mut buffer) {
            state.change.lock().unwrap().iter().for_each(|change| change(&mut buffer[..size]));
            let _ = (&*server).write_all(&buffer[..size]);
        }
        let _ = server.shutdown(Shutdown::Write);
    });
    thread::spawn(move || {
        let (client, server, state) = &*replies;
        while let Some(reply) = read_until_silence(server) {
            state.replies.fetch_add(1, SeqCst);
            state.reply_bytes.fetch_add(reply.len(), SeqCst);
            let _ = (&*client).write_all(&reply);
        }
        let _ = client.shutdown(Shutdown::Both);
    });
}

/// `None` once the server has closed the connection.
fn read_until_silence(mut server: &TcpStream) -> Option<Vec<u8>> {
    let (mut reply, mut buffer) = (Vec::new(), vec![0; 1 << 16]);
    server.set_read_timeout(None).ok()?;
    while let Ok(size @ 1..) = server.read(&mut buffer) {
        reply.extend(&buffer[..size]);
        server.set_read_timeout(Some(SILENCE)).ok()?;
    }
    (!reply.is_empty()).then_some(reply)
}
