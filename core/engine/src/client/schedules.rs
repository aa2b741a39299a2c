//! Making and listing schedules.

use ackline_rules::{Outgoing, Result, ScheduleInfo, ScheduleOptions, limits};

use super::Client;

impl<D> Client<D> {
    /// Publishes `item` on a cron line or at an interval, for as long as anyone leases on the topic.
    ///
    /// The same `name` updates the schedule, and one whose times are unchanged keeps its place.
    pub fn schedule(
        &self,
        topic: &str,
        name: &str,
        item: impl Into<Outgoing>,
        options: ScheduleOptions,
    ) -> Result<()> {
        limits::check_name("schedule", name)?;
        let item = item.into();
        self.enter_for(topic)?
            .write(|backend, by| backend.schedule(topic, name, &item, &options, by))
    }

    /// Returns whether it existed. The messages that it has published stay.
    pub fn unschedule(&self, topic: &str, name: &str) -> Result<bool> {
        limits::check_name("schedule", name)?;
        self.enter_for(topic)?.write(|backend, by| backend.unschedule(topic, name, by))
    }

    /// The topic's schedules, by name.
    pub fn list_schedules(&self, topic: &str) -> Result<Vec<ScheduleInfo>> {
        self.enter_for(topic)?.read(|backend, by| backend.schedules(topic, by))
    }
}
