//! Where a partition starts and ends, and where a time lies in it.

use std::collections::BTreeSet;
use std::ops::Range;

use tercet_engine::query;
use tercet_model::{HubName, Offset, PartitionId, Result, Timestamp};

use crate::access::{Operation, Resource};
use crate::encoding::kafka;
use crate::{Requester, deadline, each_in_turn};

impl Requester {
    /// What each of the partitions retains.
    pub async fn retained(
        &self,
        hub: HubName,
        ids: Vec<PartitionId>,
    ) -> Result<Vec<Result<Range<Offset>>>> {
        let (broker, ids, deadline) = (&self.broker, &ids, deadline());
        self.on_hub(
            (Operation::Describe, Resource::hub(&hub)),
            &hub.into(),
            deadline,
            |hub| async move {
                let shards: BTreeSet<_> = ids.iter().flat_map(|&id| hub.shard_of(id)).collect();
                broker.catch_up(shards.into_iter(), deadline).await?;
                let retained = async |id| {
                    broker.partition(&hub, id)?.shard.ask(query::offsets(hub.id, id)).await
                };
                each_in_turn(ids.clone(), async |id| Ok(retained(id).await)).await
            },
        )
        .await
    }

    /// The first event whose timestamp is at least `time`, with that timestamp.
    pub async fn event_at(
        &self,
        hub: HubName,
        id: PartitionId,
        time: Timestamp,
    ) -> Result<Option<(Offset, i64)>> {
        let (broker, deadline) = (&self.broker, deadline());
        self.on_hub(
            (Operation::Consume, Resource::hub(&hub)),
            &hub.into(),
            deadline,
            |hub| async move {
                let partition = broker.partition(&hub, id)?;
                partition.shard.catch_up(deadline).await?;
                let start =
                    partition.shard.ask(query::first_stamped_since(hub.id, id, time)).await?;
                let (_, batches) =
                    partition.load(partition.plan(start..Offset::MAX, 1).await?).await?;
                let Some(batch) = batches.into_iter().next() else { return Ok(None) };
                kafka::first_since(batch, time).await.map(Some)
            },
        )
        .await
    }
}
