//! Runs Python's signal handlers while a call waits.

use std::sync::{Arc, OnceLock};

use ackline_bridge::Interrupt;
use pyo3::prelude::*;

use crate::logs::relay_logs;

/// Ends one call's wait when a handler raises. The default one runs no handler.
#[derive(Default)]
pub struct Signals {
    pub interrupt: Interrupt,
    raised: Arc<OnceLock<PyErr>>,
}

impl Signals {
    pub fn watch() -> Self {
        let raised = Arc::new(OnceLock::new());
        let slot = Arc::clone(&raised);
        let interrupt = Interrupt::polling(move || match Python::try_attach(run_handlers) {
            Some(Err(error)) => slot.set(error).is_ok(),
            _ => false,
        });
        Self { interrupt, raised }
    }

    /// Raises what a handler raised during the call, or raises now.
    pub fn finish(self, py: Python<'_>) -> PyResult<()> {
        self.raised.get().map_or_else(|| run_handlers(py), |error| Err(error.clone_ref(py)))
    }
}

fn run_handlers(py: Python<'_>) -> PyResult<()> {
    relay_logs(py)?;
    py.check_signals()
}
