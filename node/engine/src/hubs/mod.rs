//! The partitions on one shard: their batches and producers, and what removes or archives them.
//!
//! A partition's batches cover the offsets from its `first_offset` to its `end_offset`, in order of
//! time, but for the holes that compaction makes. Each batch row names a payload that is kept for
//! exactly as long as the row names it.

mod batch;
pub mod capture;
mod chores;
pub mod compaction;
mod intents;
mod kafka;
mod offline;
mod producers;
mod read;
mod retention;

use minicbor::{Decode, Encode};
use tercet_model::{
    Error, ErrorKind, HubId, Offset, PartitionId, Receipt, Result, Retention, Timestamp,
};

pub use self::batch::BatchRow;
use self::capture::CaptureRow;
pub use self::chores::Chore;
use self::compaction::CompactionRow;
pub(crate) use self::intents::{Settings, configure, delete};
pub use self::kafka::{KAFKA_SEQUENCES, KafkaBatch, first_stamped_since};
pub(crate) use self::offline::{drop_batches, held, mark_restored};
pub use self::producers::has_stored;
pub(crate) use self::producers::{ProducerRow, on_producer_due};
pub use self::read::{ReadPlan, lag, offsets, partition_info, plan_read, resolve};
pub(crate) use self::retention::on_retention_due;
use crate::budget::Budget;
use crate::table::{Key, Table, TableMut};
use crate::{Append, Effect, Stamp, keys};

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
    /// The hub's, as this shard knows it.
    #[n(7)]
    #[cbor(default)]
    partition_count: u32,
    /// Present once the hub has captured, even if it no longer does.
    #[n(8)]
    capture: Option<CaptureRow>,
    #[n(9)]
    compaction: Option<CompactionRow>,
    /// Salvage has dropped batches, so there are holes that compaction did not make.
    #[n(10)]
    #[cbor(default)]
    has_losses: bool,
    /// That of the last batch that was added.
    #[n(11)]
    latest_stamp: Option<Timestamp>,
    /// When the cluster that it was restored into first saw it. Earlier events age from then on.
    #[n(12)]
    restored: Option<Timestamp>,
}

/// Succeeds on the hub's first shard while the hub exists.
pub(crate) fn require_hub(table: &dyn Table, hub: HubId) -> Result<()> {
    PartitionRow::load(table, hub, 0).map(drop)
}

impl PartitionRow {
    fn empty(hub: HubId, id: PartitionId) -> Self {
        Self {
            hub,
            id,
            retention: Retention::default(),
            first_offset: 0,
            end_offset: 0,
            bytes: 0,
            timer: None,
            partition_count: 0,
            capture: None,
            compaction: None,
            has_losses: false,
            latest_stamp: None,
            restored: None,
        }
    }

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

    /// The batch that holds `offset`, or else the next one.
    fn batch_at(&self, table: &dyn Table, offset: Offset) -> Result<Option<BatchRow>> {
        self.batches_from(table, offset).next().transpose()
    }

    fn batch_key(&self, end_offset: Offset) -> Key<BatchRow> {
        keys::batches(self.hub, self.id).and((end_offset - 1).to_be_bytes())
    }

    /// Stores a batch whose payload is that of the entry being applied.
    fn add(&mut self, table: &mut dyn TableMut, batch: &BatchRow) {
        self.batch_key(batch.end_offset()).put(table, batch);
        table.keep_payload(batch.payload);
        self.count(batch, batch.len.into());
    }

    fn remove(&mut self, table: &mut dyn TableMut, batch: &BatchRow) {
        self.batch_key(batch.end_offset()).delete(table);
        table.release_payload(batch.payload);
        self.count(batch, -i64::from(batch.len));
    }

    fn count(&mut self, batch: &BatchRow, bytes: i64) {
        self.bytes = self.bytes.strict_add_signed(bytes);
        if let Some(capture) = &mut self.capture {
            capture.count(batch, bytes);
        }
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
    stamp @ Stamp { index, now, .. }: Stamp,
    append: Append,
    effects: &mut Vec<Effect>,
) -> Result<Receipt> {
    let Append {
        hub,
        partition: id,
        encoding,
        event_count,
        len,
        producer,
        chosen_among,
        kafka,
        ..
    } = append;
    let mut partition = PartitionRow::load(table, hub, id)?;
    if chosen_among.is_some_and(|count| count < partition.partition_count) {
        let message = "the hub has gained partitions since the batch's was chosen";
        return Err(Error::new(ErrorKind::PartitionNotFound, message));
    }
    let first_offset = partition.end_offset;
    let receipt = Receipt { partition: id, first_offset, event_count, enqueued: now };
    if let Some(sequence) = producer
        && let Some(original) = producers::admit(table, stamp, &append, sequence, receipt)?
    {
        return Ok(original);
    }

    let (span, payload) = (event_count, index);
    let (expanded_len, latest_stamp) =
        (kafka.and_then(|it| it.expanded_len), partition.stamp(table, now, kafka)?);
    let batch = BatchRow {
        first_offset,
        span,
        enqueued: now,
        encoding,
        payload,
        len,
        kept: None,
        expanded_len,
        latest_stamp,
    };
    partition.add(table, &batch);
    partition.end_offset = batch.end_offset();
    partition.capture_soon(table, now);
    partition.schedule_compaction(table, now);
    if partition.needs_review() {
        partition.enforce_retention(table, now, &mut Budget::new())?;
    }
    partition.save(table);
    effects.push(Effect::PartitionChanged(hub, id));
    Ok(receipt)
}
