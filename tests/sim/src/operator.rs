//! Changes the cluster's membership, and keeps trying whatever goes wrong meanwhile.

use std::time::Duration;

use strum::IntoStaticStr;
use tercet_client::{Client, Result};
use tercet_model::NodeId;
use tokio::time::sleep;

use crate::network::Port;
use crate::report;

const RETRY_PAUSE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, IntoStaticStr)]
pub(crate) enum Change {
    Add(NodeId),
    Drain(NodeId),
    /// Drains the node first.
    Remove(NodeId),
    Shards(u32),
}

/// Makes each change once the one before it is recorded, though its replicas may still be moving.
pub(crate) async fn make(changes: Vec<Change>, client: Client) {
    for change in changes {
        tracing::info!(?change, "changing");
        match change {
            Change::Add(node) => {
                let address = Port::Peer.of(node);
                insist(|| client.add_node(&address)).await;
            }
            Change::Drain(node) => insist(|| client.drain_node(node, true)).await,
            Change::Remove(node) => {
                insist(|| client.drain_node(node, true)).await;
                insist(|| client.remove_node(node)).await;
            }
            Change::Shards(count) => insist(|| client.raise_shard_count(count)).await,
        }
        report::count("changes of membership", change.into(), 1);
    }
}

async fn insist<T, F: Future<Output = Result<T>>>(attempt: impl Fn() -> F) {
    while let Err(error) = attempt().await {
        tracing::info!(%error, "the change has to wait");
        sleep(RETRY_PAUSE).await;
    }
}
