//! The cluster's time, so that a wrong clock on this machine misjudges no lock.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::SystemTime;

use tercet_model::{Result, Timestamp};
use tercet_proto::from_timestamp;
use tercet_proto::v1::Topology;

/// Follows the wall clock, which unlike the monotonic one counts time spent suspended.
#[derive(Default)]
pub(crate) struct Clock {
    cluster_ahead_millis: AtomicI64,
}

impl Clock {
    #[inline]
    pub(crate) fn now(&self) -> Timestamp {
        Timestamp(own_time().0.saturating_add_signed(self.cluster_ahead_millis.load(Relaxed)))
    }

    pub(super) async fn set_by(
        &self,
        probe: impl Future<Output = Result<Topology>>,
    ) -> Result<Topology> {
        let asked = own_time();
        let topology = probe.await?;
        if let Some(time) = topology.time {
            self.correct(from_timestamp(time), asked, own_time());
        }
        Ok(topology)
    }

    /// Moves no further than it takes to explain the answer, so a slow one does no harm.
    fn correct(&self, told: Timestamp, asked: Timestamp, answered: Timestamp) {
        let ahead_of = |own: Timestamp| told.0.wrapping_sub(own.0).cast_signed();
        self.cluster_ahead_millis.fetch_max(ahead_of(answered), Relaxed);
        self.cluster_ahead_millis.fetch_min(ahead_of(asked), Relaxed);
    }
}

fn own_time() -> Timestamp {
    SystemTime::now().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_answer_that_contradicts_the_clock_moves_it() {
        let clock = Clock::default();
        let ahead_after = |told, asked, answered| {
            clock.correct(Timestamp(told), Timestamp(asked), Timestamp(answered));
            clock.cluster_ahead_millis.load(Relaxed)
        };
        assert_eq!(ahead_after(1900, 1000, 2000), 0);
        assert_eq!(ahead_after(9001, 3000, 3002), 5999);
        assert_eq!(ahead_after(10_000, 4000, 4900), 5999);
        assert_eq!(ahead_after(11_000, 20_000, 20_002), -9000);
    }
}
