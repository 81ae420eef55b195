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
use std::time::Duration;

use openraft::EntryPayload;
use openraft::raft::AppendEntriesRequest;
use tokio::time::{Instant, sleep};

use super::Replica;
use crate::Cluster;
use crate::raft::{Entry, LogId, Membership, ReplicaId, Vote, leader_id};

const ROUND: Duration = Duration::from_millis(50);
const SLOW_AFTER: Duration = Duration::from_secs(2);
/// Stands in the log for the leader that a restored group has never had.
pub(crate) const NOBODY: u64 = 0;

/// Returns at once unless the replica was restored, and else once its group exists.
pub(super) async fn run(cluster: &Cluster, replica: &Replica) {
    let (started, mut has_warned) = (Instant::now(), false);
    while replica.is_restored_and_unfounded() {
        match founders(cluster, replica).await {
            Ok(None) => return,
            Ok(Some(voters)) => found(replica, voters).await,
            Err(cause)
                if started.elapsed() > SLOW_AFTER && !std::mem::replace(&mut has_warned, true) =>
            {
                tracing::warn!(shard = %replica.shard, cause, "a first start needs every node; waiting");
            }
            Err(_) => {}
        }
        sleep(ROUND).await;
    }
}

impl Replica {
    fn is_restored_and_unfounded(&self) -> bool {
        let applied = self.store.applied();
        applied.last.is_some()
            && applied.membership.is_empty()
            && self.store.log().last() == applied.last
    }
}

/// The first voters, or `None` if the group exists. Of several restored replicas the first founds it.
async fn founders(
    cluster: &Cluster,
    replica: &Replica,
) -> Result<Option<BTreeSet<ReplicaId>>, String> {
    let (map, shard) = (cluster.map(), replica.shard);
    let placement = map.placement(shard).filter(|it| it.voters.contains(&replica.id.node()));
    let Some(placement) = placement else { return Ok(None) };
    let reports = replica.peers.inspect_all(placement.voters.iter().copied().collect()).await;
    if reports.values().flatten().any(|report| report.replica(shard).is_some_and(|it| it.founded)) {
        return Ok(None);
    }
    let mut founders = BTreeSet::from([replica.id]);
    for (node, report) in reports {
        let report = report.map_err(|cause| format!("node {node}: {cause}"))?;
        let own = report.replica(shard).filter(|_| report.map == Some((&*map).into()));
        let own = own.ok_or_else(|| format!("node {node} is starting"))?;
        if own.applied > 0 && node < replica.id.node() {
            return Err(format!("node {node} has yet to hear from every node"));
        }
        founders.insert(ReplicaId(own.replica));
    }
    Ok(Some(founders))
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
