//! The fixture is the database file itself.

use std::fs;
use std::path::Path;

use rusqlite::Connection;
use tempfile::TempDir;

use crate::Store;

pub struct File(TempDir);

impl File {
    fn open(&self) -> Connection {
        Connection::open(self.url()).unwrap()
    }
}

impl Store for File {
    const NAME: &str = "sqlite";
    const EXTENSION: &str = "sqlite3";

    fn empty() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn url(&self) -> String {
        self.0.path().join("queue.db").to_str().unwrap().to_owned()
    }

    fn format_version(&self) -> u32 {
        self.open().query_row("PRAGMA user_version", [], |row| row.get(0)).unwrap()
    }

    fn definitions(&self) -> Vec<String> {
        let sql = self.open();
        let mut select = sql.prepare("SELECT sql FROM sqlite_schema WHERE sql NOT NULL").unwrap();
        select.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
    }

    fn dump(&self) -> Vec<u8> {
        assert!(!fs::exists(self.url() + "-wal").unwrap(), "a client is still open");
        fs::read(self.url()).unwrap()
    }

    fn restore(&self, dump: &Path) {
        fs::write(self.url(), fs::read(dump).unwrap()).unwrap();
    }
}
