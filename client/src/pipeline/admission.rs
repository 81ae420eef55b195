//! What a batch needs before it enters a pipeline: a partition, room, and no failure before it.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use tercet_model::limits::MAX_PARTITIONS;
use tercet_model::{Error, PartitionId};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Unacknowledged bytes per shard: enough to keep its disks busy, and half of what it admits.
pub(crate) const SHARD_WINDOW_BYTES: usize = 8 << 20;

/// What a batch takes up of its partition's window, its shard's, and a throttled hub's.
pub(crate) type Room = [Option<OwnedSemaphorePermit>; 3];

/// How much of something may be unacknowledged.
#[derive(Clone, Debug)]
pub(crate) struct Space(Arc<Semaphore>);

impl Space {
    pub(crate) fn new(amount: usize) -> Self {
        Self(Arc::new(Semaphore::new(amount)))
    }

    pub(crate) async fn take(&self, amount: usize) -> OwnedSemaphorePermit {
        self.0.clone().acquire_many_owned(amount as u32).await.expect("it is never closed")
    }
}

/// Chooses for batches that may go to any partition.
#[derive(Debug)]
pub(crate) struct Turns(AtomicU32);

impl Turns {
    pub(crate) fn new() -> Self {
        // Short-lived producers would otherwise all fill partition 0.
        Self(rand::random_range(0..MAX_PARTITIONS).into())
    }

    pub(crate) fn next(&self, partition_count: u32) -> PartitionId {
        self.0.fetch_add(1, Relaxed) % partition_count
    }
}

/// Batches of which none is sent once one has finally failed, so that nothing overtakes it.
#[derive(Debug, Default)]
pub(crate) struct Chain {
    failure: OnceLock<Error>,
    is_failure_known: AtomicBool,
}

impl Chain {
    pub(super) fn fail(&self, error: &Error) {
        self.failure.get_or_init(|| error.clone());
    }

    pub(super) fn failure(&self) -> Option<&Error> {
        self.failure.get()
    }

    pub(super) fn acknowledge_failure(&self) {
        self.is_failure_known.store(true, Relaxed);
    }

    /// Whether it has failed, and the program has been told.
    pub(crate) fn is_failure_known(&self) -> bool {
        self.is_failure_known.load(Relaxed)
    }
}
