//! A direct reader's checkpoints, fenced by its epochs.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tercet_model::{Hub, Offset, PartitionId, Result};

use crate::Client;

/// Moves the checkpoints of a consumer's group, or of `$Default`, in that consumer's name. It may
/// outlive the consumer.
#[derive(Clone, Debug)]
pub struct Checkpointer {
    client: Client,
    hub: Hub,
    group: String,
    /// Shared with the consumer, which adds the partitions as it opens them.
    epochs: Arc<Mutex<BTreeMap<PartitionId, u64>>>,
}

impl Checkpointer {
    pub(super) fn new(client: Client, hub: Hub, group: String) -> Self {
        Self { client, hub, group, epochs: Arc::default() }
    }

    pub(super) fn begin(&self, partition: PartitionId, epoch: Option<u64>) {
        if let Some(epoch) = epoch {
            // A stream that resumes after a reset is told the new epoch, but reads from the old place.
            self.epochs.lock().entry(partition).or_insert(epoch);
        }
    }

    /// Records, by partition, the offset that the group reads next.
    ///
    /// Fails with [`NotOwner`](crate::ErrorKind::NotOwner) if a member owns a partition, and for
    /// good once another reader with an owner level has taken one, or the group has been reset.
    pub async fn save(
        &self,
        next_offsets: impl IntoIterator<Item = (PartitionId, Offset)>,
    ) -> Result<()> {
        let epochs = self.epochs.lock().clone();
        self.client.checkpoint_under(epochs, &self.hub, &self.group, next_offsets).await
    }
}
