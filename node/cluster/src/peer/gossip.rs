//! Passes on what other nodes can use but do not need. It is neither stored nor sent again.

use bytes::Bytes;
use tokio::sync::broadcast;

use super::wire::Gossip;
use super::{Traffic, promptly};
use crate::Cluster;

impl Cluster {
    /// Sends `content` to every other node, without waiting for any.
    pub fn gossip(&self, content: &Bytes) {
        for node in self.peers.nodes() {
            let (client, content) = (self.peers.client(node, Traffic::Forward), content.clone());
            tokio::spawn(promptly(async { client?.tell(Gossip { content }).await }));
        }
    }

    /// What the other nodes say from now on.
    pub fn hear_gossip(&self) -> broadcast::Receiver<Bytes> {
        self.heard.subscribe()
    }
}
