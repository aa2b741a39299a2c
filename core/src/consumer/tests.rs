//! The scheduler on virtual time.
