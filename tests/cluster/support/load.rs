//! Steady writing through the client library, with a check of all that was acknowledged.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use tercet_client::{Client, ClientOptions, Event, EventBatch, Position, Producer};
use tercet_proto::v1::CreateHubRequest;
use tercet_tests::{Cluster, PATIENCE, in_time, wait_until};
use tokio::task::JoinHandle;

use super::{TestHub, assert_numbers, body, new_hub};

const PARTITIONS: u32 = 3;
const EVENTS_PER_BATCH: u64 = 4;
const EVENT_SIZE: usize = 256;
const BATCHES_IN_FLIGHT: usize = 8;
/// For each partition. Only a story that hangs gets this far.
const MAX_EVENTS: u64 = 4_000_000;

/// A pipelined writer for each partition of a hub. An event's number is its expected offset.
///
/// Needs a multi-threaded runtime, to keep writing while the story waits for a process.
pub(crate) struct Load {
    pub hub: TestHub,
    writers: Vec<Writer>,
}

struct Writer {
    task: JoinHandle<()>,
    state: Arc<WriterState>,
}

#[derive(Default)]
struct WriterState {
    acknowledged: AtomicU64,
    should_stop: AtomicBool,
}

impl Load {
    /// Returns once events are flowing.
    pub(crate) async fn start(cluster: &Cluster) -> Self {
        Self::start_in(cluster, CreateHubRequest::default()).await
    }

    /// Likewise, in a hub with these settings.
    pub(crate) async fn start_in(cluster: &Cluster, settings: CreateHubRequest) -> Self {
        let CreateHubRequest { name, partition_count, request_id, .. } =
            new_hub(&format!("load{}", settings.name), PARTITIONS);
        let request = CreateHubRequest { name, partition_count, request_id, ..settings };
        let hub = TestHub::create_as(cluster, request).await;
        let connection = cluster.connection_string().parse().unwrap();
        let options = ClientOptions { retry_deadline: PATIENCE };
        let client = Client::connect_with(&connection, options).await.unwrap();
        let mut writers = Vec::new();
        for partition in 0..PARTITIONS {
            let producer = client.producer(&hub.name()).await.unwrap();
            let state = Arc::<WriterState>::default();
            let task = tokio::spawn(write(producer, partition, state.clone()));
            writers.push(Writer { task, state });
        }
        let load = Self { hub, writers };
        load.flows().await;
        load
    }

    /// Waits until every partition has taken far more than was in flight at the time of the call.
    pub(crate) async fn flows(&self) {
        let acknowledged = |writer: &Writer| writer.state.acknowledged.load(Relaxed);
        let goals = Vec::from_iter(self.writers.iter().map(|writer| acknowledged(writer) + 400));
        for (writer, goal) in self.writers.iter().zip(goals) {
            wait_until("writes to be acknowledged", async || {
                assert!(!writer.task.is_finished(), "a writer has given up");
                acknowledged(writer) >= goal
            })
            .await;
        }
    }

    /// Stops writing, and returns how many events each partition has acknowledged.
    pub(crate) async fn stop(self) -> Vec<u64> {
        self.flows().await;
        self.writers.iter().for_each(|writer| writer.state.should_stop.store(true, Relaxed));
        let mut ends = Vec::new();
        for writer in self.writers {
            in_time("a writer to finish", writer.task).await.unwrap();
            ends.push(writer.state.acknowledged.load(Relaxed));
        }
        ends
    }

    /// Stops writing, and asserts that every node holds each event once and in order.
    pub(crate) async fn assert_nothing_lost_or_repeated(self, cluster: &Cluster) {
        let (hub, ends) = (self.hub.clone(), self.stop().await);
        for node in cluster.nodes() {
            eprintln!("reading {ends:?} events from node {}", node.id());
            let reader = hub.via(node).read_from(Position::Earliest).await;
            for (partition, &end) in (0..).zip(&ends) {
                assert_numbers(&reader.numbers(partition), 0..end);
            }
        }
    }
}

async fn write(producer: Producer, partition: u32, state: Arc<WriterState>) {
    let mut in_flight = VecDeque::new();
    let mut firsts = (0..MAX_EVENTS)
        .step_by(EVENTS_PER_BATCH as usize)
        .take_while(|_| !state.should_stop.load(Relaxed));
    loop {
        for first in firsts.by_ref().take(BATCHES_IN_FLIGHT - in_flight.len()) {
            in_flight.push_back(producer.send_to(partition, batch_from(first)).await.unwrap());
        }
        let Some(delivery) = in_flight.pop_front() else { return };
        let receipt = delivery.await.unwrap();
        assert_eq!(receipt.first_offset, state.acknowledged.fetch_add(EVENTS_PER_BATCH, Relaxed));
    }
}

fn batch_from(first: u64) -> EventBatch {
    let mut batch = EventBatch::new();
    for number in first..first + EVENTS_PER_BATCH {
        assert!(batch.try_add(&Event::new(body(number, EVENT_SIZE))).unwrap());
    }
    batch
}
