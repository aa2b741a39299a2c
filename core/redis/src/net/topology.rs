//! Asking a Cluster node or a Sentinel which primary serves which slots.

use std::ops::RangeInclusive;

use redis::{Value, cmd};

use super::connection::Connection;
use super::failure::{Attempt, RedisFailure};
use crate::config::Address;
use crate::reply::{Reply, decimal};
use ackline_rules::{Error, ErrorCode};

pub type Slots = RangeInclusive<u16>;

pub const ALL_SLOTS: Slots = 0..=16383;

/// Knows only Ackline's keys, in which braces are never empty.
pub fn slot(key: &str) -> u16 {
    let tag =
        key.split_once('{').and_then(|(_, rest)| rest.split_once('}')).map_or(key, |(tag, _)| tag);
    crc16::State::<crc16::XMODEM>::calculate(tag.as_bytes()) & ALL_SLOTS.end()
}

pub fn ask_cluster(connection: &mut Connection) -> Attempt<Vec<(Slots, Address)>> {
    let ranges = Reply::new(connection.call(cmd("CLUSTER").arg("SLOTS"))?)?.each(|ranges| {
        let mut range = ranges.list()?;
        let slots = range.integer()?..=range.integer()?;
        let mut primary = range.list()?;
        // A node that gives no host means the one that we reached it by.
        let host = match primary.optional()?.filter(|host| !host.is_empty()) {
            Some(host) => String::from_utf8_lossy(&host).into_owned(),
            None => connection.address().host.clone(),
        };
        Ok((slots, Address { host, port: primary.integer()? }))
    })?;
    if ranges.is_empty() {
        return Err(RedisFailure::NotReady(Error::unavailable(format!(
            "the Cluster at {} has no slots",
            connection.address()
        ))));
    }
    Ok(ranges)
}

pub fn ask_sentinel(connection: &mut Connection, service: &str) -> Attempt<Vec<(Slots, Address)>> {
    let reply = connection.call(cmd("SENTINEL").arg("GET-MASTER-ADDR-BY-NAME").arg(service));
    let wrong_url = |problem: String| {
        let address = connection.address();
        Err(Error::invalid(format!("the server at {address} {problem}; check the URL")).into())
    };
    match reply {
        Ok(Value::Nil) => wrong_url(format!("watches no service named {service:?}")),
        Err(RedisFailure::Final(error)) if error.code() == ErrorCode::Storage => {
            wrong_url("is no Sentinel".into())
        }
        reply => {
            let mut primary = Reply::new(reply?)?;
            Ok(vec![(
                ALL_SLOTS,
                Address { host: primary.text()?, port: decimal(&primary.bytes()?)? },
            )])
        }
    }
}
