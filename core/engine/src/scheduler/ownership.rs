//! How much of each key a consumer asks for, and how many keys it keeps.

use ackline_rules::time::Micros;

use super::held::Progress;
use super::pace::{Pace, SHORTEST_WINDOW};
use super::settings::{AckMode, ConsumerSettings};

/// A lease costs little beside work that takes this long, so such work gets no followers.
const SLOW: Micros = 2 * SHORTEST_WINDOW;

/// A line that runs out frees its key, which wakes every waiting consumer. So a consumer that has
/// just taken a key must get deep enough to keep it in a lease or two.
const FIRST_REACH: usize = 64;

pub struct Ownership {
    key_batch: usize,
    /// The most followers to hold back. The rest of `max_in_flight` is kept for other keys.
    pub most_followers: usize,
    /// How many keys the workers can have at once.
    places: usize,
    /// From a message's start to its ack, on average.
    handling: Micros,
    measured_at: Option<Micros>,
    /// A bound on the depth, which grows by one with each stored ack and halves with each cut. It
    /// keeps the followers that a failure sends back in proportion to those that run.
    reach: usize,
    /// Other consumers want this subscription's keys too.
    pub is_shared: bool,
    /// The last lease found less than it asked for.
    pub is_dry: bool,
}

impl Ownership {
    pub fn new(settings: &ConsumerSettings, workers: usize, places: usize) -> Self {
        let ConsumerSettings { key_batch, max_in_flight, ack_mode, .. } = *settings;
        // An eager ack frees its key while the handler runs, so the next message needs no line.
        let has_no_use = ack_mode == AckMode::Eager && key_batch == 1;
        let most_followers = match has_no_use || workers > max_in_flight / 2 {
            true => 0,
            false => max_in_flight - workers.max(max_in_flight / 4),
        };
        Self {
            key_batch,
            most_followers,
            places,
            handling: 0,
            measured_at: None,
            reach: FIRST_REACH,
            is_shared: false,
            is_dry: false,
        }
    }

    pub fn note(&mut self, progress: Progress) {
        match progress {
            Progress::Stored => self.reach = (self.reach + 1).min(self.most_followers.max(1)),
            Progress::Broken => self.reach = self.reach.div_ceil(2),
            Progress::Through | Progress::Acking => {}
        }
    }

    /// Notes how long a message took from its start to its ack.
    pub fn measure(&mut self, took: Micros, now: Micros) {
        let weight = if self.measured_at.replace(now).is_some() { 8 } else { 1 };
        self.handling += (took - self.handling) / weight;
    }

    /// How many messages of one key to hold.
    pub fn depth(&self, now: Micros, pace: &Pace) -> usize {
        self.timed_depth(now, pace).max(self.key_batch).min(self.most_followers + 1)
    }

    /// As many messages as take two windows, one after another.
    pub fn timed_depth(&self, now: Micros, pace: &Pace) -> usize {
        let span = 2 * pace.window();
        // What was measured before a pause says nothing of the work that comes after it.
        let is_known = self.measured_at.is_some_and(|at| now - at < span);
        let timed = match is_known && self.handling < SLOW {
            true => span / (self.handling + pace.round_trip() / self.key_batch as Micros).max(1),
            false => 1,
        };
        (timed as usize).min(self.reach)
    }

    /// Whether the workers could have this many keys at once.
    pub fn has_places_for(&self, keys: usize) -> bool {
        keys <= self.places
    }

    /// How many keys to ask more of. The others lapse, for whoever wants them.
    ///
    /// A key that waits for its ack has no worker, so it takes a few more keys than workers to
    /// keep those busy.
    pub fn most_keys(&self, pace: &Pace) -> usize {
        if !self.is_shared {
            return usize::MAX;
        }
        let waiting = self.places.saturating_mul(2 * pace.round_trip() as usize);
        let waiting = waiting / self.handling.max(1) as usize / self.key_batch;
        self.places.saturating_add(waiting.min(self.places / 2))
    }
}
