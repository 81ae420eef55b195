//! One limit, and who has drawn how much on it. Amounts are in seconds of the whole limit.
//!
//! A hub that owes nothing may draw any amount, so no batch is too large for its limit. It then waits
//! until that is paid off. Debts are paid off in equal parts, which gives every hub that wants it an
//! equal share, and lets a quiet one through while a noisy one waits.

use std::collections::BTreeMap;
use std::time::Duration;

use tercet_model::HubId;
use tokio::time::Instant;

/// What an unused limit saves up.
const BURST: Duration = Duration::from_secs(1);

pub(super) struct Allowance {
    as_of: Instant,
    /// Zero while there are debts.
    saved: Duration,
    debts: BTreeMap<HubId, Duration>,
}

impl Allowance {
    pub(super) fn new(now: Instant) -> Self {
        Self { as_of: now, saved: BURST, debts: BTreeMap::new() }
    }

    pub(super) fn advance(&mut self, now: Instant) {
        let mut earned = now - std::mem::replace(&mut self.as_of, now);
        while let Some(&least) = self.debts.values().min() {
            let debtors = self.debts.len() as u32;
            let each = least.min(earned / debtors);
            self.debts.retain(|_, debt| {
                *debt -= each;
                !debt.is_zero()
            });
            if each < least {
                return;
            }
            earned -= each * debtors;
        }
        self.saved = BURST.min(self.saved + earned);
    }

    /// Until `hub` owes nothing, if nobody draws more.
    pub(super) fn wait(&self, hub: HubId) -> Duration {
        let Some(own) = self.debts.get(&hub) else { return Duration::ZERO };
        self.debts.values().map(|debt| debt.min(own)).sum()
    }

    pub(super) fn draw(&mut self, hub: HubId, amount: Duration) {
        let paid = self.saved.min(amount);
        self.saved -= paid;
        if amount > paid {
            *self.debts.entry(hub).or_default() += amount - paid;
        }
    }

    pub(super) fn is_as_new(&self) -> bool {
        self.saved == BURST
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const MILLI: Duration = Duration::from_millis(1);
    const RUN_MILLIS: u32 = 60_000;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        /// Each hub asks for `size` every `period`, and falls behind while it has to wait.
        #[test]
        fn the_limit_holds_and_every_hub_gets_its_share(hubs in vec((1..300u32, 1..200u32), 1..6)) {
            let start = Instant::now();
            let (mut allowance, mut drawn) = (Allowance::new(start), vec![0; hubs.len()]);
            for millis in 0..RUN_MILLIS {
                allowance.advance(start + MILLI * millis);
                for (id, &(size, period)) in hubs.iter().enumerate() {
                    let is_asking = millis / period * size >= drawn[id];
                    if is_asking && allowance.wait(HubId(id as u64)).is_zero() {
                        allowance.draw(HubId(id as u64), MILLI * size);
                        drawn[id] += size;
                    }
                }
            }
            let sizes: u32 = hubs.iter().map(|(size, _)| size).sum();
            prop_assert!(drawn.iter().sum::<u32>() <= RUN_MILLIS + 1000 + sizes);
            for (&(size, period), drawn) in hubs.iter().zip(drawn) {
                let due = (RUN_MILLIS / period * size).min(RUN_MILLIS / hubs.len() as u32);
                prop_assert!(drawn >= due * 9 / 10, "{drawn} of {due}");
            }
        }
    }

    #[test]
    fn a_hub_that_waits_as_long_as_it_is_told_owes_nothing() {
        let (start, [noisy, quiet]) = (Instant::now(), [1, 2].map(HubId));
        let mut allowance = Allowance::new(start);
        allowance.draw(noisy, MILLI * 6000);
        assert_eq!(allowance.wait(quiet), Duration::ZERO);
        allowance.draw(quiet, MILLI * 10);
        assert_eq!([noisy, quiet].map(|hub| allowance.wait(hub)), [MILLI * 5010, MILLI * 20]);

        allowance.advance(start + MILLI * 5009);
        assert_eq!(allowance.wait(noisy), MILLI);
        allowance.advance(start + MILLI * 6010);
        assert!(allowance.is_as_new());
    }
}
