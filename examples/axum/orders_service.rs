//! A web service that takes orders over HTTP, bills them in the background, and drains on SIGTERM
//! or Ctrl-C. `ACKLINE_URL` says where the messages live.
//!
//! ```sh
//! cargo run --bin orders_service 127.0.0.1:3000
//! curl -d 'two teapots' http://127.0.0.1:3000/orders
//! ```

use std::time::Duration;

use ackline::{
    ConnectOptions, ConsumeOptions, ErrorCode, HandlerResult, Reject, SubscribeOptions, aio,
};
use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::post;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let client =
        aio::Client::connect(ConnectOptions::new().timeout(Duration::from_secs(5))).await?;
    client.subscribe("orders", "billing", SubscribeOptions::new()).await?;
    let billing =
        client.consume("orders", "billing", ConsumeOptions::new().concurrency(8), bill).await?;

    let mut terminate = signal(SignalKind::terminate())?;
    let watched = billing.clone();
    let shutdown = async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = tokio::signal::ctrl_c() => {}
            // Take no more orders if nothing bills them. `stop` returns the reason below.
            _ = watched.join(None) => {}
        }
    };
    let address = std::env::args().nth(1).unwrap_or_else(|| "127.0.0.1:3000".to_owned());
    let listener = TcpListener::bind(address).await?;
    println!("listening on {}", listener.local_addr()?);
    let app = Router::new().route("/orders", post(take_order)).with_state(client.clone());
    axum::serve(listener, app).with_graceful_shutdown(shutdown).await?;

    // The requests have ended. Let running handlers finish; other orders wait for the next start.
    let report = billing.stop(Duration::from_secs(20)).await?;
    client.close().await;
    println!("stopped with {} billed and {} unconfirmed", report.acked, report.unconfirmed);
    Ok(())
}

async fn take_order(State(client): State<aio::Client>, order: String) -> (StatusCode, String) {
    match client.publish("orders", order).await {
        Ok(id) => (StatusCode::ACCEPTED, id.to_string()),
        Err(error) => {
            eprintln!("cannot take an order: {error}");
            match error.code() {
                _ if error.maybe_applied() => {
                    (StatusCode::GATEWAY_TIMEOUT, "it may have been taken".into())
                }
                ErrorCode::Unavailable => {
                    (StatusCode::SERVICE_UNAVAILABLE, "it was not taken; try again".into())
                }
                _ => (StatusCode::INTERNAL_SERVER_ERROR, "it was not taken".into()),
            }
        }
    }
}

async fn bill(message: aio::Message) -> HandlerResult {
    let order = message.text()?;
    if order.is_empty() {
        return Err(Reject::new("the order is empty").into());
    }
    println!("billing {order:?}");
    // Stands for a call to a payment service.
    tokio::time::sleep(Duration::from_millis(200)).await;
    println!("billed {order:?}");
    Ok(())
}
