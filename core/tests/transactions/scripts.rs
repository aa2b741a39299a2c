//! What `ackline migrate --sql` prints, run as a migration tool would run it.

use ackline::aio::{self, Answer, Database, Dialect, OutboxOptions, Statement};
use ackline::{ConnectOptions, HandlerError, SubscribeOptions};
use ackline_bridge::tooling::{outbox_script, store_script};
use ackline_engine::hooks::ConnectHooks;

use crate::shop::{S, Session, T, eventually, server};

/// The connection of a role that may not change the schema.
struct Restricted(Session);

impl Database for Restricted {
    fn dialect(&self) -> Dialect {
        self.0.dialect()
    }

    async fn run(&mut self, statement: &Statement) -> Result<Answer, HandlerError> {
        match statement.sql.starts_with("CREATE") {
            true => Err("permission denied".into()),
            false => self.0.run(statement).await,
        }
    }
}

async fn run_script(database: &str, script: &str) {
    match Session::open(database).await {
        Session::Sqlite(connection) => connection.execute_batch(script).unwrap(),
        Session::Postgres(client) => client.batch_execute(script).await.unwrap(),
    }
}

async fn in_new_database(case: impl AsyncFnOnce(&str)) {
    let name = format!("script_{:x}", fastrand::u64(..));
    run_script(&server(), &format!("CREATE DATABASE {name}")).await;
    case(&format!("{}/{name}", server().rsplit_once('/').unwrap().0)).await;
    run_script(&server(), &format!("DROP DATABASE {name} WITH (FORCE)")).await;
}

async fn an_outbox_needs_only_its_script(database: &str, dialect: Dialect) {
    let open = async || {
        let client = aio::connect("memory://").await.unwrap();
        let session = Restricted(Session::open(database).await);
        client.open_outbox(session, OutboxOptions::new()).await.map(|()| client)
    };
    assert!(open().await.is_err());
    run_script(database, &outbox_script(dialect)).await;
    let client = open().await.unwrap();
    client.subscribe(T, S, SubscribeOptions::new()).await.unwrap();
    let mut tx = Session::begin(database).await;
    client.publish_in(&mut tx, T, "teapot").await.unwrap();
    tx.sql("COMMIT").await;
    eventually(async || client.stats(T, S).await.unwrap().lag == 1).await;
    client.close().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn sqlite_outbox() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("shop.db");
    an_outbox_needs_only_its_script(file.to_str().unwrap(), Dialect::Sqlite).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn postgres_outbox() {
    in_new_database(async |it| an_outbox_needs_only_its_script(it, Dialect::Postgres).await).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn postgres_store() {
    in_new_database(async |database| {
        let options = ConnectOptions::new().url(format!("{database}?schema=a%22%24body%24"));
        run_script(database, &store_script(options.clone()).unwrap()).await;
        let mut session = Session::open(database).await;
        let versions = "SELECT string_agg(xmin::text, ' ' ORDER BY oid) FROM pg_proc";
        let before = session.column(versions).await;
        let client = aio::Client::connect(options.existing_only()).await.unwrap();
        client.subscribe(T, S, SubscribeOptions::new()).await.unwrap();
        client.publish(T, "teapot").await.unwrap();
        assert_eq!(client.stats(T, S).await.unwrap().lag, 1);
        assert_eq!(session.column(versions).await, before);
        client.close().await;
    })
    .await;
}
