//! Acks that follow a record, and offsets tracked for the user's own source. None of it does I/O.

use ackline::Client;
use ackline_bridge::{self as bridge, Ended};
use napi::Result;
use napi::bindgen_prelude::{ClassInstance, External};
use napi_derive::napi;

use crate::guarded;

/// One branch of an ack.
#[napi]
pub struct Branch {
    inner: bridge::Ack,
}

/// What ending a branch did.
#[napi(object, object_from_js = false)]
pub struct Ending {
    pub was_open: bool,
    /// The callbacks that are now due.
    pub completed: Vec<Completion>,
    /// The branches that replace it.
    pub branches: Vec<Branch>,
}

#[napi(object)]
pub struct Completion {
    pub callback: f64,
    pub ok: bool,
}

#[napi]
impl Branch {
    #[napi(constructor)]
    pub fn new(callback: f64) -> Self {
        Self { inner: bridge::Ack::new(callback as u64) }
    }

    #[napi]
    pub fn of(client: &External<Client>, receipt: String) -> Result<Branch, &'static str> {
        guarded(|| Ok(Self { inner: bridge::Ack::of(client, receipt.parse()?, false)? }))
    }

    #[napi]
    pub fn join(branches: Vec<ClassInstance<Branch>>) -> Result<Branch, &'static str> {
        let acks: Vec<_> = branches.iter().map(|branch| &branch.inner).collect();
        guarded(|| Ok(Self { inner: bridge::Ack::join(&acks)? }))
    }

    #[napi]
    pub fn branch(&self) -> Result<Branch, &'static str> {
        guarded(|| Ok(Self { inner: self.inner.branch()? }))
    }

    #[napi]
    pub fn fanout(&self, count: f64) -> Result<Ending, &'static str> {
        guarded(|| self.inner.fanout(count).map(|(acks, ended)| ending(ended, acks)))
    }

    #[napi]
    pub fn done(&self) -> Result<Ending, &'static str> {
        guarded(|| Ok(ending(self.inner.done(), Vec::new())))
    }

    #[napi]
    pub fn fail(&self, reason: Option<String>) -> Result<Ending, &'static str> {
        guarded(|| Ok(ending(self.inner.fail(reason), Vec::new())))
    }

    #[napi]
    pub fn abandon(&self) -> Result<Ending, &'static str> {
        guarded(|| Ok(ending(self.inner.abandon(), Vec::new())))
    }
}

fn ending(ended: Ended, acks: Vec<bridge::Ack>) -> Ending {
    let completion = |(callback, ok)| Completion { callback: callback as f64, ok };
    Ending {
        was_open: ended.was_open,
        completed: ended.completed.into_iter().map(completion).collect(),
        branches: acks.into_iter().map(|inner| Branch { inner }).collect(),
    }
}

#[napi]
pub fn lease_lost(client: &External<Client>, receipt: String) -> Result<bool, &'static str> {
    guarded(|| Ok(bridge::lease_lost(client, &receipt.parse()?)))
}

#[napi]
#[derive(Default)]
pub struct Offsets {
    inner: bridge::Offsets,
}

#[napi]
impl Offsets {
    #[napi(constructor)]
    pub fn new() -> Self {
        Self::default()
    }

    #[napi]
    pub fn track(&self, offset: i64, partition: i64) -> Result<(), &'static str> {
        guarded(|| self.inner.track(offset, partition))
    }

    #[napi]
    pub fn ack(&self, offset: i64, partition: i64) -> Result<Option<i64>, &'static str> {
        guarded(|| self.inner.ack(offset, partition))
    }

    #[napi]
    pub fn revoke(&self, partition: i64) -> Result<(), &'static str> {
        guarded(|| self.inner.revoke(partition))
    }
}
