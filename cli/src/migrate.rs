//! `migrate`. Connecting does the work, and this says what came of it.

use ackline::aio::Dialect;
use ackline::{Capability, Client};
use ackline_bridge::tooling::{FORMAT, migrated_from, outbox_script, store_script};
use clap::{Args, ValueEnum};
use serde_json::json;

use crate::context::{Context, require};
use crate::failure::{Kind, Result};
use crate::output::print;

#[derive(Args)]
pub struct Migrate {
    /// Print the SQL that creates a PostgreSQL store, and connect to nothing
    #[arg(long)]
    sql: bool,
    /// Print the SQL for the outbox and the inbox instead, in an application's database of this kind
    #[arg(long, value_name = "DATABASE", requires = "sql")]
    outbox: Option<Database>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Database {
    Postgres,
    Sqlite,
    Mysql,
}

pub fn run(context: &Context, arguments: &Migrate) -> Result {
    if !arguments.sql {
        return create_or_upgrade(context);
    }
    let sql = match arguments.outbox {
        Some(Database::Postgres) => outbox_script(Dialect::Postgres),
        Some(Database::Sqlite) => outbox_script(Dialect::Sqlite),
        Some(Database::Mysql) => outbox_script(Dialect::Mysql),
        None => store_script(context.options())?,
    };
    match context.output.json {
        true => context.output.done("", json!({"sql": sql})),
        false => print(sql.as_bytes()),
    }
}

fn create_or_upgrade(context: &Context) -> Result {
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
