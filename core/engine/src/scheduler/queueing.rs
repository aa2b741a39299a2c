//! Where a new message goes among the prefetched ones, so that prefetch undoes no priority or turn.

use std::collections::VecDeque;

use super::protocol::Leasable;
use super::record::{Record, Value};

/// A longer queue belongs to handlers so fast that looking through it would cost more than it saves.
const FAIR_QUEUE: usize = 64;

pub fn place_for<M: Leasable>(message: &M, queue: &VecDeque<Record<M>>, is_fair: bool) -> usize {
    let urgency = message.urgency();
    let stays_ahead =
        |other: &Record<M>| message_in(other).is_none_or(|it| it.urgency() >= urgency);
    let place = match queue.back().is_none_or(stays_ahead) {
        true => queue.len(),
        false => queue.partition_point(stays_ahead),
    };
    let turn = || first_turn(message, queue.iter().take(place).filter_map(message_in));
    (is_fair && place <= FAIR_QUEUE).then(turn).flatten().unwrap_or(place)
}

/// If none of those ahead is its tenant's, it goes before any other tenant's second.
fn first_turn<'a, M: Leasable + 'a>(
    message: &M,
    ahead: impl Iterator<Item = &'a M>,
) -> Option<usize> {
    let (own, mut seen, mut turn) = (message.tenant_hash(), Vec::new(), None);
    for (place, other) in ahead.enumerate() {
        match other.tenant_hash() {
            tenant if tenant == own => return None,
            _ if turn.is_some() || other.urgency() != message.urgency() => {}
            tenant if seen.contains(&tenant) => turn = Some(place),
            tenant => seen.push(tenant),
        }
    }
    turn
}

fn message_in<M>(record: &Record<M>) -> Option<&M> {
    if let Value::Message(message) = &record.value { Some(message) } else { None }
}

#[cfg(test)]
mod tests {
    use ackline_rules::delivery::followers::Turn;
    use ackline_rules::delivery::rows::Delivery;

    use super::*;

    /// Its tenant.
    #[derive(Clone)]
    struct Of(char);

    impl Leasable for Of {
        fn delivery(&self) -> Delivery {
            unreachable!()
        }

        fn attempt(&self) -> u32 {
            1
        }

        fn size(&self) -> usize {
            0
        }

        fn turn(&self) -> Turn {
            Turn::Unordered
        }

        fn tenant_hash(&self) -> u64 {
            self.0.into()
        }
    }

    #[test]
    fn a_quiet_tenant_waits_for_one_turn_of_each_other() {
        let turn = |tenant, ahead: &str| {
            first_turn(&Of(tenant), ahead.chars().map(Of).collect::<Vec<_>>().iter())
        };
        assert_eq!([turn('q', "aaaa"), turn('q', "abab"), turn('r', "aqaa")], [1, 2, 2].map(Some));
        assert_eq!([turn('q', ""), turn('q', "abc"), turn('q', "aaaq")], [None; 3]);
    }
}
