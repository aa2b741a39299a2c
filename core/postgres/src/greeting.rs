//! The process id that the server gave when it greeted a connection.
//!
//! A pooler makes one up, so the id tells whether the session is the client's own. The driver
//! shows it only inside a cancel request, so one is written to memory and read back.

use std::convert::Infallible;
use std::future::{Ready, ready};
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_postgres::Client;
use tokio_postgres::tls::{ChannelBinding, TlsConnect, TlsStream};

/// What a cancel request starts with, after its length. The process id follows.
const CANCEL_CODE: [u8; 4] = 80_877_102_u32.to_be_bytes();

pub async fn process_id(client: &Client) -> Option<i32> {
    let mut written = Vec::new();
    client.cancel_token().cancel_query_raw(Recorder(&mut written), Unencrypted).await.ok()?;
    let id = written.windows(8).find_map(|bytes| bytes.strip_prefix(&CANCEL_CODE))?;
    Some(i32::from_be_bytes(id.try_into().ok()?))
}

struct Recorder<'a>(&'a mut Vec<u8>);

struct Unencrypted;

impl<'a> TlsConnect<Recorder<'a>> for Unencrypted {
    type Stream = Recorder<'a>;
    type Error = Infallible;
    type Future = Ready<Result<Recorder<'a>, Infallible>>;

    fn connect(self, stream: Recorder<'a>) -> Self::Future {
        ready(Ok(stream))
    }
}

impl TlsStream for Recorder<'_> {
    fn channel_binding(&self) -> ChannelBinding {
        ChannelBinding::none()
    }
}

impl AsyncRead for Recorder<'_> {
    /// Agrees to TLS, which is all that the driver asks.
    fn poll_read(
        self: Pin<&mut Self>,
        _: &mut Context,
        reply: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        reply.put_slice(b"S");
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Recorder<'_> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        _: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.0.extend(bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
