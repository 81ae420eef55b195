//! `tercet status`.

use std::io::{self, Write};
use std::time::SystemTime;

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use serde::Serialize;
use tercet_client::{ReplicaState, ReplicaStatus, ShardKind, ShardStatus};

use super::ConnectionArgs;
use super::node::NodeRecord;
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
    let problem =
        |it: tercet_client::Problem| Problem { summary: Text(it.summary), advice: Text(it.advice) };
    let cluster = Cluster {
        nodes: NodeRecord::all(&status),
        cluster: Text(status.cluster),
        healthy: status.healthy,
        available: status.available,
        rebalancing: status.rebalancing,
        problems: status.problems.into_iter().map(problem).collect(),
        shards: status.shards.into_iter().map(Shard::from).collect(),
        stuck_captures: status.stuck_captures.into_iter().map(StuckCapture::from).collect(),
    };
    let printed = if args.format.json { print_json(&cluster) } else { cluster.print() };
    // Before a failure to print, which a closed pipe would turn into success.
    ensure!(cluster.available, "some data is unavailable");
    printed
}

impl Cluster {
    fn print(&self) -> Result<()> {
        let health = match (self.healthy, self.available) {
            (true, _) => "healthy",
            (false, true) => "not healthy, but all its data is available",
            (false, false) => "not healthy",
        };
        let moving = if self.rebalancing { " Replicas or leaders are moving." } else { "" };
        writeln!(io::stdout(), "Cluster {} is {health}.{moving}\n", self.cluster)?;
        for Problem { summary, advice } in &self.problems {
            writeln!(io::stdout(), "{summary}\n  What to do: {advice}\n")?;
        }
        print_table(&self.nodes)?;
        print_next_table(&self.shards)?;
        print_next_table(&self.stuck_captures)
    }
}

#[derive(Serialize)]
struct Cluster {
    cluster: Text,
    healthy: bool,
    available: bool,
    rebalancing: bool,
    problems: Vec<Problem>,
    nodes: Vec<NodeRecord>,
    shards: Vec<Shard>,
    stuck_captures: Vec<StuckCapture>,
}

#[derive(Serialize)]
struct Problem {
    summary: Text,
    advice: Text,
}

#[derive(Serialize)]
struct Shard {
    id: u32,
    holds: &'static str,
    leader: Option<u32>,
    term: u64,
    replicas: Vec<Replica>,
}

#[derive(Serialize)]
struct Replica {
    node: u32,
    state: &'static str,
    leaving: bool,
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

impl From<ShardStatus> for Shard {
    fn from(shard: ShardStatus) -> Self {
        let holds = match shard.kind() {
            ShardKind::Catalog => "catalog",
            ShardKind::Hubs => "hubs",
            ShardKind::Queues => "queues",
            ShardKind::Unspecified => "unknown",
        };
        let ShardStatus { id, leader, term, replicas, .. } = shard;
        Self {
            id,
            holds,
            leader,
            term,
            replicas: replicas.into_iter().map(Replica::from).collect(),
        }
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
        let ReplicaStatus { node, leaving, applied, disk_bytes, fault, .. } = replica;
        Self {
            node,
            state,
            leaving,
            applied,
            disk_bytes,
            fault: (!fault.is_empty()).then_some(Text(fault)),
        }
    }
}

impl From<tercet_client::StuckCapture> for StuckCapture {
    fn from(stuck: tercet_client::StuckCapture) -> Self {
        let since = stuck.since.and_then(|since| SystemTime::try_from(since).ok());
        let since = since.map(|since| Time(since.into()));
        Self { hub: stuck.hub, target: Text(stuck.target), since, fault: Text(stuck.fault) }
    }
}

impl Record for Shard {
    const HEADER: &str = "SHARD\tHOLDS\tTERM\tNODE\tAPPLIED\tDISK\tSTATE";

    /// A line for each replica.
    fn row(&self) -> String {
        let Self { id, holds, term, .. } = self;
        let lines = self.replicas.iter().map(
            |Replica { node, state, leaving, applied, disk_bytes, fault }| {
                let disk = ByteSize(*disk_bytes).display().si();
                let fault = fault.as_ref().map(|fault| format!(": {fault}")).unwrap_or_default();
                let leaving = if *leaving { ", leaving" } else { "" };
                format!("{id}\t{holds}\t{term}\t{node}\t{applied}\t{disk}\t{state}{leaving}{fault}")
            },
        );
        lines.collect::<Vec<_>>().join("\n")
    }
}

impl Record for StuckCapture {
    const HEADER: &str = "STUCK CAPTURE\tTARGET\tSINCE\tFAULT";

    fn row(&self) -> String {
        format!("{}\t{}\t{}\t{}", self.hub, self.target, cell(self.since), self.fault)
    }
}
