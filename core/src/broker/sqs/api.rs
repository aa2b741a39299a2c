//! The AWS client, made to block, with its errors translated.

use std::error::Error as _;
use std::sync::mpsc;
use std::time::Duration;

use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, Region};
use aws_sdk_sqs::Client;
use aws_sdk_sqs::error::{ProvideErrorMetadata, SdkError};
use percent_encoding::percent_decode_str;
use tokio::runtime::Runtime;

use crate::{Error, ErrorCode, Result};

/// The longest that one receive waits. A cancelled one can still take a message, so closing has
/// to wait for it; hence not the 20 seconds that SQS allows.
pub const LONGEST_POLL: Duration = Duration::from_secs(2);

pub struct Location {
    region: Option<String>,
    endpoint: Option<String>,
    timeout: Duration,
}

impl Location {
    /// `location` is what follows `sqs://`. No error repeats it, as it may hold a secret.
    pub fn parse(location: &str, timeout: Duration) -> Result<Self> {
        let malformed = || {
            Error::invalid(
                "an SQS URL is sqs://region or sqs://region?endpoint=https://host; credentials come from the usual AWS settings",
            )
        };
        let (region, query) = location.split_once('?').unwrap_or((location, ""));
        let region = region.trim_end_matches('/');
        if !region.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
            return Err(malformed());
        }
        let mut endpoint = None;
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let text = pair
                .strip_prefix("endpoint=")
                .and_then(|text| percent_decode_str(text).decode_utf8().ok());
            let is_usable = |url: url::Url| {
                ["http", "https"].contains(&url.scheme()) && url.password().is_none()
            };
            endpoint = Some(
                text.filter(|text| text.parse().is_ok_and(is_usable))
                    .ok_or_else(malformed)?
                    .into_owned(),
            );
        }
        Ok(Self {
            region: Some(region.to_owned()).filter(|region| !region.is_empty()),
            endpoint,
            timeout,
        })
    }
}

pub struct Api {
    pub client: Client,
    pub timeout: Duration,
    runtime: Background,
}

/// Its calls run on threads of its own, so a caller may itself be inside any runtime.
struct Background(Option<Runtime>);

impl Background {
    fn run<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> T {
        let (sender, receiver) = mpsc::sync_channel(1);
        self.0
            .as_ref()
            .expect("only dropping takes the runtime")
            .spawn(async move { drop(sender.send(work.await)) });
        receiver.recv().expect("the AWS client does not panic")
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

impl Api {
    pub fn new(location: &Location) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(2)
            .thread_name("ackline-sqs")
            .enable_all()
            .build();
        let runtime = runtime.map_err(|error| {
            Error::new(ErrorCode::Unavailable, format!("cannot start a thread: {error}"))
        })?;
        let runtime = Background(Some(runtime));
        let timeouts =
            TimeoutConfig::builder().operation_timeout(location.timeout + LONGEST_POLL).build();
        let mut loader = aws_config::defaults(BehaviorVersion::latest()).timeout_config(timeouts);
        if let Some(region) = &location.region {
            loader = loader.region(Region::new(region.clone()));
        }
        if let Some(endpoint) = &location.endpoint {
            loader = loader.endpoint_url(endpoint);
        }
        let client = runtime.run(async { Client::new(&loader.load().await) });
        if client.config().region().is_none() {
            return Err(Error::invalid(
                "no AWS region is set; write the URL as sqs://region, or set AWS_REGION",
            ));
        }
        Ok(Self { client, timeout: location.timeout, runtime })
    }

    /// `doing` completes "SQS could not …".
    pub fn call<T: Send + 'static, E: Failure>(
        &self,
        doing: &str,
        call: impl Future<Output = Result<T, SdkError<E>>> + Send + 'static,
    ) -> Result<T> {
        self.runtime.run(call).map_err(|error| translate(doing, &error))
    }

    /// Makes the calls side by side, and answers in their order.
    pub fn calls<T: Send + 'static, E: Failure>(
        &self,
        doing: &str,
        calls: Vec<impl Future<Output = Result<T, SdkError<E>>> + Send + 'static>,
    ) -> Vec<Result<T>> {
        let answers = self.runtime.run(futures_util::future::join_all(calls));
        answers.into_iter().map(|answer| answer.map_err(|error| translate(doing, &error))).collect()
    }
}

pub trait Failure: ProvideErrorMetadata + std::error::Error + Send + 'static {}

impl<E: ProvideErrorMetadata + std::error::Error + Send + 'static> Failure for E {}

fn translate<E: Failure>(doing: &str, error: &SdkError<E>) -> Error {
    let status = error.raw_response().map(|response| response.status().as_u16());
    if let (Some(code), Some(status)) = (error.code(), status) {
        return refusal(doing, code, error.message().unwrap_or_default(), status < 500);
    }
    let causes: Vec<_> = std::iter::successors(error.source(), |&cause| cause.source())
        .map(ToString::to_string)
        .collect();
    let cause = causes.last().cloned().unwrap_or_else(|| error.to_string());
    let (kind, remedy) = match causes.iter().any(|cause| cause.contains("credential"))
        || matches!(status, Some(401 | 403))
    {
        true => (ErrorCode::Unauthorized, "check the AWS credentials"),
        false => (
            ErrorCode::Unavailable,
            "check the region, the endpoint and the network, then try again",
        ),
    };
    Error::new(kind, format!("SQS could not {doing}: {cause}; {remedy}"))
}

/// For an error that SQS gave a code, to a whole call or to one entry of a batch.
pub fn refusal(doing: &str, code: &str, message: &str, is_senders_fault: bool) -> Error {
    let is = |names: &[&str]| names.iter().any(|name| code.contains(name));
    let (kind, remedy) = if is(&["NonExistentQueue", "QueueDoesNotExist"]) {
        (ErrorCode::NotFound, "check the queue's name, or call create_topic")
    } else if is(&[
        "AccessDenied",
        "Security",
        "Signature",
        "Token",
        "UnrecognizedClient",
        "NotAuthorized",
    ]) {
        (ErrorCode::Unauthorized, "check the AWS credentials and their permissions")
    } else if is(&["TooLong"]) || message.contains("must be shorter than") {
        (ErrorCode::TooLarge, "raise the queue's MaximumMessageSize, or publish less")
    } else if !is_senders_fault || is(&["Throttl", "OverLimit", "QueueDeletedRecently"]) {
        (ErrorCode::Unavailable, "try again")
    } else {
        (ErrorCode::InvalidArgument, "check the call against the queue's settings")
    };
    Error::new(kind, format!("SQS could not {doing}: {code}: {message}; {remedy}"))
}
