//! Which hubs there are, and which nodes serve them.

use std::sync::Arc;

use tercet_engine::catalog;
use tercet_engine::map::{Map, Member, Presence};
use tercet_model::{Error, ErrorKind, Hub, HubName, NodeId, Result, ShardId};

use crate::access::{Operation, Resource};
use crate::{Broker, Requester};

const HUBS_PER_READ: usize = 1000;

/// The nodes that answer on a Kafka port, as this node sees them.
pub struct Layout {
    pub cluster: String,
    pub this_node: NodeId,
    pub nodes: Vec<Member>,
    map: Arc<Map>,
    leaders: Vec<Option<NodeId>>,
}

/// The nodes that hold a shard.
pub struct Replicas {
    /// Where clients should go: to the leader if they can, else to a node that forwards to it.
    pub leader: NodeId,
    pub voters: Vec<NodeId>,
    /// Those of them that are among the [`Layout::nodes`].
    pub reachable: Vec<NodeId>,
}

impl Layout {
    pub fn node(&self, id: NodeId) -> Option<&Member> {
        self.nodes.iter().find(|node| node.id == id)
    }

    pub fn replicas(&self, shard: ShardId) -> Replicas {
        let placement = self.map.placement(shard);
        let voters: Vec<_> = placement.iter().flat_map(|it| &it.voters).copied().collect();
        let reachable: Vec<_> =
            voters.iter().copied().filter(|&id| self.node(id).is_some()).collect();
        let known = self.leaders.get(shard.0 as usize).copied().flatten();
        // A node without a replica does not know who leads, but knows who should.
        let preferred = placement.map(|it| it.leader).filter(|_| !voters.contains(&self.this_node));
        let leader = known.or(preferred).filter(|leader| reachable.contains(leader));
        Replicas { leader: leader.unwrap_or(self.this_node), voters, reachable }
    }

    /// A node in `zone` that holds `shard`, unless this node is in that zone.
    pub fn nearer(&self, shard: ShardId, zone: &str) -> Option<NodeId> {
        let is_in_zone = |id: &NodeId| self.node(*id).is_some_and(|node| node.zone == zone);
        let nearer = self.replicas(shard).reachable.into_iter().find(is_in_zone);
        nearer.filter(|_| !is_in_zone(&self.this_node))
    }
}

impl Requester {
    /// Open to any token, since every client needs it to find its way.
    pub fn layout(&self) -> Layout {
        let cluster = &self.broker.cluster;
        let (config, map) = (cluster.config(), cluster.map());
        let answers = |id| matches!(cluster.presence(id), Presence::Up | Presence::Full);
        let others = map.nodes.values().filter(|node| node.id != config.node && answers(node.id));
        let nodes = others.chain([config.this_node()]).filter(|node| node.kafka_address.is_some());
        let nodes = nodes.cloned().collect();
        let leaders = cluster.shards().iter().map(|shard| shard.leader()).collect();
        Layout { cluster: config.name.clone(), this_node: config.node, nodes, map, leaders }
    }

    /// Whether the node is in touch with most others, so that its [`Layout`] is worth knowing.
    pub fn is_in_touch(&self) -> bool {
        self.broker.cluster.shards().iter().any(|shard| shard.require_in_touch().is_ok())
    }

    /// Like [`Self::hub`] for each, but it answers while the catalog has no leader.
    pub async fn named_hubs(&self, names: &[Result<HubName>]) -> Vec<Result<Hub>> {
        let is_current = !names.is_empty() && self.broker.refresh_catalog().await;
        let find = |name: &Result<HubName>| {
            let name = name.clone()?;
            self.require(Operation::Describe, &Resource::hub(&name))?;
            self.broker.find(&name.into()).map_err(|error| match error.kind() {
                // Consumers give up the partitions of a hub that is said not to exist.
                ErrorKind::HubNotFound if !is_current => {
                    Error::unavailable("the catalog has no leader")
                }
                _ => error,
            })
        };
        names.iter().map(find).collect()
    }

    /// Those that the caller may describe, up to so many partitions in all.
    pub async fn visible_hubs(&self, max_partitions: u32) -> Result<Vec<Hub>> {
        self.broker.refresh_catalog().await;
        let (mut visible, mut first, mut partitions) = (Vec::new(), None, 0);
        loop {
            let (page, next) = self.broker.page_of_hubs(first.as_ref())?;
            for hub in page
                .into_iter()
                .filter(|hub| self.may(Operation::Describe, &Resource::hub(&hub.name)))
            {
                partitions += hub.partition_count;
                if partitions > max_partitions {
                    return Ok(visible);
                }
                visible.push(hub);
            }
            first = next;
            if first.is_none() {
                return Ok(visible);
            }
            tokio::task::yield_now().await;
        }
    }

    /// Succeeds if the caller may create, change and delete the hub. For a dry run.
    pub fn require_managing(&self, hub: &HubName) -> Result<()> {
        self.require(Operation::UpdateHub, &Resource::hub(hub))
    }
}

impl Broker {
    fn page_of_hubs(&self, first: Option<&HubName>) -> Result<(Vec<Hub>, Option<HubName>)> {
        let mut hubs =
            self.cluster.catalog().read(|table| catalog::hubs(table, first, HUBS_PER_READ + 1))?;
        let next = if hubs.len() > HUBS_PER_READ { hubs.pop() } else { None };
        Ok((hubs, next.map(|hub| hub.name)))
    }
}
