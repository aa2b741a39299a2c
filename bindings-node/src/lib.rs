//! Converts between Node and the core.
