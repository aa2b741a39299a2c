//! `stats`, `pending` and `peek`.

use ackline::Capability;
use ackline_bridge::tooling;
use serde_json::json;

use crate::arguments::{Address, Oldest, Selection};
use crate::context::Context;
use crate::failure::Result;
use crate::output::words::{self, or_dash};
use crate::output::{Table, json, safe};
use crate::subscription_settings;
use crate::survey::Survey;

/// How much of a payload a table shows.
pub const PREVIEW: usize = 80;
const ALL_SETTLED: &str = "No message is unsettled.";

pub fn stats(context: &Context, selection: &Selection) -> Result {
    let survey = Survey::take(&context.connect()?, selection)?;
    let headings =
        ["TOPIC", "SUBSCRIPTION", "STATUS", "LAG", "READY", "LEASED", "DELAYED", "DEAD", "OLDEST"];
    let mut table = Table::new(context.output, headings);
    for standing in survey.standings {
        let Address { topic, subscription } = &standing.address;
        let cells = [
            topic.clone(),
            subscription.clone(),
            standing.status().to_owned(),
            standing.lag.to_string(),
            or_dash(standing.ready),
            or_dash(standing.leased),
            or_dash(standing.delayed),
            standing.dead.to_string(),
            or_dash(standing.oldest_age.filter(|_| standing.lag > 0).map(words::span)),
        ];
        let json = json!({
            "topic": topic,
            "subscription": subscription,
            "lag": standing.lag,
            "ready": standing.ready,
            "leased": standing.leased,
            "delayed": standing.delayed,
            "dead": standing.dead,
            "expired": standing.expired,
            "oldest_age_seconds": standing.oldest_age.map(|age| age.as_secs_f64()),
            "committed_offset": standing.committed_offset,
            "paused": standing.paused,
        });
        let settings = subscription_settings::to_json(standing.settings.as_ref());
        table.push(cells, json::merge(json, settings))?;
    }
    table.finish("There is no subscription. `ackline subscribe` makes one.")
}

pub fn pending(context: &Context, Oldest { address, limit }: &Oldest) -> Result {
    let client = context.connect_for("pending", Capability::Pending)?;
    let headings = ["OFFSET", "STATE", "ATTEMPT", "HOLDER", "DUE", "REASON"];
    let mut table = Table::new(context.output, headings);
    for pending in client.pending(&address.topic, &address.subscription, *limit)? {
        let cells = [
            pending.offset.to_string(),
            words::state(pending.state),
            pending.attempt.to_string(),
            or_dash(pending.holder.as_ref()),
            or_dash(pending.due_at.map(words::when)),
            or_dash(pending.reason.as_ref()),
        ];
        table.push(cells, json::pending(&pending))?;
    }
    table.finish(ALL_SETTLED)
}

pub fn peek(context: &Context, Oldest { address, limit }: &Oldest) -> Result {
    let client = context.connect_for("peek", Capability::Pending)?;
    let (messages, is_cut_short) =
        tooling::peek(&client, &address.topic, &address.subscription, *limit)?;
    let mut table = Table::new(context.output, ["OFFSET", "STATE", "PUBLISHED", "KEY", "PAYLOAD"]);
    for (pending, message) in &messages {
        let cells = [
            message.offset().to_string(),
            words::state(pending.state),
            words::when(message.published_at()),
            or_dash(message.key()),
            safe::preview(message.payload(), PREVIEW),
        ];
        table.push(cells, json::merge(json::message(message), json::pending(pending)))?;
    }
    table.finish(ALL_SETTLED)?;
    if is_cut_short {
        context.output.warn("there are more messages, but no more fit in one read");
    }
    Ok(())
}
