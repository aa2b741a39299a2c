//! A first-in, first-out queue of offsets, of which only the two ends are kept with its tenant.
//!
//! The middle is stored as numbered segments, each written once and read once. So a lease that
//! takes a few messages from each of many tenants rewrites little, however long their backlogs are.

use std::ops::Range;

use super::are_possible;
use super::rows::Offset;

/// The most spans in a segment.
const SEGMENT_SPANS: usize = 256;
/// A back with more spans than this is moved to segments.
const BACK_SPANS: usize = 32;

/// Stretches of consecutive offsets.
#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Spans {
    /// For each stretch, its distance from the end of the one before, and its length.
    #[prost(sint64, repeated, tag = "1")]
    steps: Vec<i64>,
    /// Where the last one ends, or 0 if there is none.
    #[prost(uint64, tag = "2")]
    end: Offset,
}

impl Spans {
    pub fn is_sound(&self) -> bool {
        let next = |end: i64, step: &[i64]| {
            let start = end.checked_add(step[0])?;
            let end = start.checked_add(*step.get(1).filter(|&&length| length > 0)?)?;
            are_possible([start, end]).then_some(end)
        };
        self.steps.chunks(2).try_fold(0, next) == Some(self.end as i64)
    }

    pub fn is_segment(&self) -> bool {
        self.is_sound() && !self.steps.is_empty()
    }

    fn count(&self) -> u64 {
        self.steps.iter().skip(1).step_by(2).sum::<i64>() as u64
    }

    fn iter(&self) -> impl Iterator<Item = Range<Offset>> + '_ {
        self.steps.chunks(2).scan(0, |end: &mut Offset, step| {
            let start = end.wrapping_add_signed(step[0]);
            *end = start + step[1] as u64;
            Some(start..*end)
        })
    }

    fn push(&mut self, span: Range<Offset>) {
        let (gap, length) = (span.start as i64 - self.end as i64, (span.end - span.start) as i64);
        match self.steps.last_mut() {
            Some(last) if gap == 0 => *last += length,
            _ => self.steps.extend([gap, length]),
        }
        self.end = span.end;
    }

    fn pop(&mut self) -> Option<Offset> {
        let [start, length, rest @ ..] = &mut self.steps[..] else { return None };
        let offset = *start as Offset;
        (*start, *length) = (*start + 1, *length - 1);
        if *length == 0 {
            match rest.first_mut() {
                Some(gap) => *gap += *start,
                None => self.end = 0,
            }
            self.steps.drain(..2);
        }
        Some(offset)
    }
}

/// While it has segments, its front is never empty, so its next offset is always known.
#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Queue {
    #[prost(message, required, tag = "1")]
    front: Spans,
    #[prost(uint64, tag = "2")]
    first_segment: u64,
    #[prost(uint64, tag = "3")]
    segment_count: u64,
    #[prost(message, required, tag = "4")]
    back: Spans,
}

impl Queue {
    pub fn is_sound(&self) -> bool {
        self.front.is_sound()
            && self.back.is_sound()
            && are_possible([self.first_segment, self.segment_count])
            && (self.segment_count == 0 || !self.front.steps.is_empty())
    }

    pub fn peek(&self) -> Option<Offset> {
        self.front.steps.first().or(self.back.steps.first()).map(|&start| start as Offset)
    }

    pub fn push(&mut self, span: Range<Offset>) {
        self.back.push(span);
    }

    /// Whether it must be [refilled](Self::refill) before the next [`pop`](Self::pop).
    pub fn is_dry(&self) -> bool {
        self.segment_count > 0 && matches!(self.front.steps[..], [_, 1])
    }

    pub fn pop(&mut self) -> Option<Offset> {
        self.top_up();
        self.front.pop()
    }

    /// The offsets that can be popped without a refill, and maybe one more.
    pub fn upcoming(&self) -> impl Iterator<Item = Offset> {
        self.front.iter().chain(self.back.iter().take_while(|_| self.segment_count == 0)).flatten()
    }

    /// The numbers of the segments to read, so that about `wanted` offsets can be popped.
    pub fn segments_for(&self, wanted: u64) -> Range<u64> {
        let lacking = (wanted + 1).saturating_sub(self.front.count());
        let count = lacking.div_ceil(SEGMENT_SPANS as u64).min(self.segment_count);
        self.first_segment..self.first_segment + count
    }

    /// Takes in its first segment, which the caller deletes.
    pub fn refill(&mut self, segment: &Spans) {
        segment.iter().for_each(|span| self.front.push(span));
        (self.first_segment, self.segment_count) = (self.first_segment + 1, self.segment_count - 1);
    }

    /// Gives up a long back as new segments, each with its number.
    pub fn spill(&mut self) -> Vec<(u64, Spans)> {
        self.top_up();
        if self.back.steps.len() <= 2 * BACK_SPANS {
            return Vec::new();
        }
        let spans: Vec<_> = std::mem::take(&mut self.back).iter().collect();
        let segment = |part: &[Range<Offset>]| {
            let mut segment = Spans::default();
            part.iter().for_each(|span| segment.push(span.clone()));
            self.segment_count += 1;
            (self.first_segment + self.segment_count - 1, segment)
        };
        spans.chunks(SEGMENT_SPANS).map(segment).collect()
    }

    /// Moves the start of the back to a front that is empty.
    fn top_up(&mut self) {
        if self.front.steps.is_empty() {
            for (place, span) in std::mem::take(&mut self.back).iter().enumerate() {
                let end = if place < SEGMENT_SPANS { &mut self.front } else { &mut self.back };
                end.push(span);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, VecDeque};

    use super::*;

    #[test]
    fn it_gives_what_a_plain_queue_gives() {
        let (mut random, mut most_segments) = (fastrand::Rng::with_seed(5), 0);
        let (mut queue, mut expected) = (Queue::default(), VecDeque::new());
        let mut segments = BTreeMap::new();
        for _ in 0..200 {
            for _ in 0..[0, 3, 40, 900][random.usize(..4)] {
                let start = random.u64(..2000);
                let span = start..start + random.u64(1..3);
                expected.extend(span.clone());
                queue.push(span);
            }
            for _ in 0..random.usize(..600) {
                if queue.is_dry() {
                    for number in queue.segments_for(random.u64(1..600)) {
                        queue.refill(&segments.remove(&number).unwrap());
                    }
                }
                assert_eq!(queue.peek(), expected.front().copied());
                assert_eq!(queue.upcoming().next(), queue.peek());
                assert_eq!(queue.pop(), expected.pop_front());
            }
            segments.extend(queue.spill());
            most_segments = most_segments.max(segments.len());
            assert!(queue.is_sound());
            assert_eq!(queue.segment_count as usize, segments.len());
        }
        assert!(most_segments > 10);
    }
}
