//! Lets calls that arrive while a commit is under way share the next one.
//!
//! A call that finds its lane free runs at once on its own thread, so nothing waits for a timer.

use std::collections::{HashMap, VecDeque};
use std::hash::Hash;
use std::sync::{Mutex, mpsc};

use super::shared::{Local, Session};
use crate::bridge::guard;
use crate::limits::{CALL_BYTES, CALL_MESSAGES};
use crate::store::patience;
use crate::sync::lock;
use crate::{Result, pool};

/// A kind of call whose items can be joined with other calls' and answered one by one.
pub trait Combinable: Sized + 'static {
    /// Calls are joined only within a lane, and keep their order there.
    type Lane: Clone + Eq + Hash + Send;
    type Item: Send;
    type Answer: Send;

    fn combiner(local: &Local) -> &Combiner<Self>;
    fn run(session: &Session, lane: &Self::Lane, items: &[Self::Item])
    -> Result<Vec<Self::Answer>>;
}

pub struct Combiner<C: Combinable> {
    /// A lane is present while some thread is serving it.
    lanes: Mutex<HashMap<C::Lane, VecDeque<Waiting<C>>>>,
}

type Done<Answer> = Box<dyn FnOnce(Result<Vec<Answer>>) + Send>;

struct Waiting<C: Combinable> {
    session: Session,
    items: Vec<C::Item>,
    bytes: usize,
    done: Done<C::Answer>,
}

impl<C: Combinable> Default for Combiner<C> {
    fn default() -> Self {
        Self { lanes: Mutex::default() }
    }
}

impl<C: Combinable> Combiner<C> {
    pub fn call(
        session: Session,
        lane: &C::Lane,
        items: Vec<C::Item>,
        bytes: usize,
    ) -> Result<Vec<C::Answer>> {
        if patience::is_inside_a_call() {
            return guard(|| C::run(&session, lane, &items));
        }
        let shared = session.shared.clone();
        let combiner = C::combiner(shared.local());
        let mut lanes = lock(&combiner.lanes);
        if let Some(queue) = lanes.get_mut(lane) {
            let (sender, receiver) = mpsc::sync_channel(1);
            let done = Box::new(move |answers| drop(sender.send(answers)));
            queue.push_back(Waiting { session, items, bytes, done });
            drop(lanes);
            loop {
                match receiver.recv_timeout(patience::ASK_EVERY) {
                    Err(mpsc::RecvTimeoutError::Timeout) => patience::check()?,
                    answers => return answers.expect("every waiting call is answered"),
                }
            }
        }
        lanes.insert(lane.clone(), VecDeque::new());
        drop(lanes);
        let answers = guard(|| C::run(&session, lane, &items));
        let followers = combiner.next_batch(lane);
        if !followers.is_empty() {
            let lane = lane.clone();
            pool::spawn(move || C::combiner(shared.local()).serve(&lane, followers));
        }
        answers
    }

    /// Like [`call`](Self::call), but returns at once and answers through `done`.
    pub fn submit(
        session: Session,
        lane: C::Lane,
        items: Vec<C::Item>,
        bytes: usize,
        done: Done<C::Answer>,
    ) {
        let shared = session.shared.clone();
        let mut lanes = lock(&C::combiner(shared.local()).lanes);
        let is_served = lanes.contains_key(&lane);
        lanes.entry(lane.clone()).or_default().push_back(Waiting { session, items, bytes, done });
        drop(lanes);
        if !is_served {
            pool::spawn(move || {
                let combiner = C::combiner(shared.local());
                combiner.serve(&lane, combiner.next_batch(&lane));
            });
        }
    }

    /// As many waiting calls as one call could hold. If there are none, the lane is free again.
    fn next_batch(&self, lane: &C::Lane) -> Vec<Waiting<C>> {
        let mut lanes = lock(&self.lanes);
        let Some(queue) = lanes.get_mut(lane).filter(|queue| !queue.is_empty()) else {
            lanes.remove(lane);
            return Vec::new();
        };
        let (mut count, mut bytes) = (0, 0);
        let fitting = queue.iter().take_while(|call| {
            (count, bytes) = (count + call.items.len(), bytes + call.bytes);
            count <= CALL_MESSAGES && bytes <= CALL_BYTES
        });
        let calls = fitting.count().max(1);
        queue.drain(..calls).collect()
    }

    fn serve(&self, lane: &C::Lane, mut batch: Vec<Waiting<C>>) {
        while !batch.is_empty() {
            let counts: Vec<_> = batch.iter().map(|call| call.items.len()).collect();
            let items: Vec<_> =
                batch.iter_mut().flat_map(|call| std::mem::take(&mut call.items)).collect();
            let mut answers = guard(|| C::run(&batch[0].session, lane, &items)).map(Vec::into_iter);
            // Freed first, so that a caller who comes straight back runs on its own thread.
            let next = self.next_batch(lane);
            for (call, count) in batch.into_iter().zip(counts) {
                (call.done)(
                    answers
                        .as_mut()
                        .map(|all| all.take(count).collect())
                        .map_err(|error| error.clone()),
                );
            }
            batch = next;
        }
    }
}
