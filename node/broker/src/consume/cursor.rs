//! One stream's way through one partition.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use tercet_cluster::Shard;
use tercet_engine::hubs::{self, ReadPlan};
use tercet_model::limits::MAX_BATCH_BYTES;
use tercet_model::{Error, ErrorKind, HubId, Offset, PartitionId, Result};
use tokio::sync::{OwnedSemaphorePermit, watch};

use super::{Delivery, StoredBatch};
use crate::deadline;

/// The size of a delivery that has no permit to be full-sized.
const SMALL_READ_BYTES: u64 = 128 << 10;

/// A stream's place in one partition.
pub(super) struct Cursor {
    pub shard: Arc<Shard>,
    pub hub: HubId,
    pub partition: PartitionId,
    pub wanted: Range<Offset>,
    /// The partition's end when last looked at.
    pub known_end: Offset,
    /// Has seen no change since then.
    pub changes: watch::Receiver<()>,
}

impl Cursor {
    /// Waits until there is something at the cursor.
    pub(super) async fn readable(mut self) -> Result<Self> {
        while self.known_end <= self.wanted.start {
            self.shard.require_in_touch()?;
            // The sender lives as long as the shard, which this cursor holds.
            _ = self.changes.changed().await;
            self.known_end =
                self.shard.read(|table| hubs::offsets(table, self.hub, self.partition))?.end;
        }
        Ok(self)
    }

    /// Moves past the next batches at once, and returns the read that fetches them.
    pub(super) fn advance(
        &mut self,
        permit: Option<OwnedSemaphorePermit>,
    ) -> Result<impl Future<Output = Result<Delivery>> + use<>> {
        let max_bytes = if permit.is_some() { MAX_BATCH_BYTES as u64 } else { SMALL_READ_BYTES };
        let ReadPlan { gap, batches, end_offset } = self.shard.read(|table| {
            hubs::plan_read(table, self.hub, self.partition, self.wanted.clone(), max_bytes)
        })?;
        let next = batches.last().map_or(gap.end, |last| {
            // Of a batch that is too large by itself, about as many events as fit.
            let events = (u64::from(last.event_count) * max_bytes / u64::from(last.len)).max(1);
            last.end_offset().min(last.first_offset.max(gap.end) + events).min(self.wanted.end)
        });
        let is_large =
            batches.iter().map(|batch| u64::from(batch.len)).sum::<u64>() > SMALL_READ_BYTES;
        let permit = permit.filter(|_| is_large).map(Arc::new);
        (self.wanted.start, self.known_end) = (next, end_offset);
        let mut delivery = Delivery { offsets: gap.end..next, gap, ..self.empty_delivery() };
        let shard = Arc::clone(&self.shard);
        Ok(async move {
            let payloads =
                shard.payloads(batches.iter().map(|batch| batch.payload).collect()).await?;
            for (batch, payload) in batches.into_iter().zip(payloads) {
                let offsets = batch.first_offset..batch.end_offset();
                if let Some(bytes) = payload {
                    let bytes = Bytes::from_owner(Counted { bytes, _permit: permit.clone() });
                    let (enqueued, encoding) = (batch.enqueued, batch.encoding);
                    delivery.batches.push(StoredBatch { offsets, enqueued, encoding, bytes });
                } else {
                    require_trimmed(&shard, &delivery, offsets.end).await?;
                    delivery.batches.clear();
                    delivery.gap.end = offsets.end.min(next);
                    delivery.offsets.start = delivery.gap.end;
                }
            }
            Ok(delivery)
        })
    }

    pub(super) fn empty_delivery(&self) -> Delivery {
        let here = self.wanted.start..self.wanted.start;
        Delivery {
            hub: self.hub,
            partition: self.partition,
            gap: here.clone(),
            offsets: here,
            batches: Vec::new(),
            end_offset: self.known_end,
        }
    }
}

/// Succeeds if retention has removed the events before `offset`, which explains a missing payload.
/// Anything else must not pass for a gap, since other nodes have the events.
async fn require_trimmed(shard: &Shard, delivery: &Delivery, offset: Offset) -> Result<()> {
    let Delivery { hub, partition, .. } = *delivery;
    let is_trimmed =
        || shard.read(|table| Ok(hubs::offsets(table, hub, partition)?.start >= offset));
    if !is_trimmed()? {
        // A snapshot leaves out payloads whose removal this replica has yet to apply.
        Box::pin(shard.catch_up(deadline())).await?;
    }
    is_trimmed()?.then_some(()).ok_or_else(|| {
        let message =
            format!("this node lacks events before offset {offset} of partition {partition}");
        Error::new(ErrorKind::StorageFault, message)
    })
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
