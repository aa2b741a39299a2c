//! Sending, deleting and renewing any number of messages, ten to a call.
//!
//! A batch can partly fail under HTTP 200. Entries that fail for a passing reason are tried again,
//! and every other failure belongs to its own message.

use std::time::{Duration, Instant};

use aws_sdk_sqs::error::SdkError;
use aws_sdk_sqs::types::{
    BatchResultErrorEntry, ChangeMessageVisibilityBatchRequestEntry,
    DeleteMessageBatchRequestEntry, SendMessageBatchRequestEntry,
};

use super::fault::{Failure, refusal};
use super::parcel::message_id;
use super::posting::{MESSAGE_BYTES, Posting};
use super::queue::Queue;
use crate::{Error, ErrorCode, MessageId, Result};

pub const BATCH: usize = 10;
pub const CALLS_AT_ONCE: usize = 8;
const FIRST_PAUSE: Duration = Duration::from_millis(25);
const BUILT: &str = "the required fields are set";

/// What a batch call says of its entries, which it names by their index.
struct Reply<T> {
    done: Vec<(String, T)>,
    failed: Vec<BatchResultErrorEntry>,
}

pub fn send(queue: &Queue, postings: &[Posting]) -> Vec<Result<MessageId>> {
    let entry = |&index: &usize| {
        let Posting { body, attributes, group, dedup_id, delay } = &postings[index];
        let entry = SendMessageBatchRequestEntry::builder()
            .id(index.to_string())
            .message_body(body)
            .set_delay_seconds(*delay);
        let entry =
            entry.set_message_attributes(Some(attributes.clone()).filter(|all| !all.is_empty()));
        entry
            .set_message_group_id(group.clone())
            .set_message_deduplication_id(dedup_id.clone())
            .build()
            .expect(BUILT)
    };
    let call = |batch: &[usize]| {
        let call = queue
            .api
            .client
            .send_message_batch()
            .queue_url(&queue.url)
            .set_entries(Some(batch.iter().map(entry).collect()));
        async {
            let answer = call.send().await?;
            let done = answer
                .successful
                .into_iter()
                .map(|entry| (entry.id, message_id(&entry.message_id)));
            Ok(Reply { done: done.collect(), failed: answer.failed })
        }
    };
    let sizes: Vec<_> = postings.iter().map(Posting::size).collect();
    // Calls made side by side could overtake each other.
    run(queue, "publish", &sizes, if queue.is_fifo { 1 } else { CALLS_AT_ONCE }, None, call)
}

/// `false` for each handle that SQS no longer accepts.
pub fn delete(queue: &Queue, handles: &[&str]) -> Vec<Result<bool>> {
    let entry = |&index: &usize| {
        DeleteMessageBatchRequestEntry::builder()
            .id(index.to_string())
            .receipt_handle(handles[index])
            .build()
            .expect(BUILT)
    };
    let call = |batch: &[usize]| {
        let call = queue
            .api
            .client
            .delete_message_batch()
            .queue_url(&queue.url)
            .set_entries(Some(batch.iter().map(entry).collect()));
        async {
            let answer = call.send().await?;
            Ok(Reply {
                done: answer.successful.into_iter().map(|entry| (entry.id, true)).collect(),
                failed: answer.failed,
            })
        }
    };
    run(queue, "delete a message", &vec![0; handles.len()], CALLS_AT_ONCE, Some(false), call)
}

/// Hides each message for its number of seconds from now. `false` as for [`delete`].
pub fn hide(queue: &Queue, changes: &[(&str, i32)]) -> Vec<Result<bool>> {
    let entry = |&index: &usize| {
        let (handle, seconds) = changes[index];
        ChangeMessageVisibilityBatchRequestEntry::builder()
            .id(index.to_string())
            .receipt_handle(handle)
            .visibility_timeout(seconds)
            .build()
            .expect(BUILT)
    };
    let call = |batch: &[usize]| {
        let call = queue
            .api
            .client
            .change_message_visibility_batch()
            .queue_url(&queue.url)
            .set_entries(Some(batch.iter().map(entry).collect()));
        async {
            let answer = call.send().await?;
            Ok(Reply {
                done: answer.successful.into_iter().map(|entry| (entry.id, true)).collect(),
                failed: answer.failed,
            })
        }
    };
    run(queue, "change a lease", &vec![0; changes.len()], CALLS_AT_ONCE, Some(false), call)
}

/// `sizes` has one item for each entry. `stale` is the answer for a receipt that is refused.
fn run<T, E, Call>(
    queue: &Queue,
    doing: &str,
    sizes: &[usize],
    at_once: usize,
    stale: Option<T>,
    call: impl Fn(&[usize]) -> Call,
) -> Vec<Result<T>>
where
    T: Clone + Send + 'static,
    E: Failure,
    Call: Future<Output = Result<Reply<T>, SdkError<E>>> + Send + 'static,
{
    let unanswered = Error::new(
        ErrorCode::Unavailable,
        format!("SQS could not {doing}: it gave no answer; try again"),
    );
    let mut answers = vec![Err(unanswered); sizes.len()];
    for wave in split(sizes).chunks(at_once) {
        let (mut wave, mut pause) = (wave.to_vec(), FIRST_PAUSE);
        let give_up_at = Instant::now() + queue.api.timeout;
        while !wave.is_empty() {
            let replies = queue.api.calls(doing, wave.iter().map(|batch| call(batch)).collect());
            let mut broken = None;
            for (batch, reply) in wave.iter().zip(replies) {
                match (reply, &stale) {
                    (Ok(reply), _) => record(&mut answers, batch, reply, doing, stale.as_ref()),
                    // A deleted queue takes its receipts along.
                    (Err(error), Some(stale)) if error.code() == ErrorCode::NotFound => {
                        batch.iter().for_each(|&index| answers[index] = Ok(stale.clone()));
                    }
                    (Err(error), _) => {
                        batch.iter().for_each(|&index| answers[index] = Err(error.clone()));
                        broken = Some(error);
                    }
                }
            }
            let is_passing = |index: &usize| answers[*index].as_ref().is_err_and(Error::retryable);
            wave.iter_mut().for_each(|batch| batch.retain(is_passing));
            wave.retain(|batch| !batch.is_empty());
            // The client has already retried a whole call, and later ones would fail as slowly.
            if let Some(error) = broken.filter(|error| error.code() != ErrorCode::TooLarge) {
                answers
                    .iter_mut()
                    .filter(|answer| answer.as_ref().is_err_and(Error::retryable))
                    .for_each(|answer| *answer = Err(error.clone()));
                return answers;
            }
            if !wave.is_empty() {
                if Instant::now() + pause > give_up_at {
                    return answers;
                }
                std::thread::sleep(pause);
                pause = (pause * 2).min(Duration::from_secs(1));
            }
        }
    }
    answers
}

fn record<T: Clone>(
    answers: &mut [Result<T>],
    batch: &[usize],
    reply: Reply<T>,
    doing: &str,
    stale: Option<&T>,
) {
    let failure = |entry: BatchResultErrorEntry| {
        let message = entry.message().unwrap_or_default();
        let names_receipt = |text: &str| {
            ["ReceiptHandle", "receipt handle", "MessageNotInflight"]
                .iter()
                .any(|sign| text.contains(sign))
        };
        let answer = match stale.filter(|_| names_receipt(&entry.code) || names_receipt(message)) {
            Some(stale) => Ok(stale.clone()),
            None => Err(refusal(doing, &entry.code, message, entry.sender_fault)),
        };
        (entry.id, answer)
    };
    for (id, answer) in reply
        .done
        .into_iter()
        .map(|(id, value)| (id, Ok(value)))
        .chain(reply.failed.into_iter().map(failure))
    {
        if let Some(index) = id.parse().ok().filter(|index| batch.contains(index)) {
            answers[index] = answer;
        }
    }
}

/// Indexes in batches that SQS accepts.
fn split(sizes: &[usize]) -> Vec<Vec<usize>> {
    let (mut batches, mut bytes) = (Vec::<Vec<usize>>::new(), 0);
    for (index, &size) in sizes.iter().enumerate() {
        bytes += size;
        match batches.last_mut().filter(|batch| batch.len() < BATCH && bytes <= MESSAGE_BYTES) {
            Some(batch) => batch.push(index),
            None => {
                batches.push(vec![index]);
                bytes = size;
            }
        }
    }
    batches
}
