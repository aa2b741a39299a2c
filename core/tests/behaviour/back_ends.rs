//! Each back end offers and refuses what its column in the docs says.

use crate::harness::*;

cases![the_docs_table_is_true];

fn the_docs_table_is_true(w: &World) {
    let column = match w.url.split_once("://").map_or("sqlite", |(scheme, _)| scheme) {
        "sqlite" | "memory" => "SQLite",
        "postgres" | "postgresql" => "PostgreSQL",
        "redis" | "rediss" | "redis+sentinel" => "Redis",
        "redis+cluster" => "Redis Cluster",
        "kafka" => "Kafka",
        "sqs" => "SQS",
        other => panic!("the table has no column for {other}"),
    };
    crate::table::check(w, column, T, S);
}
