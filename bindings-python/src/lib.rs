//! Converts between Python and the core.
