//! What reconciling has found.

use std::fmt;

use tercet_model::{HubName, Offset, PartitionId, ShardId};

/// A disagreement between replicas that users will notice.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Finding {
    /// A shard holds it, and the catalog had not heard of it. Described with its new name.
    Renamed(String),
    /// The catalog has it, and a shard knows that it was deleted.
    Deleted(String),
    /// A checkpoint lay this many events past the partition's end.
    EventsLost { hub: HubName, partition: PartitionId, events: Offset },
    /// The source has let go of them, and the target never had them.
    ParcelsLost { source: ShardId, target: ShardId, parcels: u64 },
    /// The target has them, and the source never sent them.
    ParcelsForgotten { source: ShardId, target: ShardId, parcels: u64 },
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
        }
    }
}
