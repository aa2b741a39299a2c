//! The adapters for tokio-postgres. Those for sqlx run in `examples/sqlx`.

use ackline::ErrorCode;
use ackline::aio::{self, OutboxOptions};

use crate::shop::{S, Session, Shop, T, eventually, texts};

crate::cases!(postgres_native, Native: tokio_postgres_joins_its_transactions_alone);
crate::cases!(postgres_outbox, PostgresOutbox: tokio_postgres_joins_its_transactions_alone);

async fn driver(shop: &Shop) -> tokio_postgres::Client {
    let Session::Postgres(driver) = shop.session().await else { unreachable!() };
    driver
}

async fn tokio_postgres_joins_its_transactions_alone(shop: &Shop) {
    let (client, mut own) = (aio::connect(&shop.back_end).await.unwrap(), driver(shop).await);
    client.open_outbox(driver(shop).await, OutboxOptions::new()).await.unwrap();
    let refused = client.publish_in(&mut own, T, "in autocommit").await;
    assert_eq!(refused.unwrap_err().code(), ErrorCode::InvalidArgument);

    let mut tx = own.transaction().await.unwrap();
    client.publish_in(&mut tx.savepoint("dropped").await.unwrap(), T, "lost").await.unwrap();
    client.publish_in(&mut tx, T, "kept").await.unwrap();
    tx.commit().await.unwrap();
    let leased = shop.lease(10).await;
    assert_eq!(texts(&leased), ["kept"]);

    let mut tx = own.transaction().await.unwrap();
    client.ack_messages_in(&mut tx, &leased).await.unwrap();
    tx.commit().await.unwrap();
    eventually(async || client.stats(T, S).await.unwrap().lag == 0).await;
    let again = client.ack_messages_in(&mut own.transaction().await.unwrap(), &leased).await;
    assert_eq!(again.unwrap_err().code(), ErrorCode::Stale);
    client.close().await;
}
