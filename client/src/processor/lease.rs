//! How long a member may take its assignment for true.

use std::time::Duration;

use parking_lot::RwLock;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

/// Runs from when the last answered call was sent. The cluster counts from when it arrived, so the
/// lease lapses before any other member gets the partitions. A lapse is final.
#[derive(Debug)]
pub(super) struct Lease {
    term: Duration,
    renewed: RwLock<Instant>,
    lapsed: CancellationToken,
}

impl Lease {
    pub(super) fn new(sent: Instant, term: Duration) -> Self {
        Self { term, renewed: RwLock::new(sent), lapsed: CancellationToken::new() }
    }

    pub(super) fn renew(&self, sent: Instant) {
        *self.renewed.write() = sent;
    }

    /// Reads the clock, because a process that was frozen may get here before any timer fires.
    pub(super) fn has_lapsed(&self) -> bool {
        let is_overdue = self.renewed.read().elapsed() >= self.term;
        if is_overdue {
            self.revoke();
        }
        is_overdue || self.lapsed.is_cancelled()
    }

    pub(super) async fn lapse(&self) {
        while !self.has_lapsed() {
            let expiry = *self.renewed.read() + self.term;
            self.lapsed.run_until_cancelled(tokio::time::sleep_until(expiry)).await;
        }
    }

    pub(super) fn revoke(&self) {
        self.lapsed.cancel();
    }

    /// A token that is cancelled with the lease, or sooner by itself.
    pub(super) fn sublease(&self) -> CancellationToken {
        self.lapsed.child_token()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[tokio::test(start_paused = true)]
    async fn a_lease_counts_from_when_a_heartbeat_was_sent_and_stays_lapsed() {
        let start = Instant::now();
        let lease = Lease::new(start, 6 * SECOND);
        let sublease = lease.sublease();
        tokio::time::sleep(5 * SECOND).await;
        lease.renew(start + 2 * SECOND);

        lease.lapse().await;
        assert_eq!(start.elapsed(), 8 * SECOND);
        lease.renew(Instant::now());
        assert!(lease.has_lapsed() && sublease.is_cancelled());
    }
}
