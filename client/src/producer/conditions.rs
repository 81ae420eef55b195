//! The settings of a hub that can change under a producer: its partitions and its throughput units.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use tercet_model::Throughput;
use tercet_model::limits::MAX_PARTITIONS;

use crate::encoded::Size;

#[derive(Debug, Default)]
pub(super) struct Conditions {
    partition_count: AtomicU32,
    /// Zero while the hub is not throttled.
    units: AtomicU32,
}

impl Conditions {
    pub(super) fn learn(&self, partition_count: u32, units: Option<u32>) {
        // Nodes hear of growth at different times, and a hub never shrinks.
        self.partition_count.fetch_max(partition_count.min(MAX_PARTITIONS), Relaxed);
        self.units.store(units.unwrap_or(0), Relaxed);
    }

    pub(super) fn partition_count(&self) -> u32 {
        self.partition_count.load(Relaxed)
    }

    pub(super) fn allowance(&self) -> Option<Allowance> {
        Some(self.units.load(Relaxed)).filter(|&units| units > 0).map(Allowance::of)
    }
}

/// What a throttled hub lets in each second: whichever of the two is reached first.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Allowance {
    pub bytes: u64,
    pub events: u64,
}

impl Allowance {
    pub(crate) fn of(units: u32) -> Self {
        let units = u64::from(units);
        Self { bytes: units * Throughput::BYTES_IN, events: units * Throughput::EVENTS_IN }
    }

    /// How long the hub takes to pay for `batch`.
    pub(super) fn time_for(self, batch: Size) -> Duration {
        let seconds = |amount: usize, rate: u64| amount as f64 / rate as f64;
        let (bytes, events) = (batch.bytes, batch.items);
        Duration::from_secs_f64(seconds(bytes, self.bytes).max(seconds(events, self.events)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Event, EventBatch};

    #[test]
    fn a_batch_costs_the_dearer_of_its_bytes_and_its_events() {
        let mut batch = EventBatch::new();
        batch.try_add(&Event::new("small")).unwrap();
        assert_eq!(Allowance::of(2).time_for(batch.encoded.size()), Duration::from_micros(500));
        batch.try_add(&Event::new(vec![0; 500_000])).unwrap();
        assert_eq!(Allowance::of(2).time_for(batch.encoded.size()).as_millis(), 250);
    }

    #[test]
    fn late_news_does_not_undo_growth() {
        let conditions = Conditions::default();
        conditions.learn(8, Some(1));
        conditions.learn(4, None);
        assert_eq!(conditions.partition_count(), 8);
        assert!(conditions.allowance().is_none());
    }
}
