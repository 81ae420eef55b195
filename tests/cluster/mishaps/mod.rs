//! Faults that have cost comparable systems data, each at the very moment at which it hurts.

mod holders;
mod readers;
mod replies;

use tercet_client::Client;
use tercet_tests::{Cluster, Node, PATIENCE, Proxy};

/// A client whose only way to the cluster is the proxy, which leads to `node`.
async fn behind_proxy(cluster: &Cluster, node: &Node) -> (Client, Proxy) {
    let proxy = Proxy::to(node.address());
    (cluster.client_at(&proxy.address(), PATIENCE).await, proxy)
}
