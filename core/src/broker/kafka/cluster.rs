//! The calls that belong to no consumer group: topics, their offsets, and publishing.

use std::collections::{BTreeMap, HashMap};
use std::str::FromStr;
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
/// How long a call waits for an answer that it can do without.
const SIDE_QUESTION: Duration = Duration::from_secs(3);

pub struct Cluster {
    pub config: Arc<Config>,
    producer: Producer,
    /// A connection answers in order, so a question must not queue behind a member's long fetch.
    inquirer: BaseConsumer<Quiet>,
    /// The topics known to exist.
    outlets: Mutex<HashMap<String, Outlet>>,
}

/// A topic to which this client has published.
#[derive(Default)]
struct Outlet {
    publishes: u64,
    /// Its `max.message.bytes`, once asked for.
    batch_limit: Option<usize>,
}

impl Cluster {
    pub fn new(config: &Arc<Config>) -> Result<Self> {
        let refused = |error| fault::of("start", &error);
        let producer =
            config.producer().create_with_context(Reports::default()).map_err(refused)?;
        let inquirer =
            config.outsider("").remove("group.id").create_with_context(Quiet).map_err(refused)?;
        Ok(Self { config: config.clone(), producer, inquirer, outlets: Mutex::default() })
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
        if !lock(&self.outlets).contains_key(topic) {
            self.partitions(topic)?;
        }
        let limit = if records.len() > 1 { self.batch_limit(topic) } else { usize::MAX };
        let places = producer::send(&self.producer, topic, records, limit, self.config.timeout);
        let mut outlets = lock(&self.outlets);
        let outlet = outlets.entry(topic.to_owned()).or_default();
        outlet.publishes += 1;
        // The topic's limit may have been lowered.
        outlet.batch_limit.take_if(|_| places.contains(&Err(Code::MessageSizeTooLarge)));
        drop(outlets);
        let doing = format!("publish to {topic:?}");
        let mut failures = self.failures(topic, &doing);
        Ok(places.into_iter().map(|place| place.map_err(&mut failures)).collect())
    }

    /// The largest batch that the topic takes. Any size, if the broker will not say.
    fn batch_limit(&self, topic: &str) -> usize {
        let known = lock(&self.outlets).get(topic).and_then(|outlet| outlet.batch_limit);
        known.unwrap_or_else(|| {
            let limit = self.admin().and_then(|admin| {
                let timeout = self.config.timeout.min(SIDE_QUESTION);
                let limit = setting(&admin, topic, "max.message.bytes", timeout);
                crate::pool::spawn(move || drop(admin));
                limit
            });
            // librdkafka keeps to a high limit by itself, without waiting between batches.
            let is_low = |&limit: &usize| limit < self.config.batch_size;
            let limit = limit.ok().flatten().filter(is_low).unwrap_or(usize::MAX);
            lock(&self.outlets).entry(topic.to_owned()).or_default().batch_limit = Some(limit);
            limit
        })
    }

    /// Changes whenever this client has published to the topic.
    pub fn publish_count(&self, topic: &str) -> u64 {
        lock(&self.outlets).get(topic).map_or(0, |outlet| outlet.publishes)
    }

    /// Fails as `not_found` if there is no such topic.
    pub fn partitions(&self, topic: &str) -> Result<Vec<i32>> {
        check_topic(topic)?;
        self.retrying(|left| self.ask_for_partitions(topic, left))
    }

    fn ask_for_partitions(&self, topic: &str, timeout: Duration) -> Result<Vec<i32>> {
        let doing = format!("find topic {topic:?}");
        let metadata = self.inquirer().fetch_metadata(Some(topic), timeout);
        let metadata = metadata.map_err(|error| fault::of(&doing, &error))?;
        let found =
            metadata.topics().first().ok_or_else(|| fault::of_code(&doing, Code::UnknownTopic))?;
        match found.error() {
            Some(code) => Err(fault::of_code(&doing, code.into())),
            None => Ok(found.partitions().iter().map(|partition| partition.id()).collect()),
        }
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

    /// librdkafka also calls a topic or partition unknown when an outage has emptied its cache, and
    /// so does a broker that is catching up. Only a fresh look makes that `not_found`.
    pub fn verified(&self, topic: &str, doing: &str, error: Error) -> Error {
        if error.code() != ErrorCode::NotFound {
            return error;
        }
        match self.ask_for_partitions(topic, self.config.timeout.min(SIDE_QUESTION)) {
            Err(answer) if answer.code() == ErrorCode::NotFound => error,
            _ => fault::of_code(doing, Code::LeaderNotAvailable),
        }
    }

    /// Turns the codes of one call on `topic` into [`verified`](Self::verified) errors.
    pub fn failures<'a>(&'a self, topic: &'a str, doing: &'a str) -> impl FnMut(Code) -> Error {
        let mut seen = HashMap::new();
        move |code| {
            let verify = || self.verified(topic, doing, fault::of_code(doing, code));
            seen.entry(code as i32).or_insert_with(verify).clone()
        }
    }

    fn offsets_failure(&self, topic: &str, error: &rdkafka::error::KafkaError) -> Error {
        let doing = format!("list the offsets of {topic:?}");
        self.verified(topic, &doing, fault::of(&doing, error))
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
        lock(&self.outlets).remove(topic);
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
            let millis = setting(&admin, name, "retention.ms", self.config.timeout)?;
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

/// `None` if the broker withholds the topic's setting, or its value is no `T`.
fn setting<T: FromStr>(
    admin: &AdminClient<Quiet>,
    topic: &str,
    name: &str,
    timeout: Duration,
) -> Result<Option<T>> {
    let options = AdminOptions::new().request_timeout(Some(timeout));
    let answers =
        pollster::block_on(admin.describe_configs([&ResourceSpecifier::Topic(topic)], &options));
    let failed = |error| fault::of(&format!("read the settings of {topic:?}"), &error);
    let settings = answers.map_err(failed)?.pop().and_then(Result::ok);
    Ok(settings.and_then(|settings| settings.get(name)?.value.as_ref()?.parse().ok()))
}
