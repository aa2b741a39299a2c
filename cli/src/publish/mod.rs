//! `publish`.

mod batch;
mod line;
mod source;

use std::io::{self, IsTerminal, Read};
use std::path::Path;
use std::sync::mpsc::RecvTimeoutError;

use ackline::Client;
use ackline_bridge::tooling::{self, PAYLOAD_BYTES};
use indicatif::ProgressBar;
use serde_json::json;

use self::batch::Batch;
use self::source::Chunks;
use crate::arguments::Publish;
use crate::context::Context;
use crate::failure::{Failure, Kind, Result};
use crate::host;
use crate::output::Output;
use crate::output::words::count;

pub fn run(context: &Context, arguments: Publish) -> Result {
    let file = arguments.file.as_deref().filter(|path| *path != "-");
    let (input, size) = source::open(file)?;
    let client = context.connect_or_create()?;
    // What is wrong with the flags is not the first line's fault.
    tooling::check(&client, &arguments.topic, &line::message(Vec::new(), &arguments))?;
    let progress = if file.is_none() && io::stdin().is_terminal() {
        context.output.note("Reading from the terminal. End with Ctrl-D.");
        ProgressBar::hidden()
    } else {
        context.output.progress("Publishing", size)
    };
    let input = progress.wrap_read(input);
    let published = match arguments.whole {
        true => publish_whole(&client, &arguments, input),
        false => {
            let batch = Batch::new(&client, &arguments.topic);
            let lines = Lines { arguments: &arguments, batch, number: 1, text: vec![], last: 0 };
            lines.publish(&source::read_ahead(input), context.output, &progress)
        }
    };
    progress.finish_and_clear();
    let published = published?;
    let text = format!("Published {}.", count(published, "message"));
    context.output.done(&text, json!({"published": published}))
}

fn publish_whole(client: &Client, arguments: &Publish, input: impl Read) -> Result<u64> {
    client.publish(&arguments.topic, line::message(read_whole(input)?, arguments))?;
    Ok(1)
}

/// A file as one payload. `-` is standard input.
pub fn read_file(path: &Path) -> Result<Vec<u8>> {
    read_whole(source::open(Some(path).filter(|path| *path != "-"))?.0)
}

fn read_whole(input: impl Read) -> Result<Vec<u8>> {
    let mut payload = Vec::new();
    let read = input.take(PAYLOAD_BYTES as u64 + 1).read_to_end(&mut payload);
    if read.map_err(|error| Failure::io("read the input", &error))? > PAYLOAD_BYTES {
        return Err(Failure::new(Kind::BadInput, too_long("the input")));
    }
    Ok(payload)
}

fn too_long(what: &str) -> String {
    format!("{what} is longer than {} MiB, the most that a message holds", PAYLOAD_BYTES >> 20)
}

struct Lines<'a> {
    arguments: &'a Publish,
    batch: Batch<'a>,
    /// The line being read, and what has come of it.
    number: u64,
    text: Vec<u8>,
    /// The last byte so far. A chunk can end between CR and LF.
    last: u8,
}

impl Lines<'_> {
    fn publish(mut self, chunks: &Chunks, output: Output, progress: &ProgressBar) -> Result<u64> {
        host::catch_signals(1);
        loop {
            let chunk = match chunks.try_recv() {
                Ok(chunk) => Ok(chunk),
                // Lines share a call only while more input is at hand.
                Err(_) => self.batch.flush().map(|()| chunks.recv_timeout(host::TICK))?,
            };
            progress.set_message(format!("Published {}", self.batch.published));
            output.relay_warnings_above(progress);
            // Ctrl-C also ends the program that feeds us, so its last line may be cut short.
            if host::signals_caught() > 0 {
                return Err(self.stop(Kind::Interrupted, "interrupted"));
            }
            match chunk {
                Ok(Ok(chunk)) if chunk.is_empty() => break,
                Ok(Ok(chunk)) => self.split(&chunk)?,
                Ok(Err(error)) => return Err(self.stop(Kind::Io, &format!("cannot read: {error}"))),
                Err(RecvTimeoutError::Timeout) => {}
                Err(_) => return Err(self.stop(Kind::Internal, "the reading thread has died")),
            }
        }
        self.end_line()?;
        self.batch.flush().map(|()| self.batch.published)
    }

    /// LF, CRLF and CR each end a line.
    fn split(&mut self, chunk: &[u8]) -> Result {
        for piece in chunk.split_inclusive(|byte| matches!(byte, b'\n' | b'\r')) {
            let previous = std::mem::replace(&mut self.last, piece[piece.len() - 1]);
            if previous == b'\r' && piece == b"\n" {
                continue;
            }
            let is_complete = matches!(self.last, b'\n' | b'\r');
            self.text.extend(&piece[..piece.len() - usize::from(is_complete)]);
            if self.text.len() > PAYLOAD_BYTES {
                return Err(self.stop(Kind::BadInput, &too_long("it")));
            }
            if is_complete {
                self.end_line()?;
            }
        }
        Ok(())
    }

    fn end_line(&mut self) -> Result {
        match line::parse(std::mem::take(&mut self.text), self.arguments) {
            Ok(Some(item)) => self.batch.push(self.number, item)?,
            Ok(None) => {}
            Err(problem) => return Err(self.stop(Kind::BadInput, &problem)),
        }
        self.number += 1;
        match host::signals_caught() {
            0 => Ok(()),
            _ => Err(self.stop(Kind::Interrupted, "interrupted")),
        }
    }

    fn stop(&mut self, kind: Kind, problem: &str) -> Failure {
        self.batch.stop_at(self.number, kind, problem)
    }
}
