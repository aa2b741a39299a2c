//! The rules' changes as calls of `sql/write.sql`.

use crate::schema::Schema;
use crate::statement::{Statement, bigint, open_bits};
use ackline_rules::delivery::rows::{Delivery, Keyspace};
use ackline_rules::delivery::view::{PairChanges, SubscriptionChanges, TopicChanges};
use ackline_rules::time::Micros;

pub struct Writes<'a> {
    schema: &'a Schema,
    now: Micros,
    pub statements: Vec<Statement<'a>>,
    /// The places of the statements that answer whether to vacuum.
    pub trims: Vec<usize>,
}

/// The keyspace's number in the `cells` table, and its subscription if it has one.
pub fn keyspace_place(keyspace: Keyspace<'_>) -> (i32, Option<&str>) {
    match keyspace {
        Keyspace::Topic => (0, None),
        Keyspace::Open(subscription) => (1, Some(subscription)),
        Keyspace::Kept(subscription) => (2, Some(subscription)),
    }
}

impl<'a> Writes<'a> {
    pub fn new(schema: &'a Schema, now: Micros) -> Self {
        Self { schema, now, statements: Vec::new(), trims: Vec::new() }
    }

    pub fn wakes(changes: &TopicChanges) -> bool {
        changes.wake || changes.delete || !changes.append.is_empty()
    }

    pub fn forget_acks(&mut self, subscription_id: i64, acks: &[Delivery]) {
        let call = self.schema.call("forget_acks").arg(subscription_id);
        self.statements.push(
            call.each(acks, |ack| bigint(ack.token.bits())).each(acks, |ack| bigint(ack.offset)),
        );
    }

    pub fn change_topic(&mut self, changes: &'a TopicChanges) {
        let (schema, topic) = (self.schema, changes.topic.as_str());
        let call = |function| schema.call(function).arg(topic);
        if changes.delete {
            self.statements.push(call("delete_topic"));
        }
        if let Some(row) = &changes.row {
            let appended: u64 = changes.append.iter().map(|chunk| u64::from(chunk.count)).sum();
            self.statements.push(
                call("put_topic")
                    .arg(bigint(row.plain_from))
                    .arg(&row.state[..])
                    .arg(bigint(row.head - appended))
                    .arg(self.now)
                    .each(&changes.append, |chunk| chunk.count as i32)
                    .each(&changes.append, |chunk| &chunk.body[..]),
            );
        }
        if !(changes.rewrite.is_empty() && changes.delete_chunks.is_empty()) {
            self.trims.push(self.statements.len());
            self.statements.push(
                call("trim_log")
                    .each(&changes.rewrite, |chunk| bigint(chunk.outline.last))
                    .each(&changes.rewrite, |chunk| chunk.outline.count as i32)
                    .each(&changes.rewrite, |chunk| &chunk.body[..])
                    .each(&changes.delete_chunks, |&last| bigint(last)),
            );
        }
        self.change_pairs(topic, Keyspace::Topic, &changes.pairs);
        for subscription in &changes.subscriptions {
            self.change_subscription(topic, subscription);
        }
        if Self::wakes(changes) {
            self.statements.push(call("ring"));
        }
    }

    fn change_subscription(&mut self, topic: &'a str, changes: &'a SubscriptionChanges) {
        let (schema, name) = (self.schema, changes.name.as_str());
        let call = |function| schema.call(function).arg(topic).arg(name);
        if changes.delete {
            self.statements.push(call("delete_subscription"));
        }
        if let Some(row) = &changes.row {
            let put =
                call("put_subscription").arg(bigint(row.cursor)).arg(row.gate).arg(&row.state[..]);
            self.statements.push(put);
        }
        if changes.reset {
            self.statements.push(call("reset_subscription"));
        }
        if !(changes.delete_runs.is_empty() && changes.put_runs.is_empty()) {
            self.statements.push(
                call("change_runs")
                    .each(&changes.delete_runs, |&token| bigint(token.bits()))
                    .each(&changes.put_runs, |run| bigint(run.token.bits()))
                    .each(&changes.put_runs, |run| bigint(run.first))
                    .each(&changes.put_runs, open_bits)
                    .each(&changes.put_runs, |run| run.due)
                    .each(&changes.put_runs, |run| run.holder.as_str()),
            );
        }
        self.change_pairs(topic, Keyspace::Open(name), &changes.open);
        self.change_pairs(topic, Keyspace::Kept(name), &changes.kept);
    }

    fn change_pairs(&mut self, topic: &'a str, keyspace: Keyspace<'a>, changes: &'a PairChanges) {
        if changes.is_empty() {
            return;
        }
        let (number, subscription) = keyspace_place(keyspace);
        self.statements.push(
            (self
                .schema
                .call("change_cells")
                .arg(topic)
                .arg(subscription.unwrap_or_default())
                .arg(number))
            .each(&changes.delete, |key| &key[..])
            .each(&changes.put, |(key, _)| &key[..])
            .each(&changes.put, |(_, value)| &value[..]),
        );
    }
}
