//! One partition under one epoch: whether it may still be read, and its checkpoints.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use tercet_model::{Error, ErrorKind, Offset, PartitionId, Result};
use tercet_proto::v1::{CheckpointRequest, Ownership};
use tokio::sync::mpsc;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::Setup;
use super::lease::Lease;
use crate::Transaction;

/// Dropping it tells the member that the partition can be given up.
#[derive(Debug)]
pub(super) struct Tenure {
    pub setup: Arc<Setup>,
    pub ownership: Ownership,
    /// Cancelled when the handler is to get no further event.
    pub over: CancellationToken,
    lease: Arc<Lease>,
    /// The events before this offset are handled.
    marked: AtomicU64,
    saved: AtomicU64,
    handler_was_refused: AtomicBool,
    finished: mpsc::UnboundedSender<PartitionId>,
}

impl Tenure {
    pub(super) fn new(
        setup: Arc<Setup>,
        ownership: Ownership,
        lease: Arc<Lease>,
        finished: mpsc::UnboundedSender<PartitionId>,
    ) -> Self {
        Self {
            setup,
            ownership,
            over: lease.sublease(),
            lease,
            marked: ownership.checkpoint().into(),
            saved: ownership.checkpoint().into(),
            handler_was_refused: false.into(),
            finished,
        }
    }

    pub(super) fn is_over(&self) -> bool {
        self.over.is_cancelled() || self.lease.has_lapsed()
    }

    pub(super) fn mark(&self, next_offset: Offset) {
        self.marked.fetch_max(next_offset, Relaxed);
    }

    /// Saves the mark because the handler asks. It may ask only to learn that it is still the owner,
    /// so the call is made even if the mark has not moved.
    pub(super) async fn checkpoint(&self) -> Result<()> {
        self.for_handler(self.save().await)
    }

    /// Commits `transaction` together with a checkpoint at `next_offset`.
    pub(super) async fn commit(&self, transaction: Transaction, next_offset: Offset) -> Result<()> {
        let shard = self.setup.hub.group_shard();
        let outcome = transaction.commit_with(shard, self.request(next_offset)).await;
        match &outcome {
            Ok(()) => _ = self.saved.fetch_max(next_offset, Relaxed),
            Err(error) if error.kind() == ErrorKind::NotOwner => self.over.cancel(),
            Err(_) => {}
        }
        self.for_handler(outcome)
    }

    fn for_handler(&self, outcome: Result<()>) -> Result<()> {
        let is_refused = outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotOwner);
        self.handler_was_refused.fetch_or(is_refused, Relaxed);
        outcome
    }

    pub(super) fn handler_was_refused(&self) -> bool {
        self.handler_was_refused.load(Relaxed)
    }

    /// Saves the mark whenever it has moved: at intervals, and once more when `handled` says so.
    pub(super) async fn save_marks_until(&self, handled: &CancellationToken) -> Result<()> {
        loop {
            let interval = sleep(self.setup.options.checkpoint_interval);
            let is_last = handled.run_until_cancelled(interval).await.is_none();
            if self.marked.load(Relaxed) > self.saved.load(Relaxed) {
                self.save().await?;
            }
            if is_last {
                return Ok(());
            }
        }
    }

    fn request(&self, next_offset: Offset) -> CheckpointRequest {
        let Setup { hub, group, .. } = &*self.setup;
        let Ownership { partition, epoch, .. } = self.ownership;
        CheckpointRequest {
            hub: hub.name.to_string(),
            hub_id: Some(hub.id.0),
            group: group.clone(),
            next_offsets: [(partition, next_offset)].into(),
            epochs: [(partition, epoch)].into(),
        }
    }

    /// Calls may overlap, since under an epoch a checkpoint never moves back.
    async fn save(&self) -> Result<()> {
        let (Setup { client, hub, .. }, partition) = (&*self.setup, self.ownership.partition);
        let next_offset = self.marked.load(Relaxed);
        let request = self.request(next_offset);
        let saving = client.attempt(hub.group_shard(), request, async |node, request| {
            node.hubs().checkpoint(request).await
        });
        match saving.await {
            Ok(_) => {
                self.saved.fetch_max(next_offset, Relaxed);
                Ok(())
            }
            // Whether an earlier attempt got through matters only to the next owner.
            Err(failed) if failed.last.kind() == ErrorKind::NotOwner => {
                self.over.cancel();
                Err(failed.last)
            }
            // A process that was frozen in mid-call wakes up past the retry deadline.
            Err(failed) if failed.last.kind().is_transient() && self.lease.has_lapsed() => {
                let message = format!("partition {partition} is lost: {}", failed.last);
                Err(Error::new(ErrorKind::NotOwner, message))
            }
            Err(failed) => Err(failed.into_write_error()),
        }
    }
}

impl Drop for Tenure {
    fn drop(&mut self) {
        // The member may have failed already.
        _ = self.finished.send(self.ownership.partition);
    }
}
