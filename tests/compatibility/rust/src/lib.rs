//! Names every public item of each release, with its signature and traits. Compiling is the test.
//!
//! cargo-semver-checks cannot do this, because it does not follow re-exports from other crates.

#![allow(warnings, reason = "nothing here is called, and a released file is never edited")]

#[rustfmt::skip]
mod release_0_1_0;
