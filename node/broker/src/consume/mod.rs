//! Streams events from this node's replicas.
//!
//! A stream reads only when it is polled, so a slow reader costs a delivery or two. Only so many of
//! those are full-sized at once; past that, readers get small ones, and none waits for another.

mod cursor;

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use async_stream::try_stream;
use bytes::Bytes;
use futures::stream::{FuturesOrdered, FuturesUnordered};
use futures::{Stream, StreamExt};
use tercet_engine::{Effect, Encoding, hubs};
use tercet_model::{
    Error, GroupName, Hub, HubId, Offset, PartitionId, Position, Result, Timestamp,
};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};

use self::cursor::Cursor;
use crate::{Broker, HubRef, Session, deadline, each_in_turn};

/// Reads that overlap the delivery before them keep the disk and the network busy together.
const READS_PER_STREAM: usize = 3;
pub(crate) const FULL_READS_PER_NODE: usize = 48;
/// How far a reader's clock may be ahead when it asks to start now.
const MAX_CLOCK_LEAD: Duration = Duration::from_secs(5);

pub struct Subscription {
    pub hub: HubRef,
    /// Empty means all.
    pub partitions: Vec<PartitionRange>,
    /// Partitions without a start of their own start at this group's checkpoint, if it has one.
    pub group: Option<GroupName>,
    /// Where the rest start.
    pub start: Position,
    /// Partitions without an end of their own stop at their present end.
    pub stop_at_end: bool,
}

#[derive(Clone, Copy)]
pub struct PartitionRange {
    pub partition: PartitionId,
    pub start: Option<Position>,
    pub end_offset: Option<Offset>,
}

/// The next events of one partition. Each partition's first delivery is empty, and says where it
/// starts.
pub struct Delivery {
    pub hub: HubId,
    pub partition: PartitionId,
    /// What retention removed before it was read. Usually empty.
    pub gap: Range<Offset>,
    /// What is delivered. The first and last of `batches` may hold events outside it.
    pub offsets: Range<Offset>,
    pub batches: Vec<StoredBatch>,
    /// The end of the partition.
    pub end_offset: Offset,
}

pub struct StoredBatch {
    pub offsets: Range<Offset>,
    pub enqueued: Timestamp,
    pub encoding: Encoding,
    pub bytes: Bytes,
}

impl Session {
    /// The stream holds at least every event that was acknowledged before this call.
    pub async fn consume(
        &self,
        subscription: Subscription,
    ) -> Result<impl Stream<Item = Result<Delivery>> + use<>> {
        let deadline = deadline();
        self.broker.await_start_time(&subscription).await?;
        let cursors = self.on_hub(&subscription.hub, deadline, |hub| {
            self.broker.open_cursors(hub, &subscription, deadline)
        });
        Ok(deliveries(cursors.await?, Arc::clone(&self.broker.full_reads)))
    }
}

impl Broker {
    /// A time that has not come has no offset yet. Starting at the present end instead would
    /// deliver events from before it.
    async fn await_start_time(&self, subscription: &Subscription) -> Result<()> {
        let starts = subscription.partitions.iter().filter_map(|range| range.start);
        let times = starts.chain([subscription.start]).filter_map(|start| match start {
            Position::Time(time) if !subscription.stop_at_end => Some(time.0),
            _ => None,
        });
        let Some(ahead) = times.max().and_then(|time| time.checked_sub(self.cluster.now().0))
        else {
            return Ok(());
        };
        let ahead = Duration::from_millis(ahead);
        if ahead > MAX_CLOCK_LEAD {
            let seconds = ahead.as_secs();
            let message = format!(
                "the start time lies {seconds} s in the future; start then, or at the latest event"
            );
            return Err(Error::invalid(message));
        }
        sleep(ahead).await;
        Ok(())
    }

    async fn open_cursors(
        &self,
        hub: Hub,
        subscription: &Subscription,
        deadline: Instant,
    ) -> Result<Vec<Cursor>> {
        let group =
            subscription.group.as_ref().map(|name| self.find_group(&hub, name)).transpose()?;
        let mut ranges = subscription.partitions.clone();
        if ranges.is_empty() {
            let whole = |partition| PartitionRange { partition, start: None, end_offset: None };
            ranges.extend((0..hub.partition_count).map(whole));
        }
        let (mut shards, mut named) = (BTreeSet::new(), BTreeSet::new());
        for &PartitionRange { partition, .. } in &ranges {
            shards.insert(hub.shard_of(partition)?);
            if !named.insert(partition) {
                return Err(Error::invalid(format!("partition {partition} is named twice")));
            }
        }
        self.catch_up(shards.into_iter(), deadline).await?;

        let open = |PartitionRange { partition, start, end_offset }| {
            let shard = self.cluster.shard(hub.shard_of(partition)?)?;
            let changes = shard.watch(Effect::PartitionChanged(hub.id, partition));
            shard.read(|table| {
                let checkpoint = group
                    .as_ref()
                    .map(|group| hubs::checkpoint(table, hub.id, group.id, partition));
                let checkpoint = checkpoint.transpose()?.flatten().map(Position::Offset);
                let next = hubs::resolve(
                    table,
                    hub.id,
                    partition,
                    start.or(checkpoint).unwrap_or(subscription.start),
                )?;
                let known_end = hubs::offsets(table, hub.id, partition)?.end;
                let until = end_offset.unwrap_or(if subscription.stop_at_end {
                    known_end
                } else {
                    Offset::MAX
                });
                Ok(Cursor {
                    shard: Arc::clone(shard),
                    hub: hub.id,
                    partition,
                    wanted: next..until,
                    known_end,
                    changes,
                })
            })
        };
        each_in_turn(ranges, open).await
    }
}

/// Takes the partitions that have events in turn, so that none starves another.
fn deliveries(
    cursors: Vec<Cursor>,
    full_reads: Arc<Semaphore>,
) -> impl Stream<Item = Result<Delivery>> {
    try_stream! {
        let mut waiting = FuturesUnordered::new();
        for cursor in cursors {
            yield cursor.empty_delivery();
            if !cursor.wanted.is_empty() {
                waiting.push(cursor.readable());
            }
        }
        let mut reading = FuturesOrdered::new();
        loop {
            let may_read = reading.is_empty()
                || reading.len() < READS_PER_STREAM && full_reads.available_permits() > FULL_READS_PER_NODE / 2;
            let step = tokio::select! {
                biased;
                Some(cursor) = waiting.next(), if may_read => cursor.map(Step::Read),
                Some(delivery) = reading.next() => Result::map(delivery, Step::Deliver),
                else => break,
            };
            match step? {
                Step::Read(mut cursor) => {
                    reading.push_back(cursor.advance(Arc::clone(&full_reads).try_acquire_owned().ok())?);
                    if !cursor.wanted.is_empty() {
                        waiting.push(cursor.readable());
                    }
                }
                Step::Deliver(delivery) => yield delivery,
            }
        }
    }
}

enum Step {
    Read(Cursor),
    Deliver(Delivery),
}
