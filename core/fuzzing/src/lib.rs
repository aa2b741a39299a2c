//! What the fuzz targets share: seeded mutations of valid input, and a bound on allocation.
//!
//! `PROPTEST_CASES` and `PROPTEST_RNG_SEED` give a longer or another run.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

/// Stands in a URL for a password, or a piece of one.
pub const SECRET: &str = "hunter2";

const URL_WORDS: &[&str] = &[
    ":",
    "/",
    "//",
    "?",
    "#",
    "@",
    "&",
    "=",
    ",",
    "[",
    "]",
    "%",
    "%00",
    "%ff",
    "%2F",
    "+",
    " ",
    "\0",
    "\n",
    "é",
    "65536",
    "-1",
    "99999999999999999999",
];
/// Lengths and numbers at their edges, fixed in size and as postcard writes them.
const EDGES: &[&[u8]] = &[
    &[0; 8],
    &[0xff; 2],
    &[0xff; 4],
    &[0xff; 8],
    &[0x7f, 0xff, 0xff, 0xff],
    &[0xff, 0xff, 0xff, 0x7f],
    &[0x7f, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff],
    &[0x80, 0, 0, 0, 0, 0, 0, 0],
    &[0xff, 0xff, 0xff, 0xff, 0x0f],
    &[0xfe, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x01],
    &[0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x01],
    &[0],
    &[1],
    &[0x80],
];

/// A seed or a count from the environment. The simulations read theirs here too.
pub fn setting<T: std::str::FromStr>(name: &str) -> Option<T> {
    let text = std::env::var(name).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

pub fn seeded(cases: u32) -> ProptestConfig {
    let defaults = ProptestConfig::with_cases(cases);
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..defaults }
}

#[derive(Debug, Clone)]
pub enum Edit {
    Flip(u8),
    Truncate,
    /// Puts these bytes in the place of so many.
    Replace(usize, Vec<u8>),
    Repeat(usize),
}

#[derive(Debug, Clone)]
pub struct Edits(Vec<(Index, Edit)>);

impl Edits {
    pub fn apply(&self, input: &[u8]) -> Vec<u8> {
        let mut bytes = input.to_vec();
        for (place, edit) in &self.0 {
            let (at, size) = (place.index(bytes.len() + 1), bytes.len());
            let next = |count: usize| at..size.min(at + count);
            match edit {
                Edit::Flip(bit) => bytes[next(1)].iter_mut().for_each(|byte| *byte ^= 1 << bit),
                Edit::Truncate => bytes.truncate(at),
                Edit::Replace(count, with) => drop(bytes.splice(next(*count), with.clone())),
                Edit::Repeat(count) => {
                    let piece = bytes[next(*count)].to_vec();
                    bytes.splice(at..at, piece);
                }
            }
        }
        bytes
    }

    pub fn apply_to_text(&self, input: &str) -> String {
        String::from_utf8_lossy(&self.apply(input.as_bytes())).into_owned()
    }
}

fn edits_with(words: Vec<Vec<u8>>) -> impl Strategy<Value = Edits> {
    let edit = prop_oneof![
        3 => (0..8u8).prop_map(Edit::Flip),
        1 => Just(Edit::Truncate),
        1 => (1..40usize).prop_map(Edit::Repeat),
        1 => (1..12usize).prop_map(|count| Edit::Replace(count, Vec::new())),
        4 => (0..2usize, select(words.clone())).prop_map(|(count, word)| Edit::Replace(count, word)),
        2 => select(words).prop_map(|word| Edit::Replace(word.len(), word)),
    ];
    prop::collection::vec((any::<Index>(), edit), 1..4).prop_map(Edits)
}

pub fn binary_edits() -> impl Strategy<Value = Edits> {
    edits_with(EDGES.iter().map(|edge| edge.to_vec()).collect())
}

pub fn text_edits(words: &[&str]) -> impl Strategy<Value = Edits> + use<> {
    edits_with(words.iter().map(|word| word.as_bytes().to_vec()).collect())
}

pub fn mutated_urls(seeds: &'static [&'static str]) -> impl Strategy<Value = String> {
    (select(seeds), text_edits(URL_WORDS)).prop_map(|(seed, edits)| edits.apply_to_text(seed))
}

/// URLs in which `SECRET` is replaced by a password that somebody forgot to escape.
pub fn unescaped_passwords(seeds: &'static [&'static str]) -> impl Strategy<Value = String> {
    let piece = prop_oneof![Just(SECRET), Just("12"), select(URL_WORDS), select(URL_WORDS)];
    let pieces = prop::collection::vec(piece, 1..7);
    (select(seeds), pieces).prop_map(|(seed, pieces)| seed.replace(SECRET, &pieces.concat()))
}

pub fn escaped(text: &str) -> String {
    percent_encoding::utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC).to_string()
}

thread_local! {
    static ALLOCATED: Cell<usize> = const { Cell::new(0) };
    static PEAK: Cell<usize> = const { Cell::new(0) };
}

struct Measuring;

#[global_allocator]
static ALLOCATOR: Measuring = Measuring;

// SAFETY: every request goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Measuring {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATED.set(ALLOCATED.get().saturating_add(layout.size()));
        PEAK.set(PEAK.get().max(ALLOCATED.get()));
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        ALLOCATED.set(ALLOCATED.get().saturating_sub(layout.size()));
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// Fails if `work` ever holds 8 MiB on this thread. No input here is a hundredth of that.
#[track_caller]
pub fn frugally<T>(work: impl FnOnce() -> T) -> T {
    ALLOCATED.set(0);
    PEAK.set(0);
    let result = work();
    assert!(PEAK.get() < 8 << 20, "{} bytes were allocated", PEAK.get());
    result
}
