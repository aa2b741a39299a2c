//! Calls for asyncio: the core runs them, and a descriptor wakes the event loop for the results.

use std::io::{Read, Write};
use std::sync::Arc;

use ackline_bridge::{self as bridge, Call, Event};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use crate::arguments::{Value, text};
use crate::connection::{self, Connection, Shape};
use crate::host::{exception, relay_logs};
use crate::wake;

fn used_twice() -> PyErr {
    PyRuntimeError::new_err("a call was used twice")
}

/// A call whose arguments are converted, waiting for its coroutine to start.
#[pyclass(module = "ackline._native")]
pub struct Job {
    connection: Py<Connection>,
    call: Option<Call>,
    shape: Shape,
    #[pyo3(get)]
    is_lease: bool,
}

impl Job {
    pub fn new(connection: &Bound<'_, Connection>, call: Call, shape: Shape) -> Self {
        let is_lease = matches!(call, Call::Lease { .. });
        Self { connection: connection.clone().unbind(), call: Some(call), shape, is_lease }
    }
}

#[pymethods]
impl Job {
    /// Returns the call's result or raises its error.
    fn finish<'py>(&self, py: Python<'py>, outcome: &mut Outcome) -> PyResult<Value<'py>> {
        relay_logs(py)?;
        let Some(Event::Completed { result, .. }) = outcome.event.take() else {
            return Err(used_twice());
        };
        connection::convert(self.connection.bind(py), result.map_err(exception)?, &self.shape)
    }
}

/// How a call ended. Leased messages that nobody takes out of it go back.
#[pyclass(module = "ackline._native")]
pub struct Outcome {
    event: Option<Event>,
    pid: u32,
}

#[pymethods]
impl Outcome {
    fn connection<'py>(&mut self, py: Python<'py>) -> PyResult<Value<'py>> {
        relay_logs(py)?;
        let Some(Event::Connected { result, .. }) = self.event.take() else {
            return Err(used_twice());
        };
        Connection { client: result.map_err(exception)?, is_async: true }.into_bound_py_any(py)
    }

    fn abandon(&mut self) {
        // A forked child's copy must leave the parent's leases alone.
        if let Some(Event::Completed { result: Ok(reply), .. }) = self.event.take()
            && self.pid == std::process::id()
        {
            bridge::abandon(reply);
        }
    }
}

impl Drop for Outcome {
    fn drop(&mut self) {
        self.abandon();
    }
}

/// One event loop's calls. Its descriptor is readable while results wait.
#[pyclass(frozen, module = "ackline._native")]
pub struct Queue {
    pub core: Arc<bridge::Queue>,
    woken: wake::Socket,
    pid: u32,
}

#[pymethods]
impl Queue {
    #[new]
    fn new() -> PyResult<Self> {
        let (waker, woken) = wake::pair()?;
        waker.set_nonblocking(true)?;
        woken.set_nonblocking(true)?;
        // A write fails only when the buffer is full, and then the loop is being woken anyway.
        let core = bridge::Queue::new(move || drop((&waker).write(&[0])));
        Ok(Self { core, woken, pid: std::process::id() })
    }

    fn fileno(&self) -> u64 {
        wake::descriptor(&self.woken)
    }

    fn connect(&self, ticket: u64, request: &Value) -> PyResult<()> {
        self.core.connect(ticket, text("an argument", request)?);
        Ok(())
    }

    fn submit(&self, ticket: u64, job: &mut Job) -> PyResult<()> {
        let call = job.call.take().ok_or_else(used_twice)?;
        self.core.submit(ticket, &job.connection.get().client, call);
        Ok(())
    }

    fn cancel(&self, ticket: u64) {
        self.core.cancel(ticket);
    }

    /// Pairs each ticket with a call's `Outcome`, the number of a consumer's worker that has
    /// something to do, or `None` at a consumer's end.
    fn drain<'py>(&self, py: Python<'py>) -> PyResult<Vec<(u64, Value<'py>)>> {
        // Reading comes first, so that a wake-up for a later event is never swallowed.
        let _ = (&self.woken).read(&mut [0; 64]);
        let convert = |event| match event {
            Event::Connected { ticket, .. } | Event::Completed { ticket, .. } => {
                Ok((ticket, Outcome { event: Some(event), pid: self.pid }.into_bound_py_any(py)?))
            }
            Event::Ready { ticket, worker } => Ok((ticket, worker.into_bound_py_any(py)?)),
            Event::Ended { ticket, .. } => Ok((ticket, py.None().into_bound(py))),
            Event::Log(_) => unreachable!("log records are taken, never forwarded to a queue"),
        };
        self.core.drain().into_iter().map(convert).collect()
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        if self.pid == std::process::id() {
            self.core.close();
        } else {
            // In a forked child its lock may be held for ever, and its leases are the parent's.
            std::mem::forget(self.core.clone());
        }
    }
}
