//! Questions about a partition.

use std::ops::Range;

use tercet_model::{HubId, Offset, PartitionId, PartitionInfo, Position, Result, Timestamp};

use super::{BatchRow, PartitionRow};
use crate::table::Table;

/// Bounds the rows that one read visits, and the framing that a protocol adds to them.
const MAX_BATCHES_PER_READ: usize = 1024;

/// What a read will return, but for the payloads.
#[derive(Debug, PartialEq, Eq)]
pub struct ReadPlan {
    /// The wanted offsets that retention has removed. Usually empty.
    pub gap: Range<Offset>,
    /// The first may start before the wanted offsets, and the last may end after them.
    pub batches: Vec<BatchRow>,
    pub end_offset: Offset,
}

/// The batches that hold the first of the `wanted` offsets: as many as fit in `max_bytes`, but at
/// least one if there is any.
pub fn plan_read(
    table: &dyn Table,
    hub: HubId,
    id: PartitionId,
    wanted: Range<Offset>,
    max_bytes: u64,
) -> Result<ReadPlan> {
    let partition = PartitionRow::load(table, hub, id)?;
    let end = wanted.end.min(partition.end_offset);
    let gap = wanted.start..partition.first_offset.min(end).max(wanted.start);
    let (mut batches, mut bytes) = (Vec::new(), 0);
    if gap.end < end {
        for batch in partition.batches_from(table, gap.end).take(MAX_BATCHES_PER_READ) {
            let batch = batch?;
            bytes += u64::from(batch.len);
            if bytes > max_bytes && !batches.is_empty() {
                break;
            }
            batches.push(batch);
            if batch.end_offset() >= end {
                break;
            }
        }
    }
    Ok(ReadPlan { gap, batches, end_offset: partition.end_offset })
}

/// The offsets that the partition retains.
pub fn offsets(table: &dyn Table, hub: HubId, id: PartitionId) -> Result<Range<Offset>> {
    PartitionRow::load(table, hub, id).map(|partition| partition.first_offset..partition.end_offset)
}

pub fn partition_info(table: &dyn Table, hub: HubId, id: PartitionId) -> Result<PartitionInfo> {
    let partition = PartitionRow::load(table, hub, id)?;
    let PartitionRow { first_offset, end_offset, bytes, .. } = partition;
    let first_time = partition.batch_at(table, first_offset)?.map(|batch| batch.enqueued);
    let last = partition.batch_at(table, end_offset.saturating_sub(1))?;
    let last_time = last.map(|batch| batch.enqueued);
    Ok(PartitionInfo {
        id,
        first_offset,
        end_offset,
        first_time,
        last_time,
        bytes,
        capture: None,
        compacted_offset: None,
    })
}

/// The offset at which reading from `position` starts.
pub fn resolve(
    table: &dyn Table,
    hub: HubId,
    id: PartitionId,
    position: Position,
) -> Result<Offset> {
    let partition = PartitionRow::load(table, hub, id)?;
    match position {
        Position::Earliest => Ok(partition.first_offset),
        Position::Latest => Ok(partition.end_offset),
        Position::Offset(offset) => partition.require_within(offset),
        Position::Time(time) => partition.first_offset_since(table, time),
    }
}

impl PartitionRow {
    fn batch_at(&self, table: &dyn Table, offset: Offset) -> Result<Option<BatchRow>> {
        self.batches_from(table, offset).next().transpose()
    }

    /// Times rise with offsets, so a binary search saves an index by time.
    fn first_offset_since(&self, table: &dyn Table, time: Timestamp) -> Result<Offset> {
        let (mut low, mut high) = (self.first_offset, self.end_offset);
        while low < high {
            let middle = low.midpoint(high);
            match self.batch_at(table, middle)? {
                Some(batch) if batch.enqueued < time => low = batch.end_offset(),
                batch => high = batch.map_or(middle, |batch| batch.first_offset.min(middle)),
            }
        }
        Ok(low)
    }
}
