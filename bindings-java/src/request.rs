//! Reads what `io.ackline.Request` wrote.
//!
//! Numbers and blobs are laid out as in [`wire`]. An `f64` that is NaN asks for the default.

use ackline::{Error, Outgoing, Receipt, Result};
use ackline_bridge::{Call, Outcome, Settle, wire};
use bytes::{Buf, Bytes};

pub struct Request(Bytes);

impl Request {
    pub fn new(bytes: Vec<u8>) -> Self {
        Self(bytes.into())
    }

    /// The first byte is the ordinal of `Call.Kind`.
    pub fn call(mut self) -> Result<Call> {
        Ok(match self.byte()? {
            0 => Call::Admin(self.json()?),
            1 => Call::Publish { topic: self.text("topic")?, items: self.items()? },
            2 => Call::Lease {
                topic: self.text("topic")?,
                subscription: self.text("subscription")?,
                limit: self.number()?,
                visibility: self.number()?,
                wait: self.number()?,
            },
            3 => Call::AckAndPublish {
                receipts: self.receipts()?,
                topic: self.text("topic")?,
                items: self.items()?,
            },
            kind => Call::Settle { how: self.settle(kind)?, receipts: self.receipts()? },
        })
    }

    fn settle(&mut self, kind: u8) -> Result<Settle> {
        Ok(match kind {
            4 => Settle::Ack,
            5 => Settle::Nack {
                delay: self.number()?,
                reason: self.optional_text("reason")?,
                detail: self.optional_text("detail")?,
            },
            6 => Settle::Reject {
                reason: self.optional_text("reason")?,
                detail: self.optional_text("detail")?,
            },
            7 => Settle::Extend { visibility: self.number()?.ok_or_else(malformed)? },
            8 => Settle::Release { delay: self.number()?, scope: self.optional_text("scope")? },
            _ => return Err(malformed()),
        })
    }

    /// The first byte is the ordinal of `Scheduler.Detail`. Items that the core refuses, such as
    /// one with a negative delay, fail their records and not the worker.
    pub fn outcome(mut self) -> Outcome {
        let outcome = self.byte().and_then(|kind| match kind {
            0 | 1 => Ok(Outcome::Failed {
                reason: self.text("reason")?,
                detail: self.text("detail")?,
                reject: kind == 1,
            }),
            2 => self.items().map(Outcome::Publish),
            3 => Ok(Outcome::Later {
                delay: self.number()?.ok_or_else(malformed)?,
                scope: self.optional_text("scope")?,
            }),
            4 => Ok(Outcome::Stale),
            _ => Err(malformed()),
        });
        outcome.unwrap_or_else(|error| Outcome::Failed {
            reason: error.to_string(),
            detail: String::new(),
            reject: false,
        })
    }

    pub fn receipt(mut self) -> Result<Receipt> {
        self.receipts()?.pop().ok_or_else(malformed)
    }

    /// An adapter's dialect and placeholders.
    pub fn style(mut self) -> Result<(String, String)> {
        Ok((self.text("dialect")?, self.text("placeholders")?))
    }

    /// The topic and items of a call that must be a publish.
    pub fn publication(self) -> Result<(String, Vec<Outgoing>)> {
        match self.call()? {
            Call::Publish { topic, items } => Ok((topic, items)),
            _ => Err(malformed()),
        }
    }

    /// Receipts, and then each one's message id, which a bare receipt lacks.
    pub fn deliveries(mut self) -> Result<(Vec<Receipt>, Vec<Option<String>>)> {
        let receipts = self.receipts()?;
        let ids = receipts.iter().map(|_| self.optional_text("id")).collect::<Result<_>>()?;
        Ok((receipts, ids))
    }

    pub fn answer(mut self) -> Result<Option<String>> {
        self.optional_text("an adapter's answer")
    }

    pub fn handles(mut self) -> Result<Vec<i64>> {
        (0..self.size()?).map(|_| self.0.try_get_i64_le().map_err(|_| malformed())).collect()
    }

    pub fn json(mut self) -> Result<String> {
        self.text("an argument")
    }

    pub fn reason(mut self) -> Result<Option<String>> {
        self.optional_text("reason")
    }

    fn text(&mut self, name: &str) -> Result<String> {
        self.optional_text(name)?.ok_or_else(malformed)
    }

    fn optional_text(&mut self, name: &str) -> Result<Option<String>> {
        self.blob()?.map(|blob| wire::utf8(name, &blob).map(str::to_owned)).transpose()
    }

    fn byte(&mut self) -> Result<u8> {
        self.0.try_get_u8().map_err(|_| malformed())
    }

    fn size(&mut self) -> Result<u32> {
        self.0.try_get_u32_le().map_err(|_| malformed())
    }

    fn number(&mut self) -> Result<Option<f64>> {
        let number = self.0.try_get_f64_le().map_err(|_| malformed())?;
        Ok(Some(number).filter(|number| !number.is_nan()))
    }

    fn blob(&mut self) -> Result<Option<Bytes>> {
        match self.size()? {
            u32::MAX => Ok(None),
            size if size as usize <= self.0.len() => Ok(Some(self.0.split_to(size as usize))),
            _ => Err(malformed()),
        }
    }

    fn receipts(&mut self) -> Result<Vec<Receipt>> {
        let mut rest = &self.0[..];
        let receipts = wire::receipts(&mut rest)?;
        self.0.advance(self.0.len() - rest.len());
        Ok(receipts)
    }

    /// Always the last field.
    fn items(&mut self) -> Result<Vec<Outgoing>> {
        wire::outgoing(std::mem::take(&mut self.0))
    }
}

fn malformed() -> Error {
    crate::fault("a malformed request")
}
