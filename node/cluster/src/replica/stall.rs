//! Notices when the disk takes too long over the log's writes. Such a replica should not lead: it
//! can commit through its followers for a while, but it reads from that disk too.

use std::convert::Infallible;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use super::Replica;

const ROUND: Duration = Duration::from_millis(500);
const STALLED_AFTER: Duration = Duration::from_secs(1);
/// A stall is over after this many prompt writes in a row.
const PROOFS: u32 = 10;

impl Replica {
    pub(crate) fn is_stalled(&self) -> bool {
        self.is_stalled.load(Ordering::Acquire)
    }

    pub(super) async fn watch_the_disk(&self) -> Infallible {
        let (log, shard) = (self.store.log(), self.shard);
        let mut checked = log.last();
        loop {
            sleep(ROUND).await;
            let is_idle = std::mem::replace(&mut checked, log.last()) == checked;
            if is_idle || timeout(STALLED_AFTER, self.synced()).await.is_ok() {
                continue;
            }
            tracing::warn!(%shard, "the disk has stalled; this node will not lead meanwhile");
            self.is_stalled.store(true, Ordering::Release);
            self.await_recovery().await;
            self.is_stalled.store(false, Ordering::Release);
            tracing::info!(%shard, "the disk has recovered");
        }
    }

    /// Writes for the sake of it, since the shard may be idle.
    async fn await_recovery(&self) {
        let mut proofs = 0;
        while proofs < PROOFS {
            self.synced().await;
            sleep(ROUND).await;
            self.store.log().repeat_mark();
            let is_prompt = timeout(STALLED_AFTER / 2, self.synced()).await.is_ok();
            proofs = if is_prompt { proofs + 1 } else { 0 };
        }
    }

    /// A sync that fails stops the replica by other ways.
    async fn synced(&self) {
        let (sender, receiver) = oneshot::channel();
        self.store.log().when_synced(|_| _ = sender.send(()));
        _ = receiver.await;
    }
}
