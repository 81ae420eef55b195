//! Moves a group's checkpoints.

use std::collections::{BTreeMap, BTreeSet};

use tercet_engine::groups::Action;
use tercet_engine::query;
use tercet_model::{Hub, Offset, PartitionId, Position, Result};
use tokio::time::Instant;

use super::GroupRef;
use crate::access::Operation;
use crate::{Broker, Requester, deadline, each_in_turn};

impl Requester {
    /// Sets, for each of some partitions, the offset that the group reads next. A partition that has
    /// an owner needs that owner's epoch.
    pub async fn checkpoint(
        &self,
        group: GroupRef,
        next_offsets: BTreeMap<PartitionId, Offset>,
        epochs: BTreeMap<PartitionId, u64>,
    ) -> Result<()> {
        let (broker, next_offsets, epochs, deadline) =
            (&self.broker, &next_offsets, &epochs, deadline());
        self.on_group(Operation::Checkpoint, &group, deadline, |hub, group| async move {
            let action = broker.checkpoint_action(&hub, next_offsets, epochs, deadline).await?;
            group.commit(action, deadline).await
        })
        .await
    }

    /// Moves the checkpoints of some partitions, or of all if none is named, and returns them.
    pub async fn reset_group(
        &self,
        group: GroupRef,
        partitions: BTreeSet<PartitionId>,
        position: Position,
    ) -> Result<Vec<(PartitionId, Offset)>> {
        let (broker, partitions, deadline) = (&self.broker, &partitions, deadline());
        broker.refresh_catalog().await;
        self.on_group(Operation::ResetGroup, &group, deadline, |hub, group| async move {
            broker.require_no_kafka_members(&hub, &group.settings.name).await?;
            let all = (0..hub.partition_count).filter(|_| partitions.is_empty());
            let ids = all.chain(partitions.iter().copied()).collect();
            let next_offsets = broker.resolve_all(&hub, ids, position, deadline).await?;
            group.commit(Action::Reset(next_offsets.clone()), deadline).await?;
            Ok(next_offsets)
        })
        .await
    }
}

impl Broker {
    /// Refuses offsets that the partitions do not have.
    pub(crate) async fn checkpoint_action(
        &self,
        hub: &Hub,
        next_offsets: &BTreeMap<PartitionId, Offset>,
        epochs: &BTreeMap<PartitionId, u64>,
        deadline: Instant,
    ) -> Result<Action> {
        for (&id, &offset) in next_offsets {
            let check = query::resolve(hub.id, id, Position::Offset(offset));
            self.partition(hub, id)?.shard.confirm(check, deadline).await?;
        }
        let epochs = next_offsets.keys().map(|id| epochs.get(id).copied()).collect();
        Ok(Action::Checkpoint { next_offsets: next_offsets.clone().into_iter().collect(), epochs })
    }

    /// Where `position` lies in each of the partitions, as a checkpoint.
    pub(super) async fn resolve_all(
        &self,
        hub: &Hub,
        ids: Vec<PartitionId>,
        position: Position,
        deadline: Instant,
    ) -> Result<Vec<(PartitionId, Offset)>> {
        self.await_time(position).await?;
        self.catch_up(hub.used_shards(), deadline).await?;
        let resolve = |id| async move {
            let shard = self.partition(hub, id)?.shard;
            Ok((id, shard.ask(query::resolve(hub.id, id, position)).await?.0))
        };
        each_in_turn(ids, resolve).await
    }
}
