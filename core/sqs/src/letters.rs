//! Dead letters: copies in the queue's own redrive target, or else in `<queue>-dlq`.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use ackline_backend::{Deadline, Fate};
use ackline_rules::delivery::settle::shortened;
use ackline_rules::{Error, ErrorCode, MessageId, Result};
use aws_sdk_sqs::types::QueueAttributeName as Attribute;

use crate::encoded::Encoded;
use crate::envelope::FailureRecord;
use crate::incoming::Incoming;
use crate::queue::{Queue, check_name};
use crate::{batches, receive};

/// The longest that SQS keeps anything.
const RETENTION: Duration = Duration::from_secs(14 * 24 * 3600);
const REASON_BYTES: usize = 4 << 10;
const DELETE_GRACE: Duration = Duration::from_millis(500);

/// SQS shows a message only by leasing it, so looking hides the letters for this long at most.
const LOOK_SECONDS: i32 = 120;
const MOST_PASSED_OVER: usize = 10_000;
const MOST_BYTES_PASSED_OVER: usize = 256 << 20;

pub struct DeadLetterQueue {
    source: Arc<Queue>,
    name: String,
    policy: Option<Policy>,
}

/// A message that is to become a dead letter.
pub struct NewLetter<'a> {
    pub message: &'a Incoming,
    pub attempt: u32,
    pub reason: Option<&'a str>,
}

/// The source queue's own redrive policy.
struct Policy {
    owner: String,
    max_receives: u64,
}

fn default_name(queue: &str) -> Result<String> {
    let name = queue
        .strip_suffix(".fifo")
        .map_or_else(|| format!("{queue}-dlq"), |stem| format!("{stem}-dlq.fifo"));
    let too_long = |_| {
        Error::invalid(format!(
            "{queue:?} leaves no room for \"-dlq\" in 80 characters; give it a redrive policy"
        ))
    };
    check_name(&name).map_err(too_long).map(|()| name)
}

/// Deletes `source`, and the queue that Ackline makes for its letters. A redrive target is the
/// user's, and stays. Returns whether `source` still existed.
pub async fn delete_with_own_letters(source: &Queue, deadline: &Deadline) -> Result<bool> {
    let attributes = match source.attributes(deadline).await {
        Err(error) if error.code() == ErrorCode::NotFound => return Ok(false),
        attributes => attributes?,
    };
    let has_policy =
        attributes.text(&Attribute::RedrivePolicy).is_some_and(|json| !json.is_empty());
    let existed = source.delete(deadline).await?;
    if let Some(name) = default_name(&source.name).ok().filter(|_| !has_policy) {
        let letters = Queue::find_if_any(&source.api, &name, deadline).await;
        if let Some(letters) = letters.map_err(|error| partly_applied(error, existed))? {
            letters.delete(deadline).await.map_err(|error| partly_applied(error, existed))?;
        }
    }
    Ok(existed)
}

impl DeadLetterQueue {
    pub async fn of(source: Arc<Queue>, deadline: &Deadline) -> Result<Self> {
        let parse = |json: &str| {
            let json: serde_json::Value = serde_json::from_str(json).ok()?;
            let mut arn = json["deadLetterTargetArn"].as_str()?.rsplit(':').map(str::to_owned);
            let (name, owner, count) = (arn.next()?, arn.next()?, &json["maxReceiveCount"]);
            Some((
                name,
                Some(Policy {
                    owner,
                    max_receives: count.as_u64().or_else(|| count.as_str()?.parse().ok())?,
                }),
            ))
        };
        let (name, policy) = match source
            .attributes(deadline)
            .await?
            .text(&Attribute::RedrivePolicy)
            .and_then(parse)
        {
            Some(target) => target,
            None => (default_name(&source.name)?, None),
        };
        Ok(Self { source, name, policy })
    }

    pub fn warn_of_policy(&self, max_attempts: u32) {
        let Some(Policy { max_receives, .. }) = self.policy else { return };
        let queue = &self.source.name;
        if self.source.is_fifo {
            tracing::warn!(
                "queue {queue:?} has maxReceiveCount {max_receives}, and SQS also counts the receives of messages that wait behind their group's head, so it can dead-letter one that never ran"
            );
        } else if max_attempts == 0 || max_receives < max_attempts.into() {
            tracing::warn!(
                "queue {queue:?} has maxReceiveCount {max_receives}, so SQS dead-letters a message before max_attempts does"
            );
        }
    }

    /// `None` until the first letter has made it.
    async fn target(&self, deadline: &Deadline) -> Result<Option<Queue>> {
        let api = &self.source.api;
        match &self.policy {
            Some(policy) => {
                Queue::find(api, &self.name, Some(&policy.owner), deadline).await.map(Some)
            }
            None => Queue::find_if_any(api, &self.name, deadline).await,
        }
    }

    /// Copies each message here, and then deletes it from its queue. `false` for a stale receipt.
    pub async fn add(&self, letters: &[NewLetter<'_>], deadline: &Deadline) -> Vec<Result<bool>> {
        if letters.is_empty() {
            return Vec::new();
        }
        let target = match self.target(deadline).await.transpose() {
            Some(found) => found,
            None => Queue::create(&self.source.api, &self.name, Some(RETENTION), deadline).await,
        };
        let target = match target {
            Ok(target) => target,
            // Whether or not the queue was made, no message has been touched.
            Err(error) => return vec![Err(error.with_maybe_applied(false)); letters.len()],
        };
        let copy = |&NewLetter { message, attempt, reason }: &NewLetter| {
            let reason = reason.map(|reason| shortened(reason, REASON_BYTES));
            let failure = FailureRecord { queue: self.source.name.clone(), attempt, reason };
            (Encoded::copy_of(message, Some(failure), target.is_fifo), message.handle.clone())
        };
        let copies = letters.iter().map(copy).collect();
        move_messages(&self.source, &target, copies, deadline).await
    }

    pub async fn count(&self, deadline: &Deadline) -> Result<u64> {
        let Some(target) = self.target(deadline).await? else { return Ok(0) };
        let attributes = target.attributes(deadline).await?;
        Ok(attributes.number(&Attribute::ApproximateNumberOfMessages)
            + attributes.number(&Attribute::ApproximateNumberOfMessagesNotVisible))
    }

    /// In publish order. Every page reads the whole queue, as SQS has no order of its own.
    pub async fn list(
        &self,
        limit: usize,
        after: Option<MessageId>,
        deadline: &Deadline,
    ) -> Result<Vec<Incoming>> {
        let Some(target) = self.target(deadline).await? else { return Ok(Vec::new()) };
        let mut sweep = Sweep::begin(&target, deadline).await?;
        while let Some(letters) = sweep.next().await {
            sweep.pass_over(letters);
        }
        let mut letters = sweep.end().await.map_err(|error| error.with_maybe_applied(false))?;
        letters.retain(|letter| self.is_ours(letter));
        letters.sort_by_key(|letter| (letter.published_at, letter.id));
        letters.dedup_by_key(|letter| letter.id);
        let from = after.map_or(0, |after| {
            letters.iter().position(|letter| letter.id == after).map_or(0, |index| index + 1)
        });
        Ok(letters.into_iter().skip(from).take(limit).collect())
    }

    pub async fn take(
        &self,
        ids: Option<HashSet<MessageId>>,
        fate: Fate,
        deadline: &Deadline,
    ) -> Result<u64> {
        let Some(target) = self.target(deadline).await? else { return Ok(0) };
        let (mut taken, mut maybe_applied) = (HashSet::new(), false);
        let mut sweep = Sweep::begin(&target, deadline).await?;
        while let Some(letters) = sweep.next().await {
            // A redriven letter that has died again meanwhile stays, so that the call ends.
            let is_wanted = |letter: &Incoming| {
                self.is_ours(letter)
                    && ids.as_ref().is_none_or(|ids| ids.contains(&letter.id))
                    && !taken.contains(&letter.id)
            };
            let (mut wanted, mut left): (Vec<_>, Vec<_>) = letters.into_iter().partition(is_wanted);
            wanted.sort_by_key(|letter| letter.published_at);
            let answers = self.remove(&target, &wanted, fate, &deadline.renewed()).await;
            for (letter, answer) in wanted.into_iter().zip(answers) {
                match answer {
                    Ok(_) => drop(taken.insert(letter.id)),
                    Err(error) => {
                        maybe_applied |= error.maybe_applied();
                        sweep.error = Some(error);
                        left.push(letter);
                    }
                }
            }
            sweep.pass_over(left);
        }
        sweep
            .end()
            .await
            .map_err(|error| error.with_maybe_applied(maybe_applied || !taken.is_empty()))?;
        Ok(taken.len() as u64)
    }

    async fn remove(
        &self,
        target: &Queue,
        letters: &[Incoming],
        fate: Fate,
        deadline: &Deadline,
    ) -> Vec<Result<bool>> {
        match fate {
            Fate::Redrive => {
                let copy = |letter: &Incoming| {
                    (Encoded::copy_of(letter, None, self.source.is_fifo), letter.handle.clone())
                };
                let copies = letters.iter().map(copy).collect();
                move_messages(target, &self.source, copies, deadline).await
            }
            Fate::Discard => {
                let handles: Vec<_> = letters.iter().map(|letter| letter.handle.as_str()).collect();
                batches::delete(target, &handles, deadline).await
            }
        }
    }

    /// Several queues may share a redrive target.
    fn is_ours(&self, letter: &Incoming) -> bool {
        letter.failure.as_ref().is_none_or(|failure| failure.queue == self.source.name)
    }
}

/// One pass through a whole queue. Its length depends on the queue's, so each step gets the whole
/// timeout.
struct Sweep<'a> {
    queue: &'a Queue,
    timeout: Duration,
    expected: u64,
    seen: u64,
    /// Hidden until the sweep ends.
    passed_over: Vec<Incoming>,
    bytes_passed_over: usize,
    /// Ends the sweep early.
    error: Option<Error>,
}

impl<'a> Sweep<'a> {
    async fn begin(queue: &'a Queue, deadline: &Deadline) -> Result<Self> {
        let attributes = queue.attributes(deadline).await?;
        Ok(Self {
            queue,
            timeout: deadline.timeout(),
            expected: attributes.number(&Attribute::ApproximateNumberOfMessages),
            seen: 0,
            passed_over: Vec::new(),
            bytes_passed_over: 0,
            error: None,
        })
    }

    async fn next(&mut self) -> Option<Vec<Incoming>> {
        if self.error.is_some() {
            return None;
        }
        if self.passed_over.len() >= MOST_PASSED_OVER
            || self.bytes_passed_over >= MOST_BYTES_PASSED_OVER
        {
            let (seen, name) = (self.seen, &self.queue.name);
            tracing::warn!("only the first {seen} dead letters in {name:?} were looked at");
            return None;
        }
        // Only a receive that waits asks all of SQS's servers.
        let wait = Duration::from_secs((self.seen < self.expected).into());
        let letters = receive::receive(self.queue, 1000, LOOK_SECONDS, wait, self.timeout).await;
        let letters = letters.map_err(|error| self.error = Some(error)).ok()?;
        self.seen += letters.len() as u64;
        (!letters.is_empty()).then_some(letters)
    }

    fn pass_over(&mut self, letters: Vec<Incoming>) {
        self.bytes_passed_over += letters.iter().map(Incoming::size).sum::<usize>();
        self.passed_over.extend(letters);
    }

    /// Makes the letters that were passed over visible again, and returns them.
    async fn end(self) -> Result<Vec<Incoming>> {
        let changes: Vec<_> =
            self.passed_over.iter().map(|letter| (letter.handle.as_str(), 0)).collect();
        let shown = batches::hide(self.queue, &changes, &Deadline::after(self.timeout)).await;
        match self.error.or(shown.into_iter().find_map(Result::err)) {
            Some(error) => Err(error),
            None => Ok(self.passed_over),
        }
    }
}

/// Sends each copy, and deletes the original only where that worked.
async fn move_messages(
    from: &Queue,
    to: &Queue,
    copies: Vec<(Encoded, String)>,
    deadline: &Deadline,
) -> Vec<Result<bool>> {
    let (copies, handles): (Vec<_>, Vec<_>) = copies.into_iter().unzip();
    let sent = batches::send(to, &copies, deadline).await;
    let copied: Vec<_> = handles
        .iter()
        .zip(&sent)
        .filter(|(_, sent)| sent.is_ok())
        .map(|(handle, _)| handle.as_str())
        .collect();
    // An original that is not deleted comes back beside its copy, so the deletes get a little time
    // even if the sends have used it all.
    let deadline = &deadline.at_least(DELETE_GRACE);
    let mut deleted = batches::delete(from, &copied, deadline).await.into_iter();
    let mut delete =
        |_| deleted.next().unwrap_or(Ok(false)).map_err(|error| partly_applied(error, true));
    sent.into_iter().map(|sent| sent.and_then(&mut delete)).collect()
}

/// For the error of a call's later write, after an earlier one that may have changed something.
fn partly_applied(error: Error, earlier_was_applied: bool) -> Error {
    let maybe_applied = earlier_was_applied || error.maybe_applied();
    error.with_maybe_applied(maybe_applied)
}
