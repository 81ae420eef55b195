//! Reads a partition's batches.

use std::ops::Range;
use std::sync::Arc;

use async_stream::stream;
use futures::{Stream, StreamExt};
use tercet_cluster::Shard;
use tercet_engine::hubs::{BatchRow, ReadPlan};
use tercet_engine::query;
use tercet_model::limits::MAX_BATCH_BYTES;
use tercet_model::{Error, ErrorKind, Hub, HubId, Offset, PartitionId, Result};

use crate::encoding::LoadedBatch;
use crate::{Broker, deadline};

#[derive(Clone)]
pub(crate) struct Partition {
    pub shard: Arc<Shard>,
    pub hub: HubId,
    pub id: PartitionId,
}

impl Broker {
    pub(crate) fn partition(&self, hub: &Hub, id: PartitionId) -> Result<Partition> {
        Ok(Partition { shard: self.cluster.shard(hub.shard_of(id)?)?, hub: hub.id, id })
    }
}

impl Partition {
    pub(crate) async fn plan(&self, wanted: Range<Offset>, max_bytes: u64) -> Result<ReadPlan> {
        self.shard.ask(query::plan_read(self.hub, self.id, wanted, max_bytes)).await
    }

    /// Loads what a plan names, or what retention and compaction have left of it by now. Also returns
    /// the offset before which retention has removed it.
    pub(crate) async fn load(&self, mut plan: ReadPlan) -> Result<(Offset, Vec<LoadedBatch>)> {
        let wanted = plan.offsets.clone();
        loop {
            let payload = match self.load_rows(plan.batches).await? {
                Ok(batches) => return Ok((plan.offsets.start, batches)),
                Err(missing) => missing,
            };
            let still_names = |plan: &ReadPlan| plan.batches.iter().any(|it| it.payload == payload);
            plan = self.plan(wanted.clone(), u64::MAX).await?;
            if still_names(&plan) {
                // A snapshot leaves out payloads whose removal this replica has yet to apply.
                Box::pin(self.shard.catch_up(deadline())).await?;
                plan = self.plan(wanted.clone(), u64::MAX).await?;
            }
            if still_names(&plan) {
                // It must not pass for a gap, since other nodes have the events.
                let (start, id) = (wanted.start, self.id);
                let message =
                    format!("this node lacks events from offset {start} of partition {id}");
                return Err(Error::new(ErrorKind::StorageFault, message));
            }
        }
    }

    /// The batches, or else a payload that has been released since the rows were read.
    async fn load_rows(&self, rows: Vec<BatchRow>) -> Result<Result<Vec<LoadedBatch>, u64>> {
        let payloads = self.shard.payloads(rows.iter().map(|row| row.payload).collect()).await?;
        let loaded = rows.into_iter().zip(payloads);
        Ok(loaded
            .map(|(row, bytes)| Ok(LoadedBatch { bytes: bytes.ok_or(row.payload)?, row }))
            .collect())
    }

    /// Plans the next megabyte or so of whole batches, and moves `wanted` past them.
    pub(crate) async fn plan_whole(&self, wanted: &mut Range<Offset>) -> Result<ReadPlan> {
        let mut plan = self.plan(wanted.clone(), MAX_BATCH_BYTES as u64).await?;
        plan.offsets.end =
            plan.offsets.end.max(plan.batches.last().map_or(0, BatchRow::end_offset));
        wanted.start = plan.offsets.end;
        wanted.end = wanted.end.min(plan.end_offset);
        Ok(plan)
    }

    /// The whole batches that hold the `wanted` offsets, reading a few megabytes ahead.
    pub(crate) fn scan(
        &self,
        mut wanted: Range<Offset>,
    ) -> impl Stream<Item = Result<Vec<LoadedBatch>>> {
        let plans = stream! {
            while !wanted.is_empty() {
                yield self.plan_whole(&mut wanted).await;
            }
        };
        plans.map(move |plan| async move { Ok(self.load(plan?).await?.1) }).buffered(4)
    }
}
