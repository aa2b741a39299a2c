//! An application with a database of its own, and adapters for two drivers.

use std::path::Path;
use std::time::{Duration, Instant};

use ackline::aio::{self, Answer, Client, Database, Dialect, Message, OutboxOptions, Statement};
use ackline::{HandlerError, LeaseOptions, SubscribeOptions};
use tokio_postgres::NoTls;
use tokio_postgres::types::ToSql;

pub const PATIENCE: Duration = Duration::from_secs(60);
pub const T: &str = "orders? 100% :p1 ü";
pub const S: &str = "billing";

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    SqliteOutbox,
    PostgresOutbox,
    Native,
}

pub struct Shop {
    pub kind: Kind,
    pub client: Client,
    pub back_end: String,
    /// A file or a URL.
    pub database: String,
    name: String,
    _folder: tempfile::TempDir,
}

pub enum Session {
    Sqlite(rusqlite::Connection),
    Postgres(tokio_postgres::Client),
}

pub fn server() -> String {
    let urls = Path::new(env!("CARGO_MANIFEST_DIR")).join("../.servers/urls");
    let urls = std::fs::read_to_string(urls).unwrap_or_default();
    let url = urls.lines().find(|url| url.starts_with("postgres"));
    url.expect("no PostgreSQL server is running; run `make servers`").to_owned()
}

impl Shop {
    pub async fn open(kind: Kind) -> Self {
        let (folder, name) =
            (tempfile::tempdir().unwrap(), format!("shop_{:x}", fastrand::u64(..)));
        let file = |name| folder.path().join(name).to_str().unwrap().to_owned();
        let mut database = file("shop.db");
        if kind != Kind::SqliteOutbox {
            Session::open(&server()).await.sql(&format!("CREATE DATABASE {name}")).await;
            database = format!("{}/{name}", server().rsplit_once('/').unwrap().0);
        }
        let back_end = match kind {
            Kind::Native => format!("{database}?schema=a%3F%25%3Ab%22"),
            _ => file("queue.db"),
        };
        let client = aio::connect(&back_end).await.unwrap();
        client.subscribe(T, S, SubscribeOptions::new().ordered(true)).await.unwrap();
        let shop = Self { kind, client, back_end, database, name, _folder: folder };
        shop.client.open_outbox(shop.session().await, OutboxOptions::new()).await.unwrap();
        shop.session().await.sql("CREATE TABLE invoices (text text)").await;
        shop
    }

    pub async fn session(&self) -> Session {
        Session::open(&self.database).await
    }

    pub async fn begin(&self) -> Session {
        Session::begin(&self.database).await
    }

    pub async fn another_client(&self) -> Client {
        let client = aio::connect(&self.back_end).await.unwrap();
        client.open_outbox(self.session().await, OutboxOptions::new()).await.unwrap();
        client
    }

    /// Leases and acks until it has this many.
    pub async fn receive(&self, count: usize) -> Vec<Message> {
        let mut all = Vec::new();
        while all.len() < count {
            let some = self.lease(count - all.len()).await;
            self.client.ack_messages(&some).await.unwrap();
            all.extend(some);
        }
        all
    }

    pub async fn lease(&self, limit: usize) -> Vec<Message> {
        let options =
            LeaseOptions::new().limit(limit as u32).wait(PATIENCE).visibility(PATIENCE * 2);
        let leased = self.client.lease_topic(T, S, options).await.unwrap();
        assert!(!leased.is_empty(), "no message came");
        leased
    }

    /// Once the outbox is empty.
    pub async fn lag(&self) -> u64 {
        eventually(async || self.client.outbox_stats().await.unwrap().depth == 0).await;
        self.client.stats(T, S).await.unwrap().lag
    }

    pub async fn invoices(&self) -> Vec<String> {
        self.session().await.column("SELECT text FROM invoices ORDER BY text").await
    }

    pub async fn close(self) {
        self.client.close().await;
        if self.kind != Kind::SqliteOutbox {
            let drop = format!("DROP DATABASE {} WITH (FORCE)", self.name);
            Session::open(&server()).await.sql(&drop).await;
        }
    }
}

impl Session {
    pub async fn open(database: &str) -> Self {
        if !database.starts_with("postgres") {
            let connection = rusqlite::Connection::open(database).unwrap();
            connection.busy_timeout(PATIENCE).unwrap();
            connection.pragma_update(None, "journal_mode", "wal").unwrap();
            return Self::Sqlite(connection);
        }
        let (client, socket) = tokio_postgres::connect(database, NoTls).await.unwrap();
        tokio::spawn(socket);
        Self::Postgres(client)
    }

    pub async fn begin(database: &str) -> Self {
        let mut session = Self::open(database).await;
        session.sql("BEGIN").await;
        session
    }

    pub async fn sql(&mut self, sql: &str) {
        self.execute(sql, &[], false).await.unwrap();
    }

    pub async fn column(&mut self, sql: &str) -> Vec<String> {
        let Answer::Rows(rows) = self.execute(sql, &[], true).await.unwrap() else {
            unreachable!()
        };
        rows.concat()
    }

    async fn execute(
        &mut self,
        sql: &str,
        params: &[String],
        is_query: bool,
    ) -> Result<Answer, HandlerError> {
        match self {
            Self::Sqlite(connection) => tokio::task::block_in_place(|| {
                let (mut prepared, params) =
                    (connection.prepare(sql)?, rusqlite::params_from_iter(params));
                if !is_query {
                    return Ok(Answer::Changed(prepared.execute(params)? as u64));
                }
                let columns = 0..prepared.column_count();
                let rows = prepared
                    .query_map(params, |row| columns.clone().map(|it| row.get(it)).collect())?;
                Ok(Answer::Rows(rows.collect::<Result<_, _>>()?))
            }),
            Self::Postgres(client) => {
                let params: Vec<_> = params.iter().map(|it| it as &(dyn ToSql + Sync)).collect();
                if !is_query {
                    return Ok(Answer::Changed(client.execute(sql, &params).await?));
                }
                let columns =
                    |row: &tokio_postgres::Row| (0..row.len()).map(|it| row.get(it)).collect();
                Ok(Answer::Rows(client.query(sql, &params).await?.iter().map(columns).collect()))
            }
        }
    }
}

impl Database for Session {
    fn dialect(&self) -> Dialect {
        match self {
            Self::Sqlite(_) => Dialect::Sqlite,
            Self::Postgres(_) => Dialect::Postgres,
        }
    }

    async fn run(&mut self, statement: &Statement) -> Result<Answer, HandlerError> {
        self.execute(&statement.sql, &statement.params, statement.is_query).await
    }
}

pub async fn eventually(mut condition: impl AsyncFnMut() -> bool) {
    let give_up_at = Instant::now() + PATIENCE;
    while !condition().await {
        assert!(Instant::now() < give_up_at, "it never came true");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

pub fn texts(messages: &[Message]) -> Vec<&str> {
    messages.iter().map(|message| message.text().unwrap()).collect()
}
