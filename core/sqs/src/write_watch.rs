//! Whether a write that failed may have been applied all the same.
//!
//! The AWS client retries by itself and reports only its last attempt. A refused connection there
//! says nothing about an earlier attempt whose reply was lost, so each attempt is watched.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use aws_sdk_sqs::config::interceptors::{
    BeforeTransmitInterceptorContextRef, FinalizerInterceptorContextRef,
};
use aws_sdk_sqs::config::{ConfigBag, Intercept, RuntimeComponents};
use aws_sdk_sqs::error::BoxError;

use crate::errors::causes;

/// An interceptor for one request. Clones are the same watch.
#[derive(Debug, Clone, Default)]
pub struct WriteWatch(Arc<Attempts>);

#[derive(Debug, Default)]
struct Attempts {
    /// 1 from when an attempt is handed to the HTTP client until it has ended.
    under_way: AtomicU32,
    /// Those that ended with no clear answer.
    unanswered: AtomicU32,
}

impl WriteWatch {
    /// Whether some attempt may have reached SQS, and got no clear answer.
    pub fn is_in_doubt(&self) -> bool {
        self.0.under_way.load(Ordering::SeqCst) + self.0.unanswered.load(Ordering::SeqCst) > 0
    }
}

impl Intercept for WriteWatch {
    fn name(&self) -> &'static str {
        "WriteWatch"
    }

    fn read_before_transmit(
        &self,
        _: &BeforeTransmitInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        self.0.under_way.store(1, Ordering::SeqCst);
        Ok(())
    }

    fn read_after_attempt(
        &self,
        attempt: &FinalizerInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let is_clear = match (attempt.output_or_error(), attempt.response()) {
            (Some(Ok(_)), _) => true,
            // SQS refuses with a 4xx. A 5xx can come after the write, or from a proxy.
            (_, Some(response)) => response.status().is_client_error(),
            (Some(Err(error)), None) => {
                error.as_connector_error().is_some_and(|error| never_connected(error))
            }
            (None, None) => false,
        };
        let sent = self.0.under_way.swap(0, Ordering::SeqCst);
        if !is_clear {
            self.0.unanswered.fetch_add(sent, Ordering::SeqCst);
        }
        Ok(())
    }
}

/// The AWS client does not expose the types of its HTTP client's errors, which leaves their texts.
fn never_connected(error: &(dyn std::error::Error + 'static)) -> bool {
    let signs = ["client error (Connect)", "HTTP connect timeout"];
    causes(error).any(|cause| signs.iter().any(|sign| cause.contains(sign)))
}
