//! Uses Ackline and sqlx on the one PostgreSQL database that `DATABASE_URL` names.

use std::time::Duration;

use ackline_engine::{ConnectOptions, HandlerResult, LeaseOptions, SubscribeOptions};
use ackline_postgres::Postgres;
use sqlx::types::chrono::{DateTime, Utc};
use sqlx::{Connection, FromRow, PgConnection};

type Client = ackline_engine::Client<Postgres>;
type AsyncClient = ackline_engine::aio::Client<Postgres>;

const TOPIC: &str = "sqlx-orders";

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

    let options = ConnectOptions::new().url(url);
    let client = AsyncClient::connect(options.clone()).await?;
    client.subscribe(TOPIC, "billing", SubscribeOptions::new()).await?;

    // The blocking client suits code that is not async.
    tokio::task::spawn_blocking(|| Client::connect(options)?.publish(TOPIC, "teapot")).await??;

    let lease = LeaseOptions::new().wait(Duration::from_secs(30));
    for message in client.lease_topic(TOPIC, "billing", lease).await? {
        sqlx::query("INSERT INTO invoices VALUES ($1, $2)")
            .bind(message.text()?)
            .bind(DateTime::<Utc>::from(message.published_at()))
            .execute(&mut database)
            .await?;
        message.ack().await?;
    }

    let invoice: Invoice =
        sqlx::query_as("SELECT * FROM invoices").fetch_one(&mut database).await?;
    println!("billed a {}, ordered at {}", invoice.item, invoice.ordered_at);
    assert_eq!(invoice.item, "teapot");
    assert_eq!(client.stats(TOPIC, "billing").await?.lag, 0);
    client.delete_topic(TOPIC).await?;
    Ok(())
}
