//! Uses a shard through its leader, on a node that has no replica to serve it.
//!
//! While the shard is in use there, the node follows the leader's news. That tells it who leads, and
//! wakes its readers.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures::future::{BoxFuture, select_ok};
use futures::{FutureExt, StreamExt};
use parking_lot::Mutex;
use tercet_model::Result;
use tercet_model::limits::REQUEST_TIMEOUT;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::{Shard, no_majority};
use crate::peer::{News, Wanted, loses_the_lead, read_here};
use crate::raft::LeaderId;
use crate::{Cluster, replica};

const SEARCH_PAUSE: Duration = Duration::from_millis(20);
const IDLE_AFTER: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Remote {
    state: Mutex<State>,
    demand: Notify,
    is_cut_off: AtomicBool,
}

#[derive(Default)]
struct State {
    leader: Option<LeaderId>,
    last_used: Option<Instant>,
}

impl Remote {
    /// The leader, if it is being followed. Asking has it looked for.
    pub(super) fn leader(&self) -> Option<LeaderId> {
        let mut state = self.state.lock();
        state.last_used = Some(Instant::now());
        if state.leader.is_none() {
            self.demand.notify_one();
        }
        state.leader
    }

    pub(super) fn is_cut_off(&self) -> bool {
        self.is_cut_off.load(Ordering::Acquire)
    }
}

impl Shard {
    pub(super) fn read_elsewhere(
        &self,
        wanted: Wanted,
    ) -> BoxFuture<'_, Result<Vec<Option<Bytes>>>> {
        let attempt = move || {
            let wanted = wanted.clone();
            async move {
                let (applied, parts) = match self.serving() {
                    // A replica here has begun to serve in the meantime.
                    Some(replica) => read_here(&replica, self.shown(), wanted).await?,
                    None => {
                        let (peers, leader) = (Arc::clone(&self.peers), self.require_leader()?);
                        let (id, shown) = (self.id, self.shown());
                        // In a task, or a slow reader's answer would hold up the whole connection.
                        let call = async move {
                            tokio::select! {
                                reading = peers.read(id, leader.node_id, shown, wanted) => reading.ok(),
                                () = loses_the_lead(&peers, id, leader) => None,
                            }
                        };
                        let answered = AbortOnDropHandle::new(tokio::spawn(call)).await;
                        answered.ok().flatten().ok_or_else(|| no_majority(id))?
                    }
                };
                self.show(applied);
                Ok(parts)
            }
        };
        self.persist(Instant::now() + REQUEST_TIMEOUT, attempt).map(Result::flatten).boxed()
    }

    /// Follows the leader whenever that is needed.
    pub(super) async fn follow_on_demand(&self, cluster: &Cluster) -> Infallible {
        loop {
            self.remote.demand.notified().await;
            let mut last_news = Instant::now();
            while self.is_used_remotely() {
                if self.follow(cluster).await.is_some() {
                    last_news = Instant::now();
                }
                self.remote.state.lock().leader = None;
                if last_news.elapsed() >= replica::CUT_OFF_AFTER
                    && !self.remote.is_cut_off.swap(true, Ordering::AcqRel)
                {
                    self.watchers.wake_all();
                }
                sleep(SEARCH_PAUSE).await;
            }
            self.remote.is_cut_off.store(false, Ordering::Release);
        }
    }

    /// Takes in news until it ends or is no longer needed. `None` if no leader was found.
    async fn follow(&self, cluster: &Cluster) -> Option<()> {
        let holders = cluster.map().placement(self.id)?.holders().collect::<Vec<_>>();
        let calls = holders.into_iter().map(|node| self.peers.follow(self.id, node).boxed());
        let ((leader, mut news), _) = select_ok(calls).await.ok()?;
        self.remote.is_cut_off.store(false, Ordering::Release);
        while let Some(News { applied, effects }) = news.next().await
            && self.is_used_remotely()
        {
            self.show(applied);
            self.remote.state.lock().leader = Some(leader);
            match effects {
                Some(effects) => effects.into_iter().for_each(|effect| self.watchers.wake(effect)),
                None => self.watchers.wake_all(),
            }
        }
        Some(())
    }

    /// Readers may be waiting when this node's replica ceases to serve, and they ask for nothing then.
    pub(super) fn follow_for_waiting_readers(&self) {
        if self.is_used_remotely() {
            self.remote.demand.notify_one();
        }
    }

    fn is_used_remotely(&self) -> bool {
        let is_recent =
            self.remote.state.lock().last_used.is_some_and(|at| at.elapsed() < IDLE_AFTER);
        self.serving().is_none() && (is_recent || self.watchers.has_readers())
    }
}
