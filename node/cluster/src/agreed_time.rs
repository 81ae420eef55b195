//! The time that a leader stamps into entries.
//!
//! Retention deletes by that time, so one node's wrong clock must not decide it. Votes and
//! heartbeats are answered with the voter's time, and a leader cannot lead without those answers.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tercet_model::{NodeId, Timestamp};
use tokio::time::Instant;

use crate::Clock;

/// Within this of the others, a node's own clock is the better guide: theirs arrive late.
const TOLERANCE_MILLIS: u64 = 2000;

pub(crate) struct AgreedTime {
    own: Arc<dyn Clock>,
    /// What each other node's clock last said, and when.
    heard: Mutex<BTreeMap<NodeId, (Timestamp, Instant)>>,
}

impl AgreedTime {
    pub(crate) fn new(own: Arc<dyn Clock>) -> Self {
        Self { own, heard: Mutex::default() }
    }

    pub(crate) fn hear(&self, node: NodeId, time: Timestamp) {
        self.heard.lock().insert(node, (time, Instant::now()));
    }

    /// The median of the clocks. Of two it takes the earlier, which deletes nothing early.
    pub(crate) fn now(&self) -> Timestamp {
        let own = self.own.now();
        let mut times: Vec<_> =
            self.heard.lock().values().map(|&(time, at)| time + at.elapsed()).collect();
        times.push(own);
        times.sort_unstable();
        let median = times[(times.len() - 1) / 2];
        if median.0.abs_diff(own.0) <= TOLERANCE_MILLIS { own } else { median }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: u64 = 86_400_000;

    impl Clock for Timestamp {
        fn now(&self) -> Timestamp {
            *self
        }
    }

    /// The day that a node agrees on, when the clocks show these days.
    fn day(own: u64, others: &[u64]) -> u64 {
        let time = AgreedTime::new(Arc::new(Timestamp(own * DAY)));
        (0..).zip(others).for_each(|(node, day)| time.hear(NodeId(node), Timestamp(day * DAY)));
        time.now().0 / DAY
    }

    #[test]
    fn one_wrong_clock_never_moves_time_forward() {
        assert_eq!([day(99, &[5, 5]), day(5, &[99, 5]), day(1, &[5, 5])], [5; 3]);
        assert_eq!([day(99, &[5]), day(5, &[99]), day(5, &[])], [5; 3]);
    }
}
