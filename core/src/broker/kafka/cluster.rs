//! The calls that belong to no consumer group: topics, their offsets, and publishing.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rdkafka::TopicPartitionList;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::producer::Producer as _;

use super::config::{Config, check_topic};
use super::fault::{self, Quiet};
use super::producer::{self, Place, Producer, Reports};
use super::record::Wire;
use crate::delivery::rows::Offset;
use crate::sync::lock;
use crate::time::since_epoch;
use crate::{Error, ErrorCode, Position, Result, TopicInfo};

pub type Offsets = BTreeMap<i32, Offset>;

const RETRY_PAUSE: Duration = Duration::from_millis(20);

pub struct Cluster {
    pub config: Arc<Config>,
    producer: Producer,
    /// A connection answers in order, so a question must not queue behind a member's long fetch.
    inquirer: BaseConsumer<Quiet>,
    /// The topics known to exist, and how many publishes each has had from here.
    publishes: Mutex<HashMap<String, u64>>,
}

impl Cluster {
    pub fn new(config: &Arc<Config>) -> Result<Self> {
        let refused = |error| fault::of("start", &error);
        let producer =
            config.producer().create_with_context(Reports::default()).map_err(refused)?;
        let inquirer =
            config.outsider("").remove("group.id").create_with_context(Quiet).map_err(refused)?;
        Ok(Self { config: config.clone(), producer, inquirer, publishes: Mutex::default() })
    }

    /// Waits for a first answer, so that a wrong address or password fails in `connect`.
    pub fn greet(&self) -> Result<()> {
        let deadline = Instant::now() + self.config.timeout;
        let mut cause = None;
        while let Some(left) = deadline.checked_duration_since(Instant::now()) {
            if self
                .producer
                .client()
                .fetch_cluster_id(left.min(Duration::from_millis(200)))
                .is_some()
            {
                return Ok(());
            }
            match self.producer.context().witness.take() {
                Some((error, true)) => return Err(error),
                seen => cause = seen.map(|(error, _)| error).or(cause),
            }
        }
        Err(cause.unwrap_or_else(|| fault::of_code("connect", Code::OperationTimedOut)))
    }

    pub fn publish<'a>(
        &self,
        topic: &str,
        records: impl ExactSizeIterator<Item = Wire<'a>>,
    ) -> Result<Vec<Result<Place>>> {
        // librdkafka would wait out the timeout in case the topic is on its way.
        if !lock(&self.publishes).contains_key(topic) {
            self.partitions(topic)?;
        }
        let places = producer::send(&self.producer, topic, records, self.config.timeout);
        *lock(&self.publishes).entry(topic.to_owned()).or_default() += 1;
        let doing = format!("publish to {topic:?}");
        Ok(places
            .into_iter()
            .map(|place| place.map_err(|code| fault::of_code(&doing, code)))
            .collect())
    }

    /// Changes whenever this client has published to the topic.
    pub fn publish_count(&self, topic: &str) -> u64 {
        lock(&self.publishes).get(topic).copied().unwrap_or(0)
    }

    /// Fails as `not_found` if there is no such topic.
    pub fn partitions(&self, topic: &str) -> Result<Vec<i32>> {
        check_topic(topic)?;
        let doing = format!("find topic {topic:?}");
        self.retrying(|left| {
            let metadata = self
                .inquirer()
                .fetch_metadata(Some(topic), left)
                .map_err(|error| fault::of(&doing, &error))?;
            let found = metadata
                .topics()
                .first()
                .ok_or_else(|| fault::of_code(&doing, Code::UnknownTopic))?;
            match found.error() {
                Some(code) => Err(fault::of_code(&doing, code.into())),
                None => Ok(found.partitions().iter().map(|partition| partition.id()).collect()),
            }
        })
    }

    /// Where `position` is in each partition. The latest is where committed records end.
    pub fn offsets_of(
        &self,
        topic: &str,
        partitions: &[i32],
        position: Position,
    ) -> Result<Offsets> {
        let wanted = match position {
            Position::Earliest => rdkafka::Offset::Beginning,
            Position::Latest => rdkafka::Offset::End,
            Position::Time(time) => rdkafka::Offset::Offset(since_epoch(time) / 1000),
            Position::Offset(offset) => return self.exact_offset(topic, partitions, offset),
        };
        // Asked first, so that nothing published in between is passed over.
        let mut offsets = match position {
            Position::Time(_) => self.offsets_of(topic, partitions, Position::Latest)?,
            _ => Offsets::new(),
        };
        let failed = |error| self.offsets_failure(topic, &error);
        self.retrying(|left| {
            let mut list = TopicPartitionList::new();
            partitions
                .iter()
                .try_for_each(|&partition| list.add_partition_offset(topic, partition, wanted))
                .map_err(failed)?;
            if !partitions.is_empty() {
                list = self.inquirer().offsets_for_times(list, left).map_err(failed)?;
            }
            for element in list.elements() {
                element.error().map_err(failed)?;
                if let rdkafka::Offset::Offset(offset) = element.offset() {
                    offsets.insert(element.partition(), offset as Offset);
                }
            }
            match offsets.len() == partitions.len() {
                true => Ok(()),
                false => Err(fault::of_code("list offsets", Code::LeaderNotAvailable)),
            }
        })?;
        Ok(offsets)
    }

    /// Where a partition ends, with the records of open transactions.
    pub fn written_end(&self, topic: &str, partition: i32) -> Result<Offset> {
        let failed = |error| self.offsets_failure(topic, &error);
        let mut config = self.config.outsider("");
        config.remove("group.id").set("isolation.level", "read_uncommitted");
        let asker: BaseConsumer<_> = config.create_with_context(Quiet).map_err(failed)?;
        let marks =
            self.retrying(|left| asker.fetch_watermarks(topic, partition, left).map_err(failed));
        marks.map(|(_, end)| end as Offset)
    }

    /// librdkafka also calls a partition unknown when an outage has emptied its cache, so only the
    /// broker's answer makes that `not_found`.
    fn offsets_failure(&self, topic: &str, error: &rdkafka::error::KafkaError) -> Error {
        let doing = format!("list the offsets of {topic:?}");
        let failure = fault::of(&doing, error);
        if failure.code() != ErrorCode::NotFound {
            return failure;
        }
        let leaderless = || fault::of_code(&doing, Code::LeaderNotAvailable);
        self.partitions(topic).err().unwrap_or_else(leaderless)
    }

    fn exact_offset(&self, topic: &str, partitions: &[i32], offset: Offset) -> Result<Offsets> {
        let &[partition] = partitions else {
            return Err(Error::invalid(format!(
                "{topic:?} has several partitions, so one offset names no place; start from a time"
            )));
        };
        match self.offsets_of(topic, partitions, Position::Latest)?[&partition] {
            end if offset > end => Err(Error::invalid(format!(
                "offset {offset} is past the end of topic {topic:?}, whose next record gets {end}"
            ))),
            _ => Ok([(partition, offset)].into()),
        }
    }

    /// With no `partitions`, the broker's default applies.
    pub fn create_topic(
        &self,
        topic: &str,
        partitions: Option<i32>,
        settings: &[(&str, &str)],
    ) -> Result<()> {
        match self.partitions(topic) {
            Err(error) if error.code() == ErrorCode::NotFound => {}
            found => return found.map(drop),
        }
        let doing = format!("create topic {topic:?}");
        let new = NewTopic {
            config: settings.to_vec(),
            ..NewTopic::new(topic, partitions.unwrap_or(-1), TopicReplication::Fixed(-1))
        };
        let answers =
            pollster::block_on(self.admin()?.create_topics([&new], &self.admin_options()));
        match answers.map_err(|error| fault::of(&doing, &error))?.pop() {
            Some(Err((_, code))) if code != Code::TopicAlreadyExists => {
                return Err(fault::of_code(&doing, code));
            }
            _ => {}
        }
        // The controller answers before the brokers have heard.
        self.retrying(|_| {
            let ends = self
                .partitions(topic)
                .and_then(|all| self.offsets_of(topic, &all, Position::Latest));
            ends.map(drop).map_err(|error| match error.code() {
                ErrorCode::NotFound => fault::of_code(&doing, Code::LeaderNotAvailable),
                _ => error,
            })
        })
    }

    pub fn delete_topic(&self, topic: &str) -> Result<bool> {
        check_topic(topic)?;
        lock(&self.publishes).remove(topic);
        let doing = format!("delete topic {topic:?}");
        let answers =
            pollster::block_on(self.admin()?.delete_topics(&[topic], &self.admin_options()));
        match answers.map_err(|error| fault::of(&doing, &error))?.pop() {
            Some(Err((_, Code::UnknownTopicOrPartition))) => return Ok(false),
            Some(Err((_, code))) => return Err(fault::of_code(&doing, code)),
            _ => {}
        }
        self.retrying(|_| match self.partitions(topic) {
            Err(error) if error.code() == ErrorCode::NotFound => Ok(true),
            _ => Err(fault::of_code(&doing, Code::OperationTimedOut)),
        })
    }

    /// Kafka's own expiry shows as both `retention` and `max_age`.
    pub fn topics(&self) -> Result<Vec<TopicInfo>> {
        let failed = |error| fault::of("list the topics", &error);
        let metadata = self.inquirer().fetch_metadata(None, self.config.timeout).map_err(failed)?;
        let names = metadata
            .topics()
            .iter()
            .map(|topic| topic.name())
            .filter(|name| !name.starts_with("__"));
        let admin = self.admin()?;
        let describe = |name: &str| {
            let ends = self.offsets_of(name, &self.partitions(name)?, Position::Latest)?;
            let answers = pollster::block_on(
                admin.describe_configs([&ResourceSpecifier::Topic(name)], &self.admin_options()),
            );
            let settings = answers.map_err(failed)?.pop().and_then(Result::ok);
            let millis = settings
                .and_then(|settings| settings.get("retention.ms")?.value.as_ref()?.parse().ok());
            let max_age = millis.map(Duration::from_millis);
            let retention = max_age.unwrap_or(crate::time::CENTURY);
            Ok(TopicInfo {
                name: name.to_owned(),
                retention,
                max_age,
                dedup_window: Duration::ZERO,
                next_offset: ends.values().sum(),
            })
        };
        let still_there = |info: &Result<_>| {
            info.as_ref().err().is_none_or(|error| error.code() != ErrorCode::NotFound)
        };
        names.map(describe).filter(still_there).collect()
    }

    /// Repeats a harmless call while it fails as `unavailable`. It is told how much time is left.
    pub fn retrying<T>(&self, mut call: impl FnMut(Duration) -> Result<T>) -> Result<T> {
        let deadline = Instant::now() + self.config.timeout;
        loop {
            match call(deadline.saturating_duration_since(Instant::now()).max(RETRY_PAUSE)) {
                Err(error) if error.retryable() && Instant::now() + RETRY_PAUSE < deadline => {
                    std::thread::sleep(RETRY_PAUSE)
                }
                outcome => return outcome,
            }
        }
    }

    fn inquirer(&self) -> &BaseConsumer<Quiet> {
        // Nothing else empties its queue of log lines and errors.
        while self.inquirer.poll(Duration::ZERO).is_some() {}
        &self.inquirer
    }

    fn admin(&self) -> Result<AdminClient<Quiet>> {
        let mut config = self.config.producer();
        config
            .set("enable.idempotence", "false")
            .create_with_context(Quiet)
            .map_err(|error| fault::of("start", &error))
    }

    fn admin_options(&self) -> AdminOptions {
        AdminOptions::new().request_timeout(Some(self.config.timeout))
    }
}
