//! Listing schedules, and publishing those that are due.

use ackline_rules::delivery::schedules;
use ackline_rules::delivery::view::{Changes, View};
use ackline_rules::{Result, ScheduleInfo};

use super::publish::new_ids;
use super::transaction::in_steps;
use crate::deadline::Deadline;
use crate::store::{Scope, Store, Write};

pub fn list(store: &dyn Store, topic: &str, deadline: &Deadline) -> Result<Vec<ScheduleInfo>> {
    let mut all = Vec::<ScheduleInfo>::new();
    in_steps(deadline, |deadline| {
        let after = all.last().map(|last| last.name.as_str());
        let read = |view: &mut dyn View| Ok((Changes::new(), schedules::list(view, topic, after)?));
        let more = store.decide(Scope::Topic { topic }, Write::Repeatable, deadline, read)?;
        let is_all = more.is_empty();
        all.extend(more);
        Ok(is_all.then_some(()))
    })?;
    Ok(all)
}

/// For a lease that has found a schedule due.
pub fn publish_due(store: &dyn Store, topic: &str, deadline: &Deadline) -> Result<()> {
    let scopes = [Scope::Whole { topic }, Scope::Log { topic }];
    let mut decide =
        |view: &mut dyn View| Ok(schedules::publish_due(view, topic, new_ids)?.into_changes());
    // It was due anyway, and is no effect of the lease's.
    let published = store.transact(&scopes, Write::Durable, deadline, &mut decide);
    published.map_err(|error| error.with_maybe_applied(false))
}
