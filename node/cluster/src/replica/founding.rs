//! Founds a group, once and for all.
//!
//! The shard's preferred leader does it when every node that could know of the group has answered that
//! it does not. A node with an empty folder therefore never starts a second one.

use std::collections::BTreeSet;
use std::time::Duration;

use tercet_engine::map::{FULL_COPIES, Map, Phase, Placement};
use tercet_model::NodeId;
use tokio::time::{Instant, sleep};

use super::Replica;
use crate::Cluster;
use crate::raft::ReplicaId;

const ROUND: Duration = Duration::from_millis(10);
const SLOW_ROUND: Duration = Duration::from_millis(500);
const SLOW_AFTER: Duration = Duration::from_secs(2);

/// Returns once the group is known to exist.
pub(super) async fn run(cluster: &Cluster, replica: &Replica) {
    let (started, mut has_warned) = (Instant::now(), false);
    while replica.metrics().membership_config.log_id().is_none() {
        let (map, is_slow) = (cluster.map(), started.elapsed() > SLOW_AFTER);
        let placement = map.placement(replica.shard).filter(|it| it.phase == Phase::Founding);
        let Some(placement) = placement else { return };
        if placement.leader == replica.id.node() {
            match founders(replica, &map, placement).await {
                Ok(None) => return,
                Ok(Some(founders)) => {
                    if let Err(error) = replica.raft.initialize(founders).await {
                        tracing::warn!(shard = %replica.shard, %error, "cannot found the group");
                    }
                    return;
                }
                Err(cause) if is_slow && !std::mem::replace(&mut has_warned, true) => {
                    tracing::warn!(shard = %replica.shard, cause, "a first start needs every node; waiting");
                }
                Err(_) => {}
            }
        }
        sleep(if is_slow { SLOW_ROUND } else { ROUND }).await;
    }
}

/// The first voters, or `None` if the group exists.
async fn founders(
    replica: &Replica,
    map: &Map,
    placement: &Placement,
) -> Result<Option<BTreeSet<ReplicaId>>, String> {
    let is_draft = map.version == 0;
    let asked: Vec<NodeId> =
        if is_draft { map.nodes.keys().copied().collect() } else { placement.holders().collect() };
    let (reports, mut founders) =
        (replica.peers.inspect_all(asked).await, BTreeSet::from([replica.id]));
    if reports.values().flatten().any(|it| it.replica(replica.shard).is_some_and(|it| it.founded)) {
        return Ok(None);
    }
    for (node, report) in reports {
        // A shard that is not open holds nothing yet, so it need not wait for a node that it has left.
        if placement.leaving.contains(&node) && !map.is_open(replica.shard) {
            continue;
        }
        let report = report.map_err(|cause| format!("node {node}: {cause}"))?;
        if report.map != Some(map.into()) {
            return Err(format!("node {node} has other nodes or shards in [cluster]"));
        } else if placement.voters.contains(&node) {
            let own =
                report.replica(replica.shard).ok_or_else(|| format!("node {node} is starting"))?;
            founders.insert(ReplicaId(own.replica));
        }
    }
    if is_draft && map.nodes.len() > 1 && map.copies < FULL_COPIES {
        return Err("a new cluster has one node, or nodes in three zones".into());
    }
    Ok(Some(founders))
}
