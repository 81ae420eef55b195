//! Consumer groups and their checkpoints.

use std::collections::BTreeMap;
use std::time::Duration;

use tercet_model::{ErrorKind, Hub, Offset, PartitionId, Position, Result, Timestamp};
use tercet_proto::{from_duration, from_timestamp, v1};

use crate::Client;

/// A consumer group: a name under which checkpoints are kept.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Group {
    /// The name as it was written at creation.
    pub name: String,
    /// When the group was created.
    pub created: Timestamp,
}

/// How far a consumer group has come, and who reads for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupProgress {
    /// The group.
    pub group: Group,
    /// Its state in each partition.
    pub partitions: Vec<PartitionProgress>,
    /// Its members, in the order in which they joined.
    pub members: Vec<GroupMember>,
}

/// A consumer group's state in one partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PartitionProgress {
    /// The partition.
    pub partition: PartitionId,
    /// The offset to read next, once the group has recorded one.
    pub checkpoint: Option<Offset>,
    /// The offset that the next event will get.
    pub end_offset: Offset,
    /// Retained offsets that the group has yet to read: events, unless compaction has removed some.
    pub lag: u64,
    /// The age of the oldest of those events, or zero.
    pub lag_time: Duration,
    /// The [`id`](GroupMember::id) of the member that owns the partition.
    pub owner: Option<u64>,
    /// How many consumers read the partition in the group's name, without being members.
    pub direct_readers: u32,
    /// The owner level of the direct reader, if it has one.
    pub owner_level: Option<i64>,
}

/// A running [`Processor`](crate::Processor), or its like in another language.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupMember {
    /// Random, and new each time it joins.
    pub id: u64,
    /// What it calls itself.
    pub name: String,
    /// When it joined.
    pub joined: Timestamp,
    /// When it was last heard from.
    pub heartbeat: Timestamp,
}

impl Client {
    /// Creates a consumer group, or fails with [`ErrorKind::AlreadyExists`].
    pub async fn create_group(&self, hub: &str, name: &str) -> Result<Group> {
        let request = v1::CreateGroupRequest {
            hub: hub.to_owned(),
            name: name.to_owned(),
            request_id: Some(rand::random()),
        };
        let group =
            self.write(request, async |node, request| node.hubs().create_group(request).await);
        group.await.map(to_group)
    }

    /// A hub's consumer groups, `$Default` among them.
    pub async fn groups(&self, hub: &str) -> Result<Vec<Group>> {
        let request = v1::ListGroupsRequest { hub: hub.to_owned() };
        let list = self.read(request, async |node, request| node.hubs().list_groups(request).await);
        Ok(list.await?.groups.into_iter().map(to_group).collect())
    }

    /// Deletes a consumer group with its checkpoints.
    pub async fn delete_group(&self, hub: &str, name: &str) -> Result<()> {
        let request = v1::DeleteGroupRequest { hub: hub.to_owned(), name: name.to_owned() };
        let gone = ErrorKind::GroupNotFound;
        self.delete(gone, request, async |node, request| node.hubs().delete_group(request).await)
            .await
    }

    /// Records, by partition, the offset that `group` reads next: one past the last event handled.
    ///
    /// Takes the [`Hub`] that was read, so that its offsets never land in a later hub of that name.
    /// Fails with [`ErrorKind::NotOwner`] if a [`Processor`](crate::Processor) owns a partition,
    /// or a reader with an owner level has it. A consumer should use its
    /// [`Checkpointer`](crate::Checkpointer) instead, which is fenced once it has been evicted.
    pub async fn checkpoint(
        &self,
        hub: &Hub,
        group: &str,
        next_offsets: impl IntoIterator<Item = (PartitionId, Offset)>,
    ) -> Result<()> {
        self.checkpoint_under(BTreeMap::new(), hub, group, next_offsets).await
    }

    pub(crate) async fn checkpoint_under(
        &self,
        epochs: BTreeMap<PartitionId, u64>,
        hub: &Hub,
        group: &str,
        next_offsets: impl IntoIterator<Item = (PartitionId, Offset)>,
    ) -> Result<()> {
        let request = v1::CheckpointRequest {
            hub: hub.name.to_string(),
            hub_id: Some(hub.id.0),
            group: group.to_owned(),
            next_offsets: next_offsets.into_iter().collect(),
            epochs,
        };
        self.write(request, async |node, request| node.hubs().checkpoint(request).await).await?;
        Ok(())
    }

    /// Moves the checkpoints of `partitions`, or of all if that is empty, to `position`, and
    /// returns them. Members that own those partitions start over there.
    pub async fn reset_group(
        &self,
        hub: &Hub,
        group: &str,
        partitions: &[PartitionId],
        position: Position,
    ) -> Result<BTreeMap<PartitionId, Offset>> {
        let request = v1::ResetGroupRequest {
            hub: hub.name.to_string(),
            hub_id: Some(hub.id.0),
            group: group.to_owned(),
            partitions: partitions.to_vec(),
            position: Some(position.into()),
        };
        let reset =
            self.write(request, async |node, request| node.hubs().reset_group(request).await);
        Ok(reset.await?.next_offsets)
    }

    /// A consumer group's checkpoints, lag, members and readers.
    pub async fn group_progress(&self, hub: &str, group: &str) -> Result<GroupProgress> {
        let request = v1::GetGroupProgressRequest { hub: hub.to_owned(), group: group.to_owned() };
        let progress =
            self.read(request, async |node, request| node.hubs().get_group_progress(request).await);
        let v1::GroupProgress { group, partitions, members } = progress.await?;
        Ok(GroupProgress {
            group: to_group(group.unwrap_or_default()),
            partitions: partitions.into_iter().map(to_progress).collect(),
            members: members.into_iter().map(to_member).collect(),
        })
    }
}

fn to_group(group: v1::Group) -> Group {
    Group { name: group.name, created: from_timestamp(group.create_time.unwrap_or_default()) }
}

fn to_progress(progress: v1::PartitionProgress) -> PartitionProgress {
    PartitionProgress {
        partition: progress.partition,
        checkpoint: progress.checkpoint,
        end_offset: progress.end_offset,
        lag: progress.lag,
        lag_time: from_duration(progress.lag_time.unwrap_or_default()),
        owner: progress.owner,
        direct_readers: progress.direct_readers,
        owner_level: progress.owner_level,
    }
}

fn to_member(member: v1::GroupMember) -> GroupMember {
    GroupMember {
        id: member.id,
        name: member.name,
        joined: from_timestamp(member.join_time.unwrap_or_default()),
        heartbeat: from_timestamp(member.heartbeat_time.unwrap_or_default()),
    }
}
