//! The health of every node and replica, as each node sees its own.

mod problems;
mod pulse;
mod report;
mod vitals;

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::join_all;
use tercet_engine::map::{Map, Member, Placement, ShardKind};
use tercet_model::{NodeId, ShardId};
use tokio::time::{Instant, sleep, timeout};

pub use self::problems::Problem;
pub use self::pulse::Pulse;
pub use self::vitals::{ReplicaVitals, Vitals};
use crate::Cluster;
use crate::peer::wire::{ReplicaReport, Report, Room};

const ELECTION_PATIENCE: Duration = Duration::from_secs(3);
const MAP_PATIENCE: Duration = Duration::from_millis(100);
const ELECTION_POLL: Duration = Duration::from_millis(10);

type Reports = BTreeMap<NodeId, Result<Report, String>>;

#[derive(Clone, Debug)]
pub struct ClusterStatus {
    pub nodes: Vec<NodeStatus>,
    pub shards: Vec<ShardStatus>,
    /// Replicas or leaders are on their way to other nodes.
    pub is_rebalancing: bool,
    /// The worst first.
    pub problems: Vec<Problem>,
}

#[derive(Clone, Debug)]
pub struct NodeStatus {
    pub member: Member,
    /// Why it cannot be reached.
    pub silence: Option<String>,
    pub is_draining: bool,
    /// Its copy of the catalog is current, so it can serve clients.
    pub is_current: bool,
    /// The space that is left, if its disk is nearly full.
    pub scant_bytes: Option<u64>,
}

#[derive(Clone, Debug)]
pub struct ShardStatus {
    pub id: ShardId,
    pub kind: ShardKind,
    /// It may hold data, which a shard that has just been added does not.
    pub is_open: bool,
    pub term: u64,
    pub replicas: Vec<ReplicaStatus>,
}

#[derive(Clone, Debug)]
pub struct ReplicaStatus {
    pub node: NodeId,
    pub state: ReplicaState,
    /// It is being replaced by one on another node.
    pub is_leaving: bool,
    /// The number of entries that it has applied.
    pub applied: u64,
    pub disk_bytes: u64,
    /// Stored events that it cannot serve.
    pub damage: Option<String>,
    /// Its disk is too slow for it to lead.
    pub is_stalled: bool,
    /// The damage is beyond mending.
    pub is_ruined: bool,
    /// It replaces one that was.
    pub is_rebuilding: bool,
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
    /// Whether every shard has a leader with a majority behind it.
    pub fn is_available(&self) -> bool {
        !self.shards.iter().any(ShardStatus::is_unavailable)
    }

    /// Whether besides that every node serves, and every replica votes, has caught up and is undamaged.
    pub fn is_healthy(&self) -> bool {
        let is_well = |replica: &ReplicaStatus| replica.is_current() && replica.damage.is_none();
        self.is_available()
            && self.nodes.iter().all(|node| node.is_current && node.scant_bytes.is_none())
            && self.shards.iter().flat_map(|shard| &shard.replicas).all(is_well)
    }
}

impl ShardStatus {
    fn new(id: ShardId, is_open: bool, placement: &Placement, reports: &Reports) -> Self {
        let report = |node| reports.get(&node).and_then(|report| report.as_ref().ok());
        let replica = |node| {
            let is_leaving = placement.leaving.contains(&node);
            let status =
                ReplicaStatus::new(node, is_leaving, report(node).map(|it| it.replica(id)));
            match report(node).and_then(|report| report.out_of_service.get(&id.0)).cloned() {
                Some(fault) => ReplicaStatus { state: ReplicaState::Stopped { fault }, ..status },
                None => status,
            }
        };
        let terms = placement.holders().filter_map(|node| Some(report(node)?.replica(id)?.term));
        let (kind, term) = (placement.kind, terms.max().unwrap_or(0));
        Self { id, kind, is_open, term, replicas: placement.holders().map(replica).collect() }
    }

    pub fn leader(&self) -> Option<NodeId> {
        let leading = self.replicas.iter().find(|replica| replica.state == ReplicaState::Leading);
        leading.map(|replica| replica.node)
    }

    fn is_unavailable(&self) -> bool {
        self.is_open && self.leader().is_none()
    }

    /// Whether most of its replicas run.
    fn has_majority(&self) -> bool {
        let is_down = |replica: &&ReplicaStatus| {
            matches!(replica.state, ReplicaState::Unreachable | ReplicaState::Stopped { .. })
        };
        2 * self.replicas.iter().filter(is_down).count() < self.replicas.len()
    }
}

impl ReplicaStatus {
    /// `report` is `None` if the node is silent, and holds `None` if it has yet to make the replica.
    fn new(node: NodeId, is_leaving: bool, report: Option<Option<&ReplicaReport>>) -> Self {
        let state = match report {
            None => ReplicaState::Unreachable,
            Some(Some(ReplicaReport { fault: Some(fault), .. })) => {
                ReplicaState::Stopped { fault: fault.clone() }
            }
            Some(Some(ReplicaReport { current: true, leads: true, .. })) => ReplicaState::Leading,
            Some(Some(ReplicaReport { current: true, votes: true, .. })) => ReplicaState::Following,
            Some(_) => ReplicaState::CatchingUp,
        };
        let ReplicaReport { applied, disk_bytes, damage, stalled, ruined, rebuilding, .. } =
            report.flatten().cloned().unwrap_or_default();
        let (is_stalled, is_ruined, is_rebuilding) = (stalled, ruined, rebuilding);
        Self {
            node,
            state,
            is_leaving,
            applied,
            disk_bytes,
            damage,
            is_stalled,
            is_ruined,
            is_rebuilding,
        }
    }

    fn is_current(&self) -> bool {
        matches!(self.state, ReplicaState::Leading | ReplicaState::Following)
    }
}

impl Cluster {
    /// Asks every node. Takes up to a second when one is silent, and waits out an election, which is
    /// no outage.
    pub async fn status(&self) -> ClusterStatus {
        let until = Instant::now() + ELECTION_PATIENCE;
        // A change of the nodes may have just been made through another.
        let greetings = self.peers.nodes().into_iter().map(|node| self.peers.greet(node));
        _ = timeout(MAP_PATIENCE, join_all(greetings)).await;
        loop {
            let status = self.survey().await;
            let is_electing =
                !status.is_available() && status.shards.iter().all(ShardStatus::has_majority);
            if !is_electing || Instant::now() >= until {
                return status;
            }
            sleep(ELECTION_POLL).await;
        }
    }

    async fn survey(&self) -> ClusterStatus {
        let ask = async |node| match node == self.config().node {
            true => (node, Ok(self.report(true).await)),
            false => (node, self.peers.inspect(node, true).await),
        };
        let map = self.map();
        let reports: Reports =
            join_all(map.nodes.keys().copied().map(ask)).await.into_iter().collect();
        // Or a node that has just joined would seem to be owed nothing.
        reports
            .iter()
            .filter(|(_, it)| it.is_ok())
            .for_each(|(&node, _)| self.attendance.note(node));
        ClusterStatus::new(&map, &reports, !map.is_balanced(&|node| self.presence(node)))
    }
}

impl ClusterStatus {
    fn new(map: &Map, reports: &Reports, is_rebalancing: bool) -> Self {
        let node = |member: &Member| {
            let report = reports[&member.id].as_ref();
            let catalog = report.ok().and_then(|report| report.replica(ShardId::CATALOG));
            NodeStatus {
                member: member.clone(),
                silence: report.err().cloned(),
                is_draining: map.draining.contains(&member.id),
                scant_bytes: report
                    .ok()
                    .filter(|it| it.room() > Room::Ample)
                    .map(|it| it.free_bytes),
                is_current: catalog.is_some_and(|catalog| catalog.current),
            }
        };
        let mut status = Self {
            nodes: map.nodes.values().map(node).collect(),
            shards: map
                .placements()
                .map(|(id, it)| ShardStatus::new(id, map.is_open(id), it, reports))
                .collect(),
            is_rebalancing,
            problems: Vec::new(),
        };
        status.problems = problems::of(&status, map);
        status
    }
}
