//! Tercet as a system under test, through the client library as any program would use it.

use std::collections::VecDeque;

use anyhow::{Result, bail};
use bytes::Bytes;
use futures::TryStreamExt;
use tercet_client::{
    Client, ConsumeOptions, Consumer, Delivery, ErrorKind, Event, EventBatch, HubSettings,
    MaxBytes, Position, Producer, Received,
};

use crate::{Bodies, Reader, Start, System, Writer};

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
        let producer = self.producer(hub).await?;
        Ok(PartitionWriter { producer, partition, deliveries: VecDeque::new() })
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
    producer: Producer,
    partition: u32,
    deliveries: VecDeque<Delivery>,
}

impl Writer for PartitionWriter {
    const WINDOW: usize = 4;

    async fn send(&mut self, bodies: &mut Bodies) -> Result<()> {
        let event_bytes = bodies.body_bytes() + FRAMING_BYTES;
        let mut batch =
            EventBatch::with_capacity(event_bytes.saturating_mul(bodies.remaining() as usize));
        bodies.fill(|body| batch.try_add(&Event::new(body)).expect("a body fits an empty batch"));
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
