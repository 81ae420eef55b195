//! The messages that have arrived and are not handed out, and the credit that they leave. No I/O.

use std::collections::VecDeque;

use tercet_model::{LockId, Result, Timestamp};

use crate::inbox::{Run, StoredMessage};

/// With this much in stock, the stream is left unread and the node waits.
const MAX_BYTES: usize = 8 << 20;
/// Nodes ignore credit beyond this.
const MAX_CREDIT: u64 = 1_000_000;

#[derive(Debug)]
pub(super) struct Stock {
    /// Each with the time from which it is stale: when half of what was left of its lock is gone.
    runs: VecDeque<(Run, Option<Timestamp>)>,
    messages: u64,
    bytes: usize,
    /// What the present stream may still deliver.
    credit: u64,
    prefetch: u64,
    /// How many more may be handed out.
    remaining: u64,
    demand: Demand,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Demand {
    /// Messages have gone stale since the program last asked for one.
    Idle,
    Busy,
    /// It has asked, and there was none.
    Waiting,
}

impl Stock {
    pub(super) fn new(prefetch: u32, limit: Option<u64>) -> Self {
        Self {
            runs: VecDeque::new(),
            messages: 0,
            bytes: 0,
            credit: 0,
            prefetch: u64::from(prefetch).min(MAX_CREDIT),
            remaining: limit.unwrap_or(u64::MAX),
            demand: Demand::Busy,
        }
    }

    pub(super) fn is_full(&self) -> bool {
        self.bytes >= MAX_BYTES
    }

    pub(super) fn has_reached_limit(&self) -> bool {
        self.remaining == 0
    }

    /// Hands out nothing more.
    pub(super) fn reach_limit(&mut self) {
        self.remaining = 0;
    }

    /// The credit to grant now. It is topped up when half is used, so that requests are few.
    #[inline]
    pub(super) fn credit_due(&self) -> u64 {
        let wanted = match self.demand {
            Demand::Idle => 0,
            Demand::Busy => self.prefetch,
            Demand::Waiting => self.prefetch.max(1),
        };
        let (wanted, held) = (wanted.min(self.remaining), self.messages + self.credit);
        if held <= wanted / 2 && !self.is_full() { wanted - held } else { 0 }
    }

    pub(super) fn grant(&mut self) -> u32 {
        let due = self.credit_due();
        self.credit += due;
        due as u32
    }

    /// Credit ends with its stream.
    pub(super) fn forget_credit(&mut self) {
        self.credit = 0;
    }

    pub(super) fn push(&mut self, run: Run, now: Timestamp) {
        self.credit = self.credit.saturating_sub(run.len());
        self.messages += run.len();
        self.bytes += run.encoded.len();
        let stale_at = run.until.map(|until| now + until.since(now) / 2);
        self.runs.push_back((run, stale_at));
    }

    /// The next message whose lock holds at `now`.
    #[inline]
    pub(super) fn pop(
        &mut self,
        now: Timestamp,
    ) -> Option<(Result<StoredMessage>, Option<LockId>)> {
        self.demand = Demand::Waiting;
        loop {
            let (run, _) = self.runs.front_mut()?;
            let bytes = run.encoded.len();
            if run.until.is_none_or(|until| now < until)
                && let Some(message) = run.next()
            {
                self.bytes -= bytes - run.encoded.len();
                self.messages -= 1;
                self.remaining = self.remaining.saturating_sub(1);
                self.demand = Demand::Busy;
                return Some((message, run.lock));
            }
            self.take_oldest();
        }
    }

    pub(super) fn stale_at(&self) -> Option<Timestamp> {
        self.runs.front()?.1
    }

    /// The oldest run, if it is stale. Nothing is fetched in its place until the program asks.
    pub(super) fn take_stale(&mut self, now: Timestamp) -> Option<Run> {
        self.stale_at().filter(|&stale_at| stale_at <= now)?;
        let run = self.take_oldest()?;
        if run.len() > 0 && self.demand == Demand::Busy {
            self.demand = Demand::Idle;
        }
        Some(run)
    }

    pub(super) fn take_oldest(&mut self) -> Option<Run> {
        let (run, _) = self.runs.pop_front()?;
        self.messages -= run.len();
        self.bytes -= run.encoded.len();
        Some(run)
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use tercet_model::Message;
    use tercet_proto::{messages, to_timestamp, v1};

    use super::*;

    fn run(count: u32, body_bytes: usize, until: u64) -> Run {
        let mut batch = Vec::new();
        (0..count)
            .for_each(|_| messages::push(&mut batch, &Message::new(vec![0; body_bytes]).into()));
        let until = Some(to_timestamp(Timestamp(until)));
        v1::MessageRun { count, batch: batch.into(), until, ..Default::default() }.into()
    }

    #[test]
    fn a_slow_program_gives_messages_back_in_time_and_gets_more_when_it_asks() {
        let mut stock = Stock::new(4, None);
        assert_eq!(stock.grant(), 4);
        stock.push(run(4, 1, 1100), Timestamp(100));
        assert!(stock.pop(Timestamp(100)).is_some());
        assert!(stock.take_stale(Timestamp(599)).is_none());
        assert_eq!(stock.take_stale(Timestamp(600)).unwrap().len(), 3);
        assert_eq!(stock.grant(), 0);
        assert!(stock.pop(Timestamp(900)).is_none());
        assert_eq!(stock.grant(), 4);
    }

    #[test]
    fn large_messages_stop_the_credit_before_their_number_does() {
        let mut stock = Stock::new(100, None);
        stock.push(run(9, 1_000_000, 1), Timestamp(0));
        assert_eq!((stock.is_full(), stock.grant()), (true, 0));
        stock.pop(Timestamp(0));
        assert_eq!((stock.is_full(), stock.grant()), (false, 92));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn it_never_takes_too_many_nor_hands_out_a_lost_lock_nor_starves(
            prefetch in 0..8u32,
            limit in 0..30u64,
            steps in vec((0..5u8, 1..5u32), 0..100),
        ) {
            let mut stock = Stock::new(prefetch, Some(limit));
            let (mut now, mut credit, mut handed_out) = (Timestamp(0), 0, 0);
            for (step, amount) in steps {
                match step {
                    0 => {
                        stock.push(run(amount.min(credit), 1, now.0 + 6), now);
                        credit -= amount.min(credit);
                    }
                    1 => match stock.pop(now) {
                        Some((message, _)) => {
                            prop_assert!(message.unwrap().until > Some(now));
                            handed_out += 1;
                        }
                        None => prop_assert!(handed_out == limit || credit > 0 || stock.credit_due() > 0),
                    },
                    2 => now.0 += u64::from(amount),
                    3 => _ = stock.take_stale(now),
                    _ => {
                        stock.forget_credit();
                        credit = 0;
                    }
                }
                credit += stock.grant();
                let held = stock.messages + u64::from(credit);
                prop_assert!(held <= prefetch.max(1).into() && handed_out + held <= limit);
            }
        }
    }
}
