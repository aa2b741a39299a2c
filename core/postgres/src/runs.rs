//! Claiming and clearing runs: the client's half of `sql/runs.sql`.

use std::collections::VecDeque;
use std::sync::Mutex;

use tokio_postgres::Row;

use crate::PostgresStore;
use crate::statement::{bigint, column, offset, only, optional_bytes, outline};
use ackline_backend::sync::lock;
use ackline_backend::{Claim, Claimed, Deadline, Write};
use ackline_rules::delivery::rows::{Chunk, Delivery};
use ackline_rules::{Error, Result};

// The columns of `claim`'s answer that follow the chunk's outline.
const BODY: usize = 4;
const OUTCOME: usize = 5;
const NOW: usize = 6;
const NEXT_DUE: usize = 7;
const START: usize = 8;
const TOPIC_ID: usize = 9;

const CACHED_CHUNKS: usize = 64;
/// More than any run holds. Offsets further apart cannot share a mask's run.
const WIDEST_MASK: u64 = 1 << 14;

/// The chunk in which each subscription's last claim ended, so that small leases fetch it once.
///
/// The server decides whether it is still the right one. Claims read only whole chunks, and a
/// whole chunk never changes.
#[derive(Default)]
pub struct ChunkCache(Mutex<VecDeque<Cached>>);

struct Cached {
    topic: String,
    subscription: String,
    topic_id: i64,
    chunk: Chunk,
}

impl ChunkCache {
    fn get(&self, claim: &Claim) -> Option<(i64, Chunk)> {
        let entries = lock(&self.0);
        let entry = entries.iter().find(|entry| entry.is_for(claim))?;
        Some((entry.topic_id, entry.chunk.clone()))
    }

    fn set(&self, claim: &Claim, topic_id: i64, chunk: Option<&Chunk>) {
        let mut entries = lock(&self.0);
        entries.retain(|entry| !entry.is_for(claim));
        if let Some(chunk) = chunk {
            let (topic, subscription) = (claim.topic.to_owned(), claim.subscription.to_owned());
            entries.push_front(Cached { topic, subscription, topic_id, chunk: chunk.clone() });
            entries.truncate(CACHED_CHUNKS);
        }
    }
}

impl Cached {
    fn is_for(&self, claim: &Claim) -> bool {
        self.topic == claim.topic && self.subscription == claim.subscription
    }
}

/// Acks of one run: a `1` for each, counting from `start`.
struct Mask {
    start: Delivery,
    digits: String,
}

impl PostgresStore {
    pub(super) fn claim_run(&self, claim: &Claim, mut deadline: Deadline) -> Result<Claimed> {
        let cached = self.local().chunks.get(claim);
        let identity = cached.iter().flat_map(|(topic_id, Chunk { outline, .. })| {
            [*topic_id, bigint(outline.last), outline.published_at]
        });
        let mut checks_staged = true;
        loop {
            let rows = self.commit_one(&deadline, |connection| {
                let call = self.target.schema.call("claim");
                Ok(self
                    .with_settings(connection, call, Write::Repeatable)?
                    .named("_clock", self.clock())
                    .named("_topic", claim.topic)
                    .named("_subscription", claim.subscription)
                    .named("_limit", claim.limit as i32)
                    .named("_max_bytes", bigint(claim.max_bytes))
                    .named("_visibility", claim.visibility)
                    .named("_token", bigint(claim.token.bits()))
                    .named("_holder", claim.holder)
                    .named("_mind_staged", checks_staged)
                    .named("_has", identity.clone().collect::<Vec<_>>()))
            })?;
            let row = only(&rows)?;
            match column(row, OUTCOME)? {
                "run" => {
                    return self.read_run(claim, &rows, cached.as_ref().map(|(_, chunk)| chunk));
                }
                "nothing" => {
                    return Ok(Claimed::Nothing {
                        now: column(row, NOW)?,
                        next_due: column(row, NEXT_DUE)?,
                    });
                }
                "staged" => self.promote(claim.topic, &mut deadline)?,
                _ => return Ok(Claimed::NeedsRules),
            }
            // What is staged from here on came after this call began.
            checks_staged = false;
        }
    }

    fn read_run(&self, claim: &Claim, rows: &[Row], cached: Option<&Chunk>) -> Result<Claimed> {
        let chunk = |row| {
            let body =
                optional_bytes(row, BODY)?.or_else(|| cached.map(|chunk| chunk.body.clone()));
            Ok(Chunk { outline: outline(row)?, body: body.ok_or_else(|| Error::damaged("log"))? })
        };
        let chunks = rows.iter().map(chunk).collect::<Result<Vec<_>>>()?;
        let row = only(rows)?;
        let first = offset(row, START)?;
        let fetched = chunks.last().map_or(0, |chunk| chunk.outline.last + 1 - first);
        let count = fetched.min(claim.limit.into());
        self.local().chunks.set(
            claim,
            column(row, TOPIC_ID)?,
            chunks.last().filter(|_| count < fetched),
        );
        Ok(Claimed::Run { now: column(row, NOW)?, first, count: count as u32, chunks })
    }

    pub(super) fn clear_members(
        &self,
        topic: &str,
        subscription: &str,
        acks: &[Delivery],
        deadline: &Deadline,
    ) -> Result<Vec<bool>> {
        let mut order: Vec<usize> =
            (0..acks.len()).filter(|&index| acks[index].began_in_run()).collect();
        order.sort_by_key(|&index| acks[index]);
        order.dedup_by_key(|index| acks[*index]);

        let mut masks: Vec<Mask> = Vec::new();
        let mut places = Vec::with_capacity(order.len());
        for index in order {
            let ack = acks[index];
            let fits = |Mask { start, .. }: &Mask| {
                start.token == ack.token && ack.offset - start.offset < WIDEST_MASK
            };
            if !masks.last().is_some_and(fits) {
                masks.push(Mask { start: ack, digits: String::new() });
            }
            let which = masks.len() - 1;
            let Mask { start, digits } = &mut masks[which];
            let digit = (ack.offset - start.offset) as usize;
            digits.extend(std::iter::repeat_n('0', digit - digits.len()));
            digits.push('1');
            places.push((index, which, digit));
        }

        let mut cleared = vec![false; acks.len()];
        if masks.is_empty() {
            return Ok(cleared);
        }
        let rows = self.commit_one(deadline, |connection| {
            let function = if masks.len() == 1 { "clear" } else { "clear_masks" };
            let call = self.target.schema.scalar_call(function);
            let call = self.with_settings(connection, call, Write::Repeatable)?;
            let call = call.arg(topic).arg(subscription);
            Ok(match &masks[..] {
                [Mask { start, digits }] => call
                    .arg(bigint(start.token.bits()))
                    .arg(bigint(start.offset))
                    .arg(digits.as_str()),
                _ => call
                    .each(&masks, |mask| bigint(mask.start.token.bits()))
                    .each(&masks, |mask| bigint(mask.start.offset))
                    .each(&masks, |mask| mask.digits.as_str()),
            })
        })?;
        let row = only(&rows)?;
        let answers: Vec<&str> =
            if masks.len() == 1 { vec![column(row, 0)?] } else { column(row, 0)? };
        for (index, which, digit) in places {
            cleared[index] =
                answers.get(which).and_then(|answer| answer.as_bytes().get(digit)) == Some(&b'1');
        }
        Ok(cleared)
    }
}
