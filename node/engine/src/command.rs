//! What goes into the engine and what comes out.

use minicbor::{Decode, Encode};
use tercet_model::{
    Capture, Compaction, Entity, EntityId, Error, Group, GroupId, Hub, HubId, HubName, LockId,
    Offset, PartitionId, Policy, ProducerSequence, Receipt, Retention, SessionLock, ShardId,
    Timestamp,
};

use crate::bodies::Layout;
use crate::catalog::entities;
use crate::hubs::{KafkaBatch, capture, compaction};
use crate::map::Map;
use crate::transaction::Transaction;
use crate::{blobs, catalog, groups, kafka, outbox, queues};

/// What the leader and the log add to a command.
#[derive(Clone, Copy, Debug)]
pub struct Stamp {
    /// The entry's index, by which its payload is known.
    pub index: u64,
    /// That of the leader which made the entry.
    pub term: u64,
    pub now: Timestamp,
    /// That of the rules under which it was made. A replica that replays it later must do the same as
    /// those that applied it then.
    pub version: u32,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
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
    #[n(8)]
    Entities(#[n(0)] Box<entities::Command>),
    #[n(9)]
    Queue(#[n(0)] queues::Command),
    #[n(10)]
    Transact(#[n(0)] Transaction),
    /// On a parcel's target shard.
    #[n(11)]
    Deliver(#[n(0)] outbox::Delivery),
    /// On its source shard.
    #[n(12)]
    Delivered(#[n(0)] outbox::Report),
    /// Moves what lives of a bundle from the payload that it `replaces` into the entry's.
    #[n(13)]
    Repack {
        #[n(0)]
        bundle: u64,
        #[n(1)]
        replaces: u64,
        #[n(2)]
        layout: Layout,
    },
    /// In the catalog: replaces the map with its next version.
    #[n(20)]
    Redraw(#[n(0)] Box<Map>),
    #[n(21)]
    Access(#[n(0)] Box<catalog::access::Command>),
    #[n(30)]
    Blob(#[n(0)] Box<blobs::Command>),
    #[n(40)]
    Kafka(#[n(0)] Box<kafka::Command>),
    #[n(60)]
    Note(#[n(0)] catalog::notes::Command),
}

impl Command {
    /// The id of the hub, queue or topic whose traffic its payload is.
    pub fn payload_owner(&self) -> Option<u64> {
        match *self {
            Self::Append(Append { hub, .. }) | Self::Compact(hub, ..) => Some(hub.0),
            Self::Queue(queues::Command { queue, .. }) => Some(queue.entity.0),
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
    #[n(7)]
    pub kafka: Option<KafkaBatch>,
    /// Of the payload, if its producer might give the same number to other events.
    #[n(8)]
    pub checksum: Option<u32>,
}

/// The protocol in whose form a batch arrived, and is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum Encoding {
    /// A `tercet.v1.EventBatch` or `MessageBatch`.
    #[n(0)]
    Native,
    /// AMQP 1.0 messages, each behind a tag and a length as in a native batch.
    #[n(1)]
    Amqp,
    /// One of Kafka's record batches. Only hubs hold these.
    #[n(2)]
    Kafka,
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
    #[n(3)]
    Entity(#[n(0)] queues::Intent),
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
    #[n(4)]
    Entity(#[n(0)] Box<Entity>),
    #[n(5)]
    Sent(#[n(0)] queues::Sent),
    #[n(6)]
    Locked(#[n(0)] queues::Locked),
    #[n(7)]
    Settled(#[n(0)] queues::Settled),
    #[n(8)]
    Session(#[n(0)] SessionLock),
    #[n(9)]
    Purged(#[n(0)] queues::Purged),
    /// For each shard, the number of the last parcel that a transaction has posted.
    #[n(10)]
    Posted(#[n(0)] Vec<(ShardId, u64)>),
    /// What was asked for has not been done, but something else has changed.
    #[n(11)]
    Refused(#[n(0)] Error),
    #[n(12)]
    Policy(#[n(0)] Box<Policy>),
    #[n(30)]
    Blob(#[n(0)] Box<blobs::Outcome<blobs::Found>>),
    /// When the coordinator of a Kafka group has agreed, or else why not.
    #[n(40)]
    Coordinated(#[n(0)] Result<Timestamp, kafka::Objection>),
    /// A message's new receipt, and when it becomes visible.
    #[n(60)]
    Revised(#[n(0)] LockId, #[n(1)] Timestamp),
}

/// Something that a reader may be waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub enum Effect {
    /// The partition has new events, or has been deleted.
    #[n(0)]
    PartitionChanged(#[n(0)] HubId, #[n(1)] PartitionId),
    /// In the catalog: the hub has new settings.
    #[n(1)]
    HubChanged(#[n(0)] HubId),
    /// The member or direct reader with this id has gained or lost something.
    #[n(2)]
    PlaceChanged(#[n(0)] HubId, #[n(1)] u64),
    /// The entity has active messages or a free session, or other settings, or has been deleted.
    #[n(3)]
    QueueChanged(#[n(0)] EntityId),
    /// Something has happened in the session that has this lock.
    #[n(4)]
    SessionChanged(#[n(0)] EntityId, #[n(1)] LockId),
    /// There is a new [`Task`](crate::Task).
    #[n(5)]
    TaskBegun,
    /// A parcel from this shard has been dealt with.
    #[n(6)]
    ParcelArrived(#[n(0)] ShardId),
    /// In the catalog: there is a new [`Map`].
    #[n(7)]
    Redrawn,
    /// In the catalog: a policy or a publisher's standing has changed.
    #[n(8)]
    AccessChanged,
    /// Made by [`Self::kafka_group_changed`].
    #[n(40)]
    KafkaGroupChanged(#[n(0)] u32),
}
