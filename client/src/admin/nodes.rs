//! Adding and removing nodes and shards. Each call returns once the change is recorded, and
//! [`Client::status`] shows how far the replicas have moved.

use tercet_model::{NodeId, Result};
use tercet_proto::v1;

use crate::{Client, Node};

impl Client {
    /// Takes in the node that runs with its peer port at `HOST:PORT`, or ends its draining.
    pub async fn add_node(&self, peer_address: &str) -> Result<Node> {
        let request = v1::AddNodeRequest { peer_address: peer_address.to_owned() };
        self.write(request, async |node, request| node.cluster().add_node(request).await).await
    }

    /// Has every replica moved off a node, which need not be running.
    ///
    /// If the other nodes have too few zones for as many replicas as now, this fails with
    /// [`LimitReached`](crate::ErrorKind::LimitReached) unless it `may_lose_a_zone`.
    pub async fn drain_node(&self, node: NodeId, may_lose_a_zone: bool) -> Result<()> {
        let request = v1::DrainNodeRequest { node: node.0, may_lose_a_zone };
        let drained =
            self.write(request, async |node, request| node.cluster().drain_node(request).await);
        drained.await.map(drop)
    }

    /// Forgets a node, which then stops. Fails with [`Conflict`](crate::ErrorKind::Conflict) unless
    /// it has been drained and has no replica left.
    pub async fn remove_node(&self, node: NodeId) -> Result<()> {
        let request = v1::RemoveNodeRequest { node: node.0 };
        let removed =
            self.write(request, async |node, request| node.cluster().remove_node(request).await);
        removed.await.map(drop)
    }

    /// How many shards there are for hubs. Queues and topics have as many again.
    pub async fn shard_count(&self) -> Result<u32> {
        let request = v1::GetSettingsRequest {};
        let settings =
            self.read(request, async |node, request| node.cluster().get_settings(request).await);
        Ok(settings.await?.shards())
    }

    /// Adds shards, up to 64 of each kind. They take only what is created afterwards.
    pub async fn raise_shard_count(&self, count: u32) -> Result<()> {
        let request = v1::ClusterSettings { shards: Some(count), throughput: None };
        let raised = self
            .write(request, async |node, request| node.cluster().update_settings(request).await);
        raised.await.map(drop)
    }
}
