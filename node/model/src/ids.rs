use std::fmt;

use minicbor::{Decode, Encode};

/// A partition's number within its hub, from 0.
pub type PartitionId = u32;

/// An event's position within its partition, from 0.
pub type Offset = u64;

/// A message's number within its queue or topic, from 1. The top 16 bits are its partition.
pub type SequenceNumber = u64;

const PARTITION_SHIFT: u32 = 48;

/// The partition that holds the message with this number.
pub fn partition_of(sequence_number: SequenceNumber) -> PartitionId {
    (sequence_number >> PARTITION_SHIFT) as PartitionId
}

/// The number of a partition's first message.
pub fn first_sequence_number(partition: PartitionId) -> SequenceNumber {
    (u64::from(partition) << PARTITION_SHIFT) + 1
}

macro_rules! id {
    ($(#[$doc:meta])* $name:ident($int:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
        #[cbor(transparent)]
        pub struct $name(pub $int);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

id! {
    /// A node, as numbered by its configuration. Never reused within its cluster.
    NodeId(u32)
}

id! {
    /// A Raft group.
    ShardId(u32)
}

id! {
    /// A hub. Never reused, so a hub that is created again inherits nothing.
    HubId(u64)
}

id! {
    /// A consumer group. Never reused within its hub.
    GroupId(u64)
}

id! {
    /// A queue, topic or subscription. Never reused.
    EntityId(u64)
}

id! {
    /// A lock on messages or on a session. Within a partition, later locks have higher ids.
    LockId(u64)
}

impl ShardId {
    /// The group that holds the catalog.
    pub const CATALOG: Self = Self(0);
}
