//! Tercet as a system under test, through the client library as any program would use it.

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::{Result, bail};
use bytes::Bytes;
use futures::TryStreamExt;
use tercet_client::{
    Client, ConsumeOptions, Consumer, Delivery, ErrorKind, Event, EventBatch, HubSettings,
    MaxBytes, Position, Producer, Received,
};

use crate::{Bodies, Packing, Reader, Start, System, Writer};

/// The most that encoding adds to an event with a body alone.
const FRAMING_BYTES: usize = 8;

impl System for Client {
    type Writer = PartitionWriter;
    type Reader = Consumer;

    async fn create_hub(&self, hub: &str, partitions: u32, max_bytes: Option<u64>) -> Result<()> {
        let max_bytes = max_bytes.map_or(Ok(MaxBytes::UNLIMITED), MaxBytes::new)?;
        let settings = HubSettings { partition_count: partitions, max_bytes, ..Default::default() };
        Client::create_hub(self, hub, settings).await?;
        Ok(())
    }

    async fn delete_hub(&self, hub: &str) -> Result<()> {
        match Client::delete_hub(self, hub).await {
            Err(error) if error.kind() == ErrorKind::HubNotFound => Ok(()),
            outcome => Ok(outcome?),
        }
    }

    async fn writer(&self, hub: &str, partition: u32) -> Result<PartitionWriter> {
        let producer = Arc::new(self.producer(hub).await?);
        Ok(PartitionWriter::new(producer, partition, PartitionWriter::FULL_BATCHES))
    }

    async fn reader(&self, hub: &str, partition: u32, start: Start) -> Result<Consumer> {
        let start = match start {
            Start::Earliest => Position::Earliest,
            Start::Latest => Position::Latest,
        };
        let options = ConsumeOptions { partitions: vec![partition], start, ..Default::default() };
        Ok(self.consumer(hub, options).await?)
    }
}

/// Sends batches of up to 1 MB to one partition.
pub struct PartitionWriter {
    producer: Arc<Producer>,
    partition: u32,
    packing: Packing,
    deliveries: VecDeque<Delivery>,
}

impl PartitionWriter {
    /// What the named workloads use.
    pub const FULL_BATCHES: Packing = Packing::new(4, u32::MAX);

    pub fn new(producer: Arc<Producer>, partition: u32, packing: Packing) -> Self {
        Self { producer, partition, packing, deliveries: VecDeque::new() }
    }
}

impl Writer for PartitionWriter {
    fn max_in_flight(&self) -> usize {
        self.packing.window.batches as usize
    }

    async fn send(&mut self, bodies: &mut Bodies) -> Result<()> {
        let event_bytes = bodies.body_bytes() + FRAMING_BYTES;
        let packing = self.packing;
        let max_events = bodies.remaining().min(packing.window.batch_messages.into()) as usize;
        let mut batch = EventBatch::with_capacity(event_bytes.saturating_mul(max_events));
        bodies.fill(|body| {
            batch.len() < max_events
                && batch
                    .try_add(&packing.dress(Event::new(body), Event::with_property))
                    .expect("a body fits an empty batch")
        });
        self.deliveries.push_back(self.producer.send_to(self.partition, batch).await?);
        Ok(())
    }

    async fn acknowledged(&mut self) -> Result<u64> {
        let outcome = self.deliveries.front_mut().expect("a batch is in flight").await;
        self.deliveries.pop_front();
        let receipt = outcome?;
        Ok(receipt.first_offset + u64::from(receipt.event_count))
    }
}

impl Reader for Consumer {
    async fn next(&mut self) -> Result<Bytes> {
        match self.try_next().await? {
            Some(Received::Data(received)) => Ok(received.event.body().clone()),
            Some(Received::Gap(gap)) => bail!("retention removed events {:?} unread", gap.offsets),
            None => bail!("the consumer ended before the last event"),
        }
    }
}
