//! What reconciling has found.

use std::fmt;
use std::ops::Range;

use tercet_model::{HubName, Offset, PartitionId, SequenceNumber, ShardId};

/// A disagreement between replicas, or a lost payload, that users will notice.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Finding {
    /// A shard holds it, and the catalog had not heard of it. Described with its new name.
    Renamed(String),
    /// The catalog has it, and a shard knows that it was deleted.
    Deleted(String),
    /// A checkpoint lay this many events past the partition's end.
    EventsLost {
        hub: HubName,
        partition: PartitionId,
        events: Offset,
    },
    /// The source has let go of them, and the target never had them.
    ParcelsLost {
        source: ShardId,
        target: ShardId,
        parcels: u64,
    },
    /// The target has them, and the source never sent them.
    ParcelsForgotten {
        source: ShardId,
        target: ShardId,
        parcels: u64,
    },
    /// Their payloads are lost, as are those of the next three.
    EventsDropped {
        hub: HubName,
        partition: PartitionId,
        offsets: Range<Offset>,
    },
    MessagesDropped {
        entity: String,
        numbers: Range<SequenceNumber>,
    },
    StateDropped {
        entity: String,
        session: String,
    },
    /// Messages and events in an outbox.
    CargoDropped {
        source: ShardId,
        target: ShardId,
        items: u64,
    },
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Renamed(what) => write!(f, "{what} has lost its original name"),
            Self::Deleted(what) => write!(f, "{what} was being deleted, and is gone"),
            Self::EventsLost { hub, partition, events } => write!(
                f,
                "partition {partition} of hub {hub} has lost at least its last {events} events; \
                 checkpoints past its end go back to it"
            ),
            Self::ParcelsLost { source, target, parcels } => write!(
                f,
                "{parcels} batches that shard {source} forwarded or sent in transactions to shard \
                 {target} are lost"
            ),
            Self::ParcelsForgotten { source, target, parcels } => write!(
                f,
                "{parcels} batches that shard {source} forwarded or sent in transactions to shard \
                 {target} may arrive again"
            ),
            Self::EventsDropped { hub, partition, offsets } => write!(
                f,
                "partition {partition} of hub {hub} has lost the events at offsets {} to {}",
                offsets.start,
                offsets.end - 1
            ),
            Self::MessagesDropped { entity, numbers } => {
                write!(f, "{entity} has lost messages {} to {}", numbers.start, numbers.end - 1)
            }
            Self::StateDropped { entity, session } => {
                write!(f, "{entity} has lost the state of session {session:?}")
            }
            Self::CargoDropped { source, target, items } => write!(
                f,
                "{items} messages or events on their way from shard {source} to shard {target} are \
                 lost, unless they had arrived"
            ),
        }
    }
}
