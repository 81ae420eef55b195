//! The health of every replica, as its own node sees it.

use std::time::Duration;

use futures::future::join_all;
use openraft::LogIdOptionExt;
use tercet_model::{NodeId, ShardId};
use tokio::time::Instant;

use crate::peer::wire::{ReplicaReport, Report};
use crate::{Cluster, Shard};

/// A replica counts as current if it can catch up in this time.
const PROBE_TIMEOUT: Duration = Duration::from_millis(500);

#[derive(Clone, Debug)]
pub struct ClusterStatus {
    pub reachable: Vec<NodeId>,
    pub shards: Vec<ShardStatus>,
}

#[derive(Clone, Debug)]
pub struct ShardStatus {
    pub id: ShardId,
    pub term: u64,
    pub replicas: Vec<ReplicaStatus>,
}

#[derive(Clone, Debug)]
pub struct ReplicaStatus {
    pub node: NodeId,
    pub state: ReplicaState,
    /// The number of entries that it has applied.
    pub applied: u64,
    pub disk_bytes: u64,
    /// Stored events that it cannot serve.
    pub damage: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ReplicaState {
    Leading,
    Following,
    CatchingUp,
    Stopped { fault: String },
    Unreachable,
}

impl ClusterStatus {
    /// Whether every shard has a leader, and every replica votes, has caught up and is undamaged.
    pub fn is_healthy(&self) -> bool {
        let is_well = |replica: &ReplicaStatus| {
            matches!(replica.state, ReplicaState::Leading | ReplicaState::Following)
                && replica.damage.is_none()
        };
        self.shards
            .iter()
            .all(|shard| shard.leader().is_some() && shard.replicas.iter().all(is_well))
    }
}

impl ShardStatus {
    pub fn leader(&self) -> Option<NodeId> {
        let leading = self.replicas.iter().find(|replica| replica.state == ReplicaState::Leading);
        leading.map(|replica| replica.node)
    }
}

impl ReplicaStatus {
    fn new(node: NodeId, report: Option<&ReplicaReport>) -> Self {
        let state = match report {
            None => ReplicaState::Unreachable,
            Some(ReplicaReport { fault: Some(fault), .. }) => {
                ReplicaState::Stopped { fault: fault.clone() }
            }
            Some(ReplicaReport { current: true, leads: true, .. }) => ReplicaState::Leading,
            Some(ReplicaReport { current: true, votes: true, .. }) => ReplicaState::Following,
            Some(_) => ReplicaState::CatchingUp,
        };
        let (applied, disk_bytes) =
            report.map_or((0, 0), |report| (report.applied, report.disk_bytes));
        Self {
            node,
            state,
            applied,
            disk_bytes,
            damage: report.and_then(|report| report.damage.clone()),
        }
    }
}

impl Cluster {
    /// Asks every node. Takes up to a second when one is silent.
    pub async fn status(&self) -> ClusterStatus {
        let ask = async |node| match node == self.config().node {
            true => (node, Some(self.report(true).await)),
            false => (node, self.peers.inspect(node, true).await.ok()),
        };
        let reports = join_all(self.config().members.iter().map(|member| ask(member.id))).await;
        let shard_status = |shard: &Shard| {
            let replicas = reports.iter().map(|(node, report)| {
                (*node, report.as_ref().and_then(|report| report.replicas.get(shard.id.0 as usize)))
            });
            ShardStatus {
                id: shard.id,
                term: replicas
                    .clone()
                    .filter_map(|(_, report)| Some(report?.term))
                    .max()
                    .unwrap_or(0),
                replicas: replicas.map(|(node, report)| ReplicaStatus::new(node, report)).collect(),
            }
        };
        ClusterStatus {
            shards: self.shards().map(|shard| shard_status(shard)).collect(),
            reachable: reports
                .iter()
                .filter_map(|(node, report)| report.as_ref().map(|_| *node))
                .collect(),
        }
    }

    pub(crate) async fn report(&self, probe: bool) -> Report {
        Report { replicas: join_all(self.shards().map(|shard| report(shard, probe))).await }
    }
}

async fn report(shard: &Shard, probe: bool) -> ReplicaReport {
    let current = probe && shard.catch_up(Instant::now() + PROBE_TIMEOUT).await.is_ok();
    let metrics = shard.metrics();
    let voter_sets = metrics.committed_membership_config.get_joint_config();
    let founded = metrics.membership_config.log_id().is_some();
    ReplicaReport {
        replica: shard.replica.0,
        founded,
        votes: !voter_sets.is_empty() && voter_sets.iter().all(|set| set.contains(&shard.replica)),
        leads: metrics.state.is_leader(),
        current,
        term: metrics.current_term,
        applied: metrics.last_applied.next_index(),
        disk_bytes: shard.store.disk_bytes(),
        damage: shard.store.damage(),
        fault: shard.fault().map(str::to_owned),
    }
}
