//! Takes an array from the server apart, item by item.

use std::str::FromStr;

use bytes::Bytes;
use redis::Value;

use ackline_rules::{Error, ErrorCode, Result};

pub struct Reply(std::vec::IntoIter<Value>);

impl Reply {
    pub fn new(value: Value) -> Result<Self> {
        match value {
            Value::Array(items) => Ok(Self(items.into_iter())),
            _ => Err(unexpected()),
        }
    }

    pub fn remaining(&self) -> usize {
        self.0.len()
    }

    pub fn list(&mut self) -> Result<Self> {
        Self::new(self.0.next().ok_or_else(unexpected)?)
    }

    pub fn optional_list(&mut self) -> Result<Option<Self>> {
        let value = self.0.next().ok_or_else(unexpected)?;
        (value != Value::Nil).then(|| Self::new(value)).transpose()
    }

    pub fn integer<T: TryFrom<i64>>(&mut self) -> Result<T> {
        match self.0.next() {
            Some(Value::Int(number)) => number.try_into().map_err(|_| unexpected()),
            _ => Err(unexpected()),
        }
    }

    pub fn optional(&mut self) -> Result<Option<Bytes>> {
        match self.0.next() {
            Some(Value::BulkString(bytes)) => Ok(Some(bytes.into())),
            Some(Value::Nil) => Ok(None),
            _ => Err(unexpected()),
        }
    }

    /// Nil here means that an index names something that is gone, as after an eviction.
    pub fn bytes(&mut self) -> Result<Bytes> {
        self.optional()?.ok_or_else(|| Error::damaged("topic"))
    }

    pub fn text(&mut self) -> Result<String> {
        String::from_utf8(self.bytes()?.into()).map_err(|_| unexpected())
    }

    /// Reads all that is left with `read`.
    pub fn each<T>(mut self, mut read: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::with_capacity(self.remaining());
        while self.remaining() > 0 {
            items.push(read(&mut self)?);
        }
        Ok(items)
    }
}

/// A number that is stored as decimal text.
pub fn decimal<T: FromStr>(text: &[u8]) -> Result<T> {
    let number = std::str::from_utf8(text).ok().and_then(|text| text.parse().ok());
    number.ok_or_else(|| Error::damaged("topic"))
}

fn unexpected() -> Error {
    let message = "the server's reply makes no sense; check that the URL names Redis or Valkey";
    Error::new(ErrorCode::Incompatible, message)
}
