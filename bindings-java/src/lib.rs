//! Converts between Java and the core.
