//! What every shape needs: an entity, a clock, a count of what was stored, and a row.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use tercet_client::Client;
use tercet_workloads::{QueueSystem, Report, System};

use crate::figures::{alone, cpu};
use crate::run::{Sample, with_cpu};
use crate::servers::Servers;
use crate::table::Row;
use crate::tercet::TercetCluster;

pub(super) const BODY_BYTES: usize = 1024;
pub(super) const PARTITIONS: u32 = 4;
pub(super) const WARM_UP: Duration = Duration::from_millis(500);
pub(super) const MEASURED: Duration = Duration::from_secs(2);
/// More than any backlog, so that a replay finds all of it.
const RETAINED_BYTES_PER_PARTITION: u64 = 1_000_000_000;

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Hub,
    Queue,
}

pub(super) struct Stage<'a> {
    pub(super) cluster: &'a TercetCluster,
    pub(super) program: &'a Path,
    /// Of the shape, and of its hub or queue.
    pub(super) name: &'a str,
}

impl Stage<'_> {
    pub(super) fn client(&self) -> &Client {
        self.cluster.client()
    }

    pub(super) async fn create_hub(&self, partitions: u32) -> Result<()> {
        let max_bytes = Some(RETAINED_BYTES_PER_PARTITION);
        System::create_hub(self.client(), self.name, partitions, max_bytes).await
    }

    pub(super) async fn create(&self, kind: Kind) -> Result<()> {
        match kind {
            Kind::Hub => self.create_hub(PARTITIONS).await,
            Kind::Queue => QueueSystem::create_queue(self.client(), self.name).await,
        }
    }

    pub(super) async fn clean_up(&self) -> Result<()> {
        System::delete_hub(self.client(), self.name).await?;
        QueueSystem::delete_queue(self.client(), self.name).await
    }

    /// The events that the hub has ever taken, or the messages that the queue holds.
    pub(super) async fn stored(&self, kind: Kind) -> Result<u64> {
        match kind {
            Kind::Hub => {
                let partitions = self.client().partitions(self.name).await?;
                Ok(partitions.iter().map(|partition| partition.end_offset).sum())
            }
            Kind::Queue => self.client().queue_length(self.name).await,
        }
    }

    pub(super) async fn require_stored(&self, kind: Kind, expected: u64) -> Result<()> {
        let stored = self.stored(kind).await?;
        ensure!(stored == expected, "{stored} are stored, instead of {expected}");
        Ok(())
    }

    /// Has `run` warm up, and then measures it.
    pub(super) async fn sample(
        &self,
        run: impl AsyncFn(Duration) -> Result<Report>,
    ) -> Result<Sample> {
        run(WARM_UP).await?;
        with_cpu(self.cluster, run(MEASURED)).await
    }

    /// The same, and fails unless all that `send` reports is stored.
    pub(super) async fn sample_sends(
        &self,
        kind: Kind,
        mut send: impl AsyncFnMut(Duration) -> Result<Report>,
    ) -> Result<Sample> {
        let warm_up = send(WARM_UP).await?;
        let sample = with_cpu(self.cluster, send(MEASURED)).await?;
        self.require_stored(kind, warm_up.messages + sample.report.messages).await?;
        Ok(sample)
    }

    /// `part` tells apart the rows of one shape.
    pub(super) fn row(&self, part: &str, sample: Sample) -> Row {
        let name = format!("{} {part}", self.name);
        let name = name.trim_end();
        eprintln!("{name}: {sample}");
        let rate = alone(&format!("{name}, messages/s"), sample.report.messages_per_second, None);
        Row { tercet_cpu: cpu(&[sample]), ..rate }
    }
}
