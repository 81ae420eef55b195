//! The workloads that only write. An event counts once it is acknowledged, and its latency runs
//! from when its batch was begun.

use std::time::Duration;

use anyhow::Result;
use futures::future::try_join_all;

use crate::pipeline::Pipeline;
use crate::report::Meter;
use crate::{Bodies, Report, Writer};

/// Keeps every writer's window full for `duration`, then waits for the last acknowledgements.
pub async fn ingest(
    writers: &mut [impl Writer],
    body_bytes: usize,
    duration: Duration,
) -> Result<Report> {
    saturate(writers, body_bytes, u64::MAX, duration).await
}

/// Stores `events` through each writer, as fast as it can.
pub(crate) async fn fill(
    writers: &mut [impl Writer],
    body_bytes: usize,
    events: u64,
) -> Result<Report> {
    saturate(writers, body_bytes, events, Duration::MAX).await
}

async fn saturate(
    writers: &mut [impl Writer],
    body_bytes: usize,
    max_events: u64,
    max_time: Duration,
) -> Result<Report> {
    let partitions: Vec<_> = writers
        .iter_mut()
        .map(|writer| (Pipeline::new(writer), Bodies::new(body_bytes, max_events)))
        .collect();
    let meter = Meter::start(body_bytes);
    try_join_all(partitions.into_iter().map(async |(mut pipeline, mut bodies)| {
        pipeline.top_up(&mut bodies).await?;
        while !pipeline.is_idle() {
            let batch = pipeline.acknowledged().await?;
            meter.record(batch.started, batch.events);
            if meter.elapsed() < max_time {
                pipeline.top_up(&mut bodies).await?;
            }
        }
        anyhow::Ok(())
    }))
    .await?;
    Ok(meter.finish())
}

/// Sends single events for `duration`, each when the one before is acknowledged.
pub async fn one_at_a_time(
    writer: &mut impl Writer,
    body_bytes: usize,
    duration: Duration,
) -> Result<Report> {
    let (mut pipeline, mut bodies) = (Pipeline::new(writer), Bodies::new(body_bytes, 0));
    let meter = Meter::start(body_bytes);
    loop {
        bodies.allow(1);
        pipeline.top_up(&mut bodies).await?;
        let batch = pipeline.acknowledged().await?;
        meter.record(batch.started, batch.events);
        if meter.elapsed() >= duration {
            return Ok(meter.finish());
        }
    }
}
