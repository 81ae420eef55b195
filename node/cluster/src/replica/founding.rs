//! Founds a group, once and for all.
//!
//! The shard's preferred leader does it when every node that could know of the group has answered that
//! it does not. A node with an empty folder therefore never starts a second one.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::time::Duration;

use tercet_engine::map::{FULL_COPIES, Map, Phase, Placement};
use tercet_model::NodeId;
use tokio::time::{Instant, sleep};

use super::Replica;
use crate::Cluster;
use crate::peer::wire::ReplicaReport;
use crate::raft::ReplicaId;

const ROUND: Duration = Duration::from_millis(10);
const SLOW_ROUND: Duration = Duration::from_millis(500);
const SLOW_AFTER: Duration = Duration::from_secs(2);

/// Whether to try again, or why the other nodes make that necessary.
pub(super) type Attempt = Result<ControlFlow<()>, String>;

/// The other first voters.
pub(super) type Founders = BTreeMap<NodeId, ReplicaReport>;

/// Returns once the group is known to exist.
pub(super) async fn run(cluster: &Cluster, replica: &Replica) {
    persist(replica, || attempt(cluster, replica)).await;
}

async fn attempt(cluster: &Cluster, replica: &Replica) -> Attempt {
    let (map, is_new) = (cluster.map(), replica.metrics().membership_config.log_id().is_none());
    let placement = map.placement(replica.shard).filter(|it| is_new && it.phase == Phase::Founding);
    let Some(placement) = placement else { return Ok(ControlFlow::Break(())) };
    if placement.leader != replica.id.node() {
        return Ok(ControlFlow::Continue(()));
    }
    let is_draft = map.version == 0;
    let asked =
        if is_draft { map.nodes.keys().copied().collect() } else { placement.holders().collect() };
    if let Some(founders) = poll(replica, &map, placement, asked).await? {
        if is_draft && map.nodes.len() > 1 && map.copies < FULL_COPIES {
            return Err("a new cluster has one node, or nodes in three zones".into());
        }
        if let Err(error) = replica.raft.initialize(voters(replica, &founders)).await {
            tracing::warn!(shard = %replica.shard, %error, "cannot found the group");
        }
    }
    Ok(ControlFlow::Break(()))
}

/// Repeats an attempt at founding, and says once what holds it up.
pub(super) async fn persist<F: Future<Output = Attempt>>(
    replica: &Replica,
    attempt: impl Fn() -> F,
) {
    let (started, mut has_warned) = (Instant::now(), false);
    loop {
        // Unboxed, it nests the node's future deeper than the compiler allows.
        let (outcome, is_slow) = (Box::pin(attempt()).await, started.elapsed() > SLOW_AFTER);
        match outcome {
            Ok(ControlFlow::Break(())) => return,
            Err(cause) if is_slow && !std::mem::replace(&mut has_warned, true) => {
                tracing::warn!(shard = %replica.shard, cause, "a first start needs every node; waiting");
            }
            _ => {}
        }
        sleep(if is_slow { SLOW_ROUND } else { ROUND }).await;
    }
}

/// `None` if one of the nodes that are `asked` knows the group. Otherwise all must answer, and have
/// the same map.
pub(super) async fn poll(
    replica: &Replica,
    map: &Map,
    placement: &Placement,
    asked: Vec<NodeId>,
) -> Result<Option<Founders>, String> {
    let (reports, mut founders) = (replica.peers.inspect_all(asked).await, Founders::new());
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
            founders.insert(node, own.clone());
        }
    }
    Ok(Some(founders))
}

pub(super) fn voters(replica: &Replica, founders: &Founders) -> BTreeSet<ReplicaId> {
    founders.values().map(|it| ReplicaId(it.replica)).chain([replica.id]).collect()
}
