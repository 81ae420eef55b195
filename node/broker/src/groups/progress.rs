//! Who reads for a group, and how far it has come.

use std::collections::BTreeMap;

use tercet_engine::groups::{Member, Seats};
use tercet_engine::query;
use tercet_model::{Group, Hub, Lag, Offset, PartitionId, Result};

use super::{ConsumerGroup, GroupRef};
use crate::access::Operation;
use crate::{Broker, Requester, deadline, each_in_turn};

pub struct GroupProgress {
    pub group: Group,
    pub members: Vec<Member>,
    pub partitions: Vec<Progress>,
}

/// How far a group has come in one partition.
pub struct Progress {
    pub partition: PartitionId,
    /// The group's own, or else that of an Azure event processor in the blob store.
    pub checkpoint: Option<Offset>,
    pub end_offset: Offset,
    pub lag: Lag,
    pub owner: Option<u64>,
    pub direct: Seats,
}

impl Requester {
    pub async fn progress(&self, group: GroupRef) -> Result<GroupProgress> {
        let (broker, deadline) = (&self.broker, deadline());
        broker.refresh_catalog().await;
        self.on_group(Operation::Inspect, &group, deadline, |hub, group| async move {
            broker.catch_up(hub.used_shards(), deadline).await?;
            let mut progress = broker.progress(&hub, &group).await?;
            broker.add_kafka_members(&hub, &mut progress).await.map(|()| progress)
        })
        .await
    }
}

impl Broker {
    pub(crate) async fn progress(&self, hub: &Hub, group: &ConsumerGroup) -> Result<GroupProgress> {
        let (members, owners) = group.shard.ask(query::members(group.key)).await?;
        let owners = &BTreeMap::from_iter(owners);
        let in_blobs = &self.blob_checkpoints(hub, &group.settings).await;
        let progress = |id| async move {
            let partition = self.partition(hub, id)?;
            let (checkpoint, now) = (group.checkpoint(&partition).await?, partition.shard.now());
            let checkpoint = checkpoint.or_else(|| in_blobs.get(&id).copied());
            let lag = query::lag(hub.id, id, checkpoint.unwrap_or(0), now);
            let (lag, end_offset) = partition.shard.ask(lag).await?;
            let direct = group.shard.ask(query::seats(group.key, id)).await?;
            let owner = owners.get(&id).copied();
            Ok(Progress { partition: id, checkpoint, end_offset, lag, owner, direct })
        };
        let partitions = each_in_turn((0..hub.partition_count).collect(), progress).await?;
        Ok(GroupProgress { group: group.settings.clone(), members, partitions })
    }
}
