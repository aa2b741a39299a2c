//! The `ackline` command.

use std::ffi::OsString;

use pyo3::prelude::*;

/// Runs the command, and returns its exit code. `arguments` begins with the program's name.
#[pyfunction]
pub fn run_command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| ackline_cli::run(arguments))
}
