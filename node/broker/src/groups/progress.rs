//! Who reads for a group, and how far it has come.

use std::collections::BTreeMap;

use tercet_engine::groups::{self, Member, Seats};
use tercet_engine::hubs;
use tercet_model::{Group, Lag, Offset, PartitionId, Result};

use super::GroupRef;
use crate::{Session, deadline, each_in_turn};

pub struct GroupProgress {
    pub group: Group,
    pub members: Vec<Member>,
    pub partitions: Vec<Progress>,
}

/// How far a group has come in one partition.
pub struct Progress {
    pub partition: PartitionId,
    pub checkpoint: Option<Offset>,
    pub end_offset: Offset,
    pub lag: Lag,
    pub owner: Option<u64>,
    pub direct: Seats,
}

impl Session {
    pub async fn progress(&self, group: GroupRef) -> Result<GroupProgress> {
        let (broker, deadline) = (&self.broker, deadline());
        broker.refresh_catalog().await;
        self.on_group(&group, deadline, |hub, group| async move {
            broker.catch_up(hub.used_shards(), deadline).await?;
            let (members, owners) = group.shard.read(|table| {
                let owners = BTreeMap::from_iter(groups::owners(table, group.key)?);
                Ok((groups::members(table, group.key)?, owners))
            })?;
            let progress = |id| {
                let partition = broker.partition(&hub, id)?;
                let (checkpoint, now) = (group.checkpoint(&partition)?, partition.shard.now());
                let (end_offset, lag) = partition.shard.read(|table| {
                    let lag = hubs::lag(table, hub.id, id, checkpoint.unwrap_or(0), now)?;
                    Ok((hubs::offsets(table, hub.id, id)?.end, lag))
                })?;
                let direct = group.shard.read(|table| groups::seats(table, group.key, id))?;
                let owner = owners.get(&id).copied();
                Ok(Progress { partition: id, checkpoint, end_offset, lag, owner, direct })
            };
            let partitions = each_in_turn(0..hub.partition_count, progress).await?;
            Ok(GroupProgress { group: group.settings, members, partitions })
        })
        .await
    }
}
