//! The workload that follows a steady flow of events.
//!
//! Every millisecond a burst falls due, for the next partition in turn. Latency runs from when an
//! event was due, not from when it was sent, so a stall counts against every event that it delays.

use std::time::Duration;

use anyhow::Result;
use futures::future::{try_join, try_join_all};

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
    let bodies = || Bodies::new(body_bytes, 0);
    let meter = Meter::start(body_bytes);
    let metronome = Metronome::starting_now(BURST_INTERVAL, writers.len() as u32, duration);

    let sending = writers.iter_mut().zip(metronome.play()).map(|(writer, beats)| {
        Pipeline::new(writer).send_bursts(bodies(), BURST_EVENTS, beats, drop)
    });
    let receiving = (0..).zip(readers).map(async |(partition, mut reader)| {
        let mut expected = bodies();
        for round in 0..metronome.rounds {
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
