//! The workloads that only write. An event counts once it is acknowledged, and its latency runs
//! from when its batch was begun.

use std::time::Duration;

use anyhow::Result;
use futures::future::try_join_all;

use crate::metronome::Metronome;
use crate::pipeline::{Batch, Pipeline};
use crate::report::Meter;
use crate::{Bodies, Report, Writer};

const PACED_BURST_INTERVAL: Duration = Duration::from_millis(4);

/// Keeps every writer's window full for `duration`, then waits for the last acknowledgements.
pub async fn ingest(
    writers: &mut [impl Writer],
    body_bytes: usize,
    duration: Duration,
) -> Result<Report> {
    saturate(writers, body_bytes, u64::MAX, duration).await
}

/// Stores `events` through each writer, as fast as it can.
pub async fn fill(writers: &mut [impl Writer], body_bytes: usize, events: u64) -> Result<Report> {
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

/// Sends `duration`'s worth of events by the clock, in bursts to each writer in turn. It takes
/// longer if the system cannot keep up.
pub(crate) async fn paced(
    writers: &mut [impl Writer],
    body_bytes: usize,
    events_per_second: f64,
    duration: Duration,
) -> Result<Report> {
    let burst_events = (events_per_second * PACED_BURST_INTERVAL.as_secs_f64()).ceil() as u64;
    let meter = Meter::start(body_bytes);
    let metronome = Metronome::starting_now(PACED_BURST_INTERVAL, writers.len() as u32, duration);
    let record = |batch: Batch| meter.record(batch.started, batch.events);
    try_join_all(writers.iter_mut().zip(metronome.play()).map(|(writer, beats)| {
        Pipeline::new(writer).send_bursts(Bodies::new(body_bytes, 0), burst_events, beats, record)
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
