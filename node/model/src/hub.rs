use std::time::Duration;

use minicbor::{Decode, Encode};

use crate::{
    Capture, CaptureProgress, Compaction, Error, ErrorKind, GroupId, GroupName, HubId, HubName,
    MaxAge, MaxBytes, Offset, PartitionId, Result, Retention, ShardId, Throughput, Timestamp,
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
    #[n(6)]
    pub capture: Option<Capture>,
    #[n(7)]
    pub compaction: Option<Compaction>,
    #[n(8)]
    pub throughput: Option<Throughput>,
}

impl Hub {
    /// What `update` makes of it, if that is allowed.
    #[must_use]
    pub fn updated(mut self, update: HubUpdate) -> Self {
        self.retention.max_age = update.max_age.unwrap_or(self.retention.max_age);
        self.retention.max_bytes = update.max_bytes.unwrap_or(self.retention.max_bytes);
        Self {
            partition_count: update.partition_count.unwrap_or(self.partition_count),
            capture: update.capture.map_or(self.capture, Switch::on),
            compaction: update.compaction.map_or(self.compaction, Switch::on),
            throughput: update.throughput.map_or(self.throughput, Switch::on),
            ..self
        }
    }

    /// The shard that holds the members, readers and checkpoints of every group.
    pub fn group_shard(&self) -> ShardId {
        self.shards[0]
    }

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

/// The new value of a setting that can be off.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Switch<T> {
    /// Turns it off.
    #[n(0)]
    Off,
    /// Turns it on, or replaces it.
    #[n(1)]
    On(#[n(0)] T),
}

impl<T> Switch<T> {
    /// The setting, unless it is off.
    pub fn on(self) -> Option<T> {
        match self {
            Self::Off => None,
            Self::On(setting) => Some(setting),
        }
    }
}

/// Changes to a hub. Settings that are `None` stay as they are.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HubUpdate {
    /// How long events are kept.
    pub max_age: Option<MaxAge>,
    /// How many bytes each partition keeps.
    pub max_bytes: Option<MaxBytes>,
    /// Can only rise, and not in a compacted hub. Keys then choose among all partitions.
    pub partition_count: Option<u32>,
    /// Starts with the retained events that no earlier capture has written.
    pub capture: Option<Switch<Capture>>,
    /// Applies to the events already stored.
    pub compaction: Option<Switch<Compaction>>,
    /// The limit on the hub's traffic.
    pub throughput: Option<Switch<Throughput>>,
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
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct PartitionInfo {
    #[n(0)]
    pub id: PartitionId,
    /// The oldest retained event; equals `end_offset` when there is none.
    #[n(1)]
    pub first_offset: Offset,
    /// The offset that the next event will get.
    #[n(2)]
    pub end_offset: Offset,
    /// When the oldest retained event was stored.
    #[n(3)]
    pub first_time: Option<Timestamp>,
    /// When the newest retained event was stored.
    #[n(4)]
    pub last_time: Option<Timestamp>,
    /// The size of the retained batches.
    #[n(5)]
    pub bytes: u64,
    /// Present if the hub captures.
    #[n(6)]
    pub capture: Option<CaptureProgress>,
    /// Before this offset each key has one event. Present if the hub is compacted.
    #[n(7)]
    pub compacted_offset: Option<Offset>,
}

/// How far something that goes through a partition is behind its end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Lag {
    /// Retained offsets: events, unless compaction has removed some.
    #[n(0)]
    pub events: u64,
    /// The age of the oldest.
    #[n(1)]
    pub time: Duration,
}

/// Where reading starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub enum Position {
    /// At the oldest retained event.
    #[default]
    #[n(0)]
    Earliest,
    /// After the newest event.
    #[n(1)]
    Latest,
    /// At this event.
    #[n(2)]
    Offset(#[n(0)] Offset),
    /// At the first event stored at or after this time.
    #[n(3)]
    Time(#[n(0)] Timestamp),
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
