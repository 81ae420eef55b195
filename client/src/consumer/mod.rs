//! Reading events.
//!
//! Each shard has a [`reader`] task, whose [`cursors`] let it resume exactly where a stream broke.
//! The tasks feed a [`BatchConsumer`], and a [`Consumer`] decodes what that yields.

mod batches;
mod checkpointer;
mod cursors;
mod events;
mod reader;
mod received;

use std::collections::BTreeMap;

use tercet_model::{Offset, PartitionId, Position, Result};

pub use self::batches::BatchConsumer;
pub use self::checkpointer::Checkpointer;
pub(crate) use self::cursors::Cursors;
pub use self::events::Consumer;
pub(crate) use self::reader::Reader;
pub(crate) use self::received::unpack;
pub use self::received::{Gap, Received, ReceivedBatch, ReceivedEvent};
use crate::Client;

/// What to read. By default: every partition, from its earliest event, for ever.
///
/// A partition starts at the first of these that it has: an entry in `offsets`, a checkpoint of
/// `group`, `start`.
#[derive(Clone, Debug, Default)]
pub struct ConsumeOptions {
    /// The partitions to read. Empty means all, and without `stop_at_end` also those that are added
    /// later, from their first event.
    pub partitions: Vec<PartitionId>,
    /// By partition, the offset to read first.
    pub offsets: BTreeMap<PartitionId, Offset>,
    /// The consumer group to resume. Reading does not move it; its [`Checkpointer`] does.
    ///
    /// The consumer is then a direct reader of the group. A partition takes 5 of those, and refuses
    /// a sixth with [`LimitReached`](crate::ErrorKind::LimitReached).
    pub group: Option<String>,
    /// Where the other partitions start.
    pub start: Position,
    /// End after the events that are stored already, instead of waiting for more.
    pub stop_at_end: bool,
    /// Read the partitions alone among the direct readers of `group`, or of `$Default`. Readers with
    /// no level, a lower or the same one end with [`NotOwner`](crate::ErrorKind::NotOwner), as this
    /// one does in its turn.
    pub owner_level: Option<i64>,
    /// Read from this zone's replicas, and from the others only while they are down.
    pub zone: Option<String>,
}

impl Client {
    /// Starts reading `hub`. When this returns, every partition's start is fixed: a consumer from
    /// [`Position::Latest`] gets whatever is sent afterwards.
    pub async fn consumer(&self, hub: &str, options: ConsumeOptions) -> Result<Consumer> {
        Ok(Consumer::new(self.batch_consumer(hub, options).await?))
    }

    /// Like [`consumer`](Self::consumer), but leaves the events in their batches.
    pub async fn batch_consumer(
        &self,
        hub: &str,
        options: ConsumeOptions,
    ) -> Result<BatchConsumer> {
        BatchConsumer::start(self.clone(), self.hub(hub).await?, options).await
    }
}
