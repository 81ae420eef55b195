//! One stream's way through one partition.

use std::ops::Range;

use tercet_engine::query;
use tercet_model::{Offset, Result};
use tokio::sync::watch;

use super::Delivery;
use crate::EventRun;
use crate::partition::Partition;
use crate::reads::Allowance;

/// A stream's place in one partition.
pub(super) struct Cursor {
    pub partition: Partition,
    pub wanted: Range<Offset>,
    /// The partition's end when last looked at.
    pub known_end: Offset,
    /// Has seen no change since then.
    pub changes: watch::Receiver<()>,
    pub epoch: Option<u64>,
}

impl Cursor {
    /// Waits until there is something at the cursor.
    pub(super) async fn readable(mut self) -> Result<Self> {
        let Partition { shard, hub, id } = &self.partition;
        while self.known_end <= self.wanted.start {
            shard.require_in_touch()?;
            // The sender lives as long as the shard, which this cursor holds.
            _ = self.changes.changed().await;
            self.known_end = shard.ask(query::offsets(*hub, *id)).await?.end;
        }
        Ok(self)
    }

    /// Moves past the next batches, and returns the read that fetches them.
    pub(super) async fn advance(
        &mut self,
        max_bytes: u64,
        allowance: Allowance,
    ) -> Result<impl Future<Output = Result<Delivery>> + use<>> {
        let max_bytes = max_bytes.min(allowance.max_bytes());
        let plan = self.partition.plan(self.wanted.clone(), max_bytes).await?;
        let bytes: u64 = plan.batches.iter().map(|batch| u64::from(batch.len)).sum();
        let allowance = allowance.shrink_to(bytes);
        (self.wanted.start, self.known_end) = (plan.offsets.end, plan.end_offset);
        let mut delivery = Delivery { gap: plan.gap.clone(), ..self.empty_delivery() };
        let partition = self.partition.clone();
        Ok(async move {
            let (start, batches) = partition.load(plan).await?;
            delivery.gap.end = start;
            for batch in batches {
                let runs = batch.into_runs(start..delivery.next_offset).await?.into_iter();
                delivery
                    .runs
                    .extend(runs.map(|run| EventRun { bytes: allowance.cover(run.bytes), ..run }));
            }
            Ok(delivery)
        })
    }

    pub(super) fn empty_delivery(&self) -> Delivery {
        Delivery {
            hub: self.partition.hub,
            partition_count: 0,
            partition: self.partition.id,
            gap: 0..0,
            runs: Vec::new(),
            next_offset: self.wanted.start,
            end_offset: self.known_end,
            epoch: self.epoch,
        }
    }
}
