//! Bounds the memory that proposals take between their arrival and their outcome.

use std::sync::Arc;

use tercet_model::{Error, ErrorKind, Result};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Enough to keep three disks busy; more would only lengthen the queue.
const ADMITTED_BYTES: usize = 16 << 20;
const WAITING_BYTES: usize = 16 << 20;
/// What a proposal takes besides its payload.
const OVERHEAD: usize = 2 << 10;
/// A caller that waits may have a connection's worth of further requests behind it.
const MIN_WAITING_COST: usize = 16 << 10;

/// Admits in the order of arrival. Callers wait while it is full, and are refused while too many do.
pub(super) struct Admission {
    admitted: Arc<Semaphore>,
    waiting: Semaphore,
}

impl Admission {
    pub(super) fn new() -> Self {
        Self {
            admitted: Arc::new(Semaphore::new(ADMITTED_BYTES)),
            waiting: Semaphore::new(WAITING_BYTES),
        }
    }

    pub(super) async fn admit(&self, payload_len: usize) -> Result<OwnedSemaphorePermit> {
        let cost = (payload_len + OVERHEAD).min(ADMITTED_BYTES);
        let Ok(_waiting) = self.waiting.try_acquire_many(cost.max(MIN_WAITING_COST) as u32) else {
            return Err(Error::new(ErrorKind::Busy, "too many writes are waiting; retry shortly"));
        };
        let admitted = Arc::clone(&self.admitted).acquire_many_owned(cost as u32).await;
        Ok(admitted.expect("the semaphore is never closed"))
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_flood_first_waits_and_is_then_refused() {
        const LEN: usize = (1 << 20) - OVERHEAD;
        let admission = Admission::new();
        let mut admitted = Vec::new();
        for _ in 0..16 {
            admitted.push(admission.admit(LEN).await.unwrap());
        }
        let mut waiting: Vec<_> = (0..16).map(|_| Box::pin(admission.admit(LEN))).collect();
        assert!(waiting.iter_mut().all(|waiter| waiter.now_or_never().is_none()));
        assert_eq!(admission.admit(1).await.unwrap_err().kind(), ErrorKind::Busy);

        admitted.pop();
        assert!(waiting.remove(0).await.is_ok());
    }
}
