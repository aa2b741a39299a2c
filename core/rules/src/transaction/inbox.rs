//! The inbox's statements. A row says that a subscription's work on a message has committed.

use sha2::{Digest, Sha256};

use super::statement::{Answer, Dialect, Statement, quoted_list};
use super::tables::if_at_home;
use crate::receipt::Address;
use crate::time::Micros;
use crate::{MessageId, Result};

/// The most keys in one statement.
pub const KEYS_AT_ONCE: usize = 1000;

/// The message's id, and then a digest of the subscription. Ids begin with their time, so new
/// rows go to the end of the index.
pub fn key(address: &Address, id: MessageId) -> String {
    let digest = Sha256::digest([&*address.topic, &*address.subscription].join("\0"));
    format!("{id}{}", hex::encode(&digest[..16]))
}

/// Changes one row, unless that is there or the database is not `home`. While another transaction
/// has added it, this waits for that one's end.
pub fn insert(dialect: Dialect, home: &str, key: String, retention: Micros) -> Statement {
    let (text, now, at_home) = (dialect.text_parameter(), dialect.now(), if_at_home(dialect));
    let row =
        format!("ackline_inbox (id, expires_at) SELECT {text}, {now} + {retention} {at_home}");
    Statement::change(dialect.insert_new(&row), vec![key, home.to_owned()])
}

/// Answers with the keys that have been committed.
pub fn find(dialect: Dialect, keys: &[String]) -> Statement {
    let (id, keys) = (dialect.column("id", "inbox_key"), quoted_list(keys));
    Statement::query(format!("SELECT {id} FROM ackline_inbox WHERE id IN ({keys})"), Vec::new())
}

pub fn find_expired(dialect: Dialect) -> Statement {
    let (id, now) = (dialect.column("id", "inbox_key"), dialect.now());
    // In a subquery the clock is read once, so the index can be used.
    let sql = format!(
        "SELECT {id} FROM ackline_inbox WHERE expires_at < (SELECT {now}) \
         ORDER BY expires_at LIMIT {KEYS_AT_ONCE}"
    );
    Statement::query(sql, Vec::new())
}

/// Leaves out any that Ackline cannot have made.
pub fn keys(answer: Answer) -> Result<Vec<String>> {
    let keys = answer.rows()?.into_iter().map(|[key]| key);
    Ok(keys.filter(|key| key.bytes().all(|byte| byte.is_ascii_hexdigit())).collect())
}

pub fn delete(dialect: Dialect, keys: &[String]) -> Statement {
    let (delete, keys) = (dialect.delete_from("ackline_inbox"), quoted_list(keys));
    Statement::change(format!("{delete} WHERE id IN ({keys})"), Vec::new())
}
