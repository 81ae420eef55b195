//! The benchmarks of the AMQP front end.

mod client;
mod link;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use tercet_workloads::{QueueSystem, Workload};

pub(crate) use self::client::AmqpClient;
use crate::figures::{self, Runs, alone};
use crate::harness::{Harness, sample};
use crate::options::Contender;
use crate::servers::{Servers, allow_many_connections};
use crate::table::Row;
use crate::table::Target::{AtMost, RatioAtLeast};
use crate::tercet::TercetCluster;

const IDLE_CONNECTIONS: usize = 5000;
const OPENED_AT_ONCE: usize = 32;

/// A cluster whose clients speak AMQP.
pub(crate) struct OverAmqp {
    client: AmqpClient,
    cluster: TercetCluster,
}

impl OverAmqp {
    pub(crate) fn new(cluster: TercetCluster) -> Result<Self> {
        Ok(Self { client: AmqpClient::new(&cluster)?, cluster })
    }
}

impl Servers for OverAmqp {
    type Client = AmqpClient;

    fn contender(&self) -> Contender {
        Contender::Tercet
    }

    fn client(&self) -> &AmqpClient {
        &self.client
    }

    fn pids(&self) -> Vec<u32> {
        self.cluster.pids()
    }

    async fn settle(&self) {
        self.cluster.settle().await;
    }
}

/// The workloads of hubs, each beside the same over gRPC, and the cost of idle connections.
pub(crate) async fn measure(harness: &Harness) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for workload in [Workload::Ingest1k, Workload::AckLatency, Workload::Replay] {
        let mut runs = Runs::default();
        for _ in 0..harness.options.runs.get() {
            let over_amqp = OverAmqp::new(harness.tercet().await?)?;
            runs.tercet.push(sample(&over_amqp, workload, harness.schedule()).await?);
            drop(over_amqp);
            runs.peer.push(sample(&harness.tercet().await?, workload, harness.schedule()).await?);
        }
        rows.extend(figures::of_workload(workload, &runs).into_iter().map(|row| Row {
            name: format!("AMQP {}", row.name),
            peer: row.peer.map(|(_, figure)| (Contender::Tercet, figure)),
            target: matches!(workload, Workload::Ingest1k).then_some(RatioAtLeast(0.5)),
            ..row
        }));
    }
    rows.push(idle_connections(&OverAmqp::new(harness.tercet().await?)?).await?);
    Ok(rows)
}

/// What they add to the nodes together. Each has signed in, and has a link to a queue.
async fn idle_connections(servers: &OverAmqp) -> Result<Row> {
    allow_many_connections()?;
    servers.settle().await;
    servers.client.create_queue("idle").await?;
    let before = servers.memory_bytes()?;
    let opening = stream::iter(0..IDLE_CONNECTIONS).map(|_| servers.client.queue_sender("idle"));
    let _open: Vec<_> = opening.buffer_unordered(OPENED_AT_ONCE).try_collect().await?;
    let megabytes = servers.memory_bytes()?.saturating_sub(before) as f64 / 1e6;
    Ok(alone(
        &format!("AMQP, {IDLE_CONNECTIONS} idle connections, MB"),
        megabytes,
        Some(AtMost(250.0)),
    ))
}
