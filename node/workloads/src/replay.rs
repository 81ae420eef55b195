//! The workload that reads a backlog.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures::future::try_join_all;

use crate::report::Meter;
use crate::{Bodies, Reader, Report};

/// A replay's latency is the time that it takes to read this many events of one partition.
const LAP_EVENTS: u64 = 1000;

/// Reads `events` from each of the readers that `open` gives, and starts over until `duration` has
/// passed. Only whole passes are made, and opening the readers is part of each.
pub async fn replay<R: Reader>(
    open: impl AsyncFn() -> Result<Vec<R>>,
    body_bytes: usize,
    events: u64,
    duration: Duration,
) -> Result<Report> {
    let meter = Meter::start(body_bytes);
    loop {
        let read_all = |reader| read(reader, Bodies::new(body_bytes, events), &meter);
        try_join_all(open().await?.into_iter().map(read_all)).await?;
        if meter.elapsed() >= duration {
            return Ok(meter.finish());
        }
    }
}

async fn read(mut reader: impl Reader, mut expected: Bodies, meter: &Meter) -> Result<()> {
    while expected.has_more() {
        let (started, mut events) = (Instant::now(), 0);
        while events < LAP_EVENTS && expected.has_more() {
            expected.check(&reader.next().await?)?;
            events += 1;
        }
        meter.record(started, events);
    }
    Ok(())
}
