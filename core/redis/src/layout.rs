//! The names of keys and fields, and how runs are written. The scripts know these too.

use bytes::Bytes;

use crate::reply::decimal;
use ackline_rules::delivery::rows::{Keyspace, Run, Token};
use ackline_rules::{Error, ErrorCode, Result};

pub const FORMAT: &str = "1";

pub fn check_format(stored: &[u8]) -> Result<()> {
    if stored == FORMAT.as_bytes() {
        return Ok(());
    }
    let message = match decimal::<u32>(stored) {
        Ok(stored) => format!(
            "the data in Redis has format {stored} and this release reads format {FORMAT}; upgrade Ackline"
        ),
        Err(_) => {
            "another program keeps data under this prefix; set another `prefix` in the URL".into()
        }
    };
    Err(Error::new(ErrorCode::Incompatible, message))
}

/// Fields of a topic's hash. Only those of subscriptions have a colon.
pub mod field {
    pub const FORMAT: &str = "format";
    pub const HEAD: &str = "head";
    pub const PLAIN_FROM: &str = "plain_from";
    pub const STATE: &str = "state";
    /// Changes when a transaction on the whole topic writes, and when the topic is created.
    pub const WHOLE_VERSION: &str = "whole_version";
    /// Changes when a transaction on the log writes.
    pub const LOG_VERSION: &str = "log_version";
    /// Changes with the version of any subscription.
    pub const SUBSCRIPTIONS_VERSION: &str = "subscriptions_version";
    pub const WHOLE_LOCK: &str = "whole_lock";
    pub const LOG_LOCK: &str = "log_lock";

    /// Each is followed by a subscription's name.
    pub const CURSOR_OF: &str = "cursor:";
    pub const GATE_OF: &str = "gate:";
    pub const STATE_OF: &str = "state:";
    pub const VERSION_OF: &str = "version:";
    pub const LOCK_OF: &str = "lock:";
    /// The run that the last claim made, as `<token> <run>`, or no text. The next claim moves it to
    /// the other runs. Most are settled before that, having touched no key but this hash.
    pub const NEWEST_OF: &str = "newest:";

    pub fn of(kind: &str, subscription: &str) -> String {
        [kind, subscription].concat()
    }
}

/// A prefix has no braces, so the first pair in a key holds the topic and picks its Cluster slot.
pub struct Keys {
    prefix: String,
}

impl Keys {
    pub fn new(prefix: &str) -> Self {
        Self { prefix: prefix.to_owned() }
    }

    pub fn format(&self) -> String {
        format!("{}:format", self.prefix)
    }

    /// The set of topic names. A Cluster has none, since no script could reach it.
    pub fn topics(&self) -> String {
        format!("{}:topics", self.prefix)
    }

    pub fn topic(&self, topic: &str) -> TopicKeys {
        let mut hash = String::with_capacity(self.prefix.len() + topic.len() + 3);
        hash.push_str(&self.prefix);
        hash.push_str(":{");
        for character in topic.chars() {
            match character {
                '%' => hash.push_str("%25"),
                '{' => hash.push_str("%7B"),
                '}' => hash.push_str("%7D"),
                other => hash.push(other),
            }
        }
        hash.push('}');
        TopicKeys { hash }
    }

    /// Matches every topic's hash, and some other keys that [`topic_in`](Self::topic_in) refuses.
    pub fn topic_pattern(&self) -> String {
        let literal: String = self.prefix.chars().flat_map(|character| ['\\', character]).collect();
        format!("{literal}:{{*}}")
    }

    pub fn topic_in(&self, key: &str) -> Option<String> {
        let (escaped, rest) =
            key.strip_prefix(&self.prefix)?.strip_prefix(":{")?.split_once('}')?;
        let name = percent_encoding::percent_decode_str(escaped).decode_utf8().ok()?;
        rest.is_empty().then(|| name.into_owned())
    }
}

pub struct TopicKeys {
    /// The rows of the topic and its subscriptions. Also the name of its channel.
    pub hash: String,
}

/// A sorted set that orders the entries of a hash.
pub struct Indexed {
    pub index: String,
    pub values: String,
}

impl TopicKeys {
    pub fn log(&self) -> Indexed {
        self.indexed(":log", "", "")
    }

    pub fn runs(&self, subscription: &str) -> Indexed {
        self.indexed(":runs", ":", subscription)
    }

    pub fn keyspace(&self, keyspace: Keyspace) -> Indexed {
        match keyspace {
            Keyspace::Topic => self.indexed(":shelf", "", ""),
            Keyspace::Open(subscription) => self.indexed(":open", ":", subscription),
            Keyspace::Kept(subscription) => self.indexed(":kept", ":", subscription),
        }
    }

    fn indexed(&self, kind: &str, separator: &str, name: &str) -> Indexed {
        Indexed {
            index: [&self.hash, kind, "-index", separator, name].concat(),
            values: [&self.hash, kind, separator, name].concat(),
        }
    }
}

pub fn encode_run(run: &Run) -> Bytes {
    let numbers = format!("{} {} {} ", run.first, run.due, run.open.len());
    [numbers.as_bytes(), &run.open, run.holder.as_bytes()].concat().into()
}

pub fn decode_run(token: Token, stored: &[u8]) -> Result<Run> {
    let mut parts = stored.splitn(4, |&byte| byte == b' ');
    let mut part = || parts.next().ok_or_else(|| Error::damaged("lease"));
    let (first, due, size) = (decimal(part()?)?, decimal(part()?)?, decimal(part()?)?);
    let (open, holder) = part()?.split_at_checked(size).ok_or_else(|| Error::damaged("lease"))?;
    Ok(Run {
        token,
        first,
        open: open.to_vec(),
        due,
        holder: String::from_utf8_lossy(holder).into(),
    })
}

pub fn decode_newest(stored: &[u8]) -> Result<Option<Run>> {
    let Some(space) = stored.iter().position(|&byte| byte == b' ') else { return Ok(None) };
    decode_run(Token::from_bits(decimal(&stored[..space])?), &stored[space + 1..]).map(Some)
}
