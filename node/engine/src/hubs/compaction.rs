//! Keeps the newest event of each key.
//!
//! The leader makes a pass over the partition, and commits what it finds batch by batch. An event
//! that is superseded stays so, and so a pass may break off anywhere. A tombstone's time starts only
//! when a whole pass has removed what it deletes, so a reader that saw the old event has all of that
//! time to reach the tombstone.

use std::ops::Range;
use std::time::Duration;

use minicbor::{Decode, Encode};
use tercet_model::{Compaction, Error, HubId, Offset, PartitionId, Result, Timestamp};

use super::{BatchRow, Chore, PartitionRow};
use crate::Stamp;
use crate::table::{Table, TableMut};

/// A pass waits at least this long for more events.
const MIN_REST: Duration = Duration::from_secs(1);
/// How many passes may be spent on expiring tombstones within their retention time.
const EXPIRY_STEPS: u32 = 8;
/// Bounds what a pass remembers: up to a bit for each offset.
const MAX_NEW_OFFSETS: u64 = 1 << 28;

/// Batches are named by their end offsets. One that is gone is passed over.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Step {
    /// Removes batches in which no event is left: at most those of one read.
    #[n(0)]
    Remove(#[n(0)] Vec<Offset>),
    /// Replaces a batch's payload with that of the entry, which holds the events that are left.
    #[n(1)]
    Rewrite {
        #[n(0)]
        batch: Offset,
        /// The payload that was read. Refused if the batch has another by now.
        #[n(1)]
        replaces: u64,
        #[n(2)]
        kept: Vec<Range<u32>>,
        #[n(3)]
        len: u32,
    },
    #[n(2)]
    Finish {
        #[n(0)]
        pass: Pass,
        /// The last tombstone that the pass has left.
        #[n(1)]
        last_tombstone: Option<Offset>,
        /// The size of what it has left.
        #[n(2)]
        bytes: u64,
        /// How long the next pass should wait, unless the partition doubles.
        #[n(3)]
        rest: Duration,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Pass {
    /// The batches that start here are compacted.
    #[n(0)]
    pub offsets: Range<Offset>,
    /// Tombstones before this offset have had their time.
    #[n(1)]
    pub expired_before: Offset,
}

#[derive(Clone, Default, Encode, Decode)]
pub(super) struct CompactionRow {
    #[n(0)]
    pub(super) settings: Compaction,
    /// Before this offset each key has one event.
    #[n(1)]
    clean_end: Offset,
    #[n(2)]
    clean_bytes: u64,
    #[n(3)]
    rest_until: Timestamp,
    /// The tombstones before each offset have stood alone since that time. Oldest first.
    #[n(4)]
    tombstones: Vec<(Offset, Timestamp)>,
    #[n(5)]
    due: Option<Timestamp>,
}

impl CompactionRow {
    fn expiry(&self, &(_, since): &(Offset, Timestamp)) -> Timestamp {
        since + self.settings.tombstone_retention()
    }

    fn note_tombstones(&mut self, before: Offset, now: Timestamp) {
        let step = (self.settings.tombstone_retention() / EXPIRY_STEPS).as_millis() as u64;
        if self.tombstones.last().is_none_or(|&(noted, _)| noted < before) {
            // The time is not rounded to the step, which would outlive a shorter retention.
            self.tombstones.pop_if(|(_, since)| since.0 / step == now.0 / step);
            self.tombstones.push((before, now));
        }
    }
}

/// What a pass that begins now has to do, and over how many partitions the hub's passes are spread.
pub fn next_pass(
    table: &dyn Table,
    hub: HubId,
    id: PartitionId,
    now: Timestamp,
) -> Result<(Pass, u32)> {
    let partition = PartitionRow::load(table, hub, id)?;
    let row = partition.compaction.as_ref().ok_or_else(turned_off)?;
    let limit = row.clean_end.max(partition.first_offset) + MAX_NEW_OFFSETS;
    let limit = partition.batch_at(table, limit)?.map_or(Offset::MAX, |it| it.first_offset);
    let expired = row.tombstones.iter().take_while(|mark| row.expiry(mark) <= now).last();
    let offsets = partition.first_offset..partition.removable_end().min(limit);
    let expired_before = expired.map_or(0, |&(before, _)| before).min(offsets.end);
    Ok((Pass { offsets, expired_before }, partition.partition_count))
}

fn turned_off() -> Error {
    Error::invalid("compaction has been turned off")
}

pub(crate) fn apply(
    table: &mut dyn TableMut,
    Stamp { index, now, .. }: Stamp,
    hub: HubId,
    id: PartitionId,
    step: Step,
) -> Result<()> {
    let mut partition = PartitionRow::load(table, hub, id)?;
    let row = partition.compaction.as_mut().ok_or_else(turned_off)?;
    match step {
        Step::Remove(batches) => {
            let found = batches.into_iter().map(|end| partition.removable_batch(table, end));
            for batch in found.collect::<Result<Vec<_>>>()?.into_iter().flatten() {
                partition.remove(table, &batch);
            }
        }
        Step::Rewrite { batch, replaces, kept, len } => {
            let Some(old) = partition.removable_batch(table, batch)? else { return Ok(()) };
            if old.payload != replaces {
                return Err(Error::invalid("another pass has rewritten the batch"));
            }
            partition.remove(table, &old);
            partition.add(table, &BatchRow { payload: index, len, kept: Some(kept), ..old });
        }
        Step::Finish { pass, last_tombstone, bytes, rest } => {
            (row.clean_end, row.clean_bytes) = (row.clean_end.max(pass.offsets.end), bytes);
            row.rest_until = now + rest.max(MIN_REST);
            row.tombstones.retain(|&(before, _)| before > pass.expired_before);
            if let Some(offset) = last_tombstone {
                row.note_tombstones(offset + 1, now);
            }
            Chore::Compaction.schedule(table, (hub, id), &mut row.due, None);
            partition.schedule_compaction(table, now);
        }
    }
    partition.save(table);
    Ok(())
}

impl PartitionRow {
    pub(super) fn compacted_offset(&self) -> Option<Offset> {
        self.compaction.as_ref().map(|row| row.clean_end.max(self.first_offset))
    }

    fn removable_batch(&self, table: &dyn Table, end: Offset) -> Result<Option<BatchRow>> {
        if end > self.removable_end() {
            return Err(Error::invalid("capture has yet to write the batch"));
        }
        self.batch_key(end).get(table)
    }

    pub(super) fn configure_compaction(
        &mut self,
        table: &mut dyn TableMut,
        now: Timestamp,
        settings: Option<Compaction>,
    ) {
        let mut row = self.compaction.take().unwrap_or_default();
        Chore::Compaction.schedule(table, (self.hub, self.id), &mut row.due, None);
        self.compaction = settings.map(|settings| CompactionRow { settings, ..row });
        self.schedule_compaction(table, now);
    }

    /// Brings the next pass forward if there is reason to.
    pub(super) fn schedule_compaction(&mut self, table: &mut dyn TableMut, now: Timestamp) {
        let removable_end = self.removable_end();
        let Some(row) = &mut self.compaction else { return };
        // Each pass reads everything, so its cost is in proportion to new events if it waits for as
        // many again.
        let rest_until = if self.bytes / 2 >= row.clean_bytes { now } else { row.rest_until };
        let is_dirty = removable_end > row.clean_end.max(self.first_offset);
        let for_events = is_dirty.then(|| rest_until.max(now + MIN_REST));
        let oldest = row.tombstones.first().filter(|&&(before, _)| before <= removable_end);
        let for_tombstones = oldest.map(|mark| row.expiry(mark).max(row.rest_until));
        let due = [row.due, for_events, for_tombstones].into_iter().flatten().min();
        Chore::Compaction.schedule(table, (self.hub, self.id), &mut row.due, due);
    }
}
