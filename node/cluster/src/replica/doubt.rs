//! Keeps a replica that dropped its last write from electing a leader that lacks it.
//!
//! The write was most likely torn by a crash, and so never confirmed. But it may have been confirmed
//! and have rotted. So the replica does not stand for election until its log reaches a *floor*, and
//! supports only candidates whose logs do. The floor is the lowest of these:
//!
//! - the last entry of the dropped write, if that is known;
//! - the end of its leader's log, which has all that is or can be committed;
//! - the furthest end among all other voters, one of which has whatever was committed.

use std::convert::Infallible;
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;
use tercet_store::{LogId, Store};
use tokio::time::sleep;

use super::Replica;
use crate::Cluster;
use crate::raft::{self, ReplicaId, raft_id};

const ROUND: Duration = Duration::from_millis(50);

/// `None` is the empty log, which every log reaches.
pub(super) struct Floor(Mutex<Option<raft::LogId>>);

impl Floor {
    pub(super) fn new(store: &Store) -> Self {
        Self(Mutex::new(store.log().doubt().map(raft_id)))
    }

    fn lower(&self, to: Option<raft::LogId>) {
        let mut floor = self.0.lock();
        *floor = to.min(*floor);
    }
}

impl Replica {
    /// Whether it may vote for a candidate whose log ends with `last`.
    pub(crate) fn may_support(&self, last: Option<raft::LogId>) -> bool {
        last >= *self.floor.0.lock()
    }

    pub(crate) fn last_entry(&self) -> Option<raft::LogId> {
        self.store.log().last().map(raft_id)
    }
}

pub(super) async fn run(cluster: &Cluster, replica: &Replica) -> Infallible {
    if let Some(dropped) = replica.store.log().doubt() {
        let (shard, entry) = (replica.shard, (dropped != LogId::UNKNOWN).then_some(dropped.index));
        tracing::warn!(%shard, entry, "the last write was dropped; voting waits for the others");
        ask_the_others(cluster, replica).await;
        while !replica.may_support(replica.last_entry()) {
            sleep(ROUND).await;
            ask_the_others(cluster, replica).await;
        }
        replica.floor.lower(None);
        replica.store.log().end_doubt();
        tracing::info!(%shard, "the dropped write has left nothing missing");
    }
    std::future::pending().await
}

async fn ask_the_others(cluster: &Cluster, replica: &Replica) {
    let metrics = replica.metrics();
    let mut nodes: Vec<_> = metrics.membership_config.voter_ids().map(ReplicaId::node).collect();
    if nodes.is_empty() {
        // The dropped write may have been the very first.
        nodes.extend(cluster.map().placement(replica.shard).iter().flat_map(|it| &it.voters));
    }
    nodes.retain(|&node| node != replica.id.node());
    let ask = async |node| {
        let end = replica.peers.log_end(replica.shard, node).await.ok()?;
        if end.leads == Some(metrics.vote.leader_id) {
            replica.floor.lower(end.last);
        }
        Some(end.last)
    };
    let ends: Option<Vec<_>> = join_all(nodes.into_iter().map(ask)).await.into_iter().collect();
    if let Some(ends) = ends {
        replica.floor.lower(ends.into_iter().flatten().max());
    }
}
