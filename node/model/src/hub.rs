use minicbor::{Decode, Encode};

use crate::{
    Error, ErrorKind, GroupId, GroupName, HubId, HubName, Offset, PartitionId, Result, Retention,
    ShardId, Timestamp,
};

/// A hub's settings and placement.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Hub {
    #[n(0)]
    pub id: HubId,
    #[n(1)]
    pub name: HubName,
    #[n(2)]
    pub partition_count: u32,
    #[n(3)]
    pub retention: Retention,
    #[n(4)]
    pub created: Timestamp,
    /// The shards over which the partitions are dealt; see [`shard_of`].
    #[n(5)]
    pub shards: Vec<ShardId>,
}

impl Hub {
    /// The shard that holds `partition`, if the hub has such a partition.
    pub fn shard_of(&self, partition: PartitionId) -> Result<ShardId> {
        if partition >= self.partition_count {
            let (name, last) = (&self.name, self.partition_count - 1);
            let message = format!("hub {name} has no partition {partition}; it has 0 to {last}");
            return Err(Error::new(ErrorKind::PartitionNotFound, message));
        }
        Ok(shard_of(&self.shards, partition))
    }

    /// The shards that hold any of the partitions.
    pub fn used_shards(&self) -> impl Iterator<Item = ShardId> {
        self.shards.iter().copied().take(self.partition_count as usize)
    }

    /// The partitions that `shard` holds.
    pub fn partitions_on(&self, shard: ShardId) -> impl Iterator<Item = PartitionId> {
        (0..self.partition_count).filter(move |&id| shard_of(&self.shards, id) == shard)
    }
}

/// Which of a hub's `shards` holds `partition`.
pub fn shard_of(shards: &[ShardId], partition: PartitionId) -> ShardId {
    shards[partition as usize % shards.len()]
}

/// A consumer group.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Group {
    #[n(0)]
    pub id: GroupId,
    #[n(1)]
    pub name: GroupName,
    #[n(2)]
    pub created: Timestamp,
}

/// What a partition holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PartitionInfo {
    pub id: PartitionId,
    /// The oldest retained event; equals `end_offset` when there is none.
    pub first_offset: Offset,
    /// The offset that the next event will get.
    pub end_offset: Offset,
    /// When the oldest retained event was stored.
    pub first_time: Option<Timestamp>,
    /// When the newest retained event was stored.
    pub last_time: Option<Timestamp>,
    /// The size of the retained batches.
    pub bytes: u64,
}

/// Where reading starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Position {
    /// At the oldest retained event.
    #[default]
    Earliest,
    /// After the newest event.
    Latest,
    /// At this event.
    Offset(Offset),
    /// At the first event stored at or after this time.
    Time(Timestamp),
}

/// What lets a partition recognise a batch that is sent again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct ProducerSequence {
    #[n(0)]
    pub producer: u64,
    /// Rises with each new batch.
    #[n(1)]
    pub sequence: u64,
    /// A batch that must have been stored before this one.
    #[n(2)]
    pub previous: Option<u64>,
}

/// Where and when a batch was stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Receipt {
    #[n(0)]
    pub partition: PartitionId,
    #[n(1)]
    pub first_offset: Offset,
    #[n(2)]
    pub event_count: u32,
    #[n(3)]
    pub enqueued: Timestamp,
}
