//! `browse`.

use ackline::{BrowseOptions, BrowseStart, Capability};
use clap::{Args, value_parser};
use serde_json::json;

use crate::context::Context;
use crate::failure::Result;
use crate::inspect::PREVIEW;
use crate::output::words::{self, or_dash};
use crate::output::{Table, json, safe};
use crate::search::SearchFlags;
use crate::values::{self, Maybe};

#[derive(Args)]
pub struct Browse {
    /// The topic's name
    topic: String,
    /// Where to begin: a position as in `seek`, or the bookmark that an earlier run gave
    #[arg(long, value_name = "POSITION", value_parser = values::browse_start)]
    start: Option<BrowseStart>,
    /// The most messages to show
    #[arg(short = 'n', long, value_name = "COUNT", default_value_t = 20)]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    limit: u32,
    /// Read backwards, from the end or from --start
    #[arg(long)]
    newest_first: bool,
    #[command(flatten)]
    flags: SearchFlags,
}

pub fn run(context: &Context, arguments: Browse) -> Result {
    let Browse { topic, start, limit: mut left, newest_first, flags } = arguments;
    let client = context.connect_for("browse", Capability::Browse)?;
    let mut options = (BrowseOptions::new().newest_first(newest_first).matching(flags.search()))
        .maybe(start, BrowseOptions::start);
    let headings =
        ["ID", "PARTITION", "OFFSET", "PUBLISHED", "KEY", "TENANT", "PRIORITY", "PAYLOAD"];
    let mut table = Table::new(context.output, headings).hiding(&[
        ("PARTITION", "0"),
        ("TENANT", "-"),
        ("PRIORITY", "0"),
    ]);
    let progress = context.output.progress("Searching", None);
    // One call reads only so much of the log, so a search goes on until it has enough.
    let bookmark = loop {
        let page = client.browse(&topic, options.clone().limit(left))?;
        for message in &page.messages {
            left = left.saturating_sub(1);
            let cells = [
                message.id().to_string(),
                message.partition().to_string(),
                message.offset().to_string(),
                words::when(message.published_at()),
                or_dash(message.key()),
                words::tenant(message.tenant()),
                message.priority().to_string(),
                safe::preview(message.payload(), PREVIEW),
            ];
            let next = page.next.as_ref().filter(|_| left == 0).map(ToString::to_string);
            table.push(cells, json::merge(json::message(message), json!({"next": next})))?;
        }
        match page.next {
            Some(next) if left > 0 => options = options.start(next),
            next => break next,
        }
    };
    drop(progress);
    table.finish(if flags.is_given() { "No message matches." } else { "There is no message." })?;
    if let Some(next) = bookmark {
        context.output.note(&format!("The log goes on. Raise --limit, or pass --start {next}"));
    }
    Ok(())
}
