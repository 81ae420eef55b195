//! What a node knows of the cluster.

use futures::future::join_all;
use itertools::Itertools;
use tercet_engine::hubs::capture::Fault;
use tercet_engine::query;
use tercet_model::{NodeId, Result, ShardId, Timestamp};

use crate::access::{Operation, Resource};
use crate::{Broker, ClusterStatus, Member, Requester, ShardKind};

const MAX_STUCK_CAPTURES: usize = 100;

/// The nodes, and the leaders of the shards that this one holds.
pub struct Topology<'a> {
    pub cluster: &'a str,
    pub this_node: NodeId,
    pub members: Vec<Member>,
    pub leaders: Vec<(ShardId, NodeId)>,
    pub time: Timestamp,
}

impl Broker {
    /// Whether clients should come to this node: it is in touch with the others, and not stopping.
    pub fn is_ready(&self) -> bool {
        self.cluster.is_ready()
    }

    /// Whether each replica that belongs on this node runs and has all that is committed.
    pub async fn has_caught_up(&self) -> bool {
        self.cluster.vitals().await.replicas.iter().all(|replica| replica.is_current)
    }
}

impl Requester {
    /// Open to any token, since every client needs it to find its way.
    pub fn topology(&self) -> Topology<'_> {
        let (cluster, config) = (&self.broker.cluster, self.broker.cluster.config());
        let shards = cluster.shards().into_iter();
        Topology {
            cluster: &config.name,
            this_node: config.node,
            members: cluster.map().nodes.values().cloned().collect(),
            leaders: shards.filter_map(|shard| Some((shard.id(), shard.leader()?))).collect(),
            time: cluster.now(),
        }
    }

    pub async fn status(&self) -> Result<ClusterStatus> {
        self.require(Operation::Monitor, &Resource::cluster())?;
        Ok(self.broker.cluster.status().await)
    }

    /// A fault of each of the first hubs whose capture fails, on the shards that answer.
    pub async fn stuck_captures(&self) -> Result<Vec<Fault>> {
        self.require(Operation::Monitor, &Resource::cluster())?;
        let shards = self.broker.cluster.shards_of(ShardKind::Hubs);
        let faults = shards.iter().map(|it| it.glance(query::capture_faults(MAX_STUCK_CAPTURES)));
        let faults = join_all(faults).await.into_iter().flatten().flatten();
        let by_hub = faults.sorted_by_key(|it| it.hub_id).dedup_by(|a, b| a.hub_id == b.hub_id);
        Ok(by_hub.take(MAX_STUCK_CAPTURES).collect())
    }
}
