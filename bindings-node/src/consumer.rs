//! A running consumer, whose workers are coroutines of the facade.

use std::collections::HashMap;
use std::time::Duration;

use ackline::StopReport;
use ackline::bridge::{self, Outcome, wire};
use napi::Result;
use napi::bindgen_prelude::{Buffer, BufferSlice};
use napi_derive::napi;

use crate::{guarded, outgoing};

/// A larger turn's memory is freed once it has been copied.
const LARGEST_KEPT_TURN: usize = 1 << 20;

#[napi]
pub struct Consumer {
    inner: bridge::Consumer,
    /// Outcomes that numbers cannot carry, by worker. They let `next` take only numbers.
    staged: HashMap<u32, Outcome>,
    turn: Vec<u8>,
}

impl From<bridge::Consumer> for Consumer {
    fn from(inner: bridge::Consumer) -> Self {
        Self { inner, staged: HashMap::new(), turn: Vec::new() }
    }
}

#[napi]
impl Consumer {
    #[napi]
    pub fn workers(&self) -> Vec<u32> {
        self.inner.workers().to_vec()
    }

    #[napi]
    pub fn header(&self) -> Buffer {
        self.inner.header().into()
    }

    /// Reports the staged outcome, else the given one, and returns the length of the next turn.
    /// The turn is written to `slab` at `at` if it fits, and otherwise waits for `copy_turn`.
    #[napi]
    pub fn next(
        &mut self,
        worker: u32,
        code: u32,
        handle: u32,
        slab: BufferSlice,
        at: u32,
    ) -> Result<u32, &'static str> {
        guarded(|| {
            let staged = self.staged.remove(&worker);
            let outcome = staged.map_or_else(|| Outcome::from_code(code, handle), Ok)?;
            self.turn.clear();
            wire::turn(&self.inner.next(worker, outcome, Duration::ZERO)?, &mut self.turn);
            Ok(self.copy_turn(slab, at))
        })
    }

    #[napi]
    pub fn copy_turn(&mut self, mut slab: BufferSlice, at: u32) -> u32 {
        let length = self.turn.len();
        if let Some(room) = slab.get_mut(at as usize..at as usize + length) {
            room.copy_from_slice(&self.turn);
            self.turn.clear();
            self.turn.shrink_to(LARGEST_KEPT_TURN);
        }
        length as u32
    }

    #[napi]
    pub fn stage_failure(&mut self, worker: u32, reason: String, reject: bool) {
        self.staged.insert(worker, Outcome::Failed { reason, reject });
    }

    #[napi]
    pub fn stage_publish(&mut self, worker: u32, items: &[u8]) -> Result<(), &'static str> {
        self.staged.insert(worker, Outcome::Publish(guarded(|| outgoing(items))?));
        Ok(())
    }

    #[napi]
    pub fn stop(&self, timeout: Option<f64>) -> Result<(), &'static str> {
        guarded(|| self.inner.stop(timeout))
    }

    #[napi]
    pub fn stats(&self) -> Result<String, &'static str> {
        guarded(|| Ok(self.inner.stats()))
    }
}

#[napi(object)]
pub struct Report {
    pub acked: f64,
    pub released: f64,
    pub unconfirmed: f64,
}

impl From<StopReport> for Report {
    fn from(report: StopReport) -> Self {
        Self {
            acked: report.acked as f64,
            released: report.released as f64,
            unconfirmed: report.unconfirmed as f64,
        }
    }
}

/// Checks a duration that the facade times by itself.
#[napi]
pub fn check_duration(name: String, seconds: f64) -> Result<(), &'static str> {
    guarded(|| bridge::duration(&name, seconds).map(drop))
}
