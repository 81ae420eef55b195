//! What goes into the engine and what comes out.

use minicbor::{Decode, Encode};
use tercet_model::{
    Capture, Compaction, Group, GroupId, Hub, HubId, HubName, Offset, PartitionId,
    ProducerSequence, Receipt, Retention, Timestamp,
};

use crate::hubs::{capture, compaction};
use crate::{catalog, groups};

/// What the leader and the log add to a command.
#[derive(Clone, Copy, Debug)]
pub struct Stamp {
    /// The entry's index, by which its payload is known.
    pub index: u64,
    pub now: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Command {
    #[n(0)]
    Catalog(#[n(0)] catalog::Command),
    /// Brings a shard in line with the catalog. Ignored unless `sequence` is new to the shard.
    #[n(1)]
    Fulfil {
        #[n(0)]
        sequence: u64,
        #[n(1)]
        intent: Intent,
    },
    #[n(2)]
    Append(#[n(0)] Append),
    /// [`groups::Action::Checkpoint`], as the logs of version 1 hold it.
    #[n(3)]
    FirstCheckpoint {
        #[n(0)]
        hub: HubId,
        #[n(1)]
        group: GroupId,
        #[n(2)]
        next_offsets: Vec<(PartitionId, Offset)>,
    },
    /// Fires the timers that are due.
    #[n(4)]
    Tick,
    #[n(5)]
    Group(#[n(0)] groups::Command),
    #[n(6)]
    Capture(#[n(0)] HubId, #[n(1)] PartitionId, #[n(2)] capture::Step),
    #[n(7)]
    Compact(#[n(0)] HubId, #[n(1)] PartitionId, #[n(2)] compaction::Step),
}

impl Command {
    /// The hub whose traffic it is, if it may carry a payload.
    pub fn payload_hub(&self) -> Option<HubId> {
        match *self {
            Self::Append(Append { hub, .. }) | Self::Compact(hub, ..) => Some(hub),
            _ => None,
        }
    }
}

/// Adds the entry's payload, a batch of events, to a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Append {
    #[n(0)]
    pub hub: HubId,
    #[n(1)]
    pub partition: PartitionId,
    #[n(2)]
    pub encoding: Encoding,
    /// At least 1.
    #[n(3)]
    pub event_count: u32,
    #[n(4)]
    pub len: u32,
    #[n(5)]
    pub producer: Option<ProducerSequence>,
    /// If a node chose the partition, among how many. Refused once the hub has more.
    #[n(6)]
    pub chosen_among: Option<u32>,
}

/// The protocol in whose form a batch arrived, and is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum Encoding {
    /// A `tercet.v1.EventBatch`.
    #[n(0)]
    Native,
}

/// A change that the catalog has decided and a shard must make.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Intent {
    /// Creates those of the partitions that are missing, and gives all the settings.
    #[n(0)]
    ConfigureHub {
        #[n(0)]
        hub: HubId,
        #[n(1)]
        partitions: Vec<PartitionId>,
        #[n(2)]
        retention: Retention,
        /// On all shards together.
        #[n(3)]
        #[cbor(default)]
        partition_count: u32,
        #[n(4)]
        capture: Option<(HubName, Capture)>,
        #[n(5)]
        compaction: Option<Compaction>,
    },
    #[n(1)]
    DeleteHub(#[n(0)] HubId),
    #[n(2)]
    DeleteGroup(#[n(0)] HubId, #[n(1)] GroupId),
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Reply {
    #[n(0)]
    Done,
    #[n(1)]
    Hub(#[n(0)] Hub),
    #[n(2)]
    Group(#[n(0)] Group),
    #[n(3)]
    Appended(#[n(0)] Receipt),
}

/// Something that a reader may be waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    /// The partition has new events, or has been deleted.
    PartitionChanged(HubId, PartitionId),
    /// In the catalog: the hub has new settings.
    HubChanged(HubId),
    /// The member or direct reader with this id has gained or lost something.
    PlaceChanged(HubId, u64),
}
