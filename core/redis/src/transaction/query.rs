//! The queries of `read.lua`, and their answers.

use bytes::Bytes;

use crate::layout::Indexed;
use crate::reply::Reply;
use crate::script::Inputs;
use ackline_rules::Result;
use ackline_rules::delivery::rows::Pair;
use ackline_rules::delivery::view::Scan;

/// The arguments of a `ZRANGE`, after its key.
pub type Span = Vec<Vec<u8>>;

pub fn command(inputs: &mut Inputs, name: &str, key: &str, arguments: &[impl AsRef<[u8]>]) {
    inputs.arg("command").arg(name).key(key).list(arguments);
}

/// Answered by one [`pairs`] for each span.
pub fn ranges(inputs: &mut Inputs, map: &Indexed, spans: &[Span]) {
    inputs.arg("ranges").key(&map.index).key(&map.values).arg(spans.len());
    for span in spans {
        inputs.list(span);
    }
}

pub fn pairs(answers: &mut Reply) -> Result<Vec<Pair>> {
    let mut answer = answers.list()?;
    let (keys, mut values) = (answer.list()?, answer.list()?);
    keys.each(|keys| Ok((keys.bytes()?.into(), values.bytes()?)))
}

/// `count` is at least 1.
pub fn by_rank(first: usize, count: usize) -> Span {
    vec![first.to_string().into(), (first + count - 1).to_string().into()]
}

pub fn by_key(from: &[u8], until: &[u8], limit: usize) -> Span {
    limited([b"[", from].concat(), [b"(", until].concat(), "BYLEX", limit)
}

pub fn by_score(from: u64, limit: usize) -> Span {
    limited(from.to_string().into(), "+inf".into(), "BYSCORE", limit)
}

fn limited(min: Vec<u8>, max: Vec<u8>, order: &str, limit: usize) -> Span {
    vec![min, max, order.into(), "LIMIT".into(), "0".into(), limit.to_string().into()]
}

/// The first entries of a map, fetched with the first read on the chance that the rules want them.
pub struct ReadAhead {
    pub pairs: Vec<Pair>,
    pub is_all: bool,
}

impl ReadAhead {
    /// `None` if only the server can tell.
    pub fn get(&self, keys: &[Vec<u8>]) -> Option<Vec<Option<Bytes>>> {
        let find =
            |key| self.pairs.iter().find(|(found, _)| found == key).map(|(_, value)| value.clone());
        keys.iter()
            .map(find)
            .map(|value| (self.is_all || value.is_some()).then_some(value))
            .collect()
    }

    /// For a map in key order. `None` if only the server can tell.
    pub fn scan(&self, scan: &Scan) -> Option<Vec<Pair>> {
        let within = self.pairs.iter().filter(|(key, _)| scan.from <= *key && *key < scan.until);
        let pairs: Vec<_> = within.take(scan.limit).cloned().collect();
        let reaches_the_end = self.pairs.last().is_some_and(|(key, _)| *key >= scan.until);
        (self.is_all || reaches_the_end || pairs.len() == scan.limit).then_some(pairs)
    }
}
