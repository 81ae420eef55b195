//! Three `nats-server` processes on loopback.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::Result;
use itertools::Itertools;
use serde_json::json;
use tempfile::TempDir;

use super::NatsServer;
use super::jetstream::JetStream;
use crate::options::Contender;
use crate::servers::{NODES, Servers};

/// A running cluster that syncs before it acknowledges. Dropping it ends it and removes its data.
pub(crate) struct NatsCluster {
    // Dropped in this order.
    nodes: Vec<Node>,
    _dir: TempDir,
    client: JetStream,
}

struct Node(Child);

impl NatsCluster {
    /// Starts the nodes in a new folder under `parent_dir`, and waits until they have a leader.
    pub(crate) async fn start(server: &NatsServer, parent_dir: &Path) -> Result<Self> {
        let dir = TempDir::with_prefix_in("nats-", parent_dir)?;
        let addresses = free_addresses(2 * NODES)?;
        let (clients, peers) = addresses.split_at(NODES);
        let routes = peers.iter().map(|peer| format!("nats://{peer}")).collect_vec();
        let names = (1..=NODES).map(|id| format!("node-{id}")).collect_vec();

        let mut nodes = Vec::new();
        for (name, client, peer) in itertools::izip!(&names, clients, peers) {
            let data_dir = dir.path().join(name);
            let config = json!({
                "server_name": name,
                "listen": client,
                "jetstream": { "store_dir": data_dir, "sync_interval": "always" },
                "cluster": { "name": "bench", "listen": peer, "routes": routes },
            });
            let config_file = data_dir.with_extension("conf");
            fs::write(&config_file, serde_json::to_string_pretty(&config)?)?;
            let process = Command::new(&server.program)
                .arg("--config")
                .arg(config_file)
                .stdin(Stdio::null())
                .stderr(Stdio::null())
                .spawn()?;
            nodes.push(Node(process));
        }
        let client = JetStream::new(names.into_iter().zip(clients.iter().copied()).collect());
        client.ready().await?;
        Ok(Self { nodes, _dir: dir, client })
    }
}

impl Servers for NatsCluster {
    const CONTENDER: Contender = Contender::Nats;
    type Client = JetStream;

    fn client(&self) -> &JetStream {
        &self.client
    }

    fn pids(&self) -> Vec<u32> {
        self.nodes.iter().map(|Node(process)| process.id()).collect()
    }

    /// Leaders stay where their streams' first elections put them, so there is nothing to wait for.
    async fn settle(&self) {}
}

impl Drop for Node {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

fn free_addresses(count: usize) -> Result<Vec<SocketAddr>> {
    // All are held at once, so that they differ.
    let listeners: Vec<_> =
        (0..count).map(|_| TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).try_collect()?;
    Ok(listeners.iter().map(TcpListener::local_addr).try_collect()?)
}
