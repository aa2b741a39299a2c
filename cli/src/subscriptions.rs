//! `subscribe`, `unsubscribe`, `seek`, `pause` and `resume`.

use ackline::{Capability, Position};
use serde_json::{Value, json};

use crate::arguments::Address;
use crate::context::{Context, has};
use crate::failure::{Failure, Kind, Result};
use crate::output::json;
use crate::output::words::count;
use crate::subscription_settings::SubscriptionSettings;

pub fn create(context: &Context, address: &Address, settings: &SubscriptionSettings) -> Result {
    let client = context.connect_or_create()?;
    let flags = settings.flags_needing_storage();
    if !has(&client, Capability::SharedState) && !flags.is_empty() {
        let message = format!(
            "this back end cannot store {}; give that to each `ackline consume --subscribe`",
            flags.join(" or ")
        );
        return Err(Failure::new(Kind::Unsupported, message));
    }
    client.subscribe(&address.topic, &address.subscription, settings.options())?;
    context.output.done(&format!("The {address} is ready."), names(address))
}

pub fn delete(context: &Context, address: &Address) -> Result {
    let client = context.connect_for("unsubscribe", Capability::Unsubscribe)?;
    let stats = client.stats(&address.topic, &address.subscription)?;
    let (lag, dead) = (count(stats.lag, "unsettled message"), count(stats.dead, "dead letter"));
    context.confirm(&format!("delete {address}, with {lag} and {dead}"))?;
    client.unsubscribe(&address.topic, &address.subscription)?;
    context.output.done(&format!("Deleted {address}."), names(address))
}

pub fn seek(context: &Context, address: &Address, position: Position) -> Result {
    let client = context.connect_for("seek", Capability::Seek)?;
    let Address { topic, subscription } = address;
    let before = client.stats(topic, subscription)?;
    let place = match position {
        Position::Offset(offset) => format!("offset {offset}"),
        Position::Time(time) => json::time(time),
        Position::Latest => "the end".to_owned(),
        _ => "the oldest message that is kept".to_owned(),
    };
    context.confirm(&format!(
        "move {address} from offset {}, with a lag of {}, to {place}, skipping what is before \
         that and delivering all from there on",
        before.committed_offset, before.lag
    ))?;
    client.seek(topic, subscription, position)?;
    let after = client.stats(topic, subscription)?;
    let (offset, lag) = (after.committed_offset, after.lag);
    context.output.done(
        &format!("Moved {address} to offset {offset}, with a lag of {lag}."),
        json::merge(names(address), json!({"committed_offset": offset, "lag": lag})),
    )
}

pub fn set_paused(context: &Context, address: &Address, paused: bool) -> Result {
    let client = context.connect_for("pause or resume", Capability::Pause)?;
    let Address { topic, subscription } = address;
    let verb = match paused {
        true => client.pause(topic, subscription).map(|()| "Paused")?,
        false => client.resume(topic, subscription).map(|()| "Resumed")?,
    };
    let json = json::merge(names(address), json!({"paused": paused}));
    context.output.done(&format!("{verb} {address}."), json)
}

fn names(address: &Address) -> Value {
    json!({"topic": address.topic, "subscription": address.subscription})
}
