//! One stream's way through one partition.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use tercet_engine::hubs;
use tercet_model::{Offset, Result};
use tokio::sync::{OwnedSemaphorePermit, watch};

use super::Delivery;
use crate::partition::Partition;

/// The size of a delivery that has no permit to be full-sized.
const SMALL_READ_BYTES: u64 = 128 << 10;

/// A stream's place in one partition.
pub(super) struct Cursor {
    pub partition: Partition,
    pub wanted: Range<Offset>,
    /// The partition's end when last looked at.
    pub known_end: Offset,
    /// Has seen no change since then.
    pub changes: watch::Receiver<()>,
}

impl Cursor {
    /// Waits until there is something at the cursor.
    pub(super) async fn readable(mut self) -> Result<Self> {
        let Partition { shard, hub, id } = &self.partition;
        while self.known_end <= self.wanted.start {
            shard.require_in_touch()?;
            // The sender lives as long as the shard, which this cursor holds.
            _ = self.changes.changed().await;
            self.known_end = shard.read(|table| hubs::offsets(table, *hub, *id))?.end;
        }
        Ok(self)
    }

    /// Moves past the next batches at once, and returns the read that fetches them.
    pub(super) fn advance(
        &mut self,
        max_bytes: u64,
        permit: Option<OwnedSemaphorePermit>,
    ) -> Result<impl Future<Output = Result<Delivery>> + use<>> {
        let max_bytes = if permit.is_some() { max_bytes } else { SMALL_READ_BYTES };
        let plan = self.partition.plan(self.wanted.clone(), max_bytes)?;
        let bytes: u64 = plan.batches.iter().map(|batch| u64::from(batch.len)).sum();
        let permit = permit.filter(|_| bytes > SMALL_READ_BYTES).map(Arc::new);
        (self.wanted.start, self.known_end) = (plan.offsets.end, plan.end_offset);
        let mut delivery = Delivery { gap: plan.gap.clone(), ..self.empty_delivery() };
        let partition = self.partition.clone();
        Ok(async move {
            let (start, batches) = partition.load(plan).await?;
            delivery.gap.end = start;
            for mut batch in batches {
                batch.bytes =
                    Bytes::from_owner(Counted { bytes: batch.bytes, _permit: permit.clone() });
                batch.split_into(&(start..delivery.next_offset), &mut delivery.runs)?;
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
        }
    }
}

/// Bytes that count against the node's full-sized deliveries until the transport drops them.
struct Counted {
    bytes: Bytes,
    _permit: Option<Arc<OwnedSemaphorePermit>>,
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}
