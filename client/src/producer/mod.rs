//! Sending batches: pipelined, in order, exactly once.
//!
//! [`Producer`] admits a batch when its partition and shard have room, and hands it to the shard's
//! [`Pipeline`]. Acknowledgements bring news of the hub's [`conditions`].

mod conditions;
mod target;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tercet_model::limits::{MAX_PARTITIONS, PRODUCER_WINDOW};
use tercet_model::{Hub, PartitionId, Receipt, Result, ShardId, shard_of};

pub(crate) use self::conditions::Allowance;
use self::conditions::Conditions;
use self::target::HubTarget;
use crate::caller::Caller;
use crate::encoded::{Encoded, Size};
use crate::pipeline::{Chain, Delivery, Parcel, Pipeline, Room, SHARD_WINDOW_BYTES, Space, Turns};
use crate::{Client, EventBatch};

/// How much of a throttled hub's time may be unacknowledged. More would only wait at the node, in
/// the connection's window, and hold up the calls for other hubs.
const THROTTLED_WINDOW: Duration = Duration::from_millis(250);

/// Sends batches to one hub, many at a time.
///
/// Each batch is stored exactly once, and those of a partition in the order sent, whichever nodes
/// fail meanwhile. A batch that finally fails stops the producer, so that nothing overtakes it:
/// later sends fail with [`OutOfSequence`](crate::ErrorKind::OutOfSequence). Make a new producer
/// to go on.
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
    partition_room: Vec<OnceLock<Space>>,
    /// One permit for each microsecond of [`THROTTLED_WINDOW`].
    throttled_room: Space,
    shards: BTreeMap<ShardId, Shard>,
    turns: Turns,
    chain: Arc<Chain>,
}

#[derive(Debug)]
struct Shard {
    /// One permit for each byte that may be unacknowledged.
    room: Space,
    pipeline: Pipeline<Receipt>,
}

impl Client {
    /// A producer of batches for `hub`.
    pub async fn producer(&self, hub: &str) -> Result<Producer> {
        let (hub, units) = self.hub_with_units(hub).await?;
        let conditions = Arc::<Conditions>::default();
        conditions.learn(hub.partition_count, units);
        let shards = hub.shards.iter().map(|&id| {
            let target = HubTarget { hub: hub.clone(), conditions: conditions.clone() };
            let pipeline = Pipeline::spawn(self.clone(), id, target, Caller::new());
            (id, Shard { room: Space::new(SHARD_WINDOW_BYTES), pipeline })
        });
        Ok(Producer {
            client: self.clone(),
            partition_room: vec![OnceLock::new(); MAX_PARTITIONS as usize],
            throttled_room: Space::new(THROTTLED_WINDOW.as_micros() as usize),
            shards: shards.collect(),
            turns: Turns::new(),
            chain: Arc::default(),
            conditions,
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
        self.submit(batch.keyed_partition(self.partition_count())?, batch.encoded).await
    }

    /// Sends `batch` to `partition`, whatever its keys.
    ///
    /// Waits while 16 batches for the partition, or 8 MiB for its shard, are unacknowledged, or a
    /// quarter of a second's worth of a throttled hub's units. If this call fails or is cancelled,
    /// the batch was not sent.
    pub async fn send_to(&self, partition: PartitionId, batch: EventBatch) -> Result<Delivery> {
        self.require(partition).await?;
        self.submit(Some(partition), batch.encoded).await
    }

    pub(crate) async fn submit(
        &self,
        partition: Option<PartitionId>,
        batch: Encoded,
    ) -> Result<Delivery> {
        batch.require_items("events")?;
        let partition = partition.unwrap_or_else(|| self.turns.next(self.partition_count()));
        let shard = &self.shards[&shard_of(&self.hub.shards, partition)];
        let room = self.room_for(batch.size(), partition, shard).await;
        let parcel = Parcel { partition, batch, is_divisible: false };
        shard.pipeline.submit(parcel, self.chain.clone(), room)
    }

    async fn room_for(&self, batch: Size, partition: PartitionId, shard: &Shard) -> Room {
        let slots =
            self.partition_room[partition as usize].get_or_init(|| Space::new(PRODUCER_WINDOW));
        let slot = slots.take(1).await;
        let bytes = shard.room.take(batch.bytes).await;
        let Some(allowance) = self.allowance() else { return [Some(slot), Some(bytes), None] };
        let time = allowance.time_for(batch).min(THROTTLED_WINDOW);
        [slot, bytes, self.throttled_room.take(time.as_micros() as usize).await].map(Some)
    }
}
