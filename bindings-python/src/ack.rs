//! Branches of work, and offset tracking for sources of the user's own.

use ackline::ToReceipt;
use ackline_bridge::{self as bridge, Ended};
use pyo3::prelude::*;

use crate::arguments::{Value, number, optional, text};
use crate::host::exception;
use crate::message::{BaseMessage, Settleable};

/// Whether the branch was open, and the callbacks now due with their `ok`.
type Ending = (bool, Vec<(u64, bool)>);

fn ending(ended: Ended) -> Ending {
    (ended.was_open, ended.completed)
}

/// What an `ackline.Ack` holds.
#[pyclass(frozen, module = "ackline._native")]
pub struct Branch(bridge::Ack);

#[pymethods]
impl Branch {
    #[new]
    fn new(callback: u64) -> Self {
        Self(bridge::Ack::new(callback))
    }

    #[staticmethod]
    fn of(message: &Bound<'_, Settleable>) -> PyResult<Self> {
        let connection = message.get().connection.get();
        let receipt = message.cast::<BaseMessage>()?.get().core.to_receipt().map_err(exception)?;
        let ack = bridge::Ack::of(&connection.client, receipt, !connection.is_async);
        ack.map(Self).map_err(exception)
    }

    #[staticmethod]
    fn join(branches: Vec<Bound<'_, Self>>) -> PyResult<Self> {
        let acks: Vec<_> = branches.iter().map(|branch| &branch.get().0).collect();
        bridge::Ack::join(&acks).map(Self).map_err(exception)
    }

    /// Waits for the messages that ended branches left to other threads to settle.
    #[staticmethod]
    fn flush(py: Python<'_>) {
        py.detach(bridge::Ack::flush);
    }

    fn done(&self, py: Python<'_>) -> Ending {
        ending(py.detach(|| self.0.done()))
    }

    fn fail(&self, reason: &Value) -> PyResult<Ending> {
        let (py, reason) = (reason.py(), optional(text, "reason", reason)?);
        Ok(ending(py.detach(|| self.0.fail(reason))))
    }

    fn abandon(&self) -> Ending {
        ending(self.0.abandon())
    }

    fn fanout(&self, count: &Value) -> PyResult<(Vec<Self>, Ending)> {
        let (py, count) = (count.py(), number("n", count)?);
        let (acks, ended) = py.detach(|| self.0.fanout(count)).map_err(exception)?;
        Ok((acks.into_iter().map(Self).collect(), ending(ended)))
    }

    fn branch(&self) -> PyResult<Self> {
        self.0.branch().map(Self).map_err(exception)
    }
}

/// Says which offset is safe to commit while records finish out of order. Keep one per topic.
#[pyclass(frozen, module = "ackline")]
pub struct OffsetTracker(bridge::Offsets);

#[pymethods]
impl OffsetTracker {
    #[new]
    fn new() -> Self {
        Self(bridge::Offsets::default())
    }

    /// Notes a received offset. Tracking one again forgets the offsets from there up.
    #[pyo3(signature = (offset, partition = 0))]
    fn track(&self, offset: i64, partition: i64) -> PyResult<()> {
        self.0.track(offset, partition).map_err(exception)
    }

    /// Notes a finished offset, and returns the next offset to commit if that has moved.
    #[pyo3(signature = (offset, partition = 0))]
    fn ack(&self, offset: i64, partition: i64) -> PyResult<Option<i64>> {
        self.0.ack(offset, partition).map_err(exception)
    }

    /// Forgets a partition.
    fn revoke(&self, partition: i64) -> PyResult<()> {
        self.0.revoke(partition).map_err(exception)
    }
}
