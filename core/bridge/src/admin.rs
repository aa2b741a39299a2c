//! The calls that share one JSON entry point, such as
//! `{"call": "stats", "topic": "orders", "subscription": "billing"}`.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::flow::{Clearable, Patterns, RateRequest, limit_changes, whole};
use super::json::{self, Number};
use super::{Reply, count, duration};
use ackline::{
    Client, Error, ErrorCode, MessageId, Position, Result, SubscribeOptions, TenantOptions,
    TopicOptions,
};
use ackline_rules::options::DEFAULT_LIMIT;
use ackline_rules::time::system_time;

/// An absent or `null` field asks for the default, except that `null` clears a `max_age`, a cap
/// or a rate.
/// Each reply is the JSON of what the client's method returns, unless noted.
#[derive(Deserialize)]
#[serde(tag = "call", rename_all = "snake_case", deny_unknown_fields)]
pub enum Request {
    CreateTopic {
        topic: String,
        retention: Option<Number>,
        #[serde(default, deserialize_with = "json::present")]
        max_age: Option<Option<Number>>,
        dedup_window: Option<Number>,
    },
    DeleteTopic {
        topic: String,
    },
    Subscribe {
        topic: String,
        subscription: String,
        start: Option<Place>,
        max_attempts: Option<Number>,
        ordered: Option<bool>,
        #[serde(rename = "where")]
        filter: Option<Patterns>,
        fair: Option<bool>,
        #[serde(default, deserialize_with = "json::present")]
        max_leased: Clearable<Number>,
        #[serde(default, deserialize_with = "json::present")]
        rate: Clearable<RateRequest>,
        #[serde(default, deserialize_with = "json::present")]
        tenant_max_leased: Clearable<Number>,
        #[serde(default, deserialize_with = "json::present")]
        tenant_rate: Clearable<RateRequest>,
    },
    SetTenant {
        topic: String,
        subscription: String,
        tenant: String,
        weight: Option<Number>,
        #[serde(default, deserialize_with = "json::present")]
        max_leased: Clearable<Number>,
        #[serde(default, deserialize_with = "json::present")]
        rate: Clearable<RateRequest>,
        paused: Option<bool>,
    },
    Tenants {
        topic: String,
        subscription: String,
        limit: Option<Number>,
    },
    Unsubscribe {
        topic: String,
        subscription: String,
    },
    Pause {
        topic: String,
        subscription: String,
    },
    Resume {
        topic: String,
        subscription: String,
    },
    ListTopics {},
    ListSubscriptions {
        topic: String,
    },
    Capabilities {},
    CleanUp {
        topic: String,
    },
    /// Replies with [`Reply::Messages`].
    ReadTopic {
        topic: String,
        subscription: String,
        limit: Option<Number>,
    },
    AckTopic {
        topic: String,
        subscription: String,
        offset: Number,
    },
    Seek {
        topic: String,
        subscription: String,
        to: Place,
    },
    Stats {
        topic: String,
        subscription: String,
    },
    Pending {
        topic: String,
        subscription: String,
        limit: Option<Number>,
    },
    /// Replies with [`Reply::DeadLetters`]. `after` is a message id.
    DeadLetters {
        topic: String,
        subscription: String,
        limit: Option<Number>,
        after: Option<String>,
    },
    Redrive {
        topic: String,
        subscription: String,
        ids: Option<Vec<String>>,
    },
    DiscardDeadLetters {
        topic: String,
        subscription: String,
        ids: Option<Vec<String>>,
    },
    Close {},
    /// Lets each SDK's tests show that a panic becomes an error.
    Panic {},
}

/// `"earliest"`, `"latest"`, `{"offset": 7}` or `{"time": <microseconds>}`.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    Earliest,
    Latest,
    Offset(Number),
    Time(Number),
}

pub fn run(client: &Client, request: Request) -> Result<Reply> {
    match request {
        Request::CreateTopic { topic, retention, max_age, dedup_window } => {
            let mut options = TopicOptions::new();
            options.retention = optional_duration("retention", retention)?;
            options.max_age = max_age.map(|age| optional_duration("max_age", age)).transpose()?;
            options.dedup_window = optional_duration("dedup_window", dedup_window)?;
            reply(client.create_topic(&topic, options)?)
        }
        Request::DeleteTopic { topic } => reply(client.delete_topic(&topic)?),
        Request::Subscribe {
            topic,
            subscription,
            start,
            max_attempts,
            ordered,
            filter,
            fair,
            max_leased,
            rate,
            tenant_max_leased,
            tenant_rate,
        } => {
            let mut options = SubscribeOptions::new();
            options.start = start.map(position).transpose()?.unwrap_or_default();
            options.max_attempts = max_attempts.map(|n| count("max_attempts", n.0)).transpose()?;
            (options.ordered, options.fair) = (ordered, fair);
            options.filter = filter.map(Patterns::into_lists);
            options.limits = limit_changes("", max_leased, rate)?;
            options.tenant_limits = limit_changes("tenant_", tenant_max_leased, tenant_rate)?;
            reply(client.subscribe(&topic, &subscription, options)?)
        }
        Request::SetTenant { topic, subscription, tenant, weight, max_leased, rate, paused } => {
            let mut options = TenantOptions::new();
            options.weight = weight.map(|weight| whole("weight", weight)).transpose()?;
            (options.limits, options.paused) = (limit_changes("", max_leased, rate)?, paused);
            reply(client.set_tenant(&topic, &subscription, &tenant, options)?)
        }
        Request::Tenants { topic, subscription, limit } => {
            reply(client.tenants(&topic, &subscription, listing_limit(limit)?)?)
        }
        Request::Unsubscribe { topic, subscription } => {
            reply(client.unsubscribe(&topic, &subscription)?)
        }
        Request::Pause { topic, subscription } => reply(client.pause(&topic, &subscription)?),
        Request::Resume { topic, subscription } => reply(client.resume(&topic, &subscription)?),
        Request::ListTopics {} => reply(client.list_topics()?),
        Request::ListSubscriptions { topic } => reply(client.list_subscriptions(&topic)?),
        Request::Capabilities {} => reply(client.capabilities()?),
        Request::CleanUp { topic } => reply(client.clean_up(&topic)?),
        Request::ReadTopic { topic, subscription, limit } => {
            client.read_topic(&topic, &subscription, listing_limit(limit)?).map(Reply::Messages)
        }
        Request::AckTopic { topic, subscription, offset } => {
            reply(client.ack_topic(&topic, &subscription, whole_offset(offset)?)?)
        }
        Request::Seek { topic, subscription, to } => {
            reply(client.seek(&topic, &subscription, position(to)?)?)
        }
        Request::Stats { topic, subscription } => reply(client.stats(&topic, &subscription)?),
        Request::Pending { topic, subscription, limit } => {
            reply(client.pending(&topic, &subscription, listing_limit(limit)?)?)
        }
        Request::DeadLetters { topic, subscription, limit, after } => {
            let after = after.map(|id| id.parse()).transpose()?;
            client
                .dead_letters(&topic, &subscription, listing_limit(limit)?, after)
                .map(Reply::DeadLetters)
        }
        Request::Redrive { topic, subscription, ids } => {
            reply(client.redrive(&topic, &subscription, message_ids(ids)?.as_deref())?)
        }
        Request::DiscardDeadLetters { topic, subscription, ids } => reply(
            client.discard_dead_letters(&topic, &subscription, message_ids(ids)?.as_deref())?,
        ),
        Request::Close {} => {
            client.close();
            reply(())
        }
        Request::Panic {} => std::panic::resume_unwind(Box::new("a panic was requested")),
    }
}

pub fn reply(value: impl Serialize) -> Result<Reply> {
    let json = serde_json::to_string(&value);
    json.map(Reply::Json).map_err(|error| Error::new(ErrorCode::Internal, error.to_string()))
}

fn optional_duration(name: &str, seconds: Option<Number>) -> Result<Option<Duration>> {
    seconds.map(|seconds| duration(name, seconds.0)).transpose()
}

fn listing_limit(limit: Option<Number>) -> Result<u32> {
    limit.map_or(Ok(DEFAULT_LIMIT), |limit| count("limit", limit.0))
}

fn whole_offset(offset: Number) -> Result<u64> {
    count("offset", offset.0).map(|_| offset.0 as u64)
}

fn message_ids(ids: Option<Vec<String>>) -> Result<Option<Vec<MessageId>>> {
    ids.map(|ids| ids.iter().map(|id| id.parse()).collect()).transpose()
}

fn position(place: Place) -> Result<Position> {
    Ok(match place {
        Place::Earliest => Position::Earliest,
        Place::Latest => Position::Latest,
        Place::Offset(offset) => Position::Offset(whole_offset(offset)?),
        Place::Time(time) if time.0.is_finite() => Position::Time(system_time(time.0 as i64)),
        Place::Time(_) => return Err(Error::invalid("the time to seek to is not a valid date")),
    })
}
