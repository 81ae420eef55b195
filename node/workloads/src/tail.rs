//! The workload that follows a steady flow of events.
//!
//! Every millisecond a burst falls due, for the next partition in turn. Latency runs from when an
//! event was due, not from when it was sent, so a stall counts against every event that it delays.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures::future::{try_join, try_join_all};
use tokio::sync::mpsc::UnboundedReceiver;

use crate::metronome::Metronome;
use crate::pipeline::Pipeline;
use crate::report::Meter;
use crate::{Bodies, Reader, Report, Writer};

const BURST_INTERVAL: Duration = Duration::from_millis(1);
const BURST_EVENTS: u64 = 50;

/// Sends 50,000 events a second for `duration`, to readers that stand at their partitions' ends.
pub(crate) async fn tail(
    writers: &mut [impl Writer],
    readers: Vec<impl Reader>,
    body_bytes: usize,
    duration: Duration,
) -> Result<Report> {
    let listeners = writers.len() as u32;
    let rounds = duration.div_duration_f64(BURST_INTERVAL * listeners).ceil().max(1.0) as u32;
    let bodies = || Bodies::new(body_bytes, 0);
    let meter = Meter::start(body_bytes);
    let metronome =
        Metronome { start: Instant::now(), interval: BURST_INTERVAL, listeners, rounds };

    let sending = writers
        .iter_mut()
        .zip(metronome.play())
        .map(|(writer, beats)| send_bursts(Pipeline::new(writer), bodies(), beats));
    let receiving = (0..).zip(readers).map(async |(partition, mut reader)| {
        let mut expected = bodies();
        for round in 0..rounds {
            let due = metronome.due(partition, round);
            for _ in 0..BURST_EVENTS {
                expected.check(&reader.next().await?)?;
                meter.record(due, 1);
            }
        }
        Ok(())
    });
    try_join(try_join_all(sending), try_join_all(receiving)).await?;
    Ok(meter.finish())
}

/// Bursts that fall due while the window is full leave together once it has room.
async fn send_bursts(
    mut pipeline: Pipeline<'_, impl Writer>,
    mut bodies: Bodies,
    mut beats: UnboundedReceiver<()>,
) -> Result<()> {
    loop {
        tokio::select! {
            biased;
            Some(()) = beats.recv() => bodies.allow(BURST_EVENTS),
            batch = pipeline.acknowledged(), if !pipeline.is_idle() => batch.map(drop)?,
            else => return Ok(()),
        }
        pipeline.top_up(&mut bodies).await?;
    }
}
