//! Turning panics into errors.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use ackline_rules::{Error, ErrorCode, Result};

/// Turns a panic into an `internal` error, so that none ends a shared thread or reaches a host
/// language.
pub fn guard<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic_text(&*panic);
        let message = format!("Ackline failed internally ({text}); please report this");
        Err(Error::new(ErrorCode::Internal, message))
    })
}

/// For work on a shared thread, which has no caller to give an error to.
pub fn log_panic(work: impl FnOnce()) {
    let worked = guard(|| {
        work();
        Ok(())
    });
    worked.unwrap_or_else(|error| tracing::error!("{error}"));
}

pub fn panic_text(panic: &(dyn Any + Send)) -> &str {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no details")
}
