//! `tercet status`.

use std::io::{self, Write};
use std::time::SystemTime;

use anyhow::Result;
use bytesize::ByteSize;
use serde::Serialize;
use tercet_client::{NodeStatus, ReplicaState, ReplicaStatus, ShardStatus};

use super::ConnectionArgs;
use super::output::{Format, Record, Text, Time, cell, print_json, print_next_table, print_table};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    connection: ConnectionArgs,
}

pub(super) async fn run(args: Args) -> Result<()> {
    let status = args.connection.connect().await?.status().await?;
    let cluster = Cluster {
        cluster: status.cluster,
        healthy: status.healthy,
        nodes: status.nodes.into_iter().map(Node::from).collect(),
        shards: status.shards.into_iter().map(Shard::from).collect(),
        stuck_captures: status.stuck_captures.into_iter().map(StuckCapture::from).collect(),
    };
    if args.format.json {
        return print_json(&cluster);
    }
    let health = if cluster.healthy { "healthy" } else { "not healthy" };
    writeln!(io::stdout(), "Cluster {} is {health}.\n", cluster.cluster)?;
    print_table(&cluster.nodes)?;
    print_next_table(&cluster.shards)?;
    print_next_table(&cluster.stuck_captures)
}

#[derive(Serialize)]
struct Cluster {
    cluster: String,
    healthy: bool,
    nodes: Vec<Node>,
    shards: Vec<Shard>,
    stuck_captures: Vec<StuckCapture>,
}

#[derive(Serialize)]
struct Node {
    id: u32,
    zone: String,
    address: String,
    reachable: bool,
}

#[derive(Serialize)]
struct Shard {
    id: u32,
    leader: Option<u32>,
    term: u64,
    replicas: Vec<Replica>,
}

#[derive(Serialize)]
struct Replica {
    node: u32,
    state: &'static str,
    applied: u64,
    disk_bytes: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    fault: Option<Text>,
}

#[derive(Serialize)]
struct StuckCapture {
    hub: String,
    target: Text,
    since: Option<Time>,
    fault: Text,
}

impl From<NodeStatus> for Node {
    fn from(NodeStatus { node, reachable }: NodeStatus) -> Self {
        let tercet_client::Node { id, zone, address } = node.unwrap_or_default();
        Self { id, zone, address, reachable }
    }
}

impl From<ShardStatus> for Shard {
    fn from(ShardStatus { id, leader, term, replicas }: ShardStatus) -> Self {
        Self { id, leader, term, replicas: replicas.into_iter().map(Replica::from).collect() }
    }
}

impl From<ReplicaStatus> for Replica {
    fn from(replica: ReplicaStatus) -> Self {
        let state = match replica.state() {
            ReplicaState::Leading => "leading",
            ReplicaState::Following => "following",
            ReplicaState::CatchingUp => "catching_up",
            ReplicaState::Stopped => "stopped",
            ReplicaState::Unreachable => "unreachable",
            ReplicaState::Unspecified => "unknown",
        };
        let ReplicaStatus { node, applied, disk_bytes, fault, .. } = replica;
        Self { node, state, applied, disk_bytes, fault: (!fault.is_empty()).then_some(Text(fault)) }
    }
}

impl From<tercet_client::StuckCapture> for StuckCapture {
    fn from(stuck: tercet_client::StuckCapture) -> Self {
        let since = stuck.since.and_then(|since| SystemTime::try_from(since).ok());
        let since = since.map(|since| Time(since.into()));
        Self { hub: stuck.hub, target: Text(stuck.target), since, fault: Text(stuck.fault) }
    }
}

impl Record for Node {
    const HEADER: &str = "NODE\tZONE\tADDRESS\tSTATE";

    fn row(&self) -> String {
        let state = if self.reachable { "up" } else { "unreachable" };
        format!("{}\t{}\t{}\t{state}", self.id, self.zone, self.address)
    }
}

impl Record for Shard {
    const HEADER: &str = "SHARD\tTERM\tNODE\tAPPLIED\tDISK\tSTATE";

    /// A line for each replica.
    fn row(&self) -> String {
        let Self { id, term, .. } = self;
        let lines =
            self.replicas.iter().map(|Replica { node, state, applied, disk_bytes, fault }| {
                let disk = ByteSize(*disk_bytes).display().si();
                let fault = fault.as_ref().map(|fault| format!(": {fault}")).unwrap_or_default();
                format!("{id}\t{term}\t{node}\t{applied}\t{disk}\t{state}{fault}")
            });
        lines.collect::<Vec<_>>().join("\n")
    }
}

impl Record for StuckCapture {
    const HEADER: &str = "STUCK CAPTURE\tTARGET\tSINCE\tFAULT";

    fn row(&self) -> String {
        format!("{}\t{}\t{}\t{}", self.hub, self.target, cell(self.since), self.fault)
    }
}
