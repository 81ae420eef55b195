//! Times each interface on shapes that nothing was tuned to.
//!
//! The rows share a cluster. One that fails is reported, and the next gets a new cluster.

mod cli;
mod hubs;
mod list;
mod overlaps;
mod queues;
mod single_sends;
mod stage;

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use futures::FutureExt;
use tokio::time::timeout;

use self::list::Shape;
use self::stage::Stage;
use crate::harness::Harness;
use crate::servers::{Servers, allow_many_connections};
use crate::table::Row;

const PATIENCE: Duration = Duration::from_secs(30);

pub(crate) async fn measure(harness: &Harness) -> Result<Vec<Row>> {
    let (filters, mut shapes) = (&harness.options.shapes, list::all());
    shapes.retain(|(name, _)| {
        filters.is_empty() || filters.iter().any(|filter| name.contains(filter.as_str()))
    });
    ensure!(!shapes.is_empty(), "no row's name contains any of {filters:?}");
    allow_many_connections()?;

    let (mut cluster, mut rows) = (harness.tercet().await?, Vec::new());
    for (name, shape) in shapes {
        let stage = Stage { cluster: &cluster, program: &harness.options.tercet, name: &name };
        let outcome = contain(&stage, shape).await;
        match outcome {
            Ok(measured) => rows.extend(measured),
            Err(error) => {
                eprintln!("{name} FAILED: {error:#}");
                rows.push(Row { name: format!("{name} FAILED"), ..Row::default() });
                drop(cluster);
                cluster = harness.tercet().await?;
            }
        }
    }
    Ok(rows)
}

/// Turns a hang into an error, and a panic too, which is how `tercet_tests` fails.
async fn contain(stage: &Stage<'_>, shape: Shape) -> Result<Vec<Row>> {
    let outcome = AssertUnwindSafe(run(stage, shape).boxed_local()).catch_unwind();
    let outcome = timeout(PATIENCE, outcome).await.context("it is stuck")?;
    outcome.map_err(|_| anyhow!("it panicked"))?
}

async fn run(stage: &Stage<'_>, shape: Shape) -> Result<Vec<Row>> {
    stage.cluster.settle().await;
    let row = |sample| vec![stage.row("", sample)];
    let rows = match shape {
        Shape::Ingest(load) => row(hubs::ingest(stage, load).await?),
        Shape::Replay(load, reader) => row(hubs::replay(stage, load, reader).await?),
        Shape::Cycle(body_bytes, packing) => row(queues::cycle(stage, body_bytes, packing).await?),
        Shape::ManyClients => row(single_sends::from_many_clients(stage).await?),
        Shape::Rest(kind) => row(single_sends::over_rest(stage, kind).await?),
        Shape::Cli(kind) => cli::round_trip(stage, kind).await?,
        Shape::ReplayDuringIngest => overlaps::replay_during_ingest(stage).await?,
        Shape::CatchUpDuringIngest => overlaps::catch_up_during_ingest(stage).await?,
    };
    stage.clean_up().await?;
    Ok(rows)
}
