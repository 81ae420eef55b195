//! Questions about a partition.

use std::ops::Range;

use minicbor::{Decode, Encode};
use tercet_model::{HubId, Lag, Offset, PartitionId, PartitionInfo, Position, Result, Timestamp};

use super::{BatchRow, PartitionRow};
use crate::table::Table;

/// Bounds the rows that one read visits, and the framing that a protocol adds to them.
const MAX_BATCHES_PER_READ: usize = 1024;

/// What a read will return, but for the payloads.
#[derive(Debug, PartialEq, Eq, Encode, Decode)]
pub struct ReadPlan {
    /// The wanted offsets that retention has removed, or salvage has dropped. Usually empty.
    #[n(0)]
    pub gap: Range<Offset>,
    /// What the read covers after that, holes included.
    #[n(1)]
    pub offsets: Range<Offset>,
    /// The first may start before `offsets`, and the last may end after them.
    #[n(2)]
    pub batches: Vec<BatchRow>,
    #[n(3)]
    pub end_offset: Offset,
}

/// The first of the `wanted` offsets: as many whole batches as fit in `max_bytes`, or else a part of
/// the first.
pub fn plan_read(
    table: &dyn Table,
    hub: HubId,
    id: PartitionId,
    wanted: Range<Offset>,
    max_bytes: u64,
) -> Result<ReadPlan> {
    let partition = PartitionRow::load(table, hub, id)?;
    let end = wanted.end.min(partition.end_offset).max(wanted.start);
    let gap = wanted.start..partition.first_offset.clamp(wanted.start, end);
    let (mut offsets, mut batches, mut bytes) = (gap.end..end, Vec::new(), 0);
    let mut rows = (!offsets.is_empty()).then(|| partition.batches_from(table, offsets.start));
    while let Some(batch) = rows.as_mut().and_then(Iterator::next).transpose()?
        && batch.first_offset < offsets.end
    {
        bytes += batch.weight();
        if bytes > max_bytes && batches.is_empty() {
            offsets.end = offsets.end.min(batch.reach(offsets.start, max_bytes));
        } else if bytes > max_bytes || batches.len() == MAX_BATCHES_PER_READ {
            offsets.end = batch.first_offset;
            break;
        }
        // Looking for one more row could mean passing many deleted ones.
        rows.take_if(|_| batch.end_offset() >= offsets.end);
        batches.push(batch);
    }
    let plan = ReadPlan { gap, offsets, batches, end_offset: partition.end_offset };
    Ok(if partition.has_losses && partition.compaction.is_none() { plan.unbroken() } else { plan })
}

impl ReadPlan {
    /// Makes a hole at its start part of the gap, and ends it at the next one.
    fn unbroken(mut self) -> Self {
        let adjoin = |a: &BatchRow, b: &BatchRow| a.end_offset() == b.first_offset;
        let unbroken = self.batches.chunk_by(adjoin).next().map_or(0, <[_]>::len);
        self.batches.truncate(unbroken);
        let Range { start, end } = self.offsets;
        self.offsets = match self.batches.first().zip(self.batches.last()) {
            Some((first, last)) => start.max(first.first_offset)..end.min(last.end_offset()),
            None => end..end,
        };
        self.gap.end = self.offsets.start;
        self
    }
}

/// The offsets that the partition retains.
pub fn offsets(table: &dyn Table, hub: HubId, id: PartitionId) -> Result<Range<Offset>> {
    PartitionRow::load(table, hub, id).map(|partition| partition.first_offset..partition.end_offset)
}

pub fn partition_info(
    table: &dyn Table,
    hub: HubId,
    id: PartitionId,
    now: Timestamp,
) -> Result<PartitionInfo> {
    let partition = PartitionRow::load(table, hub, id)?;
    let PartitionRow { first_offset, end_offset, bytes, .. } = partition;
    Ok(PartitionInfo {
        id,
        first_offset,
        end_offset,
        first_time: partition.batch_at(table, first_offset)?.map(|batch| batch.enqueued),
        last_time: partition.last_batch(table)?.map(|batch| batch.enqueued),
        bytes,
        capture: partition.capture_progress(table, now)?,
        compacted_offset: partition.compacted_offset(),
    })
}

/// How far a reader that comes to `next` is behind.
pub fn lag(
    table: &dyn Table,
    hub: HubId,
    id: PartitionId,
    next: Offset,
    now: Timestamp,
) -> Result<Lag> {
    PartitionRow::load(table, hub, id)?.lag(table, next, now)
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
    pub(super) fn lag(&self, table: &dyn Table, next: Offset, now: Timestamp) -> Result<Lag> {
        // Compaction may have removed the rest of the batch that `next` lies in.
        for batch in self.batches_from(table, next) {
            let batch = batch?;
            if let Some(run) = batch.runs().find(|run| run.end > next) {
                let events = self.end_offset - run.start.max(next);
                return Ok(Lag { events, time: now.since(batch.enqueued) });
            }
        }
        Ok(Lag::default())
    }

    pub(super) fn last_batch(&self, table: &dyn Table) -> Result<Option<BatchRow>> {
        if let Some(last) = self.batch_at(table, self.end_offset.saturating_sub(1))? {
            return Ok(Some(last));
        }
        // Compaction has removed the last one, or there is none.
        self.batch_at(table, self.first_offset_since(table, Timestamp(u64::MAX))?.saturating_sub(1))
    }

    /// Times rise with offsets, so a binary search saves an index by time.
    fn first_offset_since(&self, table: &dyn Table, time: Timestamp) -> Result<Offset> {
        self.first_offset_after(table, |batch| batch.enqueued < time)
    }

    /// The end of the batches that are earlier than something, which all precede the others.
    pub(super) fn first_offset_after(
        &self,
        table: &dyn Table,
        is_earlier: impl Fn(&BatchRow) -> bool,
    ) -> Result<Offset> {
        let (mut low, mut high) = (self.first_offset, self.end_offset);
        while low < high {
            let middle = low.midpoint(high);
            match self.batch_at(table, middle)? {
                Some(batch) if is_earlier(&batch) => low = batch.end_offset(),
                batch => high = batch.map_or(middle, |batch| batch.first_offset.min(middle)),
            }
        }
        Ok(low)
    }
}
