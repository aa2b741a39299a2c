//! The async client's connection and its end.

use std::fmt;

use ackline_backend::Driver;
use ackline_rules::{Capabilities, Result};

use super::reply::reply;
use crate::call::connection::drained;
use crate::client;
use crate::connect_options::ConnectOptions;

/// A connection to one back end, whose calls are futures. Clones share it.
///
/// Each call means what the blocking [`Client`](crate::Client)'s call of the same name does.
pub struct Client<D>(pub(super) client::Client<D>);

impl<D: Driver> Client<D> {
    /// Opens the back end, and sets it up on first use.
    pub async fn connect(options: ConnectOptions) -> Result<Self> {
        reply(|done| client::Client::connect_later(options, done)).await.map(Self)
    }

    /// What this back end can do. It does no I/O.
    pub fn capabilities(&self) -> Result<Capabilities> {
        self.0.capabilities()
    }

    /// The same connection with blocking calls, for code that runs outside the runtime.
    pub fn blocking(&self) -> &client::Client<D> {
        &self.0
    }

    /// Drains consumers, ends waiting leases, lets running calls finish and frees the connection,
    /// for all clones. Later calls fail as `closed`. Open leases last until their deadlines.
    pub async fn close(&self) {
        let connection = &self.0.connection;
        // Awaited in the caller's own task, where a consumer can tell if that is its handler.
        drained(connection.consumers.drain_all()).await;
        connection.transactions.close().await;
        drop(reply(|done| connection.entrance.clone().close_later(|| done(Ok(())))).await);
    }

    /// Makes a blocking call on one of the client's threads.
    pub(super) async fn run<T: Send + 'static>(
        &self,
        call: impl FnOnce(&client::Client<D>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        reply(|done| self.0.run_later(call, done)).await
    }
}

impl<D> From<client::Client<D>> for Client<D> {
    fn from(client: client::Client<D>) -> Self {
        client.connection.close_in_background_on_drop();
        Self(client)
    }
}

impl<D> Clone for Client<D> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<D> fmt::Debug for Client<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
