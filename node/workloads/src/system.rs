//! What a workload needs of the system under test.
#![expect(async_fn_in_trait, reason = "workloads run on one thread, so nothing has to be Send")]

use anyhow::Result;
use bytes::Bytes;

use crate::Bodies;

/// A cluster that keeps partitioned logs, replicated and synced.
pub trait System {
    type Writer: Writer;
    type Reader: Reader;

    /// Creates a hub whose partitions each keep at most `max_bytes`.
    async fn create_hub(&self, hub: &str, partitions: u32, max_bytes: Option<u64>) -> Result<()>;

    /// Deletes as much of a hub as exists.
    async fn delete_hub(&self, hub: &str) -> Result<()>;

    async fn writer(&self, hub: &str, partition: u32) -> Result<Self::Writer>;

    /// The reader's position is fixed by the time this returns.
    async fn reader(&self, hub: &str, partition: u32, start: Start) -> Result<Self::Reader>;
}

/// Where a reader starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    Earliest,
    Latest,
}

/// Appends to one partition.
pub trait Writer {
    /// How many batches may await their acknowledgement.
    fn max_in_flight(&self) -> usize;

    /// Sends the next of `bodies` as one batch, as many as suit the system, and does not wait for
    /// the acknowledgement.
    async fn send(&mut self, bodies: &mut Bodies) -> Result<()>;

    /// Waits until the oldest unacknowledged batch is durable, and returns how many events the
    /// partition had received with it. Loses nothing when cancelled.
    async fn acknowledged(&mut self) -> Result<u64>;
}

/// Reads one partition in order.
pub trait Reader {
    /// Waits for the next event, and returns its body.
    async fn next(&mut self) -> Result<Bytes>;
}
