//! Telling the back end of a client's consumers: as each starts and stops, and regularly between.
//!
//! One call carries the news of them all, so a thousand idle consumers cost as little as one.

use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use ackline_backend::process::PerProcess;
use ackline_backend::sync::lock;
use ackline_backend::threads::Share;
use ackline_backend::{WorkerNews, timer};
use ackline_rules::delivery::workers::REPORT_EVERY;
use ackline_rules::time::duration;
use event_listener::Event;
use futures_lite::FutureExt;

use super::connection::Connection;
use super::consumers::RunningConsumer;

/// A consumer that stops waits for this call, so an outage must not make it long.
const TIMEOUT: Duration = Duration::from_secs(2);
const RETRY_AFTER: Duration = Duration::from_secs(5);

pub struct Presence {
    thread: Share,
    local: PerProcess<Arc<Local>>,
}

#[derive(Default)]
struct Local {
    news: Mutex<News>,
    has_news: Event,
    /// Held through a call, so that no report of a consumer can overtake the news of its end.
    sending: Mutex<()>,
}

#[derive(Default)]
struct News {
    /// Those that have started or begun to stop.
    changed: Vec<Arc<dyn RunningConsumer>>,
    has_task: bool,
}

impl Default for Presence {
    fn default() -> Self {
        Self { thread: Share::new(1), local: PerProcess::new() }
    }
}

impl Connection {
    /// Has the back end told soon that this consumer has started, or has begun to stop.
    pub fn note_presence(self: &Arc<Self>, consumer: Arc<dyn RunningConsumer>) {
        let local = self.presence.local.get_or_init(Arc::default);
        let mut news = lock(&local.news);
        news.changed.push(consumer);
        local.has_news.notify(1);
        if !std::mem::replace(&mut news.has_task, true) {
            self.presence.thread.spawn_task(keep_reporting(Arc::downgrade(self), local.clone()));
        }
    }

    /// Sends the news now, and fresh reports of `others`, so that this client's next call sees
    /// them. Says whether that worked. A failure is left to the consumers' own calls to tell.
    pub fn report_presence(&self, others: Vec<Arc<dyn RunningConsumer>>) -> bool {
        let Some(local) = self.presence.local.get() else { return true };
        let _sending = lock(&local.sending);
        let mut consumers = std::mem::take(&mut lock(&local.news).changed);
        consumers.extend(others);
        consumers.sort_by_key(|consumer| consumer.id());
        consumers.dedup_by_key(|consumer| consumer.id());
        let news_of = |it: &Arc<dyn RunningConsumer>| WorkerNews {
            address: it.address().clone(),
            consumer: it.id(),
            report: it.report(),
        };
        let news: Vec<_> = consumers.iter().map(news_of).collect();
        let send = || {
            self.enter()?.write(|backend, by| backend.report_workers(&news, &by.within(TIMEOUT)))
        };
        let is_sent = news.is_empty() || send().is_ok();
        let ended = consumers.iter().zip(&news).filter(|(_, news)| news.report.is_none());
        ended.for_each(|(consumer, _)| consumer.note_unlisted());
        is_sent
    }
}

/// Ends once the client has no consumers.
async fn keep_reporting(connection: Weak<Connection>, local: Arc<Local>) {
    let mut due_at = Instant::now() + duration(REPORT_EVERY);
    loop {
        let has_news = local.has_news.listen();
        let Some(connection) = connection.upgrade() else { return };
        let is_due = Instant::now() >= due_at;
        if !connection.report_presence(if is_due { connection.consumers.all() } else { Vec::new() })
        {
            due_at = Instant::now() + RETRY_AFTER;
        } else if is_due {
            due_at = Instant::now() + duration(REPORT_EVERY);
        }
        {
            let mut news = lock(&local.news);
            news.has_task = !(news.changed.is_empty() && connection.consumers.all().is_empty());
            if !news.has_task {
                return;
            }
        }
        drop(connection);
        has_news.or(timer::sleep_until(due_at)).await;
    }
}
