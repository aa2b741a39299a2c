//! The schema that holds Ackline's tables and functions, made on first use.

use xxhash_rust::xxh3::xxh3_64;

use crate::connection::{BEGIN, Connection};
use crate::failure::Attempt;
use crate::statement::{Statement, column, only};
use ackline_backend::Settings;
use ackline_rules::{Durability, Error, ErrorCode, Result};

/// Covers the tables and the functions alike.
const FORMAT_VERSION: i32 = 1;
const OLDEST_SERVER: i32 = 150_000;
/// PostgreSQL cuts longer names short, and two schemas would become one.
const LONGEST_NAME: usize = 63;

const SOURCES: [&str; 7] = [
    include_str!("sql/tables.sql"),
    include_str!("sql/locks.sql"),
    include_str!("sql/log.sql"),
    include_str!("sql/runs.sql"),
    include_str!("sql/read.sql"),
    include_str!("sql/write.sql"),
    include_str!("sql/application.sql"),
];

pub struct Schema {
    name: String,
    quoted: String,
}

impl Schema {
    pub fn new(name: &str) -> Result<Self> {
        if !(1..=LONGEST_NAME).contains(&name.len())
            || name.contains(char::is_control)
            || name.starts_with("pg_")
        {
            return Err(Error::invalid(
                "a PostgreSQL schema name must be 1 to 63 bytes of text without control characters, \
                 and not start with pg_",
            ));
        }
        Ok(Self { name: name.to_owned(), quoted: format!("\"{}\"", name.replace('"', "\"\"")) })
    }

    pub fn call<'a>(&self, function: &str) -> Statement<'a> {
        Statement::call(format!("SELECT * FROM {}.{function}", self.quoted))
    }

    /// For a function that returns one value. It spares the server a table to hold it.
    pub fn scalar_call<'a>(&self, function: &str) -> Statement<'a> {
        Statement::call(format!("SELECT {}.{function}", self.quoted))
    }

    pub fn table(&self, name: &str) -> String {
        format!("{}.{name}", self.quoted)
    }

    /// Checks the server and the stored format, and creates whatever is missing.
    pub fn prepare(&self, connection: &mut Connection, settings: &Settings) -> Attempt<()> {
        check_server(connection, settings.durability)?;
        if !self.look(connection)?.is_installed {
            if !settings.create {
                return Err(Error::not_set_up(&format!("in the schema {:?}", self.name)).into());
            }
            let lock = Statement::new("SELECT pg_advisory_xact_lock($1)").arg(self.seed());
            connection.pipeline(&[Statement::new(BEGIN), lock])?;
            let found = self.look(connection)?;
            // IF NOT EXISTS would need the right to create schemas even when there is one.
            if !found.exists {
                connection.script(&format!("CREATE SCHEMA {}", self.quoted))?;
            }
            if !found.is_installed {
                connection.script(&self.source())?;
            }
            connection.script("COMMIT")?;
        }
        self.check_format(connection)
    }

    fn look(&self, connection: &mut Connection) -> Attempt<Found> {
        let text = "SELECT EXISTS (
                SELECT FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid
                WHERE c.relnamespace = n.oid AND c.relname = 'format' AND a.attname = 'version'
            ) FROM pg_namespace n WHERE n.nspname = $1";
        let rows = connection.query(Statement::new(text).arg(self.name.as_str()))?;
        let is_installed = rows.first().map(|row| column(row, 0)).transpose()?;
        Ok(Found { exists: is_installed.is_some(), is_installed: is_installed == Some(true) })
    }

    fn check_format(&self, connection: &mut Connection) -> Attempt<()> {
        let text = format!("SELECT version FROM {}", self.table("format"));
        let rows = connection.query(Statement::new(text))?;
        let problem = match only(&rows).and_then(|row| column::<i32>(row, 0)) {
            Ok(FORMAT_VERSION) => return Ok(()),
            Ok(version) if version > FORMAT_VERSION => format!(
                "has format {version}, from a newer release; this one reads format {FORMAT_VERSION}, so upgrade Ackline"
            ),
            _ => "belongs to another program; choose another with the URL's schema parameter"
                .to_owned(),
        };
        Err(Error::new(ErrorCode::Incompatible, format!("the schema {:?} {problem}", self.name))
            .into())
    }

    /// Keeps the locks of different schemas apart.
    fn seed(&self) -> i64 {
        (xxh3_64(self.name.as_bytes()) >> 1) as i64
    }

    fn source(&self) -> String {
        // The name goes inside function bodies, so it must not be able to end them.
        let mut tag = "$body$".to_owned();
        while self.name.contains(&tag) {
            tag.insert(1, '_');
        }
        SOURCES
            .concat()
            .replace(":format_version", &FORMAT_VERSION.to_string())
            .replace(":lock_seed", &self.seed().to_string())
            .replace("$$", &tag)
            .replace("ackline.", &format!("{}.", self.quoted))
    }
}

struct Found {
    exists: bool,
    is_installed: bool,
}

fn check_server(connection: &mut Connection, durability: Durability) -> Attempt<()> {
    let text =
        "SELECT current_setting('server_version_num')::integer, current_setting('fsync')::boolean";
    let rows = connection.query(Statement::new(text))?;
    let row = only(&rows)?;
    let refuse = |message: &str| Err(Error::new(ErrorCode::Unsupported, message).into());
    if column::<i32>(row, 0)? < OLDEST_SERVER {
        return refuse("this PostgreSQL server is too old; use version 15 or later");
    }
    match (column(row, 1)?, durability) {
        (false, Durability::Strict) => {
            return refuse(
                "strict durability cannot be had while PostgreSQL runs with fsync=off; turn it on",
            );
        }
        (false, Durability::Standard) => {
            tracing::warn!(
                "PostgreSQL runs with fsync=off, so a power loss can lose published messages"
            );
        }
        _ => {}
    }
    Ok(())
}
