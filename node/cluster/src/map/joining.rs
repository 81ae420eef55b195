//! Taking a node in.

use tercet_engine::map::{Map, Member};
use tercet_model::{Error, Result};
use tokio::time::Instant;

use crate::Cluster;

impl Cluster {
    /// Adds the node that answers at `peer_address`, as its own configuration describes it.
    pub async fn add_node(&self, peer_address: &str, deadline: Instant) -> Result<Member> {
        // A draft must not be shown to the newcomer, which could not tell it from its own.
        self.redraw(deadline, |_| Ok(())).await?;
        let member = self.peers.introduce(peer_address).await.map_err(|cause| {
            Error::invalid(format!("no node at {peer_address} can join this cluster: {cause}; start it there, with this cluster's name and present key"))
        })?;
        let add = |map: &mut Map| {
            map.add_node(member.clone())?;
            self.require_others_known(map)
        };
        self.redraw(deadline, add).await?;
        self.attendance.note(member.id);
        Ok(member)
    }

    /// A node that lists only itself founds a cluster whenever it starts with an empty folder.
    fn require_others_known(&self, map: &Map) -> Result<()> {
        if map.nodes.len() != 2 || (self.config().will_know_others)() {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "first add the new node to `cluster.nodes` in the configuration of node {}, which would \
             otherwise found a second cluster if it lost its disk",
            self.config().node
        )))
    }
}
