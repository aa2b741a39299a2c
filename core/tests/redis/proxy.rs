//! A loopback proxy that can lose a reply after the server has acted.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;

use crate::server::Server;

pub struct Proxy {
    port: u16,
    plan: Arc<Mutex<Option<&'static str>>>,
    stopped: Arc<AtomicBool>,
}

impl Proxy {
    pub fn start(server: &Server) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let proxy = Self { port, plan: Arc::default(), stopped: Arc::default() };
        let (plan, stopped, upstream) =
            (proxy.plan.clone(), proxy.stopped.clone(), server.address());
        thread::spawn(move || {
            for client in listener.incoming().take_while(|_| !stopped.load(SeqCst)) {
                relay(client.unwrap(), TcpStream::connect(&upstream).unwrap(), plan.clone());
            }
        });
        proxy
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// Hangs up in place of answering the next request that contains `text`.
    pub fn lose_reply_to(&self, text: &'static str) {
        *self.plan.lock().unwrap() = Some(text);
    }

    pub fn has_lost_it(&self) -> bool {
        self.plan.lock().unwrap().is_none()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.stopped.store(true, SeqCst);
        TcpStream::connect(("127.0.0.1", self.port)).unwrap();
    }
}

fn relay(client: TcpStream, server: TcpStream, plan: Arc<Mutex<Option<&'static str>>>) {
    let doomed = Arc::new(AtomicBool::new(false));
    let is_doomed = doomed.clone();
    copy(server.try_clone().unwrap(), client.try_clone().unwrap(), move |_| {
        !is_doomed.load(SeqCst)
    });
    copy(client, server, move |request| {
        let request = String::from_utf8_lossy(request);
        if plan.lock().unwrap().take_if(|text| request.contains(*text)).is_some() {
            doomed.store(true, SeqCst);
        }
        true
    });
}

fn copy(mut from: TcpStream, mut to: TcpStream, passes: impl Fn(&[u8]) -> bool + Send + 'static) {
    thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(size @ 1..) = from.read(&mut buffer) {
            if !passes(&buffer[..size]) || to.write_all(&buffer[..size]).is_err() {
                break;
            }
        }
        let _ = to.shutdown(Shutdown::Both);
    });
}
