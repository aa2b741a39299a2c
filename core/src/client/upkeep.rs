//! What a client does for the topics it uses: a step of clean-up now and then, and keeping a bell.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::shared::Session;
use crate::delivery::clean_up::{self, Step, Sweep};
use crate::store::{Bell, Scope, Write};
use crate::sync::lock;
use crate::time::{Micros, SECOND, now_on};
use crate::{ErrorCode, Result};

const LONGEST_PAUSE: Micros = 5 * SECOND;
const SHORTEST_PAUSE: Micros = SECOND / 10;

/// A step is also due after this much traffic: 256 calls, or about 8,000 published messages.
const TRAFFIC_PER_STEP: usize = 8192;
const TRAFFIC_PER_CALL: usize = 32;

/// Listening costs publishers something, so it ends this long after the last wait.
const BELL_LINGERS: Micros = 30 * SECOND;

#[derive(Default)]
pub struct Visits(Mutex<HashMap<String, Visit>>);

#[derive(Default)]
struct Visit {
    stepped_at: Micros,
    pause: Micros,
    traffic: usize,
    bell: Option<Arc<dyn Bell>>,
    waited_at: Micros,
}

impl Visits {
    /// Rings every bell, and lets go of them.
    pub fn wake_all(&self) {
        let visits = std::mem::take(&mut *lock(&self.0));
        visits.into_values().filter_map(|visit| visit.bell).for_each(|bell| bell.ring());
    }

    fn with<T>(&self, topic: &str, now: Micros, visit: impl FnOnce(&mut Visit) -> T) -> T {
        let mut visits = lock(&self.0);
        if let Some(known) = visits.get_mut(topic) {
            return visit(known);
        }
        if visits.len() == visits.capacity() {
            visits.retain(|_, known| now - known.stepped_at.max(known.waited_at) < BELL_LINGERS);
        }
        visit(visits.entry(topic.to_owned()).or_default())
    }
}

impl Session {
    /// Takes a step of clean-up if one is due, ahead of a call that publishes `messages`.
    /// It fails only where that call would wait and fail in the same way.
    pub fn keep_up(&self, topic: &str, messages: usize) -> Result<()> {
        self.store()?;
        let mut unused_bell = None;
        let is_due = self.visit(topic, |visit, now| {
            visit.traffic += TRAFFIC_PER_CALL + messages;
            let is_pausing = (visit.stepped_at..visit.stepped_at + visit.pause).contains(&now);
            if is_pausing && visit.traffic < TRAFFIC_PER_STEP {
                return false;
            }
            (visit.stepped_at, visit.pause, visit.traffic) = (now, LONGEST_PAUSE, 0);
            unused_bell = visit.bell.take_if(|_| now - visit.waited_at > BELL_LINGERS);
            true
        });
        if !is_due {
            return Ok(());
        }
        match self.clean_up_step(topic, &Sweep::Routine) {
            Ok(step) => {
                let pause = step.expiry_in.clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
                self.visit(topic, |visit, _| {
                    visit.pause = if step.resume_at.is_some() { 0 } else { pause }
                });
            }
            Err(error) if error.retryable() => return Err(error),
            Err(error) if error.code() == ErrorCode::NotFound => {}
            Err(error) => tracing::warn!("cannot clean up topic {topic:?}: {error}"),
        }
        Ok(())
    }

    /// Makes the next call take a step, because the topic's settings have changed.
    pub fn hasten_clean_up(&self, topic: &str) {
        self.visit(topic, |visit, _| visit.pause = 0);
    }

    pub fn clean_up_step(&self, topic: &str, sweep: &Sweep) -> Result<Step> {
        self.decide(&[Scope::Whole { topic }], Write::Repeatable, |view| {
            let (changes, step) = clean_up::step(view, topic, sweep)?;
            Ok((changes.into_changes(), step))
        })
    }

    pub fn bell_at_hand(&self, topic: &str) -> Option<Arc<dyn Bell>> {
        self.visit(topic, |visit, now| {
            visit.waited_at = now;
            visit.bell.clone()
        })
    }

    pub fn listen(&self, topic: &str) -> Result<Arc<dyn Bell>> {
        if let Some(bell) = self.bell_at_hand(topic) {
            return Ok(bell);
        }
        let bell = self.store()?.bell(topic)?;
        Ok(self.visit(topic, |visit, _| visit.bell.get_or_insert_with(|| bell.clone()).clone()))
    }

    fn visit<T>(&self, topic: &str, visit: impl FnOnce(&mut Visit, Micros) -> T) -> T {
        let now = now_on(self.shared.clock.as_ref());
        self.shared.local().visits.with(topic, now, |known| visit(known, now))
    }
}
