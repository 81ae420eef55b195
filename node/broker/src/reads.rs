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
#[derive(Clone, Default)]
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

/// Lets the parts of one answer share as few allowances as their sizes take.
#[derive(Default)]
pub(crate) struct Packing {
    open: Allowance,
    bytes: u64,
}

impl Packing {
    /// Takes the part's `own` only if the one before it has no room for `bytes`.
    pub(crate) fn add(&mut self, own: Allowance, bytes: u64) -> Allowance {
        if self.bytes + bytes > self.open.max_bytes() {
            *self = Self { open: own, bytes: 0 };
        }
        self.bytes += bytes;
        self.open.clone()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_small_parts_count_by_their_sum() {
        let permits_for = |parts, bytes| {
            let (reads, mut packing) = (FullReads::default(), Packing::default());
            let _held = Vec::from_iter((0..parts).map(|_| packing.add(reads.allow(), bytes)));
            FULL_READS_PER_NODE - reads.0.available_permits()
        };
        assert_eq!(
            [permits_for(100, 1000), permits_for(1000, 1000), permits_for(64, 120_000)],
            [0, 1, 8]
        );
    }
}
