//! Sending batches: pipelined, in order, exactly once.
//!
//! [`Producer`] admits a batch when its partition and shard have room, and hands it to the shard's
//! [`pipeline`], which keeps it in a [`window`] until it is acknowledged. Acknowledgements bring
//! news of the hub's [`conditions`].

mod conditions;
mod pipeline;
mod window;

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use tercet_model::limits::{MAX_PARTITIONS, PRODUCER_WINDOW};
use tercet_model::{Error, ErrorKind, Hub, PartitionId, Receipt, Result, ShardId, shard_of};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};

pub(crate) use self::conditions::Allowance;
use self::conditions::Conditions;
use self::pipeline::{Pipeline, Room, Submission};
use crate::{Client, EventBatch};

/// Unacknowledged bytes per shard: enough to keep its disks busy, and half of what it admits.
const SHARD_WINDOW_BYTES: usize = 8 << 20;
/// How much of a throttled hub's time may be unacknowledged. More would only wait at the node, in
/// the connection's window, and hold up the calls for other hubs.
const THROTTLED_WINDOW: Duration = Duration::from_millis(250);

/// Sends batches to one hub, many at a time.
///
/// Each batch is stored exactly once, and those of a partition in the order sent, whichever nodes
/// fail meanwhile. A batch that finally fails stops the producer, so that nothing overtakes it:
/// later sends fail with [`ErrorKind::OutOfSequence`]. Make a new producer to go on.
///
/// ```no_run
/// # use tercet_client::{Client, Event, EventBatch};
/// # async fn example(client: Client) -> tercet_client::Result<()> {
/// let producer = client.producer("orders").await?;
/// let mut batch = EventBatch::new();
/// batch.try_add(&Event::new("two teas"))?;
///
/// let first = producer.send_to(0, batch.clone()).await?;
/// let second = producer.send_to(0, batch).await?; // Does not wait for the first.
/// assert!(first.await?.first_offset < second.await?.first_offset);
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Producer {
    client: Client,
    hub: Hub,
    conditions: Arc<Conditions>,
    /// By partition that the hub may come to have, one permit for each batch that may be
    /// unacknowledged.
    partition_room: Vec<OnceLock<Arc<Semaphore>>>,
    /// One permit for each microsecond of [`THROTTLED_WINDOW`].
    throttled_room: Arc<Semaphore>,
    shards: BTreeMap<ShardId, Shard>,
    next_partition: AtomicU32,
    failure: Arc<OnceLock<Error>>,
}

#[derive(Debug)]
struct Shard {
    /// One permit for each byte that may be unacknowledged.
    room: Arc<Semaphore>,
    /// Bounded by the permits that its submissions hold.
    pipeline: mpsc::UnboundedSender<Submission>,
}

impl Client {
    /// A producer of batches for `hub`.
    pub async fn producer(&self, hub: &str) -> Result<Producer> {
        let (hub, units) = self.hub_with_units(hub).await?;
        let conditions = Arc::<Conditions>::default();
        conditions.learn(hub.partition_count, units);
        let failure = Arc::<OnceLock<Error>>::default();
        let shards = hub.shards.iter().map(|&id| {
            let pipeline =
                Pipeline::spawn(self.clone(), &hub, id, conditions.clone(), failure.clone());
            (id, Shard { room: semaphore(SHARD_WINDOW_BYTES), pipeline })
        });
        Ok(Producer {
            client: self.clone(),
            partition_room: vec![OnceLock::new(); MAX_PARTITIONS as usize],
            throttled_room: semaphore(THROTTLED_WINDOW.as_micros() as usize),
            shards: shards.collect(),
            // Short-lived producers would otherwise all fill partition 0.
            next_partition: AtomicU32::new(rand::random_range(0..hub.partition_count)),
            conditions,
            failure,
            hub,
        })
    }
}

impl Producer {
    /// The hub, as it was when the producer was made.
    pub fn hub(&self) -> &Hub {
        &self.hub
    }

    /// How many partitions keys and turns choose among. It follows the hub's growth, which the
    /// producer learns of with its next acknowledgement.
    pub fn partition_count(&self) -> u32 {
        self.conditions.partition_count()
    }

    /// What the hub lets in each second, if it is throttled.
    pub(crate) fn allowance(&self) -> Option<Allowance> {
        self.conditions.allowance()
    }

    /// Fails unless the hub has `partition`, be it only since the last acknowledgement.
    pub(crate) async fn require(&self, partition: PartitionId) -> Result<()> {
        if partition < self.partition_count() {
            return Ok(());
        }
        // Boxed, or every send would carry a whole call around in its future.
        let (hub, units) = Box::pin(self.client.hub_with_units(self.hub.name.as_str())).await?;
        // A successor of the same name says nothing about this hub.
        if hub.id == self.hub.id {
            self.conditions.learn(hub.partition_count, units);
        }
        let known = Hub { partition_count: self.partition_count(), ..hub };
        known.shard_of(partition).map(drop)
    }

    /// Sends `batch` to the partition that its events' keys choose, which must be the same for all.
    /// Batches without keys go to each partition in turn. Otherwise like [`send_to`](Self::send_to).
    pub async fn send(&self, batch: EventBatch) -> Result<Delivery> {
        let count = self.partition_count();
        let in_turn = || self.next_partition.fetch_add(1, Ordering::Relaxed) % count;
        self.send_to(batch.keyed_partition(count)?.unwrap_or_else(in_turn), batch).await
    }

    /// Sends `batch` to `partition`, whatever its keys.
    ///
    /// Waits while 16 batches for the partition, or 8 MiB for its shard, are unacknowledged, or a
    /// quarter of a second's worth of a throttled hub's units. If this call fails or is cancelled,
    /// the batch was not sent.
    pub async fn send_to(&self, partition: PartitionId, batch: EventBatch) -> Result<Delivery> {
        self.require(partition).await?;
        let shard = &self.shards[&shard_of(&self.hub.shards, partition)];
        if batch.is_empty() {
            return Err(Error::new(ErrorKind::MalformedBatch, "the batch holds no events"));
        }
        let room = self.room_for(&batch, partition, shard).await;
        if let Some(failure) = self.failure.get() {
            return Err(stopped_by(failure));
        }
        let (reply, receipt) = oneshot::channel();
        let submission = Submission::new(partition, Bytes::from_owner(batch), reply, room);
        let shut_down = |_| Error::unavailable("the producer's runtime has shut down");
        shard.pipeline.send(submission).map_err(shut_down)?;
        Ok(Delivery(receipt))
    }

    async fn room_for(&self, batch: &EventBatch, partition: PartitionId, shard: &Shard) -> Room {
        let slots =
            self.partition_room[partition as usize].get_or_init(|| semaphore(PRODUCER_WINDOW));
        let slot = acquire(slots, 1).await;
        let bytes = acquire(&shard.room, batch.encoded_len() as u32).await;
        let Some(allowance) = self.allowance() else { return [Some(slot), Some(bytes), None] };
        let time = allowance.time_for(batch).min(THROTTLED_WINDOW);
        [slot, bytes, acquire(&self.throttled_room, time.as_micros() as u32).await].map(Some)
    }
}

fn semaphore(permits: usize) -> Arc<Semaphore> {
    Arc::new(Semaphore::new(permits))
}

async fn acquire(room: &Arc<Semaphore>, permits: u32) -> OwnedSemaphorePermit {
    room.clone().acquire_many_owned(permits).await.expect("the semaphores are never closed")
}

fn stopped_by(failure: &Error) -> Error {
    Error::new(ErrorKind::OutOfSequence, format!("an earlier batch failed: {failure}"))
}

/// Resolves once a majority of zones has synced the batch to disk, or the batch has failed.
///
/// After [`ErrorKind::OutcomeUnknown`] the batch may have been stored; after any other kind it was
/// not. Dropping a delivery, or its producer, does not recall the batch.
#[derive(Debug)]
#[must_use = "only the delivery tells whether the batch was stored"]
pub struct Delivery(oneshot::Receiver<Result<Receipt>>);

impl Future for Delivery {
    type Output = Result<Receipt>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let abandoned =
            |_| Error::new(ErrorKind::OutcomeUnknown, "the producer's runtime has shut down");
        Pin::new(&mut self.0).poll(cx).map(|outcome| outcome.map_err(abandoned)?)
    }
}
