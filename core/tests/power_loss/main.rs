//! Power loss on SQLite, simulated by discarding writes that were not synced.
//!
//! Writer processes use the ordinary client while a journal records their system calls and what
//! each call confirmed. The journal is then cut at many places. For each cut, the files are rebuilt
//! as a disk might have kept them, opened, and held to what had been confirmed by then.
//!
//! `ACKLINE_SEED` chooses the work and the cuts, and `ACKLINE_CUTS` how many there are in a run.

#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
#[path = "."]
mod linux {
    mod disk;
    mod journal;
    mod promises;
    mod recovery;
    mod system_calls;
    pub mod trials;
    mod writer;
}

fn main() {
    #[cfg(all(target_os = "linux", target_pointer_width = "64"))]
    linux::trials::run();
    #[cfg(not(all(target_os = "linux", target_pointer_width = "64")))]
    println!("power loss is simulated only on 64-bit Linux");
}
