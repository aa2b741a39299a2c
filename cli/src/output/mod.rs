//! Results go to standard output and all else to standard error, as text or as JSON Lines.

pub mod json;
pub mod safe;
mod table;
pub mod words;

use std::io::{self, Write};
use std::time::Duration;

use ackline_bridge::log::{self, Record, Severity};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use serde_json::{Value, json};

pub use self::table::Table;
use crate::failure::{Failure, Kind, Result};

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// The result of a command that changed something.
    pub fn done(self, text: &str, json: Value) -> Result {
        let line = if self.json { json::line(&json) } else { safe::diagnostic(text) + "\n" };
        print(line.as_bytes())
    }

    /// A remark for a person, which scripts do not get.
    pub fn note(self, text: &str) {
        if !self.json {
            tell(&(safe::diagnostic(text) + "\n"));
        }
    }

    pub fn warn(self, text: &str) {
        match self.json {
            true => tell(&json::line(&json!({"warning": safe::hide_passwords(text)}))),
            false => self.note(&format!("warning: {text}")),
        }
    }

    /// Shows what the library has logged since the last call.
    pub fn relay_warnings(self) {
        log::take().into_iter().for_each(|record| self.relay(&record));
    }

    pub fn relay_warnings_above(self, progress: &ProgressBar) {
        log::take().into_iter().for_each(|record| progress.suspend(|| self.relay(&record)));
    }

    fn relay(self, Record { severity, message }: &Record) {
        if *severity == Severity::Info { self.note(message) } else { self.warn(message) }
    }

    /// Reports the failure, and returns its exit code.
    pub fn fail(self, Failure { kind, message, mut details }: Failure) -> u8 {
        match kind {
            Kind::OutputClosed => {}
            _ if self.json => {
                details.insert("error".into(), safe::hide_passwords(&message).into());
                details.insert("code".into(), kind.name().into());
                tell(&json::line(&details.into()));
            }
            _ => format!("error: {message}").split('\n').for_each(|line| self.note(line)),
        }
        kind.exit_code()
    }

    pub fn ask(self, question: &str) -> Result<String> {
        tell(&safe::diagnostic(question));
        let mut answer = String::new();
        let read = io::stdin().read_line(&mut answer);
        read.map(|_| answer).map_err(|error| Failure::io("read the answer", &error))
    }

    /// Shows on a terminal until it is dropped: a bar if the work has a size in `bytes`.
    pub fn progress(self, doing: &'static str, bytes: Option<u64>) -> ProgressBar {
        let template = match bytes {
            Some(_) => "{msg} {wide_bar} {bytes}/{total_bytes}, {eta} left",
            None => "{spinner} {msg} ({elapsed})",
        };
        let target =
            if self.json { ProgressDrawTarget::hidden() } else { ProgressDrawTarget::stderr() };
        let bar = ProgressBar::with_draw_target(bytes, target)
            .with_style(ProgressStyle::with_template(template).expect("the templates are valid"))
            .with_finish(ProgressFinish::AndClear)
            .with_message(doing);
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(100));
        }
        bar
    }
}

/// Writes to standard output, and leaves nothing in a buffer.
pub fn print(bytes: &[u8]) -> Result {
    let mut stdout = io::stdout().lock();
    stdout.write_all(bytes).and_then(|()| stdout.flush()).map_err(Failure::of_output)
}

/// If standard error fails, there is nowhere left to say so.
fn tell(text: &str) {
    drop(io::stderr().write_all(text.as_bytes()));
}
