//! Writing a hub and reading it back, through any protocol.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use tercet_client::{Client, ClientOptions, ConsumeOptions, Position};
use tercet_workloads::{
    self as workloads, Meter, Packing, PartitionWriter, Reader, Report, Start, System, Workload,
    Writer,
};

use super::stage::{BODY_BYTES, Kind, MEASURED, PARTITIONS, Stage, WARM_UP};
use crate::amqp::AmqpClient;
use crate::kafka::through_librdkafka;
use crate::run::{Sample, Schedule};

const MAX_BACKLOG_BYTES: u64 = 256_000_000;
const MAX_BACKLOG_EVENTS: u64 = 1_000_000;
const KAFKA_RUN: Schedule = Schedule { warm_up: WARM_UP, measured: MEASURED };
/// Kafka's script writes by the clock, and not by the count.
const KAFKA_FILL: Schedule = Schedule { warm_up: WARM_UP, measured: WARM_UP };

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Via {
    Grpc,
    /// gRPC, with every call made at a node that does not lead the first partition.
    Follower,
    Amqp,
    Kafka,
}

/// What is written, and how.
#[derive(Clone, Copy)]
pub(super) struct Load {
    pub(super) via: Via,
    pub(super) body_bytes: usize,
    pub(super) partitions: u32,
    /// For gRPC alone.
    pub(super) packing: Packing,
}

impl Load {
    pub(super) const USUAL: Self = Self {
        via: Via::Grpc,
        body_bytes: BODY_BYTES,
        partitions: PARTITIONS,
        packing: PartitionWriter::FULL_BATCHES,
    };

    fn backlog_per_partition(self) -> u64 {
        let events = (MAX_BACKLOG_BYTES / self.body_bytes as u64).min(MAX_BACKLOG_EVENTS);
        events / u64::from(self.partitions)
    }
}

pub(super) async fn ingest(stage: &Stage<'_>, load: Load) -> Result<Sample> {
    stage.create_hub(load.partitions).await?;
    match load.via {
        Via::Grpc | Via::Follower => saturate(stage, load, grpc_writers(stage, load).await?).await,
        Via::Amqp => saturate(stage, load, amqp_writers(stage, load).await?).await,
        Via::Kafka => kafka(stage, load, Workload::Ingest1k, KAFKA_RUN).await,
    }
}

pub(super) async fn replay(stage: &Stage<'_>, load: Load, reader: Via) -> Result<Sample> {
    let events = store_backlog(stage, load).await?;
    match reader {
        Via::Grpc | Via::Follower => {
            let client = grpc_client(stage, reader).await?;
            stage.sample(async |time| consume(&client, stage.name, load, events, time).await).await
        }
        Via::Amqp => {
            let (amqp, each) = (AmqpClient::new(stage.cluster)?, load.backlog_per_partition());
            let open = async || amqp_readers(&amqp, stage.name, load).await;
            stage
                .sample(async |time| workloads::replay(&open, load.body_bytes, each, time).await)
                .await
        }
        Via::Kafka => kafka(stage, load, Workload::Replay, KAFKA_RUN).await,
    }
}

/// Creates the hub, fills it, and returns how many events it has.
pub(super) async fn store_backlog(stage: &Stage<'_>, load: Load) -> Result<u64> {
    stage.create_hub(load.partitions).await?;
    let each = load.backlog_per_partition();
    let report = match load.via {
        Via::Grpc | Via::Follower => {
            let mut writers = grpc_writers(stage, load).await?;
            workloads::fill(&mut writers, load.body_bytes, each).await?
        }
        Via::Amqp => {
            let mut writers = amqp_writers(stage, load).await?;
            workloads::fill(&mut writers, load.body_bytes, each).await?
        }
        Via::Kafka => {
            kafka(stage, load, Workload::Ingest1k, KAFKA_FILL).await?;
            return stage.stored(Kind::Hub).await;
        }
    };
    stage.require_stored(Kind::Hub, report.messages).await?;
    Ok(report.messages)
}

/// They share one producer, as a program's would.
pub(super) async fn grpc_writers(stage: &Stage<'_>, load: Load) -> Result<Vec<PartitionWriter>> {
    let client = grpc_client(stage, load.via).await?;
    let producer = Arc::new(client.producer(stage.name).await?);
    let writer = |partition| PartitionWriter::new(producer.clone(), partition, load.packing);
    Ok((0..load.partitions).map(writer).collect())
}

/// Has one consumer of all partitions read `events` from the start, until `duration` has passed.
pub(super) async fn consume(
    client: &Client,
    hub: &str,
    load: Load,
    events: u64,
    duration: Duration,
) -> Result<Report> {
    let meter = Meter::start(load.body_bytes);
    while meter.elapsed() < duration {
        let began = Instant::now();
        let options = ConsumeOptions { start: Position::Earliest, ..Default::default() };
        let mut consumer = client.consumer(hub, options).await?;
        for _ in 0..events {
            let bytes = Reader::next(&mut consumer).await?.len();
            ensure!(bytes == load.body_bytes, "an event came back with {bytes} bytes");
        }
        let passed: u64 = consumer.next_offsets().into_values().sum();
        ensure!(passed == events, "{events} events took the consumer past {passed} offsets");
        meter.record(began, events);
    }
    Ok(meter.finish())
}

async fn saturate(stage: &Stage<'_>, load: Load, mut writers: Vec<impl Writer>) -> Result<Sample> {
    let send = async |time: Duration| workloads::ingest(&mut writers, load.body_bytes, time).await;
    stage.sample_sends(Kind::Hub, send).await
}

async fn grpc_client(stage: &Stage<'_>, via: Via) -> Result<Client> {
    if via != Via::Follower {
        return Ok(stage.client().clone());
    }
    let (nodes, hub) = (stage.cluster.nodes(), stage.client().hub(stage.name).await?);
    let leader = nodes.leader_of(hub.shard_of(0)?.0).await;
    let follower = nodes.others(leader)[0];
    Ok(nodes.client_at(follower.address(), ClientOptions::default().retry_deadline).await)
}

async fn amqp_writers(
    stage: &Stage<'_>,
    load: Load,
) -> Result<Vec<<AmqpClient as System>::Writer>> {
    let amqp = AmqpClient::new(stage.cluster)?;
    try_join_all((0..load.partitions).map(|id| amqp.writer(stage.name, id))).await
}

async fn amqp_readers(
    amqp: &AmqpClient,
    hub: &str,
    load: Load,
) -> Result<Vec<<AmqpClient as System>::Reader>> {
    try_join_all((0..load.partitions).map(|id| amqp.reader(hub, id, Start::Earliest))).await
}

async fn kafka(
    stage: &Stage<'_>,
    load: Load,
    workload: Workload,
    schedule: Schedule,
) -> Result<Sample> {
    let event_bytes = load.body_bytes.to_string();
    let options = ["--hub", stage.name, "--event-bytes", event_bytes.as_str()];
    through_librdkafka(stage.cluster, workload, schedule, &options).await
}
