//! From a URL to the back end that it names.

use std::sync::Arc;

use ackline_backend::url::{split_scheme, unknown_scheme};
use ackline_backend::{Backend, Deadline, Driver, Settings};
use ackline_rules::Result;

/// SQLite, and the back ends whose cargo features are on.
#[derive(Debug, Clone, Copy)]
pub struct Bundled;

/// Opens with `$driver`, or explains that its feature is off.
macro_rules! open_if_built {
    ($feature:literal, $name:literal, $driver:ty, $($argument:expr),*) => {{
        #[cfg(feature = $feature)]
        let opened = <$driver>::open($($argument),*);
        #[cfg(not(feature = $feature))]
        let opened = Err(ackline_rules::Error::unsupported(concat!(
            "this build has no ", $name, " support; turn on the cargo feature `", $feature, "`"
        )));
        opened
    }};
}

impl Driver for Bundled {
    fn open(url: &str, settings: &Settings, by: &Deadline) -> Result<Arc<dyn Backend>> {
        match split_scheme(url).map(|(scheme, _)| scheme.to_ascii_lowercase()).as_deref() {
            None | Some("sqlite" | "memory") => ackline_sqlite::Sqlite::open(url, settings, by),
            Some("postgres" | "postgresql") => {
                open_if_built!(
                    "postgres",
                    "PostgreSQL",
                    ackline_postgres::Postgres,
                    url,
                    settings,
                    by
                )
            }
            Some("redis" | "redis+cluster" | "redis+sentinel")
            | Some("rediss" | "rediss+cluster" | "rediss+sentinel") => {
                open_if_built!("redis", "Redis", ackline_redis::Redis, url, settings, by)
            }
            Some("kafka") => {
                open_if_built!("kafka", "Kafka", ackline_kafka::Kafka, url, settings, by)
            }
            Some("sqs") => open_if_built!("sqs", "SQS", ackline_sqs::Sqs, url, settings, by),
            Some(other) => Err(unknown_scheme(other)),
        }
    }

    fn set_up_script(url: &str) -> Result<String> {
        match split_scheme(url).map(|(scheme, _)| scheme.to_ascii_lowercase()).as_deref() {
            #[cfg(feature = "postgres")]
            Some("postgres" | "postgresql") => ackline_postgres::Postgres::set_up_script(url),
            _ => Err(ackline_backend::no_set_up_script()),
        }
    }
}
