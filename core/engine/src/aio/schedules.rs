//! Making and listing schedules, as futures.

use ackline_backend::Driver;
use ackline_rules::{Outgoing, Result, ScheduleInfo, ScheduleOptions};

use super::client::Client;

impl<D: Driver> Client<D> {
    /// Publishes `item` on a cron line or at an interval. The same `name` updates the schedule.
    pub fn schedule(
        &self,
        topic: &str,
        name: &str,
        item: impl Into<Outgoing>,
        options: ScheduleOptions,
    ) -> impl Future<Output = Result<()>> + Send {
        let ([topic, name], item) = ([topic, name].map(str::to_owned), item.into());
        self.run(move |client| client.schedule(&topic, &name, item, options))
    }

    /// Returns whether it existed.
    pub async fn unschedule(&self, topic: &str, name: &str) -> Result<bool> {
        let [topic, name] = [topic, name].map(str::to_owned);
        self.run(move |client| client.unschedule(&topic, &name)).await
    }

    /// The topic's schedules, by name.
    pub async fn list_schedules(&self, topic: &str) -> Result<Vec<ScheduleInfo>> {
        let topic = topic.to_owned();
        self.run(move |client| client.list_schedules(&topic)).await
    }
}
