//! Founds a group on restored state.
//!
//! Raft founds a group only on an empty log, so the first membership is appended as if a leader had
//! sent it. It has every voter, restored or not. Those that were not get a snapshot, and nothing is
//! acknowledged before a majority has the state.
//!
//! A restored map has no shard in [`Phase::Founding`], so none is ever founded empty.
//!
//! [`Phase::Founding`]: tercet_engine::map::Phase::Founding

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use openraft::EntryPayload;
use openraft::raft::AppendEntriesRequest;

use super::Replica;
use super::founding::{Attempt, persist, poll, voters};
use crate::Cluster;
use crate::raft::{Entry, LogId, Membership, ReplicaId, Vote, leader_id};

/// Stands in the log for the leader that a restored group has never had.
pub(crate) const NOBODY: u64 = 0;

/// Returns at once unless the replica was restored, and else once its group exists.
pub(super) async fn run(cluster: &Cluster, replica: &Replica) {
    persist(replica, || attempt(cluster, replica)).await;
}

impl Replica {
    fn is_restored_and_unfounded(&self) -> bool {
        let applied = self.store.applied();
        applied.last.is_some()
            && applied.membership.is_empty()
            && self.store.log().last() == applied.last
    }
}

/// Of several restored replicas the first founds the group.
async fn attempt(cluster: &Cluster, replica: &Replica) -> Attempt {
    let (map, own) = (cluster.map(), replica.id.node());
    let placement = map.placement(replica.shard).filter(|it| it.voters.contains(&own));
    let Some(placement) = placement.filter(|_| replica.is_restored_and_unfounded()) else {
        return Ok(ControlFlow::Break(()));
    };
    let asked = placement.voters.iter().copied().collect();
    let Some(founders) = poll(replica, &map, placement, asked).await? else {
        return Ok(ControlFlow::Break(()));
    };
    if let Some((node, _)) = founders.range(..own).find(|(_, report)| report.applied > 0) {
        return Err(format!("node {node} has yet to hear from every node"));
    }
    found(replica, voters(replica, &founders)).await;
    Ok(ControlFlow::Continue(()))
}

async fn found(replica: &Replica, voters: BTreeSet<ReplicaId>) {
    let metrics = replica.metrics();
    let Some(last) = metrics.last_applied else { return };
    let leader_id = leader_id(metrics.current_term + 1, NOBODY);
    let membership = Membership::new_with_defaults(vec![voters], []);
    let request = AppendEntriesRequest {
        vote: Vote { leader_id, committed: true },
        prev_log_id: Some(last),
        entries: vec![Entry {
            log_id: LogId::new(leader_id, last.index + 1),
            payload: EntryPayload::Membership(membership),
        }],
        leader_commit: None,
    };
    match replica.raft.append_entries(request).await {
        Ok(_) => _ = replica.raft.trigger().elect(false).await,
        Err(error) => tracing::warn!(shard = %replica.shard, %error, "cannot found the group"),
    }
}
