//! An ack shares its transaction's fate, and a consumer learns which that was.

use std::time::Duration;

use ackline::aio::Message;
use ackline::{AckMode, ConsumeOptions, ConsumerStats, ErrorCode, HandlerResult, Outgoing};

use crate::shop::{Kind, PATIENCE, S, Session, Shop, T, eventually};

crate::on_each_route![
    a_committed_ack_counts_in_every_mode,
    a_rollback_is_retried_though_the_handler_returned,
    a_failure_after_the_commit_is_no_failure,
    a_leased_message_is_settled_by_the_commit_alone,
    an_iterators_messages_are_acked_in_order,
    acking_twice_in_one_transaction_is_a_failure,
    a_stop_waits_to_count_the_last_commit,
    a_late_worker_cannot_commit_and_spends_no_attempt,
];

async fn invoice(database: String, message: Message, end: &str) -> HandlerResult {
    let mut tx = Session::begin(&database).await;
    message.ack_in(&mut tx).await?;
    tx.sql(&format!("INSERT INTO invoices VALUES ('{}')", message.text()?)).await;
    tx.sql(end).await;
    Ok(())
}

async fn drain<F: Future<Output = HandlerResult> + Send + 'static>(
    shop: &Shop,
    mode: AckMode,
    handle: impl Fn(String, Message) -> F + Send + Sync + 'static,
) -> ConsumerStats {
    let options = ConsumeOptions::new().ack_mode(mode).exit_on_empty(true).max_in_flight(3);
    let (options, database) = (options.backoff(Duration::from_millis(1)), shop.database.clone());
    let handler = move |message| handle(database.clone(), message);
    let consumer = shop.client.consume(T, S, options, handler).await.unwrap();
    assert!(consumer.join(PATIENCE).await.unwrap());
    consumer.stats()
}

async fn fill(shop: &Shop, count: usize) -> Vec<String> {
    let texts: Vec<_> = (0..count).map(|number| number.to_string()).collect();
    let items = texts.iter().map(|text| Outgoing::new(text.clone()).key("one key"));
    shop.client.publish_batch(T, items).await.unwrap();
    texts
}

async fn a_committed_ack_counts_in_every_mode(shop: &Shop) {
    for mode in [AckMode::OnSuccess, AckMode::Manual, AckMode::Eager] {
        let texts = fill(shop, 10).await;
        let stats = drain(shop, mode, |database, it| invoice(database, it, "COMMIT")).await;
        assert_eq!(
            (stats.acked, stats.failed, stats.unconfirmed, stats.lost),
            (10, 0, 0, 0),
            "{mode:?}"
        );
        assert_eq!(shop.invoices().await, texts);
        shop.session().await.sql("DELETE FROM invoices").await;
    }
}

async fn a_rollback_is_retried_though_the_handler_returned(shop: &Shop) {
    for mode in [AckMode::OnSuccess, AckMode::Manual] {
        let texts = fill(shop, 4).await;
        let end = |message: &Message| if message.attempt() == 1 { "ROLLBACK" } else { "COMMIT" };
        let stats =
            drain(shop, mode, move |database, it| invoice(database, it.clone(), end(&it))).await;
        assert_eq!((stats.acked, stats.failed), (4, 4), "{mode:?}");
        assert_eq!(shop.invoices().await, texts);
        shop.session().await.sql("DELETE FROM invoices").await;
    }
}

async fn a_failure_after_the_commit_is_no_failure(shop: &Shop) {
    fill(shop, 3).await;
    let stats = drain(shop, AckMode::OnSuccess, async |database, message| {
        invoice(database, message, "COMMIT").await?;
        Err("the mail server is down".into())
    });
    let stats = stats.await;
    assert_eq!((stats.received, stats.acked, stats.failed), (3, 3, 0));
}

async fn a_leased_message_is_settled_by_the_commit_alone(shop: &Shop) {
    shop.client.publish_batch(T, ["a", "b"]).await.unwrap();
    let leased = shop.lease(2).await;
    for end in ["ROLLBACK", "COMMIT"] {
        let mut tx = shop.begin().await;
        shop.client.ack_messages_in(&mut tx, leased.iter().chain(&leased)).await.unwrap();
        assert_eq!(shop.lag().await, 2);
        tx.sql(end).await;
    }
    eventually(async || shop.lag().await == 0).await;
    let again = leased[0].ack_in(&mut shop.begin().await).await;
    assert_eq!(again.unwrap_err().code(), ErrorCode::Stale);
}

async fn an_iterators_messages_are_acked_in_order(shop: &Shop) {
    let (texts, mut seen) = (fill(shop, 5).await, Vec::new());
    let options = ConsumeOptions::new().exit_on_empty(true);
    let mut messages = shop.client.messages(T, S, options).await.unwrap();
    while let Some(message) = messages.next().await {
        let message = message.unwrap();
        seen.push(message.text().unwrap().to_owned());
        invoice(shop.database.clone(), message, "COMMIT").await.unwrap();
    }
    assert_eq!((seen, shop.invoices().await), (texts.clone(), texts));
}

async fn acking_twice_in_one_transaction_is_a_failure(shop: &Shop) {
    shop.client.subscribe(T, S, ackline::SubscribeOptions::new().max_attempts(2)).await.unwrap();
    fill(shop, 1).await;
    let stats = drain(shop, AckMode::OnSuccess, async |database, message| {
        let mut tx = Session::begin(&database).await;
        message.ack_in(&mut tx).await?;
        let again = message.ack_in(&mut tx).await;
        tx.sql("ROLLBACK").await;
        Ok(again?)
    });
    assert_eq!(stats.await.failed, 2);
    let letters = shop.client.dead_letters(T, S, 1, None).await.unwrap();
    assert_eq!(letters[0].reason.as_deref(), Some("it was acked twice in one transaction"));
}

async fn a_stop_waits_to_count_the_last_commit(shop: &Shop) {
    fill(shop, 1).await;
    let mut messages = shop.client.messages(T, S, ConsumeOptions::new()).await.unwrap();
    let message = messages.next().await.unwrap().unwrap();
    invoice(shop.database.clone(), message, "COMMIT").await.unwrap();
    shop.client.close().await;
    let stats = shop.another_client().await.stats(T, S).await.unwrap();
    assert_eq!(stats.lag, 0);
}

async fn a_late_worker_cannot_commit_and_spends_no_attempt(shop: &Shop) {
    fill(shop, 1).await;
    let client = shop.client.clone();
    // While the handler is slow, the message goes to another worker, which commits.
    let stats = drain(shop, AckMode::OnSuccess, move |database, message| {
        let client = client.clone();
        async move {
            client.seek(T, S, ackline::Position::Earliest).await?;
            let rival = client.lease_topic(T, S, ackline::LeaseOptions::new()).await?;
            for rival in rival {
                invoice(database.clone(), rival, "COMMIT").await?;
            }
            invoice(database, message, "COMMIT").await
        }
    });
    assert_eq!((stats.await.failed, shop.invoices().await), (0, vec!["0".to_owned()]));

    if shop.kind != Kind::Native {
        // The inbox knows a message that a seek brings back, too.
        shop.client.seek(T, S, ackline::Position::Earliest).await.unwrap();
        let stats =
            drain(shop, AckMode::OnSuccess, |database, it| invoice(database, it, "COMMIT")).await;
        assert_eq!((stats.acked, stats.failed, shop.invoices().await.len()), (1, 0, 1));
    }
}
