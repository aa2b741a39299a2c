//! `dead-letters`.

use ackline::{Capability, Client, MessageId};
use serde_json::json;

use crate::arguments::{Address, LetterAction, Letters};
use crate::context::{Context, introduce};
use crate::failure::{Failure, Kind, Result};
use crate::inspect::PREVIEW;
use crate::output::words::{self, count, or_dash};
use crate::output::{Table, json, safe};

const PAGE: u32 = 1000;

pub fn run(context: &Context, action: LetterAction) -> Result {
    match action {
        LetterAction::List { address, limit, after } => list(context, &address, limit, after),
        LetterAction::Redrive(letters) => redrive(context, letters),
        LetterAction::Discard(letters) => discard(context, letters),
    }
}

fn list(
    context: &Context,
    address: &Address,
    mut left: u32,
    mut after: Option<MessageId>,
) -> Result {
    let client = context.connect()?;
    introduce(&client, address)?;
    let mut table = Table::new(context.output, ["ID", "DIED", "ATTEMPT", "REASON", "PAYLOAD"]);
    let mut has_more = true;
    while has_more && left > 0 {
        let wanted = left.min(PAGE);
        // One more shows whether the list goes on.
        let page = client.dead_letters(&address.topic, &address.subscription, wanted + 1, after)?;
        (has_more, left) = (page.len() > wanted as usize, left - wanted);
        for letter in page.iter().take(wanted as usize) {
            let cells = [
                letter.id().to_string(),
                words::when(letter.dead_at),
                letter.attempt().to_string(),
                or_dash(letter.reason.as_ref().map(|text| safe::preview(text.as_bytes(), PREVIEW))),
                safe::preview(letter.payload(), PREVIEW),
            ];
            let death = json!({"reason": letter.reason, "dead_at": json::time(letter.dead_at)});
            table.push(cells, json::merge(json::message(letter), death))?;
            after = Some(letter.id());
        }
    }
    table.finish("There is no dead letter.")?;
    if let Some(last) = after.filter(|_| has_more) {
        context.output.note(&format!("There are more. Raise --limit, or pass --after {last}"));
    }
    Ok(())
}

fn redrive(context: &Context, letters: Letters) -> Result {
    let (client, Address { topic, subscription }, ids) = open(context, "redrive", letters)?;
    let progress = context.output.progress("Redriving", None);
    let taken = client.redrive(&topic, &subscription, ids.as_deref())?;
    drop(progress);
    report(context, "Redrove", "redriven", taken, ids)
}

fn discard(context: &Context, letters: Letters) -> Result {
    let (client, address, ids) = open(context, "discard", letters)?;
    let dead = client.stats(&address.topic, &address.subscription)?.dead;
    let doomed = count(ids.as_ref().map_or(dead, |ids| ids.len() as u64), "dead letter");
    context.confirm(&format!("delete {doomed} of {address}"))?;
    let progress = context.output.progress("Discarding", None);
    let taken =
        client.discard_dead_letters(&address.topic, &address.subscription, ids.as_deref())?;
    drop(progress);
    report(context, "Discarded", "discarded", taken, ids)
}

fn open(
    context: &Context,
    command: &str,
    Letters { address, mut ids, all }: Letters,
) -> Result<(Client, Address, Option<Vec<MessageId>>)> {
    let client = context.connect_for(command, Capability::Redrive)?;
    introduce(&client, &address)?;
    ids.sort_unstable();
    ids.dedup();
    Ok((client, address, (!all).then_some(ids)))
}

fn report(
    context: &Context,
    verb: &str,
    field: &str,
    taken: u64,
    ids: Option<Vec<MessageId>>,
) -> Result {
    let text = format!("{verb} {}.", count(taken, "dead letter"));
    match ids.map_or(0, |ids| (ids.len() as u64).saturating_sub(taken)) {
        0 => context.output.done(&text, json!({field: taken})),
        missing => {
            let message = format!("{} named no dead letter. {text}", count(missing, "id"));
            Err(Failure::new(Kind::NotFound, message).with(field, taken))
        }
    }
}
