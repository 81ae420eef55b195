//! Three `nats-server` processes on loopback.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use itertools::Itertools;
use serde_json::json;
use tempfile::TempDir;

use super::NatsServer;
use super::jetstream::JetStream;
use crate::options::Contender;
use crate::peer::{Process, free_addresses};
use crate::servers::{NODES, Servers};

/// A running cluster. Dropping it ends it and removes its data.
pub(crate) struct NatsCluster {
    // Dropped in this order.
    nodes: Vec<Process>,
    _dir: TempDir,
    client: JetStream,
}

impl NatsCluster {
    /// Starts the nodes in a new folder under `parent_dir`, and waits until they have a leader.
    /// With `syncs`, they sync before they acknowledge; otherwise every two minutes, by default.
    pub(crate) async fn start(server: &NatsServer, parent_dir: &Path, syncs: bool) -> Result<Self> {
        let dir = TempDir::with_prefix_in("nats-", parent_dir)?;
        let addresses = free_addresses(2 * NODES)?;
        let (clients, peers) = addresses.split_at(NODES);
        let routes = peers.iter().map(|peer| format!("nats://{peer}")).collect_vec();
        let names = (1..=NODES).map(|id| format!("node-{id}")).collect_vec();

        let mut nodes = Vec::new();
        for (name, client, peer) in itertools::izip!(&names, clients, peers) {
            let data_dir = dir.path().join(name);
            let mut config = json!({
                "server_name": name,
                "listen": client,
                "jetstream": { "store_dir": data_dir },
                "cluster": { "name": "bench", "listen": peer, "routes": routes },
            });
            if syncs {
                config["jetstream"]["sync_interval"] = "always".into();
            }
            let config_file = data_dir.with_extension("conf");
            fs::write(&config_file, serde_json::to_string_pretty(&config)?)?;
            nodes.push(Process::spawn(
                Command::new(&server.program).arg("--config").arg(config_file),
            )?);
        }
        let client =
            JetStream::new(names.into_iter().zip(clients.iter().copied()).collect(), syncs);
        client.ready().await?;
        Ok(Self { nodes, _dir: dir, client })
    }
}

impl Servers for NatsCluster {
    type Client = JetStream;

    fn contender(&self) -> Contender {
        if self.client.syncs { Contender::Nats } else { Contender::NatsNoSync }
    }

    fn client(&self) -> &JetStream {
        &self.client
    }

    fn pids(&self) -> Vec<u32> {
        self.nodes.iter().map(Process::id).collect()
    }

    /// Leaders stay where their streams' first elections put them, so there is nothing to wait for.
    async fn settle(&self) {}
}
