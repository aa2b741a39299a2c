//! Finding, making and describing queues.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use aws_sdk_sqs::types::QueueAttributeName as Attribute;

use super::api::Api;
use crate::{Error, ErrorCode, Result, TopicInfo};

const FIFO_DEDUP_WINDOW: Duration = Duration::from_secs(300);

pub struct Queue {
    pub api: Arc<Api>,
    pub name: String,
    pub url: String,
    pub is_fifo: bool,
}

pub struct Attributes(HashMap<Attribute, String>);

impl Attributes {
    pub fn text(&self, name: &Attribute) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn number(&self, name: &Attribute) -> u64 {
        self.text(name).and_then(|text| text.parse().ok()).unwrap_or(0)
    }
}

pub fn is_fifo(name: &str) -> bool {
    name.ends_with(".fifo")
}

pub fn check_name(name: &str) -> Result<()> {
    let stem = name.strip_suffix(".fifo").unwrap_or(name);
    if name.len() <= 80
        && !stem.is_empty()
        && stem.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
    {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "{name:?} cannot name an SQS queue; use at most 80 ASCII letters, digits, underscores and hyphens, ending in .fifo for a FIFO queue"
    )))
}

impl Queue {
    fn at(api: &Arc<Api>, url: String) -> Self {
        let name = url.rsplit('/').next().unwrap_or_default().to_owned();
        Self { api: api.clone(), is_fifo: is_fifo(&name), name, url }
    }

    /// `owner` is an account other than the caller's.
    pub fn find(api: &Arc<Api>, name: &str, owner: Option<&str>) -> Result<Self> {
        check_name(name)?;
        let call = api
            .client
            .get_queue_url()
            .queue_name(name)
            .set_queue_owner_aws_account_id(owner.map(str::to_owned));
        Ok(Self::at(
            api,
            api.call(&format!("find queue {name:?}"), call.send())?.queue_url.unwrap_or_default(),
        ))
    }

    pub fn find_or_create(api: &Arc<Api>, name: &str, retention: Option<Duration>) -> Result<Self> {
        match Self::find(api, name, None) {
            Err(error) if error.code() == ErrorCode::NotFound => {}
            found => return found,
        }
        let fifo = is_fifo(name).then(|| (Attribute::FifoQueue, "true".to_owned()));
        let retention = retention
            .map(|period| (Attribute::MessageRetentionPeriod, period.as_secs().to_string()));
        let attributes: HashMap<_, _> = fifo.into_iter().chain(retention).collect();
        let call = api
            .client
            .create_queue()
            .queue_name(name)
            .set_attributes(Some(attributes).filter(|all| !all.is_empty()));
        Ok(Self::at(
            api,
            api.call(&format!("create queue {name:?}"), call.send())?.queue_url.unwrap_or_default(),
        ))
    }

    /// Returns whether it existed.
    pub fn delete(api: &Arc<Api>, name: &str) -> Result<bool> {
        let delete = |queue: Self| {
            api.call(
                &format!("delete queue {name:?}"),
                api.client.delete_queue().queue_url(queue.url).send(),
            )
        };
        match Self::find(api, name, None).and_then(delete) {
            Err(error) if error.code() == ErrorCode::NotFound => Ok(false),
            deleted => deleted.map(|_| true),
        }
    }

    pub fn all(api: &Arc<Api>) -> Result<Vec<Self>> {
        let (mut queues, mut token) = (Vec::new(), None);
        loop {
            let page = api.call(
                "list the queues",
                api.client.list_queues().max_results(1000).set_next_token(token).send(),
            )?;
            queues.extend(page.queue_urls.into_iter().flatten().map(|url| Self::at(api, url)));
            token = page.next_token;
            if token.is_none() {
                return Ok(queues);
            }
        }
    }

    pub fn attributes(&self) -> Result<Attributes> {
        let call = self
            .api
            .client
            .get_queue_attributes()
            .queue_url(&self.url)
            .attribute_names(Attribute::All);
        let answer = self.api.call(&format!("describe queue {:?}", self.name), call.send())?;
        Ok(Attributes(answer.attributes.unwrap_or_default()))
    }

    /// SQS keeps nothing that is settled, and its own expiry shows as `max_age`.
    pub fn info(&self) -> Result<TopicInfo> {
        let max_age = Some(Duration::from_secs(
            self.attributes()?.number(&Attribute::MessageRetentionPeriod),
        ));
        let dedup_window = if self.is_fifo { FIFO_DEDUP_WINDOW } else { Duration::ZERO };
        Ok(TopicInfo {
            name: self.name.clone(),
            retention: Duration::ZERO,
            max_age,
            dedup_window,
            next_offset: 0,
        })
    }
}
