//! `tercet node`.

use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use tercet_client::{Client, ClusterStatus, ErrorKind, NodeId, NodeStatus};
use tokio::time::{Instant, sleep};

use super::confirm::Confirmation;
use super::output::{Format, Record, Text, counted, size};
use super::{ConnectionArgs, note};

const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// A wait without news gets a word on what is wrong after this long.
const USUAL_MOVE: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    connection: ConnectionArgs,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show every node, with its share of the replicas and leaders
    List {
        #[command(flatten)]
        format: Format,
    },
    /// Take in a node that is running, or end its draining. Replicas then move to it by themselves
    Add {
        /// HOST:PORT of the node's peer port
        peer_address: String,
    },
    /// Move every replica off a node, and wait until that is done
    Drain(Leaver),
    /// Drain a node, then forget it. It need not be running, and stops if it is
    Remove(Leaver),
}

#[derive(clap::Args)]
struct Leaver {
    /// The node's id
    id: u32,
    #[command(flatten)]
    confirmation: Confirmation,
}

pub(super) async fn run(args: Args) -> Result<()> {
    let client = args.connection.connect().await?;
    match args.action {
        Action::List { format } => return format.print(&NodeRecord::all(&client.status().await?)),
        Action::Add { peer_address } => {
            let node = client.add_node(&peer_address).await?;
            let (id, zone) = (node.id, Text(node.zone));
            note(format_args!(
                "added node {id} in zone {zone}; `tercet node list` shows it filling"
            ));
        }
        Action::Drain(leaver) => {
            leaver.drain(&client).await?;
            note(format_args!("node {} holds nothing", leaver.id));
        }
        Action::Remove(leaver) => {
            leaver.drain(&client).await?;
            client.remove_node(NodeId(leaver.id)).await?;
            note(format_args!("removed node {}; its data folder can be deleted", leaver.id));
        }
    }
    Ok(())
}

impl Leaver {
    async fn drain(&self, client: &Client) -> Result<()> {
        let id = self.id;
        match client.drain_node(NodeId(id), false).await {
            Err(loss) if loss.kind() == ErrorKind::LimitReached => {
                note(Text(loss.to_string()));
                self.confirmation.ask("leaves fewer copies of all data")?;
                client.drain_node(NodeId(id), true).await?;
            }
            outcome => outcome?,
        }
        let (mut shown, mut explain_at) = (None, None);
        loop {
            let status = client.status().await?;
            let node = NodeRecord::all(&status).into_iter().find(|node| node.id == id);
            let Some(node) = node.filter(|node| node.replicas > 0) else { return Ok(()) };
            if shown.replace(node.replicas) != Some(node.replicas) {
                note(format_args!("node {id} has {} left", counted(node.replicas, "replica")));
                explain_at = Some(Instant::now() + USUAL_MOVE);
            } else if explain_at.take_if(|at| *at <= Instant::now()).is_some() {
                status.problems.into_iter().for_each(|problem| note(Text(problem.summary)));
            }
            sleep(POLL_INTERVAL).await;
        }
    }
}

#[derive(Serialize)]
pub(super) struct NodeRecord {
    id: u32,
    zone: Text,
    address: Text,
    peer_address: Text,
    reachable: bool,
    draining: bool,
    replicas: u64,
    leaders: usize,
    disk_bytes: u64,
}

impl NodeRecord {
    pub(super) fn all(status: &ClusterStatus) -> Vec<Self> {
        let record = |NodeStatus { node, reachable, draining, peer_address, .. }| {
            let tercet_client::Node { id, zone, address } = node.unwrap_or_default();
            let replicas = status.shards.iter().flat_map(|shard| &shard.replicas);
            let replicas = replicas.filter(|replica| replica.node == id);
            Self {
                id,
                zone: Text(zone),
                address: Text(address),
                peer_address: Text(peer_address),
                reachable,
                draining,
                replicas: replicas.clone().count() as u64,
                leaders: status.shards.iter().filter(|shard| shard.leader == Some(id)).count(),
                disk_bytes: replicas.map(|replica| replica.disk_bytes).sum(),
            }
        };
        status.nodes.iter().cloned().map(record).collect()
    }
}

impl Record for NodeRecord {
    const HEADER: &str = "NODE\tZONE\tADDRESS\tREPLICAS\tLEADERS\tDISK\tSTATE";

    fn row(&self) -> String {
        let Self { id, zone, address, replicas, leaders, .. } = self;
        let state = if self.reachable { "up" } else { "unreachable" };
        let draining = match (self.draining, replicas) {
            (false, _) => "",
            (true, 0) => ", drained",
            (true, _) => ", draining",
        };
        let disk = size(self.disk_bytes);
        format!("{id}\t{zone}\t{address}\t{replicas}\t{leaders}\t{disk}\t{state}{draining}")
    }
}
