//! Adding and removing nodes and shards. Each call returns once the change is recorded; replicas
//! move afterwards.

use tercet_model::{NodeId, Result};

use crate::access::{Operation, Resource};
use crate::{Member, Requester, deadline};

impl Requester {
    /// Takes in the node that runs at `peer_address`.
    pub async fn add_node(&self, peer_address: &str) -> Result<Member> {
        let call = self.begin(Operation::AddNode, Resource::cluster())?.about(peer_address);
        call.run(self.broker.cluster.add_node(peer_address, deadline())).await
    }

    pub async fn drain_node(&self, id: NodeId, may_lose_a_zone: bool) -> Result<()> {
        let call = self.begin(Operation::DrainNode, Resource::cluster())?.about(id);
        call.run(self.broker.cluster.redraw(deadline(), |map| map.drain_node(id, may_lose_a_zone)))
            .await
    }

    pub async fn remove_node(&self, id: NodeId) -> Result<()> {
        let call = self.begin(Operation::RemoveNode, Resource::cluster())?.about(id);
        call.run(self.broker.cluster.redraw(deadline(), |map| map.remove_node(id))).await
    }

    /// How many shards there are for hubs, and also for queues and topics.
    pub async fn shard_count(&self) -> Result<u32> {
        self.require(Operation::Monitor, &Resource::cluster())?;
        Ok(self.broker.cluster.current_map(deadline()).await?.shard_count())
    }

    pub async fn raise_shard_count(&self, count: u32) -> Result<()> {
        let call = self
            .begin(Operation::UpdateCluster, Resource::cluster())?
            .about(format_args!("{count} shards"));
        let cluster = &self.broker.cluster;
        // Finds out which nodes are up, which one that has just started does not know.
        cluster.status().await;
        call.run(
            cluster.redraw(deadline(), |map| map.grow_to(count, &|node| cluster.presence(node))),
        )
        .await
    }
}
