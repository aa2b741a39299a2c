//! The parts of JSON requests that search, schedule and name places in a log.

use ackline::{BrowseStart, Error, Headers, Message, Outgoing, Position, Result, Search};
use ackline_rules::time::system_time;
use serde::{Deserialize, Serialize};

use crate::flow::Patterns;
use crate::json::{self, Number};
use crate::{Reply, count};

/// `"earliest"`, `"latest"`, `{"offset": 7}` or `{"time": <microseconds>}`. `browse` also takes
/// `{"next": <text>}`.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    Earliest,
    Latest,
    Offset(Number),
    Time(Number),
    Next(String),
}

impl Place {
    pub fn position(self) -> Result<Position> {
        Ok(match self {
            Self::Earliest => Position::Earliest,
            Self::Latest => Position::Latest,
            Self::Offset(offset) => Position::Offset(whole_offset(offset)?),
            Self::Time(time) if time.0.is_finite() => Position::Time(system_time(time.0 as i64)),
            Self::Time(_) => return Err(Error::invalid("the time to seek to is not a valid date")),
            Self::Next(_) => return Err(Error::invalid("only browse starts at a page's next")),
        })
    }

    pub fn browse_start(self) -> Result<BrowseStart> {
        match self {
            Self::Next(text) => text.parse().map(BrowseStart::Next),
            other => other.position().map(BrowseStart::At),
        }
    }
}

pub fn whole_offset(offset: Number) -> Result<u64> {
    count("offset", offset.0).map(|_| offset.0 as u64)
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SearchRequest {
    key: Option<String>,
    tenant: Option<String>,
    #[serde(rename = "where")]
    headers: Option<Patterns>,
    contains: Option<String>,
}

pub fn search(request: Option<SearchRequest>) -> Search {
    let (SearchRequest { key, tenant, headers, contains }, mut search) =
        (request.unwrap_or_default(), Search::new());
    (search.key, search.tenant, search.contains) = (key, tenant, contains);
    search.headers = headers.map(Patterns::into_lists).unwrap_or_default();
    search
}

/// A schedule's message. The payload is in hexadecimal.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ScheduledMessage {
    payload: String,
    key: Option<String>,
    headers: Option<Headers>,
    tenant: Option<String>,
    priority: Option<Number>,
}

impl ScheduledMessage {
    pub fn into_outgoing(self) -> Result<Outgoing> {
        let payload = hex::decode(self.payload)
            .map_err(|_| Error::invalid("the payload is not hexadecimal"))?;
        let mut item = Outgoing::new(payload);
        (item.key, item.headers, item.tenant) =
            (self.key, self.headers.unwrap_or_default(), self.tenant);
        Ok(item.priority(crate::priority(self.priority.map_or(0.0, |number| number.0))?))
    }
}

pub fn described(messages: Vec<Message>, about: impl Serialize) -> Result<Reply> {
    Ok(Reply::Described { messages, json: json::text(about)? })
}
