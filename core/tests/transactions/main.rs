//! Publishes and acks in an application's own transactions: the core's decisions, through two real
//! drivers. Each SDK has a suite of its own for its adapters.

#![cfg(feature = "postgres")]

mod acks;
mod drivers;
mod format;
mod forwarding;
mod publishes;
mod scripts;
mod shop;

/// Runs each case with a SQLite outbox, a PostgreSQL one, and on PostgreSQL as the back end.
#[macro_export]
macro_rules! on_each_route {
    ($($case:ident),+ $(,)?) => {
        $crate::on_each_outbox!($($case),+);
        $crate::cases!(postgres_native, Native: $($case),+);
    };
}

#[macro_export]
macro_rules! on_each_outbox {
    ($($case:ident),+ $(,)?) => {
        $crate::cases!(sqlite_outbox, SqliteOutbox: $($case),+);
        $crate::cases!(postgres_outbox, PostgresOutbox: $($case),+);
    };
}

#[macro_export]
macro_rules! cases {
    ($module:ident, $kind:ident: $($case:ident),+) => {
        mod $module {
            $(#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn $case() {
                let shop = $crate::shop::Shop::open($crate::shop::Kind::$kind).await;
                super::$case(&shop).await;
                shop.close().await;
            })+
        }
    };
}
