//! The settlements of one call, with neighbours merged. No I/O.

use tercet_model::Settlement;
use tercet_model::limits::{MAX_BATCH_BYTES, MAX_SETTLED_MESSAGES};

/// How far back to look for a neighbour. Receivers and handlers interleave their settlements.
const REACH: usize = 16;

#[derive(Debug, Default)]
pub(crate) struct Ranges {
    settlements: Vec<Settlement>,
    messages: u64,
    change_bytes: usize,
}

impl Ranges {
    /// Whether one call can take `new` too.
    pub(super) fn has_room_for(&self, new: &Settlement) -> bool {
        self.messages + messages(new) <= MAX_SETTLED_MESSAGES
            && self.change_bytes + change_bytes(new) <= MAX_BATCH_BYTES
    }

    /// Returns the position of the settlement that `new` has become part of.
    pub(crate) fn push(&mut self, new: Settlement) -> usize {
        self.messages += messages(&new);
        self.change_bytes += change_bytes(&new);
        let (start, end) = (new.messages.start, new.messages.end);
        for (position, old) in self.settlements.iter_mut().enumerate().rev().take(REACH) {
            let is_alike = (old.lock, old.outcome) == (new.lock, new.outcome)
                && old.changes.is_none()
                && new.changes.is_none();
            let old = &mut old.messages;
            // Two settlements of one message keep their order.
            if old.start < end && start < old.end {
                break;
            }
            if is_alike && (old.end == start || end == old.start) {
                *old = old.start.min(start)..old.end.max(end);
                return position;
            }
        }
        self.settlements.push(new);
        self.settlements.len() - 1
    }

    pub(crate) fn into_wire(self) -> Vec<tercet_proto::v1::Settlement> {
        self.settlements.into_iter().map(Into::into).collect()
    }
}

fn messages(settlement: &Settlement) -> u64 {
    settlement.messages.end - settlement.messages.start
}

fn change_bytes(settlement: &Settlement) -> usize {
    settlement.changes.as_ref().map_or(0, |changes| changes.size())
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;
    use tercet_model::{LockId, Outcome};

    use super::*;

    fn one(lock: u64, number: u64, outcome: Outcome) -> Settlement {
        Settlement { lock: LockId(lock), messages: number..number + 1, outcome, changes: None }
    }

    #[test]
    fn interleaved_receivers_make_one_range_each_until_the_call_is_full() {
        let mut ranges = Ranges::default();
        let all = (0..).flat_map(|n| [(1, n), (2, 90_000 - n)]);
        for new in all.map(|(lock, number)| one(lock, number, Outcome::Complete)) {
            if !ranges.has_room_for(&new) {
                break;
            }
            ranges.push(new);
        }
        let merged = ranges.settlements.into_iter().map(|it| it.messages).collect_vec();
        assert_eq!(merged, [0..10_000, 80_001..90_001]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn each_message_meets_the_same_settlements_in_the_same_order(
            made in vec((0..2u64, 0..8u64, select(vec![Outcome::Complete, Outcome::Renew])), 0..60),
        ) {
            let mut ranges = Ranges::default();
            let told = made.iter().map(|&(lock, n, outcome)| ranges.push(one(lock, n, outcome)));
            let told = told.collect_vec();
            for number in 0..8 {
                let expected = made.iter().zip(&told).filter(|((_, n, _), _)| *n == number);
                let expected = expected.map(|(&(lock, _, outcome), &at)| (at, lock, outcome));
                let met = ranges.settlements.iter().enumerate();
                let met = met.filter(|(_, it)| it.messages.contains(&number));
                let met = met.map(|(at, it)| (at, it.lock.0, it.outcome));
                prop_assert_eq!(met.collect_vec(), expected.collect_vec());
            }
        }
    }
}
