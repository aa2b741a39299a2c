//! librdkafka's handles, freed where that holds up no caller.

use std::ops::Deref;

use ackline_backend::threads::HOUSEKEEPING;
use ackline_rules::Result;
use rdkafka::config::FromClientConfigAndContext;
use rdkafka::{ClientConfig, ClientContext};

use crate::errors;

/// A producer, consumer or admin client. Destroying one can block while the broker is down, so
/// dropping this leaves that to another thread.
pub struct Handle<T: Send + 'static>(Option<T>);

impl<T: Send + 'static> Handle<T> {
    pub fn new<C: ClientContext>(config: &ClientConfig, context: C) -> Result<Self>
    where
        T: FromClientConfigAndContext<C>,
    {
        let client = config.create_with_context(context);
        Ok(Self(Some(client.map_err(|error| errors::from_kafka("start", &error))?)))
    }
}

impl<T: Send + 'static> Deref for Handle<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("only dropping takes the client")
    }
}

impl<T: Send + 'static> Drop for Handle<T> {
    fn drop(&mut self) {
        let client = self.0.take();
        HOUSEKEEPING.spawn(move || drop(client));
    }
}
