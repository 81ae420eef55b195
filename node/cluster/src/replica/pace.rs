//! As a leader, holds senders back while a follower is far behind, so that its catching up ends.

mod governor;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use openraft::LogIdOptionExt;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout_at};

use self::governor::{Governor, Observation, Standing};
use super::Replica;
use crate::raft::{LogId, Metrics, ReplicaId};

const ROUND: Duration = Duration::from_secs(1);
/// A follower is current if it has what was committed this long ago.
const CURRENT_WITHIN: Duration = Duration::from_millis(200);
/// A follower is far behind once it lacks this part of the log that is kept for it.
const FAR_DIVISOR: u64 = 4;
/// About what an entry takes on its way besides its payload.
const ENTRY_OVERHEAD: u64 = 128;
/// Spares small batches a timer each.
const BURST: Duration = Duration::from_millis(10);

/// The bytes that enter the log, and those that reach each follower, since the last round.
#[derive(Default)]
pub(crate) struct Pace {
    admitted: AtomicU64,
    delivered: Mutex<BTreeMap<ReplicaId, u64>>,
    /// In bytes a second; 0 for none.
    limit: AtomicU64,
    next_turn: tokio::sync::Mutex<Option<Instant>>,
    waivers: watch::Sender<usize>,
}

/// While it lasts, batches pass at once and later ones do not pay for them.
pub(crate) struct Waiver<'a>(&'a Pace);

impl Drop for Waiver<'_> {
    fn drop(&mut self) {
        self.0.waivers.send_modify(|count| *count -= 1);
    }
}

impl Pace {
    /// Waits until a batch may enter the log. Callers go in order.
    pub(crate) async fn admit(&self, payload_len: usize) {
        let (bytes, limit) = (payload_len as u64 + ENTRY_OVERHEAD, self.limit.load(Relaxed));
        if limit > 0 {
            let (mut next_turn, now) = (self.next_turn.lock().await, Instant::now());
            let mut turn = next_turn.filter(|&turn| turn + BURST > now).unwrap_or(now);
            if turn > now && timeout_at(turn, self.waived()).await.is_ok() {
                turn = now;
            }
            *next_turn = Some(turn + Duration::from_secs_f64(bytes as f64 / limit as f64));
        }
        self.admitted.fetch_add(bytes, Relaxed);
    }

    pub(crate) fn waive(&self) -> Waiver<'_> {
        self.waivers.send_modify(|count| *count += 1);
        Waiver(self)
    }

    async fn waived(&self) {
        _ = self.waivers.subscribe().wait_for(|&count| count > 0).await;
    }

    /// Counts the bytes of entries and snapshots that `follower` has taken.
    pub(crate) fn meter(self: &Arc<Self>, follower: ReplicaId) -> impl Fn(usize) + use<> {
        let pace = Arc::clone(self);
        move |bytes| *pace.delivered.lock().entry(follower).or_default() += bytes as u64
    }
}

impl Replica {
    pub(super) async fn set_the_pace(&self) -> Infallible {
        let mut governor = Governor::default();
        loop {
            let started = Instant::now();
            sleep(ROUND - CURRENT_WITHIN).await;
            let committed = self.metrics().local_committed;
            sleep(CURRENT_WITHIN).await;

            let (metrics, seconds) = (self.metrics(), started.elapsed().as_secs_f64());
            let rate = |bytes: u64| (bytes as f64 / seconds) as u64;
            let delivered = std::mem::take(&mut *self.pace.delivered.lock());
            let followers = metrics.replication.iter().flatten().filter(|&(&id, _)| id != self.id);
            let observations = followers.map(|(&follower, &matched)| Observation {
                follower,
                standing: self.standing(&metrics, matched, committed),
                rate: rate(delivered.get(&follower).copied().unwrap_or(0)),
            });
            let limit = governor.round(rate(self.pace.admitted.swap(0, Relaxed)), observations);
            let was_free = self.pace.limit.swap(limit.unwrap_or(0), Relaxed) == 0;
            if let Some(bytes_per_second) = limit.filter(|_| was_free) {
                let shard = self.shard;
                tracing::info!(%shard, bytes_per_second, "slowing senders while a replica catches up");
            }
        }
    }

    fn standing(&self, metrics: &Metrics, matched: Option<LogId>, due: Option<LogId>) -> Standing {
        let lacks = self.store.log().weight_from(matched.next_index());
        if matched >= due {
            Standing::Current
        } else if matched < metrics.purged || lacks >= self.config.catch_up_size / FAR_DIVISOR {
            Standing::FarBehind
        } else {
            Standing::Behind
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn batches_pass_at_the_limit_and_one_that_gives_up_costs_nothing() {
        let (pace, started) = (Pace::default(), Instant::now());
        pace.limit.store(1_000_000, Relaxed);
        for _ in 0..=2000 {
            pace.admit(500 - ENTRY_OVERHEAD as usize).await;
        }
        assert_eq!(started.elapsed().as_millis(), 1000);

        pace.admit(1_000_000).await;
        assert_eq!(pace.admit(9_000_000).now_or_never(), None);
        pace.admit(0).await;
        assert_eq!(started.elapsed().as_secs(), 2);
    }

    #[tokio::test(start_paused = true)]
    async fn a_waiver_lets_those_that_wait_pass_and_leaves_no_debt() {
        let (pace, started) = (Pace::default(), Instant::now());
        pace.limit.store(1_000_000, Relaxed);
        let mut waiting = futures::future::join_all((0..16).map(|_| pace.admit(1_000_000)));
        assert_eq!((&mut waiting).now_or_never(), None);
        let waiver = pace.waive();
        waiting.await;
        drop(waiver);
        assert_eq!(started.elapsed(), Duration::ZERO);

        pace.admit(0).await;
        assert_eq!(started.elapsed().as_secs(), 1);
    }
}
