//! A throwaway cluster.

use std::net::UdpSocket;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rustix::process::Signal;
use tempfile::TempDir;
use tercet_client::{Client, ClientOptions};
use tercet_model::{AccessKey, ConnectionString};
use tercet_proto::v1::{ClusterStatus, GetStatusRequest};
use tonic::transport::Endpoint;

use crate::{Dev, Node, Token, wait_for};

const LOG_LINES_SHOWN: usize = 40;

/// A running cluster, healthy when it is handed over.
pub struct Cluster {
    // Dropped in this order. `dev` outlives its nodes because it reaps them, and because it keeps
    // other clusters off their ports while they are down.
    pub(crate) nodes: Vec<Node>,
    pub(crate) further_ports: Vec<UdpSocket>,
    dev: Dev,
    dir: TempDir,
    connection: ConnectionString,
}

impl Cluster {
    /// Starts `node_count` nodes of the program `binary`, in a new folder under `parent_dir`.
    pub async fn start(binary: &Path, parent_dir: &Path, node_count: u32) -> Self {
        Self::start_with(binary, parent_dir, node_count, &[]).await
    }

    /// The same, with further arguments for `tercet dev`.
    pub async fn start_with(
        binary: &Path,
        parent_dir: &Path,
        node_count: u32,
        args: &[&str],
    ) -> Self {
        let dir = TempDir::with_prefix_in("cluster-", parent_dir).unwrap();
        let mut dev =
            Dev::spawn(binary, dir.path(), &[&["--nodes", &node_count.to_string()], args].concat());
        let file = dev.ready().await;
        let mut connection: ConnectionString = file.connection_string.parse().unwrap();
        connection.endpoints = file.nodes.iter().map(|node| node.client.clone()).collect();
        let token = Token::signed(connection.key().unwrap(), "");
        let nodes = (1..).zip(file.nodes).map(|(id, entry)| Node::new(id, entry, token.clone()));
        Self { nodes: nodes.collect(), further_ports: Vec::new(), dev, dir, connection }
    }

    /// Starts over, empty, with `edit` made to every node's configuration.
    pub async fn reconfigured(self, edit: impl Fn(&mut toml::Table)) -> Self {
        self.kill_all();
        for node in &self.nodes {
            node.lose_disk();
            node.edit_config(&edit);
        }
        self.restart_all().await;
        self
    }

    /// The folder that holds the nodes' configurations, logs and data.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// That folder, which now outlasts the cluster.
    pub fn keep_dir(&mut self) -> &Path {
        self.dir.disable_cleanup(true);
        self.dir()
    }

    /// The `tercet dev` that started it.
    pub fn dev(&self) -> &Dev {
        &self.dev
    }

    /// A connection string that names every node.
    pub fn connection_string(&self) -> String {
        self.connection.to_string()
    }

    /// A client that makes every call at `HOST:PORT`, whichever node it means to call.
    pub async fn client_at(&self, address: &str, retry_deadline: Duration) -> Client {
        let (address, options) = (format!("http://{address}"), ClientOptions { retry_deadline });
        let endpoint = Endpoint::from_shared(address).expect("HOST:PORT");
        let connector = Arc::new(move |_| endpoint.connect_lazy());
        let connect =
            || Client::connect_through(&self.connection, options.clone(), connector.clone());
        wait_for("a connection", async || connect().await.ok()).await
    }

    /// The root key.
    pub fn key(&self) -> &AccessKey {
        self.connection.key().unwrap()
    }

    /// Every node, running or not.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The node with this id, counted from 1.
    pub fn node(&self, id: u32) -> &Node {
        self.nodes.iter().find(|node| node.id() == id).expect("the id of a node")
    }

    /// The nodes other than `node`.
    pub fn others(&self, node: &Node) -> Vec<&Node> {
        self.nodes.iter().filter(|other| other.id() != node.id()).collect()
    }

    /// `kill -9` of every node at the same moment.
    pub fn kill_all(&self) {
        self.nodes.iter().for_each(|node| node.signal(Signal::KILL));
        self.nodes.iter().for_each(Node::kill);
    }

    /// Restarts the nodes that were stopped, and waits until the cluster is healthy.
    pub async fn restart_all(&self) {
        self.nodes.iter().filter(|node| node.pid().is_none()).for_each(Node::restart);
        self.wait_for_status("a healthy cluster", |status| status.healthy).await;
    }

    /// Asks the running nodes in turn until one gives a status that meets `condition`.
    pub async fn wait_for_status(
        &self,
        what: &str,
        condition: impl Fn(&ClusterStatus) -> bool,
    ) -> ClusterStatus {
        let running = self.nodes.iter().filter(|node| node.pid().is_some());
        let mut stubs = running.map(Node::cluster).collect::<Vec<_>>().into_iter().cycle();
        wait_for(what, async || {
            let mut stub = stubs.next().expect("a running node");
            let status = stub.get_status(GetStatusRequest {}).await.ok()?;
            Some(status.into_inner()).filter(&condition)
        })
        .await
    }

    /// The node that leads `shard`, once a running one does.
    pub async fn leader_of(&self, shard: u32) -> &Node {
        let leader_in = |status: &ClusterStatus| {
            let leader = status.shards.iter().find(|status| status.id == shard)?.leader?;
            Some(self.node(leader)).filter(|node| node.pid().is_some())
        };
        let status = self.wait_for_status("a leader", |status| leader_in(status).is_some()).await;
        leader_in(&status).expect("just found")
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- tercet dev\n{}", self.dev.output());
            for node in &self.nodes {
                let log = node.log();
                let lines: Vec<_> = log.lines().collect();
                let last = &lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..];
                eprintln!("--- node {}\n{}", node.id(), last.join("\n"));
            }
        }
    }
}
