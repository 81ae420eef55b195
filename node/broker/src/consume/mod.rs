//! Streams events.

mod cursor;
mod stream;

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use futures::Stream;
use itertools::Itertools;
use tercet_engine::{Effect, query};
use tercet_model::{Error, GroupName, Hub, HubId, Offset, PartitionId, Position, Result};
use tokio::time::{Instant, sleep};

use self::cursor::Cursor;
use self::stream::Reading;
use crate::access::{Operation, Resource};
use crate::groups::Seat;
use crate::{Broker, EventRun, HubRef, Requester, deadline, each_in_turn};

/// How far a reader's clock may be ahead when it asks to start now.
const MAX_CLOCK_LEAD: Duration = Duration::from_secs(5);

/// What a stream is to read of a hub.
pub struct Consuming {
    pub hub: HubRef,
    /// Empty means all, and without `stop_at_end` also those added later.
    pub partitions: Vec<PartitionRange>,
    /// Partitions without a start of their own start at this group's checkpoint, if it has one.
    pub reader: Option<DirectReader>,
    /// Where the rest start.
    pub start: Position,
    /// Partitions without an end of their own stop at their present end.
    pub stop_at_end: bool,
}

/// A stream that reads for a group without being a member.
pub struct DirectReader {
    pub group: GroupName,
    /// The same in every stream of a reader that resumes.
    pub id: Option<u64>,
    /// Evicts the readers with none, a lower or the same one.
    pub owner_level: Option<i64>,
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
    /// When it rises, a delivery follows at once, if need be an empty one.
    pub partition_count: u32,
    pub partition: PartitionId,
    /// What retention removed before it was read. Usually empty.
    pub gap: Range<Offset>,
    pub runs: Vec<EventRun>,
    /// Where reading goes on.
    pub next_offset: Offset,
    /// The end of the partition.
    pub end_offset: Offset,
    /// What a direct reader's checkpoints of the partition must name.
    pub epoch: Option<u64>,
}

impl Requester {
    /// The stream holds at least every event that was acknowledged before this call.
    pub async fn consume(
        &self,
        consuming: Consuming,
    ) -> Result<impl Stream<Item = Result<Delivery>> + use<>> {
        let (mut call, deadline) =
            (self.begin(Operation::Consume, consuming.resource())?, deadline());
        if !consuming.stop_at_end {
            let starts = consuming.partitions.iter().filter_map(|range| range.start);
            for start in starts.chain([consuming.start]) {
                self.broker.await_time(start).await?;
            }
        }
        let reading = call.on_hub(&consuming.hub, deadline, |hub| {
            self.broker.start_reading(hub, &consuming, deadline)
        });
        let reading = reading.await;
        let (reading, cursors) = call.end(reading)?;
        Ok(call.guard(reading.deliveries(cursors)))
    }
}

impl Consuming {
    fn resource(&self) -> Resource {
        let Some(reader) = &self.reader else { return Resource::hub(&self.hub.name) };
        let only = self.partitions.iter().exactly_one().ok();
        Resource::group(&self.hub.name, &reader.group).partition(only.map(|it| it.partition))
    }
}

impl Broker {
    /// A time that has not come has no offset yet. Starting at the present end instead would
    /// deliver events from before it.
    pub(crate) async fn await_time(&self, position: Position) -> Result<()> {
        let Position::Time(time) = position else { return Ok(()) };
        let ahead = time.since(self.cluster.now());
        if ahead > MAX_CLOCK_LEAD {
            let seconds = ahead.as_secs();
            let message = format!(
                "the start time lies {seconds} s in the future; start then, or at the latest event"
            );
            return Err(Error::invalid(message));
        }
        if !ahead.is_zero() {
            sleep(ahead).await;
        }
        Ok(())
    }

    async fn start_reading(
        self: &Arc<Self>,
        hub: Hub,
        consuming: &Consuming,
        deadline: Instant,
    ) -> Result<(Reading, Vec<Cursor>)> {
        let &Consuming { start, stop_at_end, .. } = consuming;
        let is_whole = consuming.partitions.is_empty();
        if is_whole {
            self.refresh_catalog().await;
        }
        let hub_changes = self.cluster.catalog().watch(Effect::HubChanged(hub.id));
        let hub = self.find(&HubRef::of(&hub))?;
        let mut ranges = consuming.partitions.clone();
        if is_whole {
            ranges.extend((0..hub.partition_count).map(PartitionRange::whole));
        }
        let mut named = BTreeSet::new();
        for &PartitionRange { partition, .. } in &ranges {
            hub.shard_of(partition)?;
            if !named.insert(partition) {
                return Err(Error::invalid(format!("partition {partition} is named twice")));
            }
        }

        let mut seat = None;
        if let Some(reader) = &consuming.reader {
            let group = self.group(&hub, &reader.group)?;
            seat = Some(Seat::take(group, reader, Vec::from_iter(named), deadline).await?);
        }
        let cursors =
            self.open_cursors(&hub, ranges, seat.as_ref(), start, stop_at_end, deadline).await?;
        let (broker, follows_growth) = (Arc::clone(self), is_whole && !stop_at_end);
        Ok((Reading { broker, hub, hub_changes, seat, follows_growth }, cursors))
    }

    async fn open_cursors(
        &self,
        hub: &Hub,
        ranges: Vec<PartitionRange>,
        seat: Option<&Seat>,
        default_start: Position,
        stop_at_end: bool,
        deadline: Instant,
    ) -> Result<Vec<Cursor>> {
        let shards = ranges.iter().map(|range| hub.shard_of(range.partition));
        self.catch_up(shards.collect::<Result<BTreeSet<_>>>()?.into_iter(), deadline).await?;
        let open = |PartitionRange { partition: id, start, end_offset }| async move {
            let partition = self.partition(hub, id)?;
            let changes = partition.shard.watch(Effect::PartitionChanged(hub.id, id));
            let (epoch, checkpoint) = match seat {
                Some(seat) => {
                    (Some(seat.epoch(id).await?), seat.group().checkpoint(&partition).await?)
                }
                None => (None, None),
            };
            let start = start.or(checkpoint.map(Position::Offset)).unwrap_or(default_start);
            let (next, known_end) = partition.shard.ask(query::resolve(hub.id, id, start)).await?;
            let until = end_offset.unwrap_or(if stop_at_end { known_end } else { Offset::MAX });
            Ok(Cursor { partition, wanted: next..until, known_end, changes, epoch })
        };
        each_in_turn(ranges, open).await
    }
}

impl PartitionRange {
    fn whole(partition: PartitionId) -> Self {
        Self { partition, start: None, end_offset: None }
    }
}
