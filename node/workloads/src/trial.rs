//! A workload in a hub of its own.

use std::time::Duration;

use anyhow::Result;
use futures::future::try_join_all;

use crate::ingest::{fill, ingest, one_at_a_time, paced};
use crate::replay::replay;
use crate::tail::tail;
use crate::{Report, Start, System, Workload};

/// Keeps a run at full speed from filling the disks.
const RETAINED_BYTES_PER_PARTITION: u64 = 1_000_000_000;
const DEFAULT_BACKLOG_BYTES: u64 = 1_000_000_000;

/// A workload in a hub of its own: [`prepare`](Self::prepare) it once,
/// [`measure`](Self::measure) it any number of times, and [`clean_up`](Self::clean_up) however
/// those ended.
pub struct Trial<'a, S: System> {
    system: &'a S,
    workload: Workload,
    hub: String,
    backlog_bytes: u64,
    /// Kept from one measurement to the next, so that a warm-up also warms the connections.
    writers: Vec<S::Writer>,
}

impl<'a, S: System> Trial<'a, S> {
    pub fn new(system: &'a S, workload: Workload) -> Self {
        let hub = format!("bench-{workload}-{:016x}", rand::random::<u64>());
        Self { system, workload, hub, backlog_bytes: DEFAULT_BACKLOG_BYTES, writers: Vec::new() }
    }

    /// Makes a replay store and read this much, instead of 1 GB.
    pub fn with_backlog(self, backlog_bytes: u64) -> Self {
        Self { backlog_bytes, ..self }
    }

    /// The name of its hub.
    pub fn hub(&self) -> &str {
        &self.hub
    }

    /// Creates the hub, and stores the backlog of a replay.
    pub async fn prepare(&mut self) -> Result<()> {
        let (partitions, has_backlog) =
            (self.workload.partitions(), self.workload == Workload::Replay);
        let max_bytes = (!has_backlog).then_some(RETAINED_BYTES_PER_PARTITION);
        self.system.create_hub(&self.hub, partitions, max_bytes).await?;
        self.writers =
            try_join_all((0..partitions).map(|id| self.system.writer(&self.hub, id))).await?;
        if has_backlog {
            let events = self.backlog_events_per_partition();
            fill(&mut self.writers, self.workload.body_bytes(), events).await?;
        }
        Ok(())
    }

    /// Runs an ingest workload until retention removes as much as is added, as it does for most of a
    /// hub's life. Returns `None` for the other workloads.
    pub async fn reach_retention(&mut self) -> Result<Option<Report>> {
        if !matches!(self.workload, Workload::Ingest1k | Workload::Ingest100) {
            return Ok(None);
        }
        let body_bytes = self.workload.body_bytes();
        let events = RETAINED_BYTES_PER_PARTITION * 3 / 2 / body_bytes as u64;
        fill(&mut self.writers, body_bytes, events).await.map(Some)
    }

    /// Runs the workload for about `duration`, and for one round at the least.
    pub async fn measure(&mut self, duration: Duration) -> Result<Report> {
        let body_bytes = self.workload.body_bytes();
        match self.workload {
            Workload::Ingest1k | Workload::Ingest100 => {
                ingest(&mut self.writers, body_bytes, duration).await
            }
            Workload::AckLatency => one_at_a_time(&mut self.writers[0], body_bytes, duration).await,
            Workload::Replay => {
                let open = async || self.readers(Start::Earliest).await;
                replay(open, body_bytes, self.backlog_events_per_partition(), duration).await
            }
            Workload::TailLatency => {
                let readers = self.readers(Start::Latest).await?;
                tail(&mut self.writers, readers, body_bytes, duration).await
            }
        }
    }

    /// Writes `duration`'s worth of the workload's events at a steady rate.
    pub async fn pace(&mut self, events_per_second: f64, duration: Duration) -> Result<Report> {
        paced(&mut self.writers, self.workload.body_bytes(), events_per_second, duration).await
    }

    /// Deletes the hub, if it came to exist.
    pub async fn clean_up(&mut self) -> Result<()> {
        self.writers.clear();
        self.system.delete_hub(&self.hub).await
    }

    async fn readers(&self, start: Start) -> Result<Vec<S::Reader>> {
        let open = |partition| self.system.reader(&self.hub, partition, start);
        try_join_all((0..self.workload.partitions()).map(open)).await
    }

    fn backlog_events_per_partition(&self) -> u64 {
        let bytes = self.backlog_bytes / u64::from(self.workload.partitions());
        bytes.div_ceil(self.workload.body_bytes() as u64)
    }
}
