//! Sending to queues and topics.
//!
//! A shard remembers requests by caller and not by partition, so each partition has a [`Pipeline`]
//! of its own.

mod batch;
mod target;

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use parking_lot::Mutex;
use tercet_model::limits::{MAX_SETTLED_MESSAGES, PRODUCER_WINDOW};
use tercet_model::{
    Entity, Message, PartitionId, Result, SequenceNumber, ShardId, Timestamp, partition_of,
};
use tercet_proto::v1::CancelScheduledRequest;

pub use self::batch::MessageBatch;
pub(crate) use self::batch::to_wire;
use self::target::EntityTarget;
pub use self::target::Sent;
use crate::Client;
use crate::encoded::Encoded;
use crate::pipeline::{Chain, Delivery, Parcel, Pipeline, SHARD_WINDOW_BYTES, Space, Turns};

/// Sends to one queue or topic. Share it among tasks by reference.
///
/// Each message is stored exactly once, and those of a partition in the order sent, whichever nodes
/// fail meanwhile. When a batch fails, so do those behind it in its partition, until the error has
/// been returned to the program. Sends that begin after that go ahead.
///
/// ```no_run
/// # use tercet_client::{Client, Field, Message};
/// # async fn example(client: Client) -> tercet_client::Result<()> {
/// let sender = client.sender("jobs").await?;
/// let number = sender.send(&Message::new("resize").with(Field::MessageId, "photo-7")).await?;
///
/// let mut batch = sender.batch();
/// while batch.try_add(&Message::new("crop"))? {}
/// let delivery = sender.send_batch(batch).await?; // Does not wait for the acknowledgement.
/// println!("{:?}", delivery.await?.sequence_numbers().next());
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Sender {
    client: Client,
    target: EntityTarget,
    lanes: Vec<Lane>,
    /// By shard, the bytes that may be unacknowledged.
    shard_room: BTreeMap<ShardId, Space>,
    turns: Turns,
}

/// The way to one partition.
#[derive(Debug)]
struct Lane {
    /// The batches that may be unacknowledged.
    room: Space,
    chain: Mutex<Arc<Chain>>,
    pipeline: Pipeline<Sent>,
}

impl Lane {
    fn chain(&self) -> Arc<Chain> {
        let mut chain = self.chain.lock();
        if chain.is_failure_known() {
            *chain = Arc::default();
        }
        chain.clone()
    }
}

impl Client {
    /// A sender for a queue or topic.
    pub async fn sender(&self, name: &str) -> Result<Sender> {
        let target = EntityTarget::new(self.entity(name).await?);
        let entity = &target.entity;
        let lanes = (0..entity.settings.partition_count).map(|partition| {
            let (shard, caller) = (entity.shard_of(partition), self.callers.lend());
            let pipeline = Pipeline::spawn(self.clone(), shard, target.clone(), caller);
            Lane { room: Space::new(PRODUCER_WINDOW), chain: Mutex::default(), pipeline }
        });
        let shard_room = entity.used_shards().map(|shard| (shard, Space::new(SHARD_WINDOW_BYTES)));
        let (lanes, shard_room) = (lanes.collect(), shard_room.collect());
        Ok(Sender { client: self.clone(), target, lanes, shard_room, turns: Turns::new() })
    }
}

impl Sender {
    /// The queue or topic, as it was when the sender was made.
    pub fn entity(&self) -> &Entity {
        &self.target.entity
    }

    /// Stores `message`, and returns its number, or `None` if it was discarded as a duplicate.
    pub async fn send(&self, message: &Message) -> Result<Option<SequenceNumber>> {
        let mut batch = self.batch();
        batch.try_add(message)?;
        Ok(self.send_batch(batch).await?.await?.sequence_numbers().next().flatten())
    }

    /// Like [`send`](Self::send), for a message that becomes active at `time`, by
    /// [`Client::now`]. Until then its number serves to [cancel](Self::cancel_scheduled) it.
    pub async fn schedule(
        &self,
        message: &Message,
        time: Timestamp,
    ) -> Result<Option<SequenceNumber>> {
        self.send(&Message { scheduled: Some(time), ..message.clone() }).await
    }

    /// Removes scheduled messages. Fails with [`MessageNotFound`](crate::ErrorKind::MessageNotFound)
    /// if one is not scheduled. Up to 20,000 of one partition go together or not at all.
    pub async fn cancel_scheduled(&self, numbers: &[SequenceNumber]) -> Result<()> {
        let entity = self.entity();
        let numbers = numbers.iter().copied().sorted().dedup().collect_vec();
        for in_partition in numbers.chunk_by(|&a, &b| partition_of(a) == partition_of(b)) {
            for numbers in in_partition.chunks(MAX_SETTLED_MESSAGES as usize) {
                let request = |request| CancelScheduledRequest {
                    entity: entity.path.name.to_string(),
                    entity_id: Some(entity.id.0),
                    request,
                    sequence_numbers: numbers.to_vec(),
                };
                let shard = entity.shard_of(partition_of(numbers[0]));
                let cancelled = self.client.write_once(shard, request, async |node, request| {
                    node.messaging().cancel_scheduled(request).await
                });
                cancelled.await?;
            }
        }
        Ok(())
    }

    /// An empty batch for this queue or topic.
    pub fn batch(&self) -> MessageBatch {
        MessageBatch::new(self.target.entity.clone(), self.batch_messages())
    }

    /// Sends `batch` to the partition that its messages choose, or else to each in turn.
    ///
    /// Waits while 16 batches for the partition, or 8 MiB for its shard, are unacknowledged. If
    /// this call fails or is cancelled, the batch was not sent.
    pub async fn send_batch(&self, batch: MessageBatch) -> Result<Delivery<Sent>> {
        let (partition, batch) = batch.for_entity(self.entity())?;
        self.submit(partition, batch, false).await
    }

    /// How many of the messages acknowledged so far were discarded as duplicates.
    pub fn duplicates(&self) -> u64 {
        self.target.duplicates()
    }

    pub(crate) fn batch_messages(&self) -> usize {
        self.target.batch_messages()
    }

    pub(crate) async fn submit(
        &self,
        partition: Option<PartitionId>,
        batch: Encoded,
        is_divisible: bool,
    ) -> Result<Delivery<Sent>> {
        batch.require_items("messages")?;
        let partition = partition.unwrap_or_else(|| self.turns.next(self.lanes.len() as u32));
        let lane = &self.lanes[partition as usize];
        // Before the wait, in which another task may learn of a failure that this one has not.
        let chain = lane.chain();
        let slot = lane.room.take(1).await;
        let shard_room = &self.shard_room[&self.entity().shard_of(partition)];
        let room = [Some(slot), Some(shard_room.take(batch.size().bytes).await), None];
        lane.pipeline.submit(Parcel { partition, batch, is_divisible }, chain, room)
    }
}
