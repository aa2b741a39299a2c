//! A failure's detail, such as a stack trace.
//!
//! It is kept as lines. The traces of one fault differ in a line or two, so a page stores each
//! distinct line once, and a storm of failures adds little to what a lease rewrites.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

/// How much of a detail is kept.
const DETAIL_BYTES: usize = 16 << 10;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Detail(Arc<[Arc<str>]>);

/// Cuts the middle out of a long one, because languages put the cause at either end.
pub fn shortened(text: &str) -> String {
    if text.len() <= DETAIL_BYTES {
        return text.to_owned();
    }
    let half = DETAIL_BYTES / 2 - 4;
    let (start, end) = (text.floor_char_boundary(half), text.ceil_char_boundary(text.len() - half));
    format!("{}\n[...]\n{}", &text[..start], &text[end..])
}

/// The line of a detail that names the `host:pid` on which an attempt ran.
pub fn worker_line(holder: &str) -> String {
    format!("Worker: {holder}")
}

impl Detail {
    pub fn new(text: &str) -> Self {
        Self(shortened(text).split_inclusive('\n').map(Arc::from).collect())
    }

    /// `None` if one of the `numbers` is not that of a line.
    pub(super) fn from_lines(lines: &[Arc<str>], numbers: &[u32]) -> Option<Self> {
        numbers.iter().map(|&it| lines.get(it as usize).cloned()).collect::<Option<_>>().map(Self)
    }
}

impl fmt::Display for Detail {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|line| f.write_str(line))
    }
}

/// The distinct lines of a page's details.
#[derive(Default)]
pub(super) struct LineTable<'a> {
    pub lines: Vec<String>,
    numbers: HashMap<&'a str, u32, foldhash::fast::FixedState>,
}

impl<'a> LineTable<'a> {
    pub fn number(&mut self, detail: &'a Detail) -> Vec<u32> {
        let number = |line: &'a Arc<str>| {
            *self.numbers.entry(line).or_insert_with(|| {
                self.lines.push(line.to_string());
                self.lines.len() as u32 - 1
            })
        };
        detail.0.iter().map(number).collect()
    }
}
