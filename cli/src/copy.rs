//! `copy`. The core does the work, and this shows how far it is.

use std::time::{Duration, Instant};

use ackline::{Capability, Client};
use ackline_bridge::tooling::{self, LeftBehind, Progress, Stage, Summary};
use serde_json::json;

use crate::context::Context;
use crate::failure::{Failure, Kind, Result};
use crate::output::safe;
use crate::output::words::{count, span};

/// Without a terminal, progress is a line this often.
const LINE_EVERY: Duration = Duration::from_secs(5);

pub fn run(context: &Context, to: &str) -> Result {
    if to.is_empty() || to.to_ascii_lowercase().starts_with("memory:") {
        let message = "--to must name a store that outlasts this command";
        return Err(Failure::new(Kind::InvalidArgument, message));
    }
    let source = context.connect_for("copy", Capability::SharedState)?;
    let target = Client::connect(context.options().url(to))?;
    let (output, mut last_line) = (context.output, Instant::now());
    let bar = output.progress("Copying", None);
    let summary = tooling::copy(&source, &target, &mut |progress| {
        let text = describe(progress);
        if bar.is_hidden() && last_line.elapsed() >= LINE_EVERY {
            output.note(&text);
            last_line = Instant::now();
        }
        bar.set_message(safe::diagnostic(&text));
        Ok(())
    })?;
    drop(bar);
    let Summary { topics, subscriptions, messages, left_behind } = summary;
    for LeftBehind { topic, dedup_ids, lapse_in } in &left_behind {
        output.warn(&format!(
            "the target cannot use the source's digests of {} in topic {topic:?}, so for the next \
             {} it would store a repeat of one",
            count(*dedup_ids, "dedup id"),
            span(*lapse_in),
        ));
    }
    let text = format!(
        "Copied {}, {} and {}.",
        count(topics, "topic"),
        count(subscriptions, "subscription"),
        count(messages, "message"),
    );
    let left: u64 = left_behind.iter().map(|it| it.dedup_ids).sum();
    let fields = json!({
        "topics": topics, "subscriptions": subscriptions, "messages": messages,
        "dedup_ids_left_behind": left,
    });
    output.done(&text, fields)
}

fn describe(Progress { stage, topic, messages }: Progress) -> String {
    let doing = match stage {
        Stage::Preparing => "Preparing",
        Stage::Copying => "Copying",
        Stage::Checking => "Checking",
        Stage::Finishing => "Finishing",
    };
    format!("{doing} topic {topic:?}: {} so far", count(messages, "message"))
}
