//! Three `rabbitmq-server` processes and their own `epmd`, all on loopback.

use std::fs::{self, File};
use std::io::Write;
use std::net::SocketAddr;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use itertools::Itertools;
use tempfile::TempDir;
use tokio::net::TcpStream;

use super::RabbitServer;
use super::queue::QuorumQueues;
use crate::options::Contender;
use crate::peer::{Process, free_addresses, retry};
use crate::servers::{NODES, Servers};

/// Also for the short-lived Erlang nodes that a starting server runs. None may start an `epmd`,
/// which would outlive it.
const ERLANG_FLAGS: &str = "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}";

/// A running cluster. Dropping it ends it and removes its data.
pub(crate) struct RabbitCluster {
    // Dropped in this order.
    nodes: Vec<Process>,
    _epmd: Process,
    _dir: TempDir,
    client: QuorumQueues,
}

impl RabbitCluster {
    /// Starts the nodes in a new folder under `parent_dir`, and waits until they are one cluster.
    pub(crate) async fn start(server: &RabbitServer, parent_dir: &Path) -> Result<Self> {
        let dir = TempDir::with_prefix_in("rabbitmq-", parent_dir)?;
        let addresses = free_addresses(2 * NODES + 1)?;
        let (epmd_address, clients, peers) =
            (addresses[0], &addresses[1..=NODES], &addresses[NODES + 1..]);
        let command = |program| {
            let mut command = server.command(program);
            command.env("HOME", dir.path()).env("ERL_AFLAGS", ERLANG_FLAGS);
            command.env("ERL_EPMD_ADDRESS", epmd_address.ip().to_string());
            command.env("ERL_EPMD_PORT", epmd_address.port().to_string());
            command
        };

        let epmd = Process::spawn(&mut command("epmd"))?;
        let is_listening = async || Ok(TcpStream::connect(epmd_address).await?);
        retry(Duration::from_secs(1), is_listening).await.context("epmd did not start")?;
        write_cookie(dir.path())?;
        let start = |(node, (&client, &peer))| {
            start_node(command("rabbitmq-server"), dir.path(), node, client, peer)
        };
        let nodes = (1..).zip(clients.iter().zip(peers)).map(start).try_collect()?;
        let client = QuorumQueues::connect(clients).await.context("RabbitMQ did not start")?;
        Ok(Self { nodes, _epmd: epmd, _dir: dir, client })
    }
}

/// The secret of the cluster, which nodes that start together would each make for themselves.
fn write_cookie(home: &Path) -> Result<()> {
    let mut options = File::options();
    let mut file =
        options.write(true).create_new(true).mode(0o400).open(home.join(".erlang.cookie"))?;
    Ok(write!(file, "{:032x}", rand::random::<u128>())?)
}

fn name_of(node: usize) -> String {
    format!("node-{node}@localhost")
}

fn start_node(
    mut command: Command,
    cluster_dir: &Path,
    node: usize,
    client: SocketAddr,
    peer: SocketAddr,
) -> Result<Process> {
    let dir = cluster_dir.join(format!("node-{node}"));
    let member =
        |node| format!("cluster_formation.classic_config.nodes.{node} = {}", name_of(node));
    let settings = [
        format!("listeners.tcp.1 = {client}"),
        format!("distribution.listener.interface = {}", peer.ip()),
        "cluster_formation.peer_discovery_backend = classic_config".into(),
    ];
    fs::create_dir(&dir)?;
    fs::write(
        dir.join("rabbitmq.conf"),
        settings.into_iter().chain((1..=NODES).map(member)).join("\n") + "\n",
    )?;

    for (variable, file) in [
        ("RABBITMQ_CONFIG_FILE", "rabbitmq.conf"),
        ("RABBITMQ_ADVANCED_CONFIG_FILE", "advanced.config"),
        ("RABBITMQ_CONF_ENV_FILE", "rabbitmq-env.conf"),
        ("RABBITMQ_ENABLED_PLUGINS_FILE", "enabled_plugins"),
        ("RABBITMQ_MNESIA_BASE", "data"),
        ("RABBITMQ_LOG_BASE", "logs"),
        ("ERL_CRASH_DUMP", "crash.dump"),
    ] {
        command.env(variable, dir.join(file));
    }
    command.env("RABBITMQ_NODENAME", name_of(node));
    command.env("RABBITMQ_DIST_PORT", peer.port().to_string());
    // Left to name the node itself, the server would first try its port on every interface.
    command.args(["-sname", &name_of(node)]);
    for limit in ["inet_dist_listen_min", "inet_dist_listen_max"] {
        command.args(["-kernel", limit, &peer.port().to_string()]);
    }
    // This makes the script become the server, instead of its parent.
    command.env("RABBITMQ_ALLOW_INPUT", "true").arg("-noinput");
    Process::spawn(&mut command)
}

impl Servers for RabbitCluster {
    type Client = QuorumQueues;

    fn contender(&self) -> Contender {
        Contender::Rabbitmq
    }

    fn client(&self) -> &QuorumQueues {
        &self.client
    }

    fn pids(&self) -> Vec<u32> {
        self.nodes.iter().map(Process::id).collect()
    }

    /// A queue is led by the node at which it was declared.
    async fn settle(&self) {}
}
