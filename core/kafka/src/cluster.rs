//! The calls that belong to no consumer group: topics, their offsets, and publishing.

use std::collections::{BTreeMap, HashMap};
use std::str::FromStr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ackline_backend::sync::lock;
use ackline_backend::{Backoff, Deadline};
use ackline_rules::delivery::rows::Offset;
use ackline_rules::time::{CENTURY, since_epoch};
use ackline_rules::{Error, ErrorCode, Position, Result, TopicInfo, report};
use rdkafka::TopicPartitionList;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::Producer as _;

use crate::config::{Config, LONGEST_TIMEOUT, check_topic};
use crate::errors::{self, LogOnly};
use crate::handle::Handle;
use crate::producer::{self, Place, Producer, Reports, SendError};
use crate::record::KafkaRecord;

pub type Offsets = BTreeMap<i32, Offset>;

/// A request gets at least this long, because librdkafka takes some timeouts of 0 to mean none.
const SHORTEST_TIMEOUT: Duration = Duration::from_millis(20);
/// For a request whose answer the call can do without.
const OPTIONAL_REQUEST_TIMEOUT: Duration = Duration::from_secs(3);
/// How far past its deadline a failed call may go, to learn whether its topic exists.
const VERIFY_GRACE: Duration = Duration::from_millis(250);
/// How often connecting looks for an error that makes further waiting pointless.
const CONNECT_CHECK_INTERVAL: Duration = Duration::from_millis(200);

pub struct Cluster {
    pub config: Arc<Config>,
    producer: Handle<Producer>,
    /// Asks for metadata and offsets. A connection answers in order, so these requests must not
    /// share one with a member's long fetch.
    metadata_client: Handle<BaseConsumer<LogOnly>>,
    published: Mutex<HashMap<String, PublishedTopic>>,
}

/// A topic to which this client has published.
#[derive(Default)]
struct PublishedTopic {
    publishes: u64,
    /// The last publish met no outage, so the next need not look the topic up first.
    is_reachable: bool,
    /// Its `max.message.bytes`, once asked for.
    batch_limit: Option<usize>,
}

impl Cluster {
    pub fn new(config: &Arc<Config>) -> Result<Self> {
        Ok(Self {
            config: config.clone(),
            producer: Handle::new(&config.producer(), Reports::default())?,
            metadata_client: Handle::new(config.non_member("").remove("group.id"), LogOnly)?,
            published: Mutex::default(),
        })
    }

    /// Waits for a first answer, so that a wrong address or password fails in `connect`.
    pub fn wait_until_connected(&self, deadline: &Deadline) -> Result<()> {
        let mut cause = None;
        loop {
            let slice = time_left(deadline).min(CONNECT_CHECK_INTERVAL);
            if self.producer.client().fetch_cluster_id(slice).is_some() {
                return Ok(());
            }
            cause = self.producer.context().last_connect_error.take().or(cause);
            let is_refused = cause.as_ref().is_some_and(|c| c.code() == ErrorCode::Unauthorized);
            if is_refused || deadline.has_passed() {
                let timed_out = || errors::from_code("connect", Code::OperationTimedOut);
                return Err(cause.unwrap_or_else(timed_out));
            }
            deadline.check()?;
        }
    }

    pub fn publish<'a>(
        &self,
        topic: &str,
        records: impl ExactSizeIterator<Item = KafkaRecord<'a>>,
        deadline: &Deadline,
    ) -> Result<Vec<Result<Place>>> {
        // librdkafka holds a record for the whole timeout if its topic is missing or its broker is
        // down, and cannot be told to drop it. A lookup fails with nothing sent and nothing held.
        if !lock(&self.published).get(topic).is_some_and(|known| known.is_reachable) {
            self.partitions(topic, deadline)?;
        }
        let limit = if records.len() > 1 { self.batch_limit(topic, deadline) } else { usize::MAX };
        let places = producer::send(&self.producer, topic, records, limit, deadline);
        let codes = || places.iter().filter_map(|place| place.err()).map(|error| error.code);
        let mut published = lock(&self.published);
        let known = published.entry(topic.to_owned()).or_default();
        known.publishes += 1;
        known.is_reachable = !codes().any(errors::is_outage);
        // The topic's limit may have been lowered.
        known.batch_limit.take_if(|_| codes().any(|code| code == Code::MessageSizeTooLarge));
        drop(published);
        let doing = format!("publish to {topic:?}");
        let mut error_for = self.errors_for(topic, &doing, deadline);
        let mut failed =
            |SendError { code, maybe_stored }| error_for(code).with_maybe_applied(maybe_stored);
        Ok(places.into_iter().map(|place| place.map_err(&mut failed)).collect())
    }

    /// The largest batch that the topic takes. Any size, if the broker will not say.
    fn batch_limit(&self, topic: &str, deadline: &Deadline) -> usize {
        let known = lock(&self.published).get(topic).and_then(|known| known.batch_limit);
        known.unwrap_or_else(|| {
            let deadline = deadline.within(OPTIONAL_REQUEST_TIMEOUT.min(deadline.left() / 2));
            let limit = self
                .admin()
                .and_then(|admin| setting(&admin, topic, "max.message.bytes", &deadline));
            // librdkafka keeps to a high limit by itself, without waiting between batches.
            let is_low = |&limit: &usize| limit < self.config.batch_size;
            let limit = limit.ok().flatten().filter(is_low).unwrap_or(usize::MAX);
            lock(&self.published).entry(topic.to_owned()).or_default().batch_limit = Some(limit);
            limit
        })
    }

    /// Changes whenever this client has published to the topic.
    pub fn publish_count(&self, topic: &str) -> u64 {
        lock(&self.published).get(topic).map_or(0, |known| known.publishes)
    }

    /// Fails as `not_found` if there is no such topic.
    pub fn partitions(&self, topic: &str, deadline: &Deadline) -> Result<Vec<i32>> {
        check_topic(topic)?;
        retrying(deadline, |left| self.ask_for_partitions(topic, left))
    }

    fn ask_for_partitions(&self, topic: &str, timeout: Duration) -> Result<Vec<i32>> {
        let doing = format!("find topic {topic:?}");
        let metadata = self.metadata_client().fetch_metadata(Some(topic), timeout);
        let metadata = metadata.map_err(|error| errors::from_kafka(&doing, &error))?;
        let found = metadata
            .topics()
            .first()
            .ok_or_else(|| errors::from_code(&doing, Code::UnknownTopic))?;
        match found.error() {
            Some(code) => Err(errors::from_code(&doing, code.into())),
            None => Ok(found.partitions().iter().map(|partition| partition.id()).collect()),
        }
    }

    /// Where the committed records of each partition end.
    pub fn ends(&self, topic: &str, deadline: &Deadline) -> Result<Offsets> {
        self.offsets_of(topic, &self.partitions(topic, deadline)?, Position::Latest, deadline)
    }

    /// Where `position` is in each partition. The latest is where committed records end.
    pub fn offsets_of(
        &self,
        topic: &str,
        partitions: &[i32],
        position: Position,
        deadline: &Deadline,
    ) -> Result<Offsets> {
        let wanted = match position {
            Position::Earliest => rdkafka::Offset::Beginning,
            Position::Latest => rdkafka::Offset::End,
            Position::Time(time) => rdkafka::Offset::Offset(since_epoch(time) / 1000),
            Position::Offset(offset) => {
                return self.exact_offset(topic, partitions, offset, deadline);
            }
            other => return Err(Error::unsupported(format!("Kafka cannot start at {other:?}"))),
        };
        // Asked first, so that nothing published in between is passed over.
        let mut offsets = match position {
            Position::Time(_) => self.offsets_of(topic, partitions, Position::Latest, deadline)?,
            _ => Offsets::new(),
        };
        let failed = |error| self.offsets_error(topic, &error, deadline);
        retrying(deadline, |left| {
            let mut list = TopicPartitionList::new();
            partitions
                .iter()
                .try_for_each(|&partition| list.add_partition_offset(topic, partition, wanted))
                .map_err(failed)?;
            if !partitions.is_empty() {
                list = self.metadata_client().offsets_for_times(list, left).map_err(failed)?;
            }
            for element in list.elements() {
                element.error().map_err(failed)?;
                if let rdkafka::Offset::Offset(offset) = element.offset() {
                    offsets.insert(element.partition(), offset as Offset);
                }
            }
            match offsets.len() == partitions.len() {
                true => Ok(()),
                false => Err(errors::from_code("list offsets", Code::LeaderNotAvailable)),
            }
        })?;
        Ok(offsets)
    }

    /// Where a partition ends, with the records of open transactions.
    pub fn written_end(&self, topic: &str, partition: i32, deadline: &Deadline) -> Result<Offset> {
        let failed = |error| self.offsets_error(topic, &error, deadline);
        let mut config = self.config.non_member("");
        config.remove("group.id").set("isolation.level", "read_uncommitted");
        let client: Handle<BaseConsumer<_>> = Handle::new(&config, LogOnly)?;
        let marks = retrying(deadline, |left| {
            client.fetch_watermarks(topic, partition, left).map_err(failed)
        });
        marks.map(|(_, end)| end as Offset)
    }

    /// Keeps a `not_found` only if a fresh lookup agrees, and otherwise makes it `unavailable`.
    /// librdkafka also calls a topic or partition unknown when an outage has emptied its cache, and
    /// so does a broker that is catching up.
    pub fn verified(&self, topic: &str, doing: &str, error: Error, deadline: &Deadline) -> Error {
        if error.code() != ErrorCode::NotFound {
            return error;
        }
        let timeout = deadline.left().clamp(VERIFY_GRACE, OPTIONAL_REQUEST_TIMEOUT);
        match self.ask_for_partitions(topic, timeout) {
            Err(answer) if answer.code() == ErrorCode::NotFound => error,
            _ => errors::from_code(doing, Code::LeaderNotAvailable),
        }
    }

    /// Turns the codes of one call on `topic` into [`verified`](Self::verified) errors.
    pub fn errors_for<'a>(
        &'a self,
        topic: &'a str,
        doing: &'a str,
        deadline: &'a Deadline,
    ) -> impl FnMut(Code) -> Error {
        let mut seen = HashMap::new();
        move |code| {
            let verify = || self.verified(topic, doing, errors::from_code(doing, code), deadline);
            seen.entry(code as i32).or_insert_with(verify).clone()
        }
    }

    fn offsets_error(&self, topic: &str, error: &KafkaError, deadline: &Deadline) -> Error {
        let doing = format!("list the offsets of {topic:?}");
        self.verified(topic, &doing, errors::from_kafka(&doing, error), deadline)
    }

    fn exact_offset(
        &self,
        topic: &str,
        partitions: &[i32],
        offset: Offset,
        deadline: &Deadline,
    ) -> Result<Offsets> {
        let &[partition] = partitions else {
            return Err(Error::invalid(format!(
                "{topic:?} has several partitions, so one offset names no place; start from a time"
            )));
        };
        match self.offsets_of(topic, partitions, Position::Latest, deadline)?[&partition] {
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
        deadline: &Deadline,
    ) -> Result<()> {
        match self.partitions(topic, deadline) {
            Err(error) if error.code() == ErrorCode::NotFound => {}
            found => return found.map(drop),
        }
        let doing = format!("create topic {topic:?}");
        let new = NewTopic {
            config: settings.to_vec(),
            ..NewTopic::new(topic, partitions.unwrap_or(-1), TopicReplication::Fixed(-1))
        };
        let answers =
            pollster::block_on(self.admin()?.create_topics([&new], &admin_options(deadline)));
        match answers.map_err(|error| after_sending(errors::from_kafka(&doing, &error)))?.pop() {
            Some(Err((_, code))) if code != Code::TopicAlreadyExists => {
                return Err(after_sending(errors::from_code(&doing, code)));
            }
            _ => {}
        }
        // The controller answers before the brokers have heard.
        let is_known = retrying(deadline, |_| {
            self.ends(topic, deadline).map(drop).map_err(|error| match error.code() {
                ErrorCode::NotFound => errors::from_code(&doing, Code::LeaderNotAvailable),
                _ => error,
            })
        });
        is_known.map_err(|error| error.with_maybe_applied(true))
    }

    pub fn delete_topic(&self, topic: &str, deadline: &Deadline) -> Result<bool> {
        check_topic(topic)?;
        lock(&self.published).remove(topic);
        // During an outage this fails first, and then it is certain that nothing was deleted.
        if let Err(error) = self.partitions(topic, deadline)
            && error.retryable()
        {
            return Err(error);
        }
        let doing = format!("delete topic {topic:?}");
        let answers =
            pollster::block_on(self.admin()?.delete_topics(&[topic], &admin_options(deadline)));
        match answers.map_err(|error| after_sending(errors::from_kafka(&doing, &error)))?.pop() {
            Some(Err((_, Code::UnknownTopicOrPartition))) => return Ok(false),
            Some(Err((_, code))) => return Err(after_sending(errors::from_code(&doing, code))),
            _ => {}
        }
        let is_gone = retrying(deadline, |_| match self.partitions(topic, deadline) {
            Err(error) if error.code() == ErrorCode::NotFound => Ok(true),
            _ => Err(errors::from_code(&doing, Code::OperationTimedOut)),
        });
        is_gone.map_err(after_sending)
    }

    /// Kafka's own expiry shows as both `retention` and `max_age`.
    pub fn topics(&self, deadline: &Deadline) -> Result<Vec<TopicInfo>> {
        let failed = |error| errors::from_kafka("list the topics", &error);
        let metadata =
            self.metadata_client().fetch_metadata(None, time_left(deadline)).map_err(failed)?;
        let names = metadata
            .topics()
            .iter()
            .map(|topic| topic.name())
            .filter(|name| !name.starts_with("__"));
        let admin = self.admin()?;
        let describe = |name: &str| {
            // There may be more topics than one timeout has room for.
            let deadline = &deadline.renewed();
            let mut info = report::blank_topic(name.to_owned());
            info.next_offset = self.ends(name, deadline)?.values().sum();
            info.max_age =
                setting(&admin, name, "retention.ms", deadline)?.map(Duration::from_millis);
            info.retention = info.max_age.unwrap_or(CENTURY);
            Ok(info)
        };
        let still_there = |info: &Result<_>| {
            info.as_ref().err().is_none_or(|error| error.code() != ErrorCode::NotFound)
        };
        names.map(describe).filter(still_there).collect()
    }

    fn metadata_client(&self) -> &BaseConsumer<LogOnly> {
        // Nothing else empties its queue of log lines and errors.
        while self.metadata_client.poll(Duration::ZERO).is_some() {}
        &self.metadata_client
    }

    fn admin(&self) -> Result<Handle<AdminClient<LogOnly>>> {
        Handle::new(self.config.producer().set("enable.idempotence", "false"), LogOnly)
    }
}

/// Repeats a harmless request while it fails as `unavailable`. It is told how much time is left.
pub fn retrying<T>(
    deadline: &Deadline,
    mut request: impl FnMut(Duration) -> Result<T>,
) -> Result<T> {
    let mut backoff = Backoff::new(Duration::from_millis(20), Duration::from_millis(100));
    loop {
        let error = match request(time_left(deadline)) {
            Err(error) if error.retryable() => error,
            result => return result,
        };
        let pause = backoff.next_pause();
        if deadline.left() <= pause || deadline.pause(pause).is_err() {
            return Err(error);
        }
    }
}

fn time_left(deadline: &Deadline) -> Duration {
    deadline.left().clamp(SHORTEST_TIMEOUT, LONGEST_TIMEOUT)
}

fn admin_options(deadline: &Deadline) -> AdminOptions {
    AdminOptions::new().request_timeout(Some(time_left(deadline)))
}

/// For the error of a write that was sent: anything but a clear refusal leaves its outcome unknown.
fn after_sending(error: Error) -> Error {
    let is_unknown = error.retryable();
    error.with_maybe_applied(is_unknown)
}

/// `None` if the broker withholds the topic's setting, or its value is no `T`.
fn setting<T: FromStr>(
    admin: &AdminClient<LogOnly>,
    topic: &str,
    name: &str,
    deadline: &Deadline,
) -> Result<Option<T>> {
    let (resource, options) = (ResourceSpecifier::Topic(topic), admin_options(deadline));
    let answers = pollster::block_on(admin.describe_configs([&resource], &options));
    let failed = |error| errors::from_kafka(&format!("read the settings of {topic:?}"), &error);
    let settings = answers.map_err(failed)?.pop().and_then(Result::ok);
    Ok(settings.and_then(|settings| settings.get(name)?.value.as_ref()?.parse().ok()))
}
