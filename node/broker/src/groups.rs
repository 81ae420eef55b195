//! Consumer groups and their checkpoints.

use std::collections::BTreeMap;
use std::ops::Range;

use futures::future::try_join_all;
use tercet_engine::{Command, Reply, catalog, hubs};
use tercet_model::{
    Error, ErrorKind, Group, GroupName, Hub, HubName, Offset, PartitionId, Position, Result,
    ShardId,
};

use crate::{Broker, HubRef, Session, deadline, each_in_turn, unexpected};

/// How far a group has come in one partition.
pub struct Progress {
    pub partition: PartitionId,
    pub checkpoint: Option<Offset>,
    pub end_offset: Offset,
    /// The retained events that the group has yet to read.
    pub lag: u64,
}

impl Broker {
    pub(crate) fn find_group(&self, hub: &Hub, name: &GroupName) -> Result<Group> {
        self.cluster.catalog().read(|table| catalog::group(table, hub, name))
    }
}

impl Session {
    pub async fn create_group(
        &self,
        hub: HubName,
        name: GroupName,
        request: Option<u64>,
    ) -> Result<Group> {
        let command = catalog::Command::CreateGroup { hub: hub.clone(), name, request };
        match self.change_catalog(&hub, command).await? {
            Reply::Group(group) => Ok(group),
            other => Err(unexpected(other)),
        }
    }

    pub async fn delete_group(&self, hub: HubName, name: GroupName) -> Result<()> {
        self.change_catalog(&hub, catalog::Command::DeleteGroup(hub.clone(), name)).await.map(drop)
    }

    pub async fn groups(&self, hub: HubName) -> Result<Vec<Group>> {
        let hub = self.hub(hub).await?;
        self.broker.cluster.catalog().read(|table| catalog::groups(table, &hub))
    }

    /// Sets, for each of some partitions, the offset that the group reads next.
    pub async fn checkpoint(
        &self,
        hub: HubRef,
        group: GroupName,
        next_offsets: BTreeMap<PartitionId, Offset>,
    ) -> Result<()> {
        let (broker, group, next_offsets, deadline) =
            (&self.broker, &group, &next_offsets, deadline());
        self.on_hub(&hub, deadline, |hub| async move {
            let group = broker.find_group(&hub, group)?.id;
            let mut by_shard = BTreeMap::<ShardId, Vec<_>>::new();
            for (&partition, &offset) in next_offsets {
                let id = hub.shard_of(partition)?;
                // A refusal changes nothing, so no shard may refuse once another has accepted.
                let shard = broker.cluster.shard(id)?;
                let check = || {
                    shard.read(|table| {
                        hubs::resolve(table, hub.id, partition, Position::Offset(offset))
                    })
                };
                if check().is_err() {
                    shard.catch_up(deadline).await?;
                    check()?;
                }
                by_shard.entry(id).or_default().push((partition, offset));
            }
            let is_split = by_shard.len() > 1;
            let proposals = by_shard.into_iter().map(|(shard, next_offsets)| async move {
                let command = Command::Checkpoint { hub: hub.id, group, next_offsets };
                broker.cluster.shard(shard)?.propose(&command, None, deadline).await
            });
            try_join_all(proposals).await.map(drop).map_err(|error| {
                match error.kind().is_transient() {
                    true if is_split => Error::new(ErrorKind::OutcomeUnknown, error.message()),
                    _ => error,
                }
            })
        })
        .await
    }

    pub async fn progress(&self, hub: HubName, group: GroupName) -> Result<(Group, Vec<Progress>)> {
        let (broker, group, deadline) = (&self.broker, &group, deadline());
        self.on_hub(&hub.into(), deadline, |hub| async move {
            let group = broker.find_group(&hub, group)?;
            broker.catch_up(hub.used_shards(), deadline).await?;
            let progress = |partition| {
                broker.cluster.shard(hub.shard_of(partition)?)?.read(|table| {
                    let Range { start, end } = hubs::offsets(table, hub.id, partition)?;
                    let checkpoint = hubs::checkpoint(table, hub.id, group.id, partition)?;
                    let lag = end - start.max(checkpoint.unwrap_or(0));
                    Ok(Progress { partition, checkpoint, end_offset: end, lag })
                })
            };
            let partitions = each_in_turn(0..hub.partition_count, progress).await?;
            Ok((group, partitions))
        })
        .await
    }
}
