//! Measures Tercet beside NATS and RabbitMQ on this machine, and prints one table.
//!
//! `docs/performance.md` describes the method. Progress goes to standard error.

mod amqp;
mod capture;
mod ceiling;
mod compaction;
mod failover;
mod figures;
mod harness;
mod kafka;
mod nats;
mod options;
mod peer;
mod queues;
mod rabbitmq;
mod run;
mod servers;
mod shapes;
mod storage_queue;
mod table;
mod tercet;
mod webhooks;

use anyhow::{Context, Result, anyhow};
use clap::Parser;
use tokio::signal::unix::{SignalKind, signal};

use crate::harness::Harness;
use crate::options::Options;
use crate::table::Row;

/// As in `tercet bench`.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let harness = Harness::new(Options::parse())?;
    let mut rows = Vec::new();
    let mut terminate = signal(SignalKind::terminate())?;
    // Dropping a run ends its servers and removes their data.
    let outcome = tokio::select! {
        outcome = measure_all(&harness, &mut rows) => outcome,
        _ = tokio::signal::ctrl_c() => Err(anyhow!("interrupted")),
        _ = terminate.recv() => Err(anyhow!("terminated")),
    };
    if !rows.is_empty() {
        println!("{}", table::render(&rows));
    }
    outcome
}

/// Leaves in `rows` whatever was measured before a failure.
async fn measure_all(harness: &Harness, rows: &mut Vec<Row>) -> Result<()> {
    for &benchmark in harness.benchmarks() {
        rows.extend(
            harness.measure(benchmark).await.with_context(|| format!("{benchmark} failed"))?,
        );
    }
    Ok(())
}
