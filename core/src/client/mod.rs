//! The public API. It checks arguments, then leaves storage to the store and decisions to the rules.

mod admin;
mod combiner;
pub(crate) mod holders;
mod inspect;
mod lease;
mod letters;
mod publish;
mod settle;
mod shared;
pub mod tooling;
mod upkeep;

use std::fmt;
use std::sync::Arc;

pub(crate) use self::lease::Leased;
use self::shared::Shared;
pub use crate::store::Interrupt;
use crate::store::patience;
use crate::{Capabilities, ConnectOptions, Result, pool};

/// Connects to `url` with the default options.
pub fn connect(url: &str) -> Result<Client> {
    Client::connect(ConnectOptions::new().url(url))
}

/// A connection to one back end. Clones share it, and any thread may use one.
///
/// Every call blocks until the back end has answered.
#[derive(Clone)]
pub struct Client {
    shared: Arc<Shared>,
}

impl Client {
    /// Opens the back end, and sets it up on first use.
    pub fn connect(options: ConnectOptions) -> Result<Self> {
        Ok(Self { shared: Arc::new(Shared::open(options)?) })
    }

    /// What this back end can do.
    pub fn capabilities(&self) -> Result<Capabilities> {
        Ok(self.shared.enter()?.capabilities())
    }

    /// Drains consumers, ends waiting leases, lets running calls finish and frees the connection,
    /// for all clones. Later calls fail as `closed`. Open leases last until their deadlines.
    pub fn close(&self) {
        if patience::is_inside_a_call() {
            let client = self.clone();
            return pool::spawn(move || client.close());
        }
        self.holders().stop_all();
        self.shared.close();
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").finish_non_exhaustive()
    }
}
