//! Bounds the memory that proposals take between their arrival and their outcome.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tercet_model::{Error, ErrorKind, Result};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Enough to keep three disks busy; more would only lengthen the queue.
const ADMITTED_BYTES: usize = 16 << 20;
const WAITING_BYTES: usize = 16 << 20;
/// What a proposal takes besides its command and payload.
const OVERHEAD: usize = 2 << 10;
/// A caller that waits may have a connection's worth of further requests behind it.
const MIN_WAITING_COST: u32 = 16 << 10;

/// An entity's callers take this one by one, and only its holder queues for admission.
type Turnstile = tokio::sync::Mutex<()>;

/// Callers wait while it is full, and are refused while too many do. Entities take turns, so one that
/// floods delays another by one batch.
pub(super) struct Admission {
    admitted: Arc<Semaphore>,
    waiting: Semaphore,
    /// Further room, for the callers of entities that have nobody else waiting.
    waiting_alone: Semaphore,
    turnstiles: Mutex<HashMap<Option<u64>, Weak<Turnstile>>>,
}

impl Admission {
    pub(super) fn new() -> Self {
        Self {
            admitted: Arc::new(Semaphore::new(ADMITTED_BYTES)),
            waiting: Semaphore::new(WAITING_BYTES),
            waiting_alone: Semaphore::new(WAITING_BYTES / 4),
            turnstiles: Mutex::default(),
        }
    }

    pub(super) async fn admit(
        &self,
        owner: Option<u64>,
        len: usize,
    ) -> Result<OwnedSemaphorePermit> {
        let cost = (len + OVERHEAD).min(ADMITTED_BYTES) as u32;
        // Fails while anyone is queued.
        if let Ok(admitted) = Arc::clone(&self.admitted).try_acquire_many_owned(cost) {
            return Ok(admitted);
        }
        let turnstile = self.turnstile(owner);
        let is_alone = Arc::strong_count(&turnstile) == 1;
        let mut rooms = [&self.waiting].into_iter().chain(is_alone.then_some(&self.waiting_alone));
        let _waiting = rooms
            .find_map(|room| room.try_acquire_many(cost.max(MIN_WAITING_COST)).ok())
            .ok_or_else(|| {
                Error::new(ErrorKind::Busy, "too many writes are waiting; retry shortly")
            })?;
        let _turn = turnstile.lock().await;
        let admitted = Arc::clone(&self.admitted).acquire_many_owned(cost).await;
        Ok(admitted.expect("the semaphore is never closed"))
    }

    /// Waits until all that is admitted has its outcome. Later callers wait for the permit.
    pub(super) async fn take_all(&self) -> OwnedSemaphorePermit {
        let all = Arc::clone(&self.admitted).acquire_many_owned(ADMITTED_BYTES as u32).await;
        all.expect("the semaphore is never closed")
    }

    pub(super) fn is_idle(&self) -> bool {
        self.admitted.available_permits() == ADMITTED_BYTES
    }

    fn turnstile(&self, owner: Option<u64>) -> Arc<Turnstile> {
        let mut turnstiles = self.turnstiles.lock();
        turnstiles.get(&owner).and_then(Weak::upgrade).unwrap_or_else(|| {
            turnstiles.retain(|_, turnstile| turnstile.strong_count() > 0);
            let turnstile = Arc::default();
            turnstiles.insert(owner, Arc::downgrade(&turnstile));
            turnstile
        })
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_flood_waits_and_is_then_refused_but_another_hub_goes_second() {
        const LEN: usize = (1 << 20) - OVERHEAD;
        let (admission, noisy, quiet) = (Admission::new(), Some(1), Some(2));
        let mut admitted = Vec::new();
        for _ in 0..16 {
            admitted.push(admission.admit(noisy, LEN).await.unwrap());
        }
        let mut waiting: Vec<_> = (0..16).map(|_| Box::pin(admission.admit(noisy, LEN))).collect();
        assert!(waiting.iter_mut().all(|waiter| waiter.now_or_never().is_none()));
        assert_eq!(admission.admit(noisy, 1).await.unwrap_err().kind(), ErrorKind::Busy);
        let mut other = Box::pin(admission.admit(quiet, LEN));
        assert!(other.as_mut().now_or_never().is_none());

        admitted.truncate(14);
        admitted.push(waiting.remove(0).await.unwrap());
        assert!(waiting.iter_mut().all(|waiter| waiter.now_or_never().is_none()));
        assert!(other.now_or_never().unwrap().is_ok());
    }
}
