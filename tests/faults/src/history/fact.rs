//! The vocabulary of a history.

use std::fmt;

use itertools::chain;
use tercet_client::{NodeId, PartitionId, SequenceNumber, partition_of};

use super::OperationId;
use crate::item::Item;
use crate::layout::{Key, PARTITIONS, Place};

/// One thing that an operation tried to do, or found.
#[derive(Clone, Debug)]
pub(crate) enum Fact {
    /// Sends an item. It follows the earlier ones of its `lane`.
    Put { place: Place, item: Item, lane: Option<Lane> },
    /// Finds an item.
    Saw { place: Place, item: Item, at: Position, by: Witness },
    /// Finds every item that `by` can show of `place`.
    Survey { place: Place, by: Witness },
    /// Is granted a resource. Later grants have higher fences.
    Acquire { resource: Resource, fence: u64 },
    /// Needs what an earlier operation was granted.
    Use { grant: OperationId, effect: Effect },
    /// Raises a register.
    Write { register: Register, value: u64 },
    /// Reads a register, which begins at zero.
    Read { register: Register, value: u64 },
    /// No fault excuses a standstill while the operation lasts.
    Calm,
    /// For people.
    Note(#[expect(dead_code, reason = "shown by Debug")] Box<str>),
    /// The node that served a read, for people too.
    From(#[expect(dead_code, reason = "shown by Debug")] NodeId),
}

/// The items with one key that one producer or sender sends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Lane {
    /// The operation that made the producer or sender.
    pub producer: OperationId,
    pub key: Key,
}

/// A partition, and an offset or a sequence number.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Position(pub PartitionId, pub u64);

impl Position {
    pub(crate) fn of_message(number: SequenceNumber) -> Self {
        Self(partition_of(number), number)
    }
}

impl fmt::Debug for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.0, self.1)
    }
}

/// How an item was found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Witness {
    /// The answer to its send.
    Receipt,
    /// A consumer that follows the hub from its start.
    Reader,
    /// A member of the group, under this grant of the partition.
    Member(OperationId),
    /// A receiver.
    Delivery,
    /// A survey of one zone's replicas.
    Replica,
    /// A survey of the capture files.
    Capture,
    /// A survey of what is left in a queue or subscription.
    Leftover,
    /// The same survey, among the dead letters.
    DeadLetter,
}

/// What has one holder at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Resource {
    Message(Place, Item),
    Session(Key),
    Partition(PartitionId),
}

/// What using a grant does to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    Keep,
    Renew,
    GiveBack,
    /// Gives a session back, and succeeds even if it is lost.
    Close,
    Complete,
    DeadLetter,
}

impl Effect {
    pub(crate) fn ends_grant(self) -> bool {
        !matches!(self, Self::Keep | Self::Renew)
    }

    /// Whether the message is never delivered again.
    pub(crate) fn is_final(self) -> bool {
        matches!(self, Self::Complete | Self::DeadLetter)
    }
}

/// A number in the cluster that never falls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Register {
    Checkpoint(PartitionId),
    /// Holds the number of the operation that set it.
    SessionState(Key),
}

/// A part of the workload that must not stand still.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Flow {
    Items(Place, Witness, PartitionId),
    Checkpoints(PartitionId),
}

impl Flow {
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        let stages = chain!(
            Place::TARGETS.map(|place| (place, Witness::Receipt)),
            Place::HUBS.map(|place| (place, Witness::Reader)),
            Place::INBOXES.map(|place| (place, Witness::Delivery)),
        );
        let items = stages
            .flat_map(|(place, by)| (0..PARTITIONS).map(move |id| Self::Items(place, by, id)));
        items.chain((0..PARTITIONS).map(Self::Checkpoints))
    }

    /// The one that moves when `fact` is acknowledged.
    pub(crate) fn of(fact: &Fact) -> Option<Self> {
        use Witness::{Delivery, Reader, Receipt};
        match *fact {
            Fact::Saw { place, at, by: by @ (Receipt | Reader | Delivery), .. } => {
                Some(Self::Items(place, by, at.0))
            }
            Fact::Write { register: Register::Checkpoint(id), .. } => Some(Self::Checkpoints(id)),
            _ => None,
        }
    }
}
