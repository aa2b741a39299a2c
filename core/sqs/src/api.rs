//! The AWS client, with deadlines and Ackline's errors.

use std::sync::Arc;
use std::time::Duration;

use ackline_backend::Deadline;
use ackline_rules::{Error, Result};
use aws_config::{BehaviorVersion, Region};
use aws_sdk_sqs::Client;
use aws_sdk_sqs::error::SdkError;

use crate::errors::{self, ServiceError};
use crate::location::Location;
use crate::runtime::Runtime;
use crate::write_watch::WriteWatch;

/// The longest that one receive waits. SQS allows 20 seconds, but a cancelled receive can still
/// take a message, so closing has to wait for it.
pub const LONGEST_POLL: Duration = Duration::from_secs(2);

pub struct Api {
    pub client: Client,
    /// For work in the background.
    pub timeout: Duration,
    pub runtime: Arc<Runtime>,
}

impl Api {
    pub fn new(location: &Location, timeout: Duration, deadline: &Deadline) -> Result<Self> {
        let runtime = Runtime::shared()?;
        let mut loader = aws_config::defaults(BehaviorVersion::latest());
        if let Some(region) = &location.region {
            loader = loader.region(Region::new(region.clone()));
        }
        if let Some(endpoint) = &location.endpoint {
            loader = loader.endpoint_url(endpoint);
        }
        let deadline = deadline.uninterruptible();
        let client = runtime.run(async move {
            let config = until(&deadline, loader.load()).await;
            Ok(Client::new(
                &config.ok_or_else(|| errors::timed_out("load its settings", &deadline))?,
            ))
        })?;
        if client.config().region().is_none() {
            return Err(Error::invalid(
                "no AWS region is set; write the URL as sqs://region, or set AWS_REGION",
            ));
        }
        Ok(Self { client, timeout, runtime })
    }
}

/// `None` if the deadline comes first.
pub async fn until<T>(deadline: &Deadline, work: impl Future<Output = T>) -> Option<T> {
    tokio::time::timeout_at(deadline.at().into(), work).await.ok()
}

/// Makes a request, unless the deadline has passed. `doing` completes "SQS could not …".
///
/// The request is boxed at once. Its future is large, and would otherwise be part of every
/// caller's.
pub fn request<T, E: ServiceError>(
    doing: &str,
    deadline: &Deadline,
    request: impl Future<Output = Result<T, SdkError<E>>>,
) -> impl Future<Output = Result<T>> {
    let request = Box::pin(request);
    async move {
        let answer = if deadline.has_passed() { None } else { until(deadline, request).await };
        let answer = answer.ok_or_else(|| errors::timed_out(doing, deadline))?;
        answer.map_err(|error| errors::translate(doing, error))
    }
}

/// Like [`request`], for one that changes something. `build` must give it the watch.
pub async fn write<T, E: ServiceError, Request: Future<Output = Result<T, SdkError<E>>>>(
    doing: &str,
    deadline: &Deadline,
    build: impl FnOnce(WriteWatch) -> Request,
) -> Result<T> {
    let watch = WriteWatch::default();
    let answer = request(doing, deadline, build(watch.clone())).await;
    answer.map_err(|error| error.with_maybe_applied(watch.is_in_doubt()))
}
