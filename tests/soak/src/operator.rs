//! Changes to a cluster's nodes, which are pursued through whatever faults happen meanwhile.

use std::time::Duration;

use tercet_client::{Client, NodeId, Result};
use tercet_tests::in_time;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

const BETWEEN_ATTEMPTS: Duration = Duration::from_millis(500);

/// Carries out orders one after another, in the background.
#[derive(Default)]
pub(crate) struct Operator {
    last: Option<(Order, AbortOnDropHandle<()>)>,
}

#[derive(Clone, Debug)]
pub(crate) enum Order {
    /// The node at this peer address.
    Add(String),
    Remove(NodeId),
    Shards(u32),
}

impl Operator {
    pub(crate) fn order(&mut self, client: &Client, order: Order) {
        let (client, before, own) = (client.clone(), self.last.take(), order.clone());
        let task = tokio::spawn(async move {
            if let Some((_, before)) = before {
                before.await.unwrap();
            }
            // A node that cannot be reached, or is not yet empty, is refused like a mistake.
            while own.attempt(&client).await.is_err() {
                sleep(BETWEEN_ATTEMPTS).await;
            }
        });
        self.last = Some((order, AbortOnDropHandle::new(task)));
    }

    pub(crate) async fn finish(&mut self) {
        if let Some((order, task)) = self.last.take() {
            in_time(&format!("the order {order:?}"), task).await.unwrap();
        }
    }
}

impl Order {
    async fn attempt(&self, client: &Client) -> Result<()> {
        match *self {
            Self::Add(ref address) => client.add_node(address).await.map(drop),
            Self::Remove(node) => {
                // This fails if an earlier attempt has removed the node.
                _ = client.drain_node(node, false).await;
                client.remove_node(node).await
            }
            Self::Shards(count) => client.raise_shard_count(count).await,
        }
    }
}
