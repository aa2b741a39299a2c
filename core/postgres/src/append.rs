//! The client's half of `sql/log.sql`.

use crate::PostgresStore;
use crate::connection::Connection;
use crate::statement::{Statement, column, only};
use crate::values::Uuid;
use ackline_backend::{Appended, Deadline, Write};
use ackline_rules::delivery::rows::Append;
use ackline_rules::{MessageId, Result};

impl PostgresStore {
    pub(super) fn append_chunks(
        &self,
        topic: &str,
        append: &Append,
        mut deadline: Deadline,
    ) -> Result<Appended> {
        loop {
            let rows = self.commit_one(&deadline, |connection| {
                let function = if append.chunks.len() == 1 { "append" } else { "append_chunks" };
                let call = self.target.schema.scalar_call(function);
                let call = self.with_settings(connection, call, Write::Durable)?;
                let call = call.arg(self.clock()).arg(topic);
                Ok(match &append.chunks[..] {
                    [chunk] => with_extras(
                        call.arg(chunk.count as i32).arg(&chunk.body[..]).arg(&chunk.label[..]),
                        topic,
                        append,
                    ),
                    _ => with_messages(call, topic, append),
                })
            })?;
            match column::<Option<Vec<Option<Uuid>>>>(only(&rows)?, 0)? {
                None => self.promote(topic, &mut deadline)?,
                Some(earlier) if earlier.is_empty() => {
                    self.local().notifiers.notify(topic);
                    return Ok(Appended::Done);
                }
                Some(earlier) => return Ok(Appended::Repeats(message_ids(earlier))),
            }
        }
    }

    /// Gives offsets to the topic's staged messages, in steps that each commit. While there is a
    /// backlog of them, each step renews the deadline.
    pub(super) fn promote(&self, topic: &str, deadline: &mut Deadline) -> Result<()> {
        let step = |connection: &mut Connection| {
            let call = self.target.schema.scalar_call("promote");
            Ok(self.with_settings(connection, call, Write::Durable)?.arg(self.clock()).arg(topic))
        };
        while column(only(&self.commit_repeatably(deadline, step)?)?, 0)? {
            *deadline = deadline.renewed();
        }
        Ok(())
    }
}

/// Adds the arguments of `append_chunks` from `_counts` on.
pub fn with_messages<'a>(call: Statement<'a>, topic: &str, append: &'a Append) -> Statement<'a> {
    let call = call
        .each(&append.chunks, |chunk| chunk.count as i32)
        .each(&append.chunks, |chunk| &chunk.body[..])
        .each(&append.chunks, |chunk| &chunk.label[..]);
    with_extras(call, topic, append)
}

fn with_extras<'a>(call: Statement<'a>, topic: &str, append: &Append) -> Statement<'a> {
    call.arg(append.has_priority)
        .arg(append.longest_delay)
        .each(&append.dedup_ids, |(dedup_id, _)| Uuid::of_dedup_id(topic, dedup_id))
        .each(&append.dedup_ids, |(_, message)| Uuid(message.0))
}

pub fn message_ids(earlier: Vec<Option<Uuid>>) -> Vec<Option<MessageId>> {
    earlier.into_iter().map(|id| id.map(|id| MessageId(id.0))).collect()
}
