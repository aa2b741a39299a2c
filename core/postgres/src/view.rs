//! The rules' reads. Most are answered from what the transaction's first round trip brought.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use bytes::Bytes;
use tokio_postgres::Row;

use crate::connection::Connection;
use crate::failure::{Attempt, PgFailure};
use crate::schema::Schema;
use crate::statement::{
    Statement, bigint, bytes, column, list, offset, only, optional_bytes, outline, run,
};
use crate::transaction::TopicScopes;
use crate::writes::keyspace_place;
use ackline_rules::delivery::rows::{
    Chunk, Delivery, Keyspace, Offset, Outline, Outside, Pair, Run, SubscriptionRow, Token,
    TopicRow,
};
use ackline_rules::delivery::view::{Scan, View};
use ackline_rules::time::Micros;
use ackline_rules::{Error, ErrorCode, Result};

/// How many runs and open pairs come with a subscription. Fewer than this are all that it has.
const FEW: usize = 16;

/// The outside acks that the rules were told of, by subscription id.
pub type Reported = BTreeMap<i64, Vec<Delivery>>;

pub struct PostgresView<'a> {
    connection: &'a mut Connection,
    schema: &'a Schema,
    now: Micros,
    topics: HashMap<String, Topic>,
    /// The topics that have committed messages outside their log.
    pub staged: Vec<String>,
    reported: Reported,
    failure: Option<PgFailure>,
}

#[derive(Default)]
struct Topic {
    found: Option<(i64, TopicRow)>,
    /// Known when the whole topic is in scope.
    names: Option<Vec<String>>,
    subscriptions: HashMap<String, Option<Subscription>>,
}

struct Subscription {
    id: i64,
    row: SubscriptionRow,
    pins: Vec<i64>,
    acks: Vec<Delivery>,
    earliest_runs: Vec<Run>,
    /// The whole open keyspace, if it is small.
    open: Option<BTreeMap<Vec<u8>, Bytes>>,
}

impl<'a> PostgresView<'a> {
    /// Sends `opening`, which takes the locks, together with the first reads.
    pub fn begin<'s>(
        connection: &'a mut Connection,
        schema: &'a Schema,
        opening: Vec<Statement<'s>>,
        by_topic: &TopicScopes<'s>,
        clock: Option<Micros>,
    ) -> Attempt<Self> {
        let skipped = opening.len();
        let mut statements = opening;
        for (&topic, scope) in by_topic {
            statements.push(schema.call("read_topic").arg(clock).arg(topic));
            statements.extend(scope.whole.then(|| schema.call("subscription_names").arg(topic)));
            statements.extend(
                scope.subscriptions.iter().map(|name| read_subscription(schema, topic, name)),
            );
        }
        let mut answers = connection.pipeline(&statements)?.into_iter().skip(skipped);
        let mut next = || answers.next().unwrap_or_default();

        let (mut now, mut topics, mut staged) = (0, HashMap::new(), Vec::new());
        for (&name, scope) in by_topic {
            let rows = next();
            let row = only(&rows)?;
            now = column(row, 0)?;
            if column(row, 1)? {
                staged.push(name.to_owned());
            }
            let mut topic = Topic::default();
            if let Some(id) = column(row, 2)? {
                let row = TopicRow {
                    head: offset(row, 3)?,
                    plain_from: offset(row, 4)?,
                    state: bytes(row, 5)?,
                };
                topic.found = Some((id, row));
            }
            if scope.whole {
                topic.names = Some(next().iter().map(|row| column(row, 0)).collect::<Result<_>>()?);
            }
            for &name in &scope.subscriptions {
                let subscription = next().first().map(Subscription::read).transpose()?;
                topic.subscriptions.insert(name.to_owned(), subscription);
            }
            topics.insert(name.to_owned(), topic);
        }
        Ok(Self {
            connection,
            schema,
            now,
            topics,
            staged,
            reported: Reported::new(),
            failure: None,
        })
    }

    /// The transaction's time, the acks to forget, and why the connection broke, if it did.
    pub fn finish(self) -> (Micros, Reported, Option<PgFailure>) {
        (self.now, self.reported, self.failure)
    }

    fn fetch(&mut self, statement: Statement) -> Result<Vec<Row>> {
        self.connection
            .query(statement)
            .map_err(|failure| self.failure.get_or_insert(failure).error.clone())
    }

    fn scoped(&mut self, topic: &str) -> Result<&mut Topic> {
        self.topics.get_mut(topic).ok_or_else(out_of_scope)
    }

    fn topic_id(&mut self, topic: &str) -> Result<i64> {
        self.scoped(topic)?.found.as_ref().map(|&(id, _)| id).ok_or_else(out_of_scope)
    }

    fn load(&mut self, topic: &str, name: &str) -> Result<Option<&Subscription>> {
        let scoped = self.scoped(topic)?;
        if !scoped.subscriptions.contains_key(name) {
            if !scoped.names.as_ref().ok_or_else(out_of_scope)?.iter().any(|known| known == name) {
                return Ok(None);
            }
            let rows = self.fetch(read_subscription(self.schema, topic, name))?;
            let subscription = rows.first().map(Subscription::read).transpose()?;
            self.scoped(topic)?.subscriptions.insert(name.to_owned(), subscription);
        }
        Ok(self.scoped(topic)?.subscriptions[name].as_ref())
    }

    fn existing(&mut self, topic: &str, name: &str) -> Result<&Subscription> {
        self.load(topic, name)?.ok_or_else(out_of_scope)
    }

    fn small_keyspace(
        &mut self,
        topic: &str,
        keyspace: Keyspace,
    ) -> Result<Option<&BTreeMap<Vec<u8>, Bytes>>> {
        match keyspace {
            Keyspace::Open(name) => Ok(self.existing(topic, name)?.open.as_ref()),
            Keyspace::Topic | Keyspace::Kept(_) => Ok(None),
        }
    }

    fn keyspace_call<'s>(
        &mut self,
        function: &str,
        topic: &str,
        keyspace: Keyspace,
    ) -> Result<Statement<'s>> {
        let (number, subscription) = keyspace_place(keyspace);
        let owner = match subscription {
            Some(name) => self.existing(topic, name)?.id,
            None => self.topic_id(topic)?,
        };
        Ok(self.schema.call(function).arg(owner).arg(number))
    }

    fn fetch_runs(&mut self, statement: Statement) -> Result<Vec<Run>> {
        let read = |row| {
            Ok(run(
                column(row, 0)?,
                column(row, 1)?,
                column(row, 2)?,
                column(row, 3)?,
                column(row, 4)?,
            ))
        };
        let rows = self.fetch(statement)?;
        rows.iter().map(read).collect()
    }
}

impl View for PostgresView<'_> {
    fn now(&self) -> Micros {
        self.now
    }

    fn topic(&mut self, topic: &str) -> Result<Option<TopicRow>> {
        Ok(self.scoped(topic)?.found.as_ref().map(|(_, row)| row.clone()))
    }

    fn subscription(&mut self, topic: &str, name: &str) -> Result<Option<SubscriptionRow>> {
        Ok(self.load(topic, name)?.map(|subscription| subscription.row.clone()))
    }

    fn subscription_names(&mut self, topic: &str) -> Result<Vec<String>> {
        self.scoped(topic)?.names.clone().ok_or_else(out_of_scope)
    }

    fn runs(&mut self, topic: &str, subscription: &str, tokens: &[Token]) -> Result<Vec<Run>> {
        let Subscription { id, earliest_runs, .. } = self.existing(topic, subscription)?;
        let known: Vec<_> =
            earliest_runs.iter().filter(|run| tokens.contains(&run.token)).cloned().collect();
        if earliest_runs.len() < FEW || known.len() == tokens.len() {
            return Ok(known);
        }
        let id = *id;
        self.fetch_runs(
            self.schema.call("read_runs").arg(id).each(tokens, |&token| bigint(token.bits())),
        )
    }

    fn earliest_runs(&mut self, topic: &str, subscription: &str, limit: usize) -> Result<Vec<Run>> {
        let Subscription { id, earliest_runs, .. } = self.existing(topic, subscription)?;
        if earliest_runs.len() < FEW || limit <= FEW {
            return Ok(earliest_runs.iter().take(limit).cloned().collect());
        }
        let id = *id;
        self.fetch_runs(self.schema.call("earliest_runs").arg(id).arg(bigint(limit)))
    }

    fn get(
        &mut self,
        topic: &str,
        keyspace: Keyspace,
        keys: &[Vec<u8>],
    ) -> Result<Vec<Option<Bytes>>> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        if let Some(pairs) = self.small_keyspace(topic, keyspace)? {
            return Ok(keys.iter().map(|key| pairs.get(key).cloned()).collect());
        }
        let call = self.keyspace_call("get_cells", topic, keyspace)?.each(keys, |key| &key[..]);
        self.fetch(call)?.iter().map(|row| optional_bytes(row, 0)).collect()
    }

    fn scan(&mut self, topic: &str, keyspace: Keyspace, scans: &[Scan]) -> Result<Vec<Vec<Pair>>> {
        if scans.is_empty() {
            return Ok(Vec::new());
        }
        if let Some(pairs) = self.small_keyspace(topic, keyspace)? {
            let answer = |scan: &Scan| {
                let within =
                    pairs.iter().filter(|&(key, _)| (&scan.from..&scan.until).contains(&key));
                within.take(scan.limit).map(|(key, value)| (key.clone(), value.clone())).collect()
            };
            return Ok(scans.iter().map(answer).collect());
        }
        let call = self
            .keyspace_call("scan_cells", topic, keyspace)?
            .each(scans, |scan| &scan.from[..])
            .each(scans, |scan| &scan.until[..])
            .each(scans, |scan| bigint(scan.limit));
        let mut answers = vec![Vec::new(); scans.len()];
        for row in &self.fetch(call)? {
            answers[column::<i32>(row, 0)? as usize].push((column(row, 1)?, bytes(row, 2)?));
        }
        Ok(answers)
    }

    fn read_log(
        &mut self,
        topic: &str,
        ranges: &[Range<Offset>],
        max_bytes: usize,
    ) -> Result<Vec<Chunk>> {
        if ranges.is_empty() {
            return Ok(Vec::new());
        }
        let call = (self.schema.call("read_log").arg(self.topic_id(topic)?))
            .each(ranges, |range| bigint(range.start))
            .each(ranges, |range| bigint(range.end))
            .arg(bigint(max_bytes));
        self.fetch(call)?
            .iter()
            .map(|row| Ok(Chunk { outline: outline(row)?, body: bytes(row, 4)? }))
            .collect()
    }

    fn outline_log(&mut self, topic: &str, from: Offset, limit: usize) -> Result<Vec<Outline>> {
        let call = self.schema.call("outline_log").arg(self.topic_id(topic)?);
        self.fetch(call.arg(bigint(from)).arg(bigint(limit)))?.iter().map(outline).collect()
    }

    fn outside(&mut self, topic: &str, subscription: &str) -> Result<Outside> {
        let Some(Subscription { id, pins, acks, .. }) = self.load(topic, subscription)? else {
            return Ok(Outside::default());
        };
        let (id, acked) = (*id, acks.clone());
        let pinned = pins.iter().map(|&pin| pin as u64).collect();
        if !acked.is_empty() {
            self.reported.insert(id, acked.clone());
        }
        Ok(Outside { acked, pinned })
    }
}

impl Subscription {
    fn read(row: &Row) -> Result<Self> {
        let acks = list::<i64>(row, 5)?.into_iter().zip(list::<i64>(row, 6)?);
        let acks = acks.map(|(token, offset)| Delivery {
            token: Token::from_bits(token as u64),
            offset: offset as Offset,
        });

        let (keys, values) = (list::<Vec<u8>>(row, 7)?, list::<Option<Vec<u8>>>(row, 8)?);
        let is_whole = keys.len() < FEW;
        let open: Option<_> =
            keys.into_iter().zip(values).map(|(key, value)| Some((key, value?.into()))).collect();

        let (tokens, firsts, opens) = (list(row, 9)?, list(row, 10)?, list(row, 11)?);
        let (dues, holders) = (list(row, 12)?, list(row, 13)?);
        let runs =
            (0..tokens.len()).map(|n| run(tokens[n], firsts[n], opens[n], dues[n], holders[n]));
        let mut earliest_runs: Vec<_> = runs.collect();
        earliest_runs.sort_by_key(|run| run.due);

        Ok(Self {
            id: column(row, 0)?,
            row: SubscriptionRow {
                cursor: offset(row, 1)?,
                gate: column(row, 2)?,
                state: bytes(row, 3)?,
            },
            pins: list(row, 4)?,
            acks: acks.collect(),
            earliest_runs,
            open: open.filter(|_| is_whole),
        })
    }
}

fn read_subscription<'s>(schema: &Schema, topic: &'s str, name: &'s str) -> Statement<'s> {
    schema.call("read_subscription").arg(topic).arg(name).arg(FEW as i32)
}

fn out_of_scope() -> Error {
    Error::new(ErrorCode::Internal, "a transaction read outside its scope; please report this")
}
