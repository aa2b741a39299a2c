//! The AWS client, made to block.

use std::sync::mpsc;
use std::time::Duration;

use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, Region};
use aws_sdk_sqs::Client;
use aws_sdk_sqs::error::SdkError;
use tokio::runtime::Runtime;

use super::fault::{Failure, translate};
use super::location::Location;
use crate::{Error, ErrorCode, Result};

/// The longest that one receive waits. A cancelled one can still take a message, so closing has
/// to wait for it; hence not the 20 seconds that SQS allows.
pub const LONGEST_POLL: Duration = Duration::from_secs(2);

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
