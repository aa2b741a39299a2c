//! SQS's errors as Ackline's.

use ackline_backend::Deadline;
use ackline_rules::{Error, ErrorCode};
use aws_sdk_sqs::error::{ProvideErrorMetadata, SdkError};

pub trait ServiceError: ProvideErrorMetadata + std::error::Error + Send + Sync + 'static {}

impl<E: ProvideErrorMetadata + std::error::Error + Send + Sync + 'static> ServiceError for E {}

pub fn translate<E: ServiceError>(doing: &str, error: SdkError<E>) -> Error {
    let status = error.raw_response().map(|response| response.status().as_u16());
    if let (Some(code), Some(status)) = (error.code(), status) {
        let is_senders_fault = status < 500 && !matches!(status, 408 | 429);
        return refusal(doing, code, error.message().unwrap_or_default(), is_senders_fault);
    }
    let causes: Vec<_> = causes(&error).collect();
    let cause = causes.last().cloned().unwrap_or_else(|| error.to_string());
    let mentions = |words| causes.iter().any(|cause| cause.contains(words));
    // A source of credentials that is only slow must not end a consumer.
    let lacks_credentials = mentions("credential") && !mentions("timed out");
    let (kind, remedy) = match lacks_credentials || matches!(status, Some(401 | 403)) {
        true => (ErrorCode::Unauthorized, "check the AWS credentials"),
        false => (
            ErrorCode::Unavailable,
            "check the region, the endpoint and the network, then try again",
        ),
    };
    let translated = Error::new(kind, format!("SQS could not {doing}: {cause}; {remedy}"));
    match &error {
        SdkError::DispatchFailure(failure) if failure.is_io() => translated.caused_by(error),
        // The others can hold a raw reply, which may repeat the request's session token.
        _ => translated.caused_by(format!("{error}: {}", causes.join(": "))),
    }
}

/// The text of each error underneath `error`, outermost first.
pub fn causes<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> impl Iterator<Item = String> + 'a {
    std::iter::successors(error.source(), |&cause| cause.source()).map(ToString::to_string)
}

/// Whether SQS objects to a message or an argument, so that others may still succeed.
pub fn concerns_content(error: &Error) -> bool {
    matches!(error.code(), ErrorCode::InvalidArgument | ErrorCode::TooLarge)
}

pub fn timed_out(doing: &str, deadline: &Deadline) -> Error {
    let timeout = deadline.timeout();
    Error::unavailable(format!(
        "SQS could not {doing}: no answer within the timeout of {timeout:?}; check the region, the \
         endpoint and the network, then try again"
    ))
}

/// For an error that SQS gave a code, to a whole call or to one entry of a batch.
pub fn refusal(doing: &str, code: &str, message: &str, is_senders_fault: bool) -> Error {
    // After a bad signature, the further lines repeat the request with its session token.
    let message = message.lines().next().unwrap_or_default().trim_end_matches('.');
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
        "AuthFailure",
        "OptInRequired",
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
        .caused_by(format!("{code}: {message}"))
}
