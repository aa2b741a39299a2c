//! `migrate`. Connecting does the work, and this says what came of it.

use ackline::{Capability, Client};
use ackline_bridge::tooling::{FORMAT, migrated_from};
use serde_json::json;

use crate::context::{Context, require};
use crate::failure::{Kind, Result};

pub fn run(context: &Context) -> Result {
    let progress = context.output.progress("Migrating", None);
    let (client, created) = connect(context)?;
    drop(progress);
    require(&client, "migrate", Capability::SharedState)?;
    let older = migrated_from(&client);
    let text = match older {
        Some(older) => format!("Upgraded the store from format {older} to format {FORMAT}."),
        None if created => format!("Created the store, in format {FORMAT}."),
        None => "The store is up to date.".to_owned(),
    };
    context
        .output
        .done(&text, json!({"format": FORMAT, "created": created, "migrated_from": older}))
}

/// Also returns whether the store was missing. A mistyped URL then shows in the output.
fn connect(context: &Context) -> Result<(Client, bool)> {
    match context.connect() {
        Err(failure) if failure.kind == Kind::NotFound => Ok((context.connect_or_create()?, true)),
        existing => Ok((existing?, false)),
    }
}
