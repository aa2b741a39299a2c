//! Dead letters: copies in the queue's own redrive target, or else in `<queue>-dlq`.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use aws_sdk_sqs::types::QueueAttributeName as Attribute;

use super::envelope::Death;
use super::parcel::Parcel;
use super::posting::Posting;
use super::queue::{Queue, check_name};
use super::{batches, harvest};
use crate::broker::Fate;
use crate::delivery::settle::shortened;
use crate::{Error, ErrorCode, MessageId, Result};

/// The longest that SQS keeps anything.
const RETENTION: Duration = Duration::from_secs(14 * 24 * 3600);
const REASON_BYTES: usize = 4 << 10;

/// SQS shows a message only by leasing it, so looking hides the letters for this long at most.
const LOOK_SECONDS: i32 = 120;
const MOST_PASSED_OVER: usize = 10_000;
const MOST_BYTES_PASSED_OVER: usize = 256 << 20;

pub struct Letters {
    source: Arc<Queue>,
    name: String,
    policy: Option<Policy>,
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

/// The name of the queue that Ackline makes for this one's letters. A redrive target is the user's.
pub fn own_queue(source: &Queue) -> Result<Option<String>> {
    let attributes = source.attributes()?;
    let has_policy =
        attributes.text(&Attribute::RedrivePolicy).is_some_and(|json| !json.is_empty());
    Ok(default_name(&source.name).ok().filter(|_| !has_policy))
}

impl Letters {
    pub fn of(source: Arc<Queue>) -> Result<Self> {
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
        let (name, policy) =
            match source.attributes()?.text(&Attribute::RedrivePolicy).and_then(parse) {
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
    fn target(&self) -> Result<Option<Queue>> {
        match Queue::find(
            &self.source.api,
            &self.name,
            self.policy.as_ref().map(|policy| policy.owner.as_str()),
        ) {
            Err(error) if error.code() == ErrorCode::NotFound && self.policy.is_none() => Ok(None),
            found => found.map(Some),
        }
    }

    /// Copies each message, with its attempt, and then deletes it. `false` for a stale receipt.
    pub fn bury(
        &self,
        doomed: &[(&Parcel, u32)],
        reason: Option<&str>,
    ) -> Result<Vec<Result<bool>>> {
        if doomed.is_empty() {
            return Ok(Vec::new());
        }
        let target = self.target()?.map_or_else(
            || Queue::find_or_create(&self.source.api, &self.name, Some(RETENTION)),
            Ok,
        )?;
        let copy = |&(parcel, attempt): &(&Parcel, u32)| {
            let death = Death {
                queue: self.source.name.clone(),
                attempt,
                reason: reason.map(|reason| shortened(reason, REASON_BYTES)),
            };
            (Posting::copy_of(parcel, Some(death), target.is_fifo), parcel.handle.clone())
        };
        Ok(relocate(&self.source, &target, doomed.iter().map(copy).collect()))
    }

    pub fn count(&self) -> Result<u64> {
        self.target()?.map_or(Ok(0), |target| {
            let attributes = target.attributes()?;
            Ok(attributes.number(&Attribute::ApproximateNumberOfMessages)
                + attributes.number(&Attribute::ApproximateNumberOfMessagesNotVisible))
        })
    }

    /// In publish order. Every page reads the whole queue, as SQS has no order of its own.
    pub fn list(&self, limit: usize, after: Option<MessageId>) -> Result<Vec<Parcel>> {
        let Some(target) = self.target()? else { return Ok(Vec::new()) };
        let mut letters = self.sweep(&target, |parcels| (parcels, Ok(())))?;
        letters.retain(|letter| self.is_ours(letter));
        letters.sort_by_key(|letter| (letter.published_at, letter.id));
        letters.dedup_by_key(|letter| letter.id);
        let from = after.map_or(0, |after| {
            letters.iter().position(|letter| letter.id == after).map_or(0, |index| index + 1)
        });
        Ok(letters.into_iter().skip(from).take(limit).collect())
    }

    pub fn take(&self, ids: Option<&[MessageId]>, fate: Fate) -> Result<u64> {
        let Some(target) = self.target()? else { return Ok(0) };
        let ids: Option<HashSet<_>> = ids.map(|ids| ids.iter().copied().collect());
        let mut taken = HashSet::new();
        self.sweep(&target, |parcels| {
            // One that died again meanwhile stays, so that this ends.
            let is_wanted = |letter: &Parcel| {
                self.is_ours(letter)
                    && ids.as_ref().is_none_or(|ids| ids.contains(&letter.id))
                    && !taken.contains(&letter.id)
            };
            let (mut wanted, mut left): (Vec<_>, Vec<_>) = parcels.into_iter().partition(is_wanted);
            wanted.sort_by_key(|letter| letter.published_at);
            let copy = |letter: &Parcel| {
                (Posting::copy_of(letter, None, self.source.is_fifo), letter.handle.clone())
            };
            let answers = match fate {
                Fate::Redrive => relocate(&target, &self.source, wanted.iter().map(copy).collect()),
                Fate::Discard => batches::delete(
                    &target,
                    &Vec::from_iter(wanted.iter().map(|letter| letter.handle.as_str())),
                ),
            };
            let mut outcome = Ok(());
            for (letter, answer) in wanted.into_iter().zip(answers) {
                match answer {
                    Ok(_) => drop(taken.insert(letter.id)),
                    Err(error) => {
                        outcome = Err(error);
                        left.push(letter);
                    }
                }
            }
            (left, outcome)
        })?;
        Ok(taken.len() as u64)
    }

    /// Several queues may share a redrive target.
    fn is_ours(&self, letter: &Parcel) -> bool {
        letter.death.as_ref().is_none_or(|death| death.queue == self.source.name)
    }

    /// Shows `visit` the whole queue, and makes those that it hands back visible again.
    fn sweep(
        &self,
        target: &Queue,
        mut visit: impl FnMut(Vec<Parcel>) -> (Vec<Parcel>, Result<()>),
    ) -> Result<Vec<Parcel>> {
        let expected = target.attributes()?.number(&Attribute::ApproximateNumberOfMessages);
        let (mut seen, mut kept, mut bytes) = (0, Vec::new(), 0);
        let mut read_all = || {
            while kept.len() < MOST_PASSED_OVER && bytes < MOST_BYTES_PASSED_OVER {
                // Only a receive that waits asks all of SQS's servers.
                let wait = Duration::from_secs((seen < expected).into());
                let parcels = harvest::receive(target, 1000, LOOK_SECONDS, wait)?;
                if parcels.is_empty() {
                    return Ok(());
                }
                seen += parcels.len() as u64;
                let (left, outcome) = visit(parcels);
                bytes += left.iter().map(Parcel::size).sum::<usize>();
                kept.extend(left);
                outcome?;
            }
            tracing::warn!(
                "only the first {seen} dead letters in {:?} were looked at",
                target.name
            );
            Ok(())
        };
        let outcome: Result<()> = read_all();
        let shown = batches::hide(
            target,
            &Vec::from_iter(kept.iter().map(|letter: &Parcel| (letter.handle.as_str(), 0))),
        );
        outcome.and(shown.into_iter().try_for_each(|answer| answer.map(drop))).map(|()| kept)
    }
}

/// Sends each copy, and deletes the original only where that worked.
fn relocate(from: &Queue, to: &Queue, copies: Vec<(Posting, String)>) -> Vec<Result<bool>> {
    let (postings, handles): (Vec<_>, Vec<_>) = copies.into_iter().unzip();
    let sent = batches::send(to, &postings);
    let copied: Vec<_> = handles
        .iter()
        .zip(&sent)
        .filter(|(_, sent)| sent.is_ok())
        .map(|(handle, _)| handle.as_str())
        .collect();
    let mut deleted = batches::delete(from, &copied).into_iter();
    sent.into_iter().map(|sent| sent.and_then(|_| deleted.next().unwrap_or(Ok(false)))).collect()
}
