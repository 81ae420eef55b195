//! Bounds the memory that deliveries take while they wait for their readers.
//!
//! Only so many are full-sized at once. Past that, readers get small ones, and none waits for another.

use std::sync::Arc;

use bytes::Bytes;
use tercet_model::limits::MAX_BATCH_BYTES;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const FULL_READS_PER_NODE: usize = 48;
const SMALL_READ_BYTES: u64 = 128 << 10;

/// One permit for each full-sized delivery that has yet to leave the node.
pub(crate) struct FullReads(Arc<Semaphore>);

impl Default for FullReads {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(FULL_READS_PER_NODE)))
    }
}

impl FullReads {
    pub(crate) fn are_plenty(&self) -> bool {
        self.0.available_permits() > FULL_READS_PER_NODE / 2
    }

    pub(crate) fn allow(&self) -> Allowance {
        Allowance(Arc::clone(&self.0).try_acquire_owned().ok().map(Arc::new))
    }
}

/// The room for one delivery.
#[derive(Clone)]
pub(crate) struct Allowance(Option<Arc<OwnedSemaphorePermit>>);

impl Allowance {
    pub(crate) fn is_full(&self) -> bool {
        self.0.is_some()
    }

    pub(crate) fn max_bytes(&self) -> u64 {
        if self.0.is_some() { MAX_BATCH_BYTES as u64 } else { SMALL_READ_BYTES }
    }

    /// Gives back what a delivery of `bytes` does not need.
    pub(crate) fn shrink_to(self, bytes: u64) -> Self {
        Self(self.0.filter(|_| bytes > SMALL_READ_BYTES))
    }

    /// Makes `bytes` count against it until the transport drops them.
    pub(crate) fn cover(&self, bytes: Bytes) -> Bytes {
        match self.0 {
            Some(_) => Bytes::from_owner(Counted { bytes, _allowance: self.clone() }),
            None => bytes,
        }
    }
}

struct Counted {
    bytes: Bytes,
    _allowance: Allowance,
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}
