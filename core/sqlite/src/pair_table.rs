//! The tables that hold the keyspaces.

use ackline_rules::delivery::rows::Keyspace;

/// The statements for one of the three tables of pairs.
pub struct PairTable {
    pub get: &'static str,
    pub scan: &'static str,
    pub put: &'static str,
    pub delete: &'static str,
    pub empty: &'static str,
}

macro_rules! pairs {
    ($table:literal) => {
        PairTable {
            get: concat!("SELECT value FROM ", $table, " WHERE owner = ? AND key = ?"),
            scan: concat!(
                "SELECT key, value FROM ",
                $table,
                " WHERE owner = ? AND key >= ? AND key < ? ORDER BY key"
            ),
            put: concat!("INSERT OR REPLACE INTO ", $table, " VALUES (?, ?, ?)"),
            delete: concat!("DELETE FROM ", $table, " WHERE owner = ? AND key = ?"),
            empty: concat!("DELETE FROM ", $table, " WHERE owner = ?"),
        }
    };
}

impl PairTable {
    pub const TOPIC: Self = pairs!("topic_pair");
    pub const OPEN: Self = pairs!("open_pair");
    pub const KEPT: Self = pairs!("kept_pair");

    pub fn of(keyspace: Keyspace) -> Self {
        match keyspace {
            Keyspace::Topic => Self::TOPIC,
            Keyspace::Open(_) => Self::OPEN,
            Keyspace::Kept(_) => Self::KEPT,
        }
    }
}
