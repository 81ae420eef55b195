//! `queue-cycle` with other bodies and batches.

use anyhow::Result;
use tercet_client::Client;
use tercet_workloads::{BatchSender, Packing, QueueCycle};

use super::stage::Stage;
use crate::run::Sample;

pub(super) async fn cycle(
    stage: &Stage<'_>,
    body_bytes: usize,
    packing: Packing,
) -> Result<Sample> {
    let cycle = QueueCycle::new(stage.client()).with_body_bytes(body_bytes);
    cycle.prepare().await?;
    let open = async || sender(stage.client(), cycle.queue(), packing).await;
    let sample = stage.sample(async |time| cycle.measure_through(&open, time).await).await?;
    cycle.clean_up().await?;
    Ok(sample)
}

async fn sender(client: &Client, queue: &str, packing: Packing) -> Result<BatchSender> {
    Ok(BatchSender::new(client.sender(queue).await?, packing))
}
