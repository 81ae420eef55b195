//! The partitions on one shard: their batches, producers and checkpoints.
//!
//! A partition's batches cover the offsets from its `first_offset` to its `end_offset`, in order of
//! time. Each batch row names a payload that is kept for exactly as long as the row.

mod checkpoints;
mod producers;
mod read;
mod retention;

use minicbor::{Decode, Encode};
use tercet_model::{
    Error, ErrorKind, HubId, Offset, PartitionId, Receipt, Result, Retention, Timestamp,
};

pub use self::checkpoints::checkpoint;
pub(crate) use self::checkpoints::set_checkpoints;
pub(crate) use self::producers::{ProducerRow, on_producer_due};
pub use self::read::{ReadPlan, offsets, partition_info, plan_read, resolve};
pub(crate) use self::retention::on_retention_due;
use crate::table::{Key, Table, TableMut};
use crate::timers::{Budget, Timer};
use crate::{Append, Effect, Encoding, Intent, Stamp, keys};

#[derive(Clone, Encode, Decode)]
pub(crate) struct PartitionRow {
    #[n(0)]
    hub: HubId,
    #[n(1)]
    id: PartitionId,
    #[n(2)]
    retention: Retention,
    #[n(3)]
    first_offset: Offset,
    #[n(4)]
    end_offset: Offset,
    #[n(5)]
    bytes: u64,
    /// When the retention timer is due, if it is set.
    #[n(6)]
    timer: Option<Timestamp>,
}

/// A stored batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct BatchRow {
    #[n(0)]
    pub first_offset: Offset,
    #[n(1)]
    pub event_count: u32,
    #[n(2)]
    pub enqueued: Timestamp,
    #[n(3)]
    pub encoding: Encoding,
    /// The index of the entry that carried it.
    #[n(4)]
    pub payload: u64,
    #[n(5)]
    pub len: u32,
}

impl BatchRow {
    pub fn end_offset(&self) -> Offset {
        self.first_offset + u64::from(self.event_count)
    }
}

impl PartitionRow {
    fn load(table: &dyn Table, hub: HubId, id: PartitionId) -> Result<Self> {
        let missing = || Error::new(ErrorKind::HubNotFound, "the hub has been deleted");
        keys::partition(hub, id).get(table)?.ok_or_else(missing)
    }

    fn save(&self, table: &mut dyn TableMut) {
        keys::partition(self.hub, self.id).put(table, self);
    }

    /// The batches from the one that holds `offset`.
    fn batches_from<'a>(
        &self,
        table: &'a dyn Table,
        offset: Offset,
    ) -> impl Iterator<Item = Result<BatchRow>> + use<'a> {
        let start = offset.max(self.first_offset).to_be_bytes();
        keys::batches(self.hub, self.id).scan_from(table, start).map(|row| Ok(row?.1))
    }

    fn batch_key(&self, batch: &BatchRow) -> Key<BatchRow> {
        keys::batches(self.hub, self.id).and((batch.end_offset() - 1).to_be_bytes())
    }

    fn require_within(&self, offset: Offset) -> Result<Offset> {
        if offset > self.end_offset {
            let Self { id, end_offset, .. } = self;
            let message = format!(
                "offset {offset} lies past the end of partition {id}, which is {end_offset}"
            );
            return Err(Error::new(ErrorKind::OffsetOutOfRange, message));
        }
        Ok(offset)
    }
}

pub(crate) fn append(
    table: &mut dyn TableMut,
    Stamp { index, now }: Stamp,
    append: Append,
    effects: &mut Vec<Effect>,
) -> Result<Receipt> {
    let Append { hub, partition: id, encoding, event_count, len, producer } = append;
    let mut partition = PartitionRow::load(table, hub, id)?;
    let first_offset = partition.end_offset;
    let receipt = Receipt { partition: id, first_offset, event_count, enqueued: now };
    if let Some(sequence) = producer
        && let Some(original) = producers::admit(table, hub, sequence, receipt)?
    {
        return Ok(original);
    }

    let batch =
        BatchRow { first_offset, event_count, enqueued: now, encoding, payload: index, len };
    partition.batch_key(&batch).put(table, &batch);
    table.keep_payload(index);
    partition.end_offset = batch.end_offset();
    partition.bytes += u64::from(len);
    if partition.needs_review() {
        partition.enforce_retention(table, now, &mut Budget::new())?;
    }
    partition.save(table);
    effects.push(Effect::PartitionChanged(hub, id));
    Ok(receipt)
}

pub(crate) fn fulfil(
    table: &mut dyn TableMut,
    now: Timestamp,
    sequence: u64,
    intent: Intent,
    effects: &mut Vec<Effect>,
) -> Result<()> {
    if keys::fulfilled().get(table)?.is_some_and(|last| sequence <= last) {
        return Ok(());
    }
    keys::fulfilled().put(table, &sequence);
    match intent {
        Intent::ConfigureHub { hub, partitions, retention } => {
            let mut budget = Budget::new();
            for id in partitions {
                let empty = PartitionRow {
                    hub,
                    id,
                    retention,
                    first_offset: 0,
                    end_offset: 0,
                    bytes: 0,
                    timer: None,
                };
                let mut partition = keys::partition(hub, id).get(table)?.unwrap_or(empty);
                partition.retention = retention;
                partition.enforce_retention(table, now, &mut budget)?;
                partition.save(table);
            }
        }
        Intent::DeleteHub(hub) => {
            for (key, mut partition) in
                keys::partitions(hub).scan(table).collect::<Result<Vec<_>>>()?
            {
                partition.set_timer(table, None);
                key.delete(table);
                effects.push(Effect::PartitionChanged(hub, partition.id));
            }
            Timer::sweep_batches(keys::hub_batches(hub)).set(table, now);
            Timer::sweep(keys::hub_producers(hub)).set(table, now);
            Timer::sweep(keys::hub_checkpoints(hub)).set(table, now);
            Timer::sweep(keys::hub_deleted_groups(hub)).set(table, now);
        }
        Intent::DeleteGroup(hub, group) => {
            keys::deleted_group(hub, group).put(table, &());
            Timer::sweep(keys::checkpoints(hub, group)).set(table, now);
        }
    }
    Ok(())
}
