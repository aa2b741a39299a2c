//! Uses Ackline and sqlx on the one PostgreSQL database that `DATABASE_URL` names.

use std::time::Duration;

use ackline_engine::aio::OutboxOptions;
use ackline_engine::{ConnectOptions, ErrorCode, HandlerResult, LeaseOptions, SubscribeOptions};
use ackline_postgres::Postgres;
use sqlx::types::chrono::{DateTime, Utc};
use sqlx::{Connection, FromRow, PgConnection, PgPool};

type Client = ackline_engine::Client<Postgres>;
type AsyncClient = ackline_engine::aio::Client<Postgres>;

const TOPIC: &str = "sqlx-orders";
const RECEIPTS: &str = "sqlx-receipts";

#[derive(FromRow)]
struct Invoice {
    item: String,
    ordered_at: DateTime<Utc>,
}

#[tokio::main]
async fn main() -> HandlerResult {
    let url = std::env::var("DATABASE_URL")?;
    let mut database = PgConnection::connect(&url).await?;
    sqlx::query("CREATE TEMPORARY TABLE invoices (item text, ordered_at timestamptz)")
        .execute(&mut database)
        .await?;

    let options = ConnectOptions::new().url(&url);
    let client = AsyncClient::connect(options.clone()).await?;
    // With this, the code below would work on any other back end too.
    client.open_outbox(PgPool::connect(&url).await?, OutboxOptions::new()).await?;
    client.subscribe(TOPIC, "billing", SubscribeOptions::new()).await?;
    client.subscribe(RECEIPTS, "mail", SubscribeOptions::new()).await?;

    // The blocking client suits code that is not async.
    tokio::task::spawn_blocking(|| Client::connect(options)?.publish(TOPIC, "teapot")).await??;

    let lease = LeaseOptions::new().wait(Duration::from_secs(30));
    for message in client.lease_topic(TOPIC, "billing", lease).await? {
        // The ack, the invoice and the next message commit together.
        let mut tx = database.begin().await?;
        message.ack_in(&mut tx).await?;
        client.publish_in(&mut tx, RECEIPTS, "paid").await?;
        sqlx::query("INSERT INTO invoices VALUES ($1, $2)")
            .bind(message.text()?)
            .bind(DateTime::<Utc>::from(message.published_at()))
            .execute(&mut *tx)
            .await?;
        tx.commit().await?;

        let again = message.ack_in(&mut database.begin().await?).await;
        assert_eq!(again.unwrap_err().code(), ErrorCode::Stale);
    }

    let invoice: Invoice =
        sqlx::query_as("SELECT * FROM invoices").fetch_one(&mut database).await?;
    println!("billed a {}, ordered at {}", invoice.item, invoice.ordered_at);
    assert_eq!(invoice.item, "teapot");
    assert_eq!(client.stats(TOPIC, "billing").await?.lag, 0);
    assert_eq!(client.stats(RECEIPTS, "mail").await?.lag, 1);
    client.delete_topic(TOPIC).await?;
    client.delete_topic(RECEIPTS).await?;
    Ok(())
}
