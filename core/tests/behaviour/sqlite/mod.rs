//! What only a SQLite file can go through.

mod files;
#[cfg(target_os = "linux")]
mod hazards;
mod locking;
mod opening;
#[cfg(target_os = "linux")]
mod waking;

use std::path::PathBuf;

use crate::harness::child::Roles;
use crate::harness::{Case, World};

pub const ROLES: &[Roles] = &[
    opening::ROLES,
    locking::ROLES,
    #[cfg(target_os = "linux")]
    hazards::ROLES,
    #[cfg(target_os = "linux")]
    waking::ROLES,
];

pub fn cases() -> Vec<Case> {
    let files = [
        opening::cases(),
        files::cases(),
        locking::cases(),
        #[cfg(target_os = "linux")]
        hazards::cases(),
        #[cfg(target_os = "linux")]
        waking::cases(),
    ];
    files.into_iter().flatten().collect()
}

/// The database's path with `suffix` added.
fn file(w: &World, suffix: &str) -> PathBuf {
    format!("{}{suffix}", w.url).into()
}
