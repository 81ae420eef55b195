//! What a node knows of the cluster.

use std::collections::BTreeMap;

use tercet_engine::hubs::capture::{self, Fault};
use tercet_model::{HubId, NodeId, Result, ShardId, Timestamp};

use crate::{ClusterStatus, Member, Session};

const MAX_STUCK_CAPTURES: usize = 100;

/// The nodes and leaders, as this node knows them.
pub struct Topology<'a> {
    pub cluster: &'a str,
    pub this_node: NodeId,
    pub members: &'a [Member],
    pub leaders: Vec<(ShardId, NodeId)>,
    pub time: Timestamp,
}

impl Session {
    /// Open to any token, since every client needs it to find its way.
    pub fn topology(&self) -> Topology<'_> {
        let (cluster, config) = (&self.broker.cluster, self.broker.cluster.config());
        let leaders = cluster.shards().filter_map(|shard| Some((shard.id(), shard.leader()?)));
        Topology {
            cluster: &config.name,
            this_node: config.node,
            members: &config.members,
            leaders: leaders.collect(),
            time: cluster.now(),
        }
    }

    pub async fn status(&self) -> Result<ClusterStatus> {
        self.grant.require_cluster()?;
        Ok(self.broker.cluster.status().await)
    }

    /// A fault of each of the first hubs whose capture fails, as this node's replicas have them.
    pub fn stuck_captures(&self) -> Result<Vec<Fault>> {
        self.grant.require_cluster()?;
        let mut stuck = BTreeMap::new();
        for shard in self.broker.cluster.hub_shards() {
            // A replica that has stopped must not keep the status from saying so.
            let next = |first| shard.read(|table| capture::next_fault(table, first)).ok().flatten();
            let faults = std::iter::successors(next(HubId(0)), |it| next(HubId(it.hub_id.0 + 1)));
            stuck.extend(faults.take(MAX_STUCK_CAPTURES).map(|fault| (fault.hub_id, fault)));
        }
        Ok(stuck.into_values().take(MAX_STUCK_CAPTURES).collect())
    }
}
