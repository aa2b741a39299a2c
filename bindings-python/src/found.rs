//! Messages that come with a report. Python decodes the report, and these join the two.

use pyo3::prelude::*;

use crate::message::BaseMessage;

/// A message with what has become of it. It is not leased.
#[pyclass(frozen, extends = BaseMessage, module = "ackline")]
pub struct FoundMessage {
    /// Its state on each of the topic's subscriptions, by name.
    #[pyo3(get)]
    states: Py<PyAny>,
}

#[pymethods]
impl FoundMessage {
    #[new]
    fn new(message: &BaseMessage, states: Py<PyAny>) -> PyClassInitializer<Self> {
        BaseMessage::initializer(message.core.clone(), None).add_subclass(Self { states })
    }
}

/// An unsettled message with what it waits for. Its `attempt` counts the attempts so far.
#[pyclass(frozen, extends = BaseMessage, module = "ackline")]
pub struct PendingMessage {
    pending: Py<PyAny>,
}

#[pymethods]
impl PendingMessage {
    #[new]
    fn new(message: &BaseMessage, pending: Py<PyAny>) -> PyClassInitializer<Self> {
        BaseMessage::initializer(message.core.clone(), None).add_subclass(Self { pending })
    }

    /// `ready`, `leased`, `delayed` or `blocked`.
    #[getter]
    fn state(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        self.pending.getattr(py, "state")
    }

    /// `host:pid` of the process that has it leased.
    #[getter]
    fn holder(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        self.pending.getattr(py, "holder")
    }

    /// When its lease or delay ends.
    #[getter]
    fn due_at(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        self.pending.getattr(py, "due_at")
    }

    /// Why its last attempt failed.
    #[getter]
    fn reason(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        self.pending.getattr(py, "reason")
    }

    /// More about that failure: its stack trace, and the worker.
    #[getter]
    fn detail(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        self.pending.getattr(py, "detail")
    }

    /// The limit that holds it back, if it is ready and one does.
    #[getter]
    fn waits_for(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        self.pending.getattr(py, "waits_for")
    }
}
