//! Subscriptions' settings, which a broker has no place for and each client keeps itself.

use std::collections::BTreeMap;
use std::sync::Mutex;

use crate::delivery::subscription::SubscriptionState;
use crate::receipt::Address;
use crate::sync::lock;
use crate::{Error, ErrorCode, Result, SubscribeOptions, SubscriptionInfo};

#[derive(Default)]
pub struct Terms(Mutex<BTreeMap<Address, SubscriptionState>>);

impl Terms {
    /// Adds the subscription, or applies the options that were given.
    pub fn agree(&self, address: &Address, options: SubscribeOptions) -> Result<SubscriptionState> {
        let mut all = lock(&self.0);
        let state = all.entry(address.clone()).or_insert_with(|| SubscriptionState::new(&options));
        state.configure(&address.subscription, &options)?;
        Ok(state.clone())
    }

    pub fn of(&self, address: &Address) -> Result<SubscriptionState> {
        lock(&self.0).get(address).cloned().ok_or_else(|| {
            let Address { topic, subscription } = address;
            let message = format!(
                "this client has no subscription {subscription:?} to {topic:?}; on a broker, each \
                 client calls subscribe first"
            );
            Error::new(ErrorCode::NotFound, message)
        })
    }

    pub fn list(&self, topic: &str) -> Vec<SubscriptionInfo> {
        let all = lock(&self.0);
        let own = all.iter().filter(|(address, _)| address.topic == topic);
        own.map(|(address, state)| state.info(&address.subscription)).collect()
    }

    pub fn forget(&self, topic: &str) {
        lock(&self.0).retain(|address, _| address.topic != topic);
    }
}
