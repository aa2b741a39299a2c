//! A consumer as an iterator.

use ackline_rules::Result;
use ackline_rules::time::CENTURY;

use super::handle::Consumer;
use crate::message::Message;
use crate::scheduler::protocol::{Report, Step};
use crate::scheduler::record::Value;

/// The messages of a subscription, as they arrive. Their leases are renewed until you settle
/// them. Dropping it releases those it has not yielded, and ends the renewals.
///
/// An error is what ended the consumer, and is the last item.
#[derive(Debug)]
#[must_use = "it leases nothing until it is iterated"]
pub struct Messages {
    consumer: Consumer,
    is_over: bool,
}

impl Messages {
    pub(crate) fn new(consumer: Consumer) -> Self {
        Self { consumer, is_over: false }
    }

    /// A handle through which another thread can end the iteration.
    pub fn consumer(&self) -> Consumer {
        self.consumer.clone()
    }
}

impl Iterator for Messages {
    type Item = Result<Message>;

    fn next(&mut self) -> Option<Result<Message>> {
        match self.consumer.runner.next(0, Report::Nothing, CENTURY) {
            Step::Run(Value::Message(message)) => Some(Ok(message)),
            _ if std::mem::replace(&mut self.is_over, true) => None,
            _ => self.consumer.runner.outcome()?.err().map(Err),
        }
    }
}

impl std::iter::FusedIterator for Messages {}

impl Drop for Messages {
    fn drop(&mut self) {
        self.consumer.runner.stop(None);
        self.consumer.runner.join(CENTURY);
    }
}
