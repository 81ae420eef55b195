//! As a group's leader, brings its membership in line with the map, and with the replicas that the
//! nodes have now. One step is committed at a time, and a replica votes only once it has caught up.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::time::Duration;

use openraft::{ChangeMembers, EmptyNode};
use tercet_engine::map::{Map, Phase, Placement, ShardKind};
use tercet_model::NodeId;
use tokio::time::{Instant, sleep, timeout};

use super::{Replica, founding, refounding};
use crate::Cluster;
use crate::raft::{LogId, Metrics, ReplicaId};

const ROUND: Duration = Duration::from_millis(250);
/// A replica that has not answered a heartbeat for this long is taken to be down.
const SILENCE: Duration = Duration::from_millis(500);
const CHANGE_TIMEOUT: Duration = Duration::from_secs(5);

type Change = ChangeMembers<ReplicaId, EmptyNode>;
type Replicas = BTreeSet<ReplicaId>;

pub(super) async fn run(cluster: &Cluster, replica: &Replica) -> Infallible {
    refounding::run(cluster, replica).await;
    founding::run(cluster, replica).await;
    if replica.metrics().membership_config.voter_ids().eq([replica.id]) && !replica.is_leader() {
        _ = replica.raft.trigger().elect(false).await;
    }
    let mut committed_before = None;
    loop {
        sleep(ROUND).await;
        if !replica.is_leader() {
            committed_before = None;
            continue;
        }
        let metrics = replica.metrics();
        let round = Round { cluster, replica, metrics: &metrics, committed_before };
        _ = timeout(CHANGE_TIMEOUT, round.tend_membership()).await;
        // That may have taken seconds.
        Round { metrics: &replica.metrics(), ..round }.pass_the_lead().await;
        committed_before = metrics.local_committed;
    }
}

/// One look at the group by its leader.
pub(super) struct Round<'a> {
    pub cluster: &'a Cluster,
    pub replica: &'a Replica,
    pub metrics: &'a Metrics,
    /// What was committed a round ago.
    pub committed_before: Option<LogId>,
}

impl Round<'_> {
    async fn tend_membership(&self) -> Option<()> {
        let (shard, deadline) = (self.replica.shard, Instant::now() + CHANGE_TIMEOUT);
        let mut map = Map::clone(&self.cluster.map());
        if !self.is_settled(map.placement(shard)?) {
            // An old map could bring in a node that is about to delete its replica.
            map = self.cluster.current_map(deadline).await.ok()?;
        }
        let placement = map.placement(shard)?;
        let wanted: BTreeSet<_> = match placement.kind {
            ShardKind::Catalog => map.nodes.keys().copied().collect(),
            _ => {
                placement.voters.iter().copied().chain(self.voters().map(ReplicaId::node)).collect()
            }
        };
        if let Some(change) = self.next_change(placement, &self.find_replicas(wanted).await) {
            let changed = self.replica.raft.change_membership(change, true).await;
            return changed
                .map(drop)
                .inspect_err(|error| {
                    tracing::debug!(%shard, %error, "cannot change the membership yet");
                })
                .ok();
        }
        let is_committed =
            self.metrics.committed_membership_config == self.metrics.membership_config;
        if placement.phase != Phase::Settled && is_committed && self.has_voters_of(placement) {
            let settle = |map: &mut Map| {
                map.settle(shard, &placement.voters);
                Ok(())
            };
            self.cluster.redraw(deadline, settle).await.ok()?;
        }
        Some(())
    }

    /// The replica of each of the `nodes`, as far as that is known.
    async fn find_replicas(&self, nodes: BTreeSet<NodeId>) -> BTreeMap<NodeId, ReplicaId> {
        let members = self.metrics.membership_config.nodes().map(|(&id, _)| id);
        let by_liveliness = self.voters().chain(members).filter(|id| nodes.contains(&id.node()));
        let mut found = BTreeMap::new();
        for id in by_liveliness {
            if self.answers(id) || !found.contains_key(&id.node()) {
                found.insert(id.node(), id);
            }
        }
        let in_doubt = |node: &NodeId| !found.get(node).is_some_and(|&id| self.answers(id));
        let asked = nodes.iter().copied().filter(in_doubt).collect();
        for (node, report) in self.replica.peers.inspect_all(asked).await {
            let reported = report.ok().and_then(|it| Some(it.replica(self.replica.shard)?.replica));
            found.extend(reported.map(|id| (node, ReplicaId(id))));
        }
        found
    }

    fn next_change(
        &self,
        placement: &Placement,
        replicas: &BTreeMap<NodeId, ReplicaId>,
    ) -> Option<Change> {
        let (members, shard) = (self.metrics.membership_config.membership(), self.replica.shard);
        if let Some(&new) = replicas.values().find(|id| members.get_node(id).is_none()) {
            let is_lost = self.voters().any(|voter| voter.node() == new.node());
            let doing =
                if is_lost { "rebuilding a replica that was lost" } else { "adding a replica" };
            tracing::info!(%shard, node = %new.node(), "{doing}");
            return Some(Change::AddNodes([(new, EmptyNode {})].into()));
        }
        let is_stray = |id: &ReplicaId| replicas.get(&id.node()) != Some(id);
        let strays: Replicas = members.non_write_voter_ids().filter(is_stray).collect();
        if !strays.is_empty() {
            return Some(Change::RemoveNodes(strays));
        }

        let [.., voters] = &members.get_joint_config()[..] else { return None };
        let if_ready = |nodes: Vec<NodeId>| {
            let ids: Replicas =
                nodes.iter().map(|node| replicas.get(node).copied()).collect::<Option<_>>()?;
            let has_majority = 2 * ids.iter().filter(|&&id| self.answers(id)).count() > ids.len();
            (has_majority && ids.difference(voters).all(|&new| self.keeps_up(new))).then_some(ids)
        };
        // While a move waits for its node, a lost replica is still replaced.
        let next = if_ready(placement.voters.iter().copied().collect())
            .or_else(|| if_ready(voters.iter().map(|voter| voter.node()).collect()))?;
        (members.get_joint_config()[..] != [next.clone()]).then_some(Change::ReplaceAllVoters(next))
    }

    fn is_settled(&self, placement: &Placement) -> bool {
        placement.phase == Phase::Settled && self.has_voters_of(placement)
    }

    fn has_voters_of(&self, placement: &Placement) -> bool {
        let sets = self.metrics.membership_config.get_joint_config();
        sets.len() == 1 && self.voters().map(ReplicaId::node).eq(placement.voters.iter().copied())
    }

    pub(super) fn voters(&self) -> impl Iterator<Item = ReplicaId> {
        self.metrics.membership_config.voter_ids()
    }

    pub(super) fn answers(&self, id: ReplicaId) -> bool {
        self.replica.hears(id, SILENCE)
    }

    pub(super) fn matched(&self, id: ReplicaId) -> Option<LogId> {
        self.metrics.replication.as_ref().and_then(|ids| *ids.get(&id)?)
    }

    pub(super) fn keeps_up(&self, id: ReplicaId) -> bool {
        self.answers(id)
            && self.committed_before.is_some()
            && self.matched(id) >= self.committed_before
    }
}
